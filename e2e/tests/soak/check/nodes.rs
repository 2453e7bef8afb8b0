//! A cluster keeps a working System pool and rolls one thing at a time, and few clusters roll at once.

use std::collections::BTreeSet;

use aks_e2e::harness::Value;
use aks_e2e::sim::{Action, EventKind};
use jiff::Timestamp;

use super::deletions::retires;
use super::{Rule, Violation, clock};
use crate::body::{COUNT, MODE, STATE, at, pool_name, pools, resource, short, stands_in_for};
use crate::history::History;
use crate::log::{Log, Run, Write, shown_after};
use crate::replicas::ROLL_CAP;

pub fn check(history: &History, log: &Log) -> Vec<Violation> {
    let mut violations: Vec<_> = log.writes.iter().filter_map(|write| last_system_pool(log, write)).collect();
    let rolls: Vec<_> = log.runs().filter(rolls).collect();
    for (index, run) in rolls.iter().enumerate() {
        let beside =
            rolls[..index].iter().filter(|other| other.write.ended.is_none_or(|end| Some(end) > run.write.began));
        let (same, others): (Vec<_>, Vec<_>) =
            beside.partition(|other| other.operation.cluster == run.operation.cluster);
        if let Some(other) = same.first() {
            violations.push(Violation::by(
                Rule::OneRollPerCluster,
                run,
                &format!("rolls beside {}", short(other.target())),
            ));
        }
        // A cluster whose object has been deleted is no longer of the fleet.
        let is_managed = |other: &&Run| {
            history.objects[&other.operation.cluster]
                .during(other.write.read_at, run.at)
                .iter()
                .all(|version| !version.deleted)
        };
        let others: Vec<_> =
            others.into_iter().filter(is_managed).filter(|other| !is_untraceable(history, other, run.at)).collect();
        let clusters: BTreeSet<_> = others.iter().map(|other| &other.operation.cluster).collect();
        if clusters.len() >= ROLL_CAP {
            let what = format!("is one of too many rolls at {}", clock(run.at));
            violations.extend(others.into_iter().chain([run]).map(|run| Violation::by(Rule::FleetCap, run, &what)));
        }
    }
    for run in log.runs().filter(|run| run.operation.action == Action::Create) {
        if pools(run.after, run.target()).filter(|(_, pool)| stands_in_for(pool).is_some()).count() > 1 {
            violations.push(Violation::by(Rule::OneRollPerCluster, &run, "begins a second replacement"));
        }
    }
    violations
}

/// To a new leader, a cluster with neither status nor our tag is one to adopt, which it may do from a list that lags.
fn is_untraceable(history: &History, run: &Run, now: Timestamp) -> bool {
    let meanwhile = |times: &[Timestamp]| times.iter().any(|at| (run.write.read_at..now).contains(at));
    let wiped = meanwhile(&history.objects[&run.operation.cluster].wipes);
    wiped && meanwhile(&history.crashes) && at(run.before, "/tags/aks-operator-owner").is_null()
}

fn rolls(run: &Run) -> bool {
    !run.operation.rolls.is_empty() || retires(run) && !run.operation.shrinks.is_empty()
}

/// The nodes that really ran in the pool `id` at `time`.
pub fn running(log: &Log, id: &str, time: Timestamp) -> u64 {
    let counts = log.events_of(id).rev().filter(|event| event.time < time).find_map(|event| match &event.kind {
        EventKind::OperationEnded { nodes, .. } => Some(nodes.get(pool_name(id)?).copied().unwrap_or_default()),
        EventKind::Changed { before, after } if event.resource == id => {
            let [before, after] = [before, after].map(|cluster| at(&resource(cluster, id), COUNT).as_u64());
            after.filter(|_| before != after)
        }
        _ => None,
    });
    counts.unwrap_or_default()
}

/// It judges the request, since the operator must not count on Azure to refuse it.
fn last_system_pool(log: &Log, write: &Write) -> Option<Violation> {
    let Write { request, resource: id, .. } = write;
    let removes = request.method == "DELETE" || at(&request.body, MODE) == "User" || at(&request.body, COUNT) == 0;
    let cluster = log.events_of(id).rev().filter(|event| event.time < request.time).find_map(shown_after)?;
    let works = |(id, pool): &(String, Value)| {
        at(pool, MODE) == "System" && at(pool, STATE) != "Deleting" && running(log, id, request.time) > 0
    };
    let working: Vec<_> = pools(cluster, id).filter(works).map(|(id, _)| id).collect();
    let what = format!("the {} at {} would leave no System pool with nodes", request.method, clock(request.time));
    (removes && working == [id.as_str()]).then(|| Violation::new(Rule::SystemPool, id, what))
}
