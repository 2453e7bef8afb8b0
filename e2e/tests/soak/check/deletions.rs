//! Nothing is deleted without approval or policy, an approval is good once, and no pool goes with its nodes undrained.

use std::collections::{BTreeMap, BTreeSet};

use aks_e2e::harness::{Value, text};
use aks_e2e::sim::{Action, CLIENT_ID, EventKind};

use super::{Rule, Violation};
use crate::body::{COUNT, VM_SIZE, at, cluster_of, fixed_field, pool_id, pool_name, resource, stand_in, stands_in_for};
use crate::history::History;
use crate::log::{Log, Run};

#[derive(Default)]
struct Ledger<'a> {
    /// Tokens that have paid for a replacement.
    spent: BTreeSet<&'a str>,
    /// The `resourceUID` of each cluster whose replacement is paid for. A delete that fails may be repeated.
    doomed: BTreeSet<&'a str>,
    /// The pools that a stand-in was made for, and whether the old one has gone since.
    replaced: BTreeMap<String, bool>,
}

pub fn check(history: &History, log: &Log) -> Vec<Violation> {
    let mut ledger = Ledger::default();
    let judged = log.runs().filter_map(|run| {
        let fault = match pool_name(run.target()) {
            None => ledger.cluster(history, &run),
            Some(_) => ledger.pool(history, log, &run),
        };
        Some(Violation::by(Rule::Deletion, &run, fault?))
    });
    let mut violations: Vec<_> = judged.collect();
    for event in log.events.iter().filter(|event| event.principal == CLIENT_ID) {
        let asked =
            |run: Run| run.target() == event.resource && run.operation.action == Action::Delete && run.at < event.time;
        if matches!(event.kind, EventKind::PoolDeleted { .. }) && !log.runs().any(asked) {
            violations.push(Violation::new(Rule::Deletion, &event.resource, "a cluster write left the pool out"));
        }
    }
    violations
}

/// Whether the write empties the pool or marks it for that. No manifest declares zero nodes.
pub fn retires(run: &Run) -> bool {
    let pool = resource(run.after, run.target());
    let marked = !at(&pool, "/properties/tags/aks-operator-retiring").is_null();
    pool_name(run.target()).is_some() && (run.operation.action == Action::Delete || marked || at(&pool, COUNT) == 0)
}

fn policy_allows(history: &History, run: &Run, id: &str) -> bool {
    history
        .objects
        .get(id)
        .is_some_and(|story| story.during(run.write.read_at, run.at).iter().any(|version| version.deletes()))
}

impl<'a> Ledger<'a> {
    fn cluster(&mut self, history: &'a History, run: &Run<'a>) -> Option<&'static str> {
        let (id, uid) = (run.target(), text(at(run.before, "/properties/resourceUID")));
        if run.operation.action != Action::Delete || policy_allows(history, run, id) || self.doomed.contains(uid) {
            return None;
        }
        self.doomed.insert(uid);
        let wanted = history.objects[id]
            .during(run.write.read_at, run.at)
            .iter()
            .map(|version| at(&version.spec, fixed_field(id)));
        let mut wanted = wanted.filter(|value| *value != at(run.before, fixed_field(id)));
        (!wanted.any(|value| self.spend(history, run, id, value)))
            .then_some("has neither policy nor an unspent approval")
    }

    fn pool(&mut self, history: &'a History, log: &Log, run: &Run) -> Option<&'static str> {
        let (id, pool) = (run.target(), resource(run.after, run.target()));
        if run.operation.action == Action::Delete && !run.operation.shrinks.is_empty() {
            return Some("takes nodes that were not drained");
        }
        if let Some(name) = stands_in_for(&pool) {
            let old = pool_id(cluster_of(id), name);
            return match run.operation.action {
                Action::Create => {
                    self.replaced.insert(old.clone(), false);
                    (!self.spend(history, run, &old, at(&pool, VM_SIZE)))
                        .then_some("begins a replacement without an unspent approval")
                }
                _ if retires(run) && resource(run.before, &old).is_null() => {
                    Some("takes the stand-in before the pool is back")
                }
                _ => None,
            };
        }
        if !retires(run) {
            return None;
        }
        let cluster_stays =
            history.objects[cluster_of(id)].during(run.write.read_at, run.at).iter().any(|version| !version.deleted);
        if policy_allows(history, run, id) && cluster_stays {
            return None;
        }
        let (Some((stand_in, _)), Some(gone @ false)) = (stand_in(run.before, id), self.replaced.get_mut(id)) else {
            return Some("retires a pool with neither policy nor an approved replacement");
        };
        *gone = run.operation.action == Action::Delete && run.succeeded;
        (super::nodes::running(log, &stand_in, run.at) == 0).then_some("retires a pool whose stand-in has no nodes")
    }

    /// Uses up an approval that showed the fixed field of `id` becoming `value`.
    fn spend(&mut self, history: &'a History, run: &Run, id: &str, value: &Value) -> bool {
        let path = fixed_field(id)[1..].replace('/', ".");
        let given = history.objects.get(id).into_iter().flat_map(|story| &story.approvals).rev();
        let mut fitting =
            given.filter(|given| given.sent < run.at && given.changes.get(&path).is_some_and(|to| value == to));
        fitting.any(|given| self.spent.insert(&given.token))
    }
}
