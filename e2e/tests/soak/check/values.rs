//! A write changes only what a manifest declares, and a replacement keeps what others have set.

use std::collections::BTreeSet;

use aks_e2e::harness::Value;
use aks_e2e::sim::{Action, EventKind};

use super::deletions::retires;
use super::{Rule, Violation};
use crate::body::*;
use crate::history::History;
use crate::log::{Log, Run};
use crate::outsiders::OUTSIDE_KEY;

pub fn check(history: &History, log: &Log) -> Vec<Violation> {
    let mut violations = Vec::new();
    for run in log.runs() {
        let changed = match run.operation.action {
            Action::Update | Action::Tag => undeclared_changes(history, log, &run),
            Action::Create => not_carried_over(log, &run),
            Action::Start | Action::Stop => unasked_power_change(history, &run).into_iter().collect(),
            _ => Vec::new(),
        };
        violations.extend(changed.iter().map(|what| Violation::by(Rule::UndeclaredChange, &run, what)));
    }
    violations
}

/// What Azure sets by itself as an operation begins.
pub fn is_azures(pointer: &str) -> bool {
    ["/eTag", "/provisioningState", "/currentKubernetesVersion", "/currentOrchestratorVersion"]
        .iter()
        .any(|end| pointer.ends_with(end))
}

fn undeclared_changes(history: &History, log: &Log, run: &Run) -> Vec<String> {
    let mut found = Vec::new();
    let cluster = cluster_of(run.target()).to_owned();
    for id in pools(run.before, run.target()).map(|(id, _)| id).chain([cluster]) {
        let (before, after) = (resource(run.before, &id), resource(run.after, &id));
        let sent = resource(&run.write.request.body, if id == run.target() { cluster_of(&id) } else { &id });
        let pointers: BTreeSet<_> = leaves(&before).into_keys().chain(leaves(&after).into_keys()).collect();
        for pointer in &pointers {
            let (from, to) = (at(&before, pointer), at(&after, pointer));
            let is_default = from.is_null() && at(&sent, pointer).is_null();
            let harmless =
                same(from, to) || is_default || is_azures(pointer) || pointer.contains("/tags/aks-operator-");
            if !harmless && !is_asked_for(history, run, &id, pointer, to) && !lost_a_race(log, run, &id, pointer) {
                found.push(format!("changes {pointer} of {} from {from} to {to}", short(&id)));
            }
        }
    }
    found
}

fn is_asked_for(history: &History, run: &Run, id: &str, pointer: &str, to: &Value) -> bool {
    // Whether the pool may be retired is the rule on deletions.
    let in_replacement = stands_in_for(&resource(run.after, id)).is_some() || stand_in(run.after, id).is_some();
    let is_size = [COUNT, AUTOSCALING, "/properties/minCount", "/properties/maxCount"].contains(&pointer);
    if id == run.target() && (retires(run) && (is_size || pointer == MODE) || in_replacement && pointer == COUNT) {
        return true;
    }
    let path = format!("properties.agentPoolProfiles[{}].orchestratorVersion", pool_name(id).unwrap_or_default());
    let mut approvals = history.objects[cluster_of(id)].approvals.iter().filter(|given| given.sent < run.at);
    if pointer == POOL_VERSION
        && approvals.any(|given| given.changes.get(&path).is_some_and(|goal| minor(to) <= minor(&goal.as_str().into())))
    {
        return true;
    }
    let Some(story) = history.objects.get(id) else { return false };
    // Only the written object's version is a precondition; of the others the operator may hold older ones.
    let versions = if id == run.target() { story.during(run.write.read_at, run.at) } else { story.until(run.at) };
    let was_declared = story.until(run.at).iter().any(|version| !at(&version.spec, pointer).is_null());
    versions.iter().any(|version| {
        let wanted = at(&version.spec, pointer);
        match pointer {
            CLUSTER_VERSION | POOL_VERSION => minor(to) <= minor(wanted),
            COUNT if at(&version.spec, AUTOSCALING) == true => false,
            "/properties/minCount" | "/properties/maxCount" if to.is_null() => at(&version.spec, AUTOSCALING) == false,
            _ if to.is_null() && wanted.is_null() => {
                was_declared && (pointer.starts_with("/tags/") || pointer.contains("/nodeLabels/"))
            }
            _ => !wanted.is_null() && same(wanted, to),
        }
    })
}

/// Whether someone else changed the value after the operator's read, and Azure gave no eTag that could tell.
fn lost_a_race(log: &Log, run: &Run, id: &str, pointer: &str) -> bool {
    let etag = if pool_name(run.target()).is_some() { "/properties/eTag" } else { "/eTag" };
    let unguarded = !log.switches.etags || run.operation.action == Action::Create;
    log.events_of(id).filter(|event| (run.write.read_at..run.at).contains(&event.time)).any(|event| {
        let EventKind::Changed { before, after } = &event.kind else { return false };
        let moved = |id, pointer| at(&resource(before, id), pointer) != at(&resource(after, id), pointer);
        moved(id, pointer) && (unguarded || !moved(run.target(), etag))
    })
}

fn unasked_power_change(history: &History, run: &Run) -> Option<String> {
    let state = if run.operation.action == Action::Start { "Running" } else { "Stopped" };
    let asked = history.objects[run.target()]
        .during(run.write.read_at, run.at)
        .iter()
        .any(|version| version.spec["powerState"] == state);
    (!asked).then(|| "was not asked for".into())
}

/// What a resource that is made in a replacement lacks of the one that it follows.
fn not_carried_over(log: &Log, run: &Run) -> Vec<String> {
    let (id, new) = (run.target(), resource(run.after, run.target()));
    let (pointer, old) = if pool_name(id).is_some() {
        let old = stands_in_for(&new)
            .map(|name| pool_id(cluster_of(id), name))
            .or(stand_in(run.before, id).map(|(id, _)| id));
        (format!("/properties/nodeLabels/{OUTSIDE_KEY}"), old.map(|old| (resource(run.before, &old), old)))
    } else {
        let last = log.runs().rfind(|earlier| earlier.target() == id && earlier.at < run.at);
        let replaced = |last: &Run| {
            last.operation.action == Action::Delete
                && at(&new, "/tags/aks-operator-approved") != at(last.before, "/tags/aks-operator-approved")
        };
        let old = last.filter(|last| {
            replaced(last)
                && at(&new, DNS_PREFIX) != at(last.before, DNS_PREFIX)
                && !at(&new, "/tags/aks-operator-approved").is_null()
        });
        (format!("/tags/{OUTSIDE_KEY}"), old.map(|last| (last.before.clone(), id.to_owned())))
    };
    let Some((old, old_id)) = old else { return Vec::new() };
    let lost =
        !at(&old, &pointer).is_null() && at(&new, &pointer).is_null() && !lost_a_race(log, run, &old_id, &pointer);
    Vec::from_iter(lost.then(|| format!("drops {pointer}")))
}
