//! Holds the figures against their targets. A line appears once everything that it needs has been measured.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use crate::figures::{ByName, Figure};

/// The fleet that others are compared with.
const BASE: usize = 200;
/// How far the cost of a cluster may rise from [`BASE`] and still be called linear.
const LINEAR: f64 = 1.5;
/// How far memory may rise and still be called unmoved, or flat.
const FLAT: f64 = 1.1;

#[derive(Clone, Copy)]
enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// The figure is only reported.
    None,
}

use Target::{AtLeast, AtMost};

/// A figure, its unit, and what it was worked out from.
type Found = Option<(f64, &'static str, String)>;

/// Reads the figures of one size, and remembers the highest load that any was taken under.
struct Reader<'a> {
    all: &'a ByName,
    size: usize,
    load: Cell<f64>,
}

impl Reader<'_> {
    fn at(&self, size: usize, name: &str) -> Option<f64> {
        let Figure { value, load } = *self.all.get(name)?.get(&size)?;
        self.load.set(self.load.get().max(load));
        Some(value)
    }

    fn get(&self, name: &str) -> Option<f64> {
        self.at(self.size, name)
    }

    fn plain(&self, name: &str, unit: &'static str) -> Found {
        Some((self.get(name)?, unit, String::new()))
    }

    /// A figure with another beside it, which stands for the `{}` in `text`.
    fn beside(&self, name: &str, unit: &'static str, other: &str, text: &str) -> Found {
        Some((self.get(name)?, unit, text.replace("{}", &number(self.get(other)?))))
    }

    fn times(&self, name: &str, other: &str, unit: &str) -> Found {
        Some(quotient(self.get(name)?, self.get(other)?, unit))
    }

    /// A cluster's share of a figure, against its share in the base fleet.
    fn growth(&self, name: &str) -> Found {
        let (here, base) = (self.get(name)?, self.at(BASE, name)?);
        let growth = (here / self.size as f64) / (base / BASE as f64);
        (self.size > BASE).then(|| (growth, "×", format!("{} s; {} s at {BASE}", number(here), number(base))))
    }
}

fn quotient(this: f64, other: f64, unit: &str) -> (f64, &'static str, String) {
    (this / other, "×", format!("{} against {}{unit}", number(this), number(other)))
}

struct Table<'a> {
    all: &'a ByName,
    sizes: BTreeSet<usize>,
    text: String,
}

impl Table<'_> {
    fn row(&mut self, measure: &str, target: Target, find: impl Fn(&Reader) -> Found) {
        self.row_by_size(measure, |_| target, find);
    }

    fn row_by_size(&mut self, mut measure: &str, target: impl Fn(usize) -> Target, find: impl Fn(&Reader) -> Found) {
        for &size in &self.sizes {
            let reader = Reader { all: self.all, size, load: Cell::new(0.0) };
            let Some((value, unit, detail)) = find(&reader) else { continue };
            let judge = |sign: &str, bound: f64, met: bool| {
                let ratio = if bound == 0.0 { String::new() } else { format!("{:.2}", value / bound) };
                (format!("{sign} {}{unit}", number(bound)), ratio, if met { "met" } else { "**missed**" })
            };
            let (target, ratio, verdict) = match target(size) {
                AtMost(bound) => judge("≤", bound, value <= bound),
                AtLeast(bound) => judge("≥", bound, value >= bound),
                Target::None => Default::default(),
            };
            let detail = if detail.is_empty() { detail } else { format!(" ({detail})") };
            let (value, load) = (number(value), reader.load.get());
            self.text += &format!(
                "| {} | {size} | {target} | {value}{unit}{detail} | {ratio} | {verdict} | {load:.1} |\n",
                std::mem::take(&mut measure)
            );
        }
    }

    fn at_rest(&mut self) {
        let few_requests = |size| if size < BASE { Target::None } else { AtMost(0.05) };
        for (prefix, fleet) in [("rest", ""), ("children", ", with children and exports")] {
            let plain = |name: &'static str| move |r: &Reader| r.plain(&format!("{prefix}.{name}"), "");
            self.row(&format!("ARM writes at rest and on a new leader{fleet}"), AtMost(0.0), plain("arm_writes"));
            self.row(&format!("Kubernetes writes in that time{fleet}"), AtMost(0.0), plain("kubernetes_writes"));
            self.row_by_size(&format!("ARM requests per cluster per minute{fleet}"), few_requests, plain("requests"));
        }
        self.row("CPU at rest", Target::None, |r| r.plain("rest.millicores", " millicores"));
    }

    fn starting(&mut self) {
        self.row("Cold start: requests other than the list", AtMost(0.0), |r| r.plain("cold.other_than_lists", ""));
        self.row("Cold start to all Ready", Target::None, |r| {
            r.beside("cold.seconds", " s", "cold.cpu", "{} s of CPU")
        });
        self.row("Cold start: growth in time per cluster", AtMost(LINEAR), |r| r.growth("cold.seconds"));
        self.row("Restart, until every cluster is checked", Target::None, |r| r.plain("restart.seconds", " s"));
        self.row("Cold start with children and exports: GETs of a cluster", AtMost(0.0), |r| {
            r.plain("children.cluster_reads", "")
        });
        self.row("Cold start with children and exports: requests other than the list", Target::None, |r| {
            r.beside("children.other_than_lists", "", "children.refused", "{} got 429")
        });
        self.row("Cold start with children and exports to all Ready", Target::None, |r| {
            r.beside("children.seconds", " s", "children.peak", "peak {} MiB")
        });
    }

    fn memory(&mut self) {
        let limits = BTreeMap::from([(10, 24.0), (1000, 64.0), (5000, 256.0)]);
        let limit = |size| limits.get(&size).copied().map_or(Target::None, AtMost);
        self.row_by_size("Peak memory: cold start, rest, restart, failover", limit, |r| r.plain("rest.peak", " MiB"));
        self.row("Peak memory with 10,000 unrelated Secrets", AtMost(FLAT), |r| {
            r.times("secrets.peak_with", "secrets.peak_without", " MiB")
        });
        self.row("Heap late in the churn against early", AtMost(FLAT), |r| {
            let (growth, unit, detail) = r.times("churn.late", "churn.early", " MiB")?;
            Some((
                growth,
                unit,
                format!("{detail}; {} min, {} writes", r.get("churn.minutes")?, r.get("churn.writes")?),
            ))
        });
    }

    fn changes(&mut self) {
        let at_base = |target| move |size| if size == BASE { target } else { Target::None };
        self.row("Sweeps until outside drift is undone", AtMost(1.0), |r| {
            r.beside("drift.sweeps", "", "drift.seconds", "{} s")
        });
        self.row("Apply to ARM write, p99", Target::None, |r| {
            r.beside("apply.p99", " ms", "apply.median", "median {}")
        });
        self.row_by_size("`terraform apply` against that", at_base(AtLeast(50.0)), |r| {
            r.times("terraform_apply.median", "apply.p99", " ms")
        });
        self.row("`terraform apply -target` against that", Target::None, |r| {
            r.times("terraform_target.median", "apply.p99", " ms")
        });
        let against_base = |r: &Reader, name| Some(quotient(r.get(name)?, r.at(BASE, "apply.p99")?, " ms"));
        self.row("p99 against ours at 200", AtMost(2.0), |r| against_base(r, "apply.p99").filter(|_| r.size > BASE));
        self.row("p99 during sweeps against ours at 200", AtMost(2.0), |r| against_base(r, "apply_in_sweep.p99"));
        self.row("Requests for one scale, polls aside", AtMost(3.0), |r| r.plain("scale.requests", ""));
        self.row("The same for `terraform apply`", Target::None, |r| {
            r.beside("terraform_apply.requests", "", "terraform_target.requests", "{} with `-target`")
        });
        self.row("500 pools at once: answers of 429", AtMost(0.0), |r| r.plain("burst.refused", ""));
        self.row("500 pools: last write against the buckets' least time", AtMost(1.2), |r| {
            r.times("burst.seconds", "burst.least_seconds", " s")
        });
        self.row("500 pools: all Ready", Target::None, |r| r.plain("burst.ready_seconds", " s"));
        self.row("500 pools: median apply in another subscription, during against before", AtMost(LINEAR), |r| {
            r.times("burst.other_during", "burst.other_before", " ms")
        });
    }

    fn commands(&mut self) {
        let costs = [
            ("CPU", "cpu", " s", 50.0),
            ("wall time", "wall", " s", 20.0),
            ("memory", "peak", " MiB", 15.0),
            ("requests", "requests", "", 100.0),
        ];
        for (cost, name, unit, times) in costs {
            let target = |size| if size == BASE { AtLeast(times) } else { Target::None };
            self.row_by_size(&format!("`terraform plan` against `plan`: {cost}"), target, |r| {
                r.times(&format!("terraform_plan.{name}"), &format!("plan.{name}"), unit)
            });
        }
        for (command, name) in
            [("import", "import"), ("validate", "validate"), ("status", "status"), ("plan --base", "plan_base")]
        {
            self.row(&format!("`{command}`: growth in CPU time per cluster"), AtMost(LINEAR), |r| {
                let (growth, unit, detail) = r.growth(&format!("{name}.cpu"))?;
                Some((growth, unit, format!("{detail}; {} MiB", number(r.get(&format!("{name}.peak"))?))))
            });
        }
    }
}

/// A Markdown table. Its ratio is the figure divided by the target.
pub fn render(all: &ByName) -> String {
    let sizes = all.values().flat_map(BTreeMap::keys).copied().collect();
    let text =
        "| Measure | Clusters | Target | Figure | Ratio | Verdict | Load |\n|---|--:|---|---|--:|---|--:|\n".into();
    let mut table = Table { all, sizes, text };
    table.at_rest();
    table.starting();
    table.memory();
    table.changes();
    table.commands();
    table.text
}

/// Three significant digits, or the whole number.
pub fn number(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { (2.0 - value.log10().floor()).max(0.0) };
    let text = format!("{value:.*}", decimals as usize);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(figures: &[(&str, usize, f64)]) -> Vec<String> {
        let mut all = ByName::new();
        for &(name, size, value) in figures {
            all.entry(name.into()).or_default().insert(size, Figure { value, load: 1.0 });
        }
        render(&all).lines().skip(2).map(String::from).collect()
    }

    #[test]
    fn a_figure_on_the_wrong_side_of_its_target_is_missed() {
        let memory = lines(&[("rest.peak", 10, 24.0), ("rest.peak", 1000, 64.1)]);
        assert!(memory[0].ends_with("| 10 | ≤ 24 MiB | 24 MiB | 1.00 | met | 1.0 |"), "{memory:?}");
        assert!(memory[1].ends_with("| 64.1 MiB | 1.00 | **missed** | 1.0 |"), "{memory:?}");
        let cpu = lines(&[("terraform_plan.cpu", 200, 20.0), ("plan.cpu", 200, 0.5)]);
        assert!(cpu[0].ends_with("| ≥ 50× | 40× (20 against 0.5 s) | 0.80 | **missed** | 1.0 |"), "{cpu:?}");
    }

    #[test]
    fn a_comparison_with_nothing_has_no_line() {
        assert_eq!(lines(&[("plan.cpu", 200, 0.5), ("import.wall", 5000, 9.0)]), [""; 0]);
    }
}
