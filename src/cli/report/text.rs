//! A plan for a terminal. Pull request comments show the same lines.

use anstyle::Style;

use super::{Change, Entry, Report, Step};
use crate::{
    api::{APPROVE_ANNOTATION, Verdict},
    cli::terminal::{BOLD, DIM, GREEN, RED, YELLOW, counted, paint, plain},
    plan, redact,
};

/// Old and new values that are longer than this together get a line each.
const ONE_LINE: usize = 80;
const LONGEST_VALUE: usize = 2000;

pub fn report(report: &Report) -> String {
    let clusters = report.clusters.iter().map(|entries| cluster(entries)).filter(|text| !text.is_empty());
    let verdict = paint(colour(report.verdict()).bold(), report.verdict());
    let caveat = report.caveat().map(|caveat| paint(DIM, caveat) + "\n").unwrap_or_default();
    let summary = format!("Plan: {verdict} ({})\n{caveat}", report.tally());
    clusters.chain([summary]).collect::<Vec<_>>().join("\n")
}

/// The objects of one cluster that have anything to say, then their steps in order.
pub fn cluster(entries: &[Entry]) -> String {
    let mut lines: Vec<_> = entries.iter().filter(|entry| !entry.is_quiet()).flat_map(object).collect();
    lines.extend(steps("Steps:", entries.iter().flat_map(|entry| &entry.steps)));
    lines.extend(steps("Steps, once approved:", entries.iter().flat_map(|entry| &entry.steps_once_approved)));
    lines.into_iter().map(|line| line + "\n").collect()
}

fn colour(verdict: Verdict) -> Style {
    match verdict {
        Verdict::NoChange | Verdict::InPlace => GREEN,
        Verdict::Disruptive => YELLOW,
        Verdict::NeedsApproval | Verdict::Replace | Verdict::Delete | Verdict::Invalid => RED,
    }
}

fn object(entry: &Entry) -> Vec<String> {
    let creates = entry.changes.iter().any(|change| change.path == "id" && change.from.is_null());
    let sign = match entry.verdict {
        Verdict::NoChange => '=',
        Verdict::InPlace if creates => '+',
        Verdict::InPlace => '~',
        Verdict::Delete => '-',
        _ => '!',
    };
    let busy = entry.busy.iter().map(|state| format!(" (busy: {state})"));
    let paused = entry.paused.iter().map(|reason| format!(" ({reason}: nothing is applied)"));
    let style = colour(entry.verdict).bold();
    let (title, verdict) = (paint(BOLD, &entry.key), paint(style, entry.verdict));
    let mut lines =
        vec![format!("{} {title}: {verdict}{}", paint(style, sign), plain(String::from_iter(busy.chain(paused))))];
    lines.extend(entry.changes.iter().flat_map(change));

    let pools =
        entry.disrupts.iter().map(|(pool, nodes)| format!("{} of pool {pool}", counted(*nodes as usize, "node")));
    let pools = Some(pools.collect::<Vec<_>>().join(", ")).filter(|pools| !pools.is_empty());
    let token = entry.approval_token.as_ref().filter(|_| entry.verdict == Verdict::NeedsApproval);
    let annotation = token.map(|token| format!("{APPROVE_ANNOTATION}: {token}"));
    let command =
        token.map(|token| plan::approve_command(entry.key.kind, &entry.key.namespace, &entry.key.name, token));
    let notes: [(&str, Style, &[String]); 8] = [
        ("Error", RED, &entry.errors),
        ("Disrupts", YELLOW, pools.as_slice()),
        ("Consequence", RED, &entry.losses),
        ("Warning", YELLOW, &entry.warnings),
        ("Not evaluated", DIM, &entry.not_evaluated),
        ("Waits for", DIM, entry.waits_for.as_slice()),
        ("Approve with the annotation", BOLD, annotation.as_slice()),
        ("Or run", BOLD, command.as_slice()),
    ];
    for (label, style, texts) in notes {
        lines
            .extend(texts.iter().map(|text| format!("    {} {}", paint(style, format_args!("{label}:")), plain(text))));
    }
    lines
}

fn change(change: &Change) -> Vec<String> {
    let [from, to] = [&change.from, &change.to].map(|value| redact::shorten(&plan::Change::show(value), LONGEST_VALUE));
    let (path, short) = (plain(&change.path), from.len() + to.len() <= ONE_LINE);
    let (from, to) = (paint(RED, from), paint(GREEN, to));
    let one_way = if change.one_way { ", one-way" } else { "" };
    let impact = paint(colour(change.impact.into()), format_args!("{}{one_way}", change.impact));
    let why = format!("        {impact}: {}", plain(&change.reason));
    match short || change.from.is_null() || change.to.is_null() {
        true => vec![format!("    {path}: {from} -> {to}"), why],
        false => vec![format!("    {path}:"), format!("        from {from}"), format!("        to   {to}"), why],
    }
}

fn steps<'a>(title: &str, steps: impl Iterator<Item = &'a Step>) -> Vec<String> {
    let mut steps: Vec<_> = steps.collect();
    steps.sort_by_key(|step| step.order);
    let title = steps.first().map(|_| format!("  {}", paint(BOLD, title)));
    title
        .into_iter()
        .chain(steps.iter().zip(1..).map(|(step, place)| format!("    {place}. {}", plain(&step.summary))))
        .collect()
}
