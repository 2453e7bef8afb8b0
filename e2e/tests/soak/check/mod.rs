//! The checker. It holds the history and the simulator's log against the operator's promises. It reads an object's
//! status only as a claim to be judged.

mod deletions;
mod nodes;
mod rest;
mod rotations;
mod values;

use std::collections::BTreeSet;

use aks_e2e::sim::{CLIENT_ID, EventKind};
use jiff::Timestamp;

pub use self::rest::{endless_writes, rest};
use crate::body::{cluster_of, leaves, pools, resource, short};
use crate::history::History;
use crate::log::{Log, Run};
use crate::round::Objects;

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Deletion,
    UndeclaredChange,
    RepeatedRotation,
    SystemPool,
    OneRollPerCluster,
    FleetCap,
    Rest,
}

pub struct Violation {
    rule: Rule,
    id: String,
    what: String,
}

impl Violation {
    pub fn new(rule: Rule, id: &str, what: impl Into<String>) -> Self {
        Self { rule, id: id.into(), what: what.into() }
    }

    fn by(rule: Rule, run: &Run, what: &str) -> Self {
        Self::new(rule, run.target(), format!("the {:?} at {} {what}", run.operation.action, clock(run.at)))
    }
}

/// The rules that hold at every moment.
pub fn safety(history: &History, log: &Log) -> Vec<Violation> {
    let checks = [deletions::check, values::check, rotations::check, nodes::check];
    checks.iter().flat_map(|check| check(history, log)).collect()
}

/// Prints all that happened to each cluster with a violation, and then the violations.
pub fn explain(violations: &[Violation], history: &History, log: &Log, objects: &Objects) {
    for cluster in violations.iter().map(|violation| cluster_of(&violation.id)).collect::<BTreeSet<_>>() {
        println!("--- {}", short(cluster));
        let mut lines = told_by_history(history, cluster);
        lines.extend(told_by_log(log, cluster));
        lines.sort();
        lines.iter().for_each(|(at, line)| println!("{} {line}", clock(*at)));
        for (id, object) in objects.iter().filter(|(id, _)| cluster_of(id) == cluster) {
            println!("status of {}: {}", short(id), object["status"]);
        }
    }
    for Violation { rule, id, what } in violations {
        println!("VIOLATION {rule:?} {}: {what}", short(id));
    }
}

fn clock(at: Timestamp) -> String {
    at.strftime("%T%.3f").to_string()
}

fn told_by_history(history: &History, cluster: &str) -> Vec<(Timestamp, String)> {
    let mut lines: Vec<_> = history.crashes.iter().map(|at| (*at, "crash".to_owned())).collect();
    for (id, story) in history.objects.iter().filter(|(id, _)| cluster_of(id) == cluster) {
        let id = short(id);
        for (index, version) in story.versions.iter().enumerate() {
            let earlier = index.checked_sub(1).map(|index| &story.versions[index].spec).unwrap_or_default();
            let verb = if version.deleted { "deletes" } else { "applies" };
            lines.push((version.sent, format!("user {verb} {id} {}", changes(earlier, &version.spec))));
        }
        lines.extend(
            story
                .approvals
                .iter()
                .map(|given| (given.sent, format!("user approves {id} {} {:?}", given.token, given.changes))),
        );
        lines.extend(story.wipes.iter().map(|at| (*at, format!("{id} has no status"))));
    }
    lines
}

fn told_by_log(log: &Log, cluster: &str) -> Vec<(Timestamp, String)> {
    let writes = log.writes.iter().filter(|write| cluster_of(&write.resource) == cluster).map(|write| {
        let request = &write.request;
        let fault = request.fault.iter().map(|fault| format!("{fault:?}")).collect::<String>();
        (
            request.time,
            format!("{} {} {} {fault:.30}", request.method, short(&request.path().to_lowercase()), request.status),
        )
    });
    let events = log.events_of(cluster).filter_map(|event| {
        let id = &event.resource;
        let changed = |before, after| match resource(before, id) {
            before if before.is_null() => pools(after, id).map(|(pool, _)| format!("{} ", short(&pool))).collect(),
            before => changes(&before, &resource(after, id)),
        };
        let what = match &event.kind {
            EventKind::OperationBegan { operation, before, after } => {
                format!("begins {:?}, rolling {:?}: {}", operation.action, operation.rolls, changed(before, after))
            }
            EventKind::OperationEnded { status, .. } => status.clone(),
            EventKind::Changed { before, after } => changed(before, after),
            EventKind::ClusterDeleted | EventKind::PoolDeleted { .. } => "is gone".into(),
            _ => return None,
        };
        let who = if event.principal == CLIENT_ID { "" } else { &event.principal };
        Some((event.time, format!("  {who} {} {what}", short(id))))
    });
    writes.chain(events).collect()
}

fn changes(before: &serde_json::Value, after: &serde_json::Value) -> String {
    let (before, after) = (leaves(before), leaves(after));
    let pointers: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let changed = pointers
        .into_iter()
        .filter(|pointer| before.get(*pointer) != after.get(*pointer) && !values::is_azures(pointer));
    let show = |pointer: &String| {
        let value = after.get(pointer).copied().unwrap_or_default().to_string();
        format!("{}={value:.40} ", pointer.trim_start_matches("/properties"))
    };
    changed.map(show).collect()
}
