//! Counts of what really happened. A fault that was armed and never struck does not count.

use std::collections::BTreeMap;
use std::fmt;

use aks_e2e::sim::{Action, Effect, EventKind, Shape};

use crate::body::{pool_name, resource, stands_in_for};
use crate::faults::FAILURE_CODE;
use crate::log::Log;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Steps,
    FaultsInKubernetes,
    FaultsOnReads,
    FaultsOnWrites,
    Operations,
    StatesAtRest,
}

#[derive(Default)]
pub struct Tally(BTreeMap<Group, BTreeMap<String, usize>>);

impl Tally {
    pub fn count(&mut self, group: Group, what: impl Into<String>) {
        *self.0.entry(group).or_default().entry(what.into()).or_default() += 1;
    }

    pub fn faults(&self) -> usize {
        [Group::FaultsInKubernetes, Group::FaultsOnReads, Group::FaultsOnWrites]
            .map(|group| self.sum(group))
            .iter()
            .sum()
    }

    pub fn operations(&self) -> usize {
        self.sum(Group::Operations)
    }

    fn sum(&self, group: Group) -> usize {
        self.0.get(&group).map_or(0, |counts| counts.values().sum())
    }

    pub fn count_log(&mut self, log: &Log) {
        for request in &log.requests {
            let fault = match &request.fault {
                None if request.status == 401 => "expired token",
                None => continue,
                Some(Effect::Throttle { .. }) => "429",
                Some(Effect::Error { shape: Shape::Html, .. }) => "HTML error",
                Some(Effect::Error { .. }) => "5xx",
                Some(Effect::StaleList) => "stale list",
                Some(Effect::LoseResponse | Effect::ErrorAfterAccepting { .. }) => "lost response",
                Some(other) => unreachable!("the soak does not inject {other:?}"),
            };
            self.count(if request.is_write() { Group::FaultsOnWrites } else { Group::FaultsOnReads }, fault);
        }
        for run in log.runs() {
            let kind = match pool_name(run.target()) {
                Some(_) if stands_in_for(&resource(run.after, run.target())).is_some() => "stand-in",
                Some(_) => "pool",
                None => "cluster",
            };
            let rolls = run.operation.action == Action::Update && !run.operation.rolls.is_empty();
            self.count(
                Group::Operations,
                format!("{kind} {:?}{}", run.operation.action, if rolls { " (roll)" } else { "" }),
            );
            if let Some(EventKind::OperationEnded { status, after, .. }) =
                run.write.ended.map(|end| &log.events[end].kind)
            {
                // A delete cancels what runs inside the resource, and that is no fault of our making.
                let error = resource(after, run.target())["properties"]["status"].to_string();
                if !run.succeeded && (error.contains(FAILURE_CODE) || error.contains("PodDrainFailure")) {
                    self.count(Group::FaultsOnWrites, format!("operation {status}"));
                }
            }
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (group, counts) in &self.0 {
            let counts: Vec<_> = counts.iter().map(|(what, count)| format!("{what} {count}")).collect();
            writeln!(f, "  {group:?} {}: {}", self.sum(*group), counts.join(", "))?;
        }
        write!(f, "  {} faults in all", self.faults())
    }
}
