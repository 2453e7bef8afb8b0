//! Peak memory by the fleet's size, as SVG.

use std::collections::BTreeSet;

use crate::figures::ByName;

const SERIES: [(&str, &str, &str); 3] = [
    ("rest.peak", "the operator", "#0969da"),
    ("plan.peak", "aks-operator plan", "#54aeff"),
    ("terraform_plan.peak", "terraform plan", "#8c959f"),
];
const LEFT: f64 = 250.0;
const LONGEST_BAR: f64 = 400.0;

pub fn render(all: &ByName) -> String {
    let figures = || SERIES.iter().filter_map(|(name, ..)| all.get(*name)).flatten();
    let most = figures().map(|(_, figure)| figure.value).fold(1.0, f64::max);
    let mut parts = vec![r#"<text x="16" y="28" font-size="15" font-weight="bold">Peak resident memory</text>"#.into()];
    let mut y = 36;
    for size in figures().map(|(size, _)| size).collect::<BTreeSet<_>>() {
        y += 12;
        parts.push(format!(r#"<text x="16" y="{}" font-weight="bold">{size} clusters</text>"#, y + 13));
        for (name, label, colour) in SERIES {
            let Some(figure) = all.get(name).and_then(|sizes| sizes.get(size)) else { continue };
            let (width, baseline) = (figure.value / most * LONGEST_BAR, y + 13);
            parts.extend([
                format!(r#"<text x="{}" y="{baseline}" text-anchor="end">{label}</text>"#, LEFT - 8.0),
                format!(r#"<rect x="{LEFT}" y="{y}" width="{width:.1}" height="17" fill="{colour}"/>"#),
                format!(r#"<text x="{:.1}" y="{baseline}">{:.0} MiB</text>"#, LEFT + width + 6.0, figure.value),
            ]);
            y += 21;
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"730\" height=\"{}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n</svg>\n",
        y + 12,
        parts.join("\n")
    )
}
