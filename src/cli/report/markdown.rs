//! A plan as one pull request comment: a table of what changes, the worst first, then as much detail as fits.

use std::cmp::Reverse;

use super::{Entry, Report, text, worst};
use crate::{
    api::Verdict,
    cli::terminal::{counted, plain},
    redact,
};

/// GitHub takes 65,536 characters. The rest is left for the closing lines, and for what a workflow adds.
const MOST_BYTES: usize = 60_000;
const LONGEST_CLUSTER: usize = MOST_BYTES / 4;

pub fn report(report: &Report) -> String {
    let mut clusters: Vec<_> = report.clusters.iter().filter(|entries| !entries.iter().all(Entry::is_quiet)).collect();
    clusters.sort_by_key(|entries| Reverse(worst(*entries)));
    let mut changed: Vec<_> = report.entries().filter(|entry| entry.verdict != Verdict::NoChange).collect();
    changed.sort_by_key(|entry| Reverse(entry.verdict));

    let size = counted(report.clusters.len(), "cluster");
    let mut page = format!("## AKS plan: {}\n\nObjects in {size}: {}.\n\n", report.verdict(), report.tally());
    if !changed.is_empty() {
        page += "| Object | Verdict | Changes | Nodes disrupted |\n|---|---|---|---|\n";
        fill(&mut page, changed.into_iter().map(row), MOST_BYTES / 2, "changed object");
        page += "\n";
    }
    let few = clusters.len() <= 3;
    fill(&mut page, clusters.into_iter().map(|entries| details(entries, few)), MOST_BYTES, "cluster");
    page.extend(report.caveat().map(|caveat| format!("{caveat}\n")));
    page
}

/// Adds parts while the page stays within `limit`, and says how many were left out.
fn fill(page: &mut String, mut parts: impl ExactSizeIterator<Item = String>, limit: usize, noun: &str) {
    while let Some(part) = parts.next() {
        if page.len() + part.len() > limit {
            let left = counted(parts.len() + 1, &format!("more {noun}"));
            *page += &format!("\n_Left out for length: {left}, no worse than those above. `-o text` shows all._\n\n");
            return;
        }
        *page += &part;
    }
}

fn row(entry: &Entry) -> String {
    let paths: Vec<_> = entry.changes.iter().map(|change| change.path.trim_start_matches("properties.")).collect();
    let changes = match entry.changes.first() {
        None => String::new(),
        Some(first) if first.path == "id" => if first.from.is_null() { "create" } else { "delete" }.into(),
        Some(_) => code(&redact::shorten(&paths.join(", "), 80)),
    };
    let verdict = match entry.verdict {
        Verdict::InPlace => entry.verdict.to_string(),
        worse => format!("**{worse}**"),
    };
    let paused = entry.paused.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let nodes = entry.disrupts.values().fold(0u64, |sum, nodes| sum.saturating_add(*nodes));
    format!("| {} | {verdict}{paused} | {changes} | {nodes} |\n", code(&redact::shorten(&entry.key.to_string(), 200)))
}

fn details(entries: &[Entry], open: bool) -> String {
    let lines = anstream::adapter::strip_str(&text::cluster(entries)).to_string();
    let mut shown = redact::shorten(lines.trim_end(), LONGEST_CLUSTER);
    if lines.len() > LONGEST_CLUSTER {
        shown += "\n(cut for length; -o text shows all)";
    }
    // Only a name that is not valid loses anything here.
    let name = format!("{}/{}", entries[0].key.namespace, entries[0].key.name)
        .replace(|c: char| !c.is_ascii_alphanumeric() && !"-./".contains(c), "?");
    let (name, verdict) = (redact::shorten(&name, 200), worst(entries));
    let open = if open || verdict > Verdict::InPlace { " open" } else { "" };
    // No line can end the fence, since each begins with a sign or with spaces and a word of ours, or is indented by four.
    format!("<details{open}><summary>{name}: {verdict}</summary>\n\n```diff\n{shown}\n```\n\n</details>\n\n")
}

/// `text` as code in a table's cell, where nothing in it is markup.
fn code(text: &str) -> String {
    format!("`{}`", plain(text).replace(['`', '|'], "?"))
}
