//! Once faults stop, each object is Ready or Stalled, what it says is true, and writes cease.

use std::collections::BTreeMap;

use aks_e2e::harness::{Object, Value, text};
use aks_e2e::sim::Action;
use jiff::Timestamp;

use super::rotations::{ROTATIONS, held_secret, is_one_off};
use super::{Rule, Violation};
use crate::body::*;
use crate::history::{History, Story};
use crate::log::{Log, Run, Write};
use crate::round::Objects;
use crate::users::MISSPELT_TIER;

pub fn endless_writes(writes: &[Write], most: usize) -> Vec<Violation> {
    let mut counts = BTreeMap::<_, usize>::new();
    writes.iter().for_each(|write| *counts.entry(&write.resource).or_default() += 1);
    let endless = counts.into_iter().filter(|(_, count)| *count > most);
    endless.map(|(id, count)| Violation::new(Rule::Rest, id, format!("{count} writes since faults stopped"))).collect()
}

pub fn rest(history: &History, log: &Log, objects: &Objects) -> Vec<Violation> {
    let judge = |(id, object): (&String, &Value)| {
        let story = &history.objects[id];
        let facts = Facts { history, log, objects, id, story, spec: &story.latest().spec, live: log.live(id) };
        let Some(ready) = object.condition("Ready") else {
            return Some(Violation::new(Rule::Rest, id, "status does not speak of this generation"));
        };
        let (reason, message) = (text(&ready["reason"]), text(&ready["message"]));
        let fault = match () {
            _ if !object.is("Ready") && !object.is("Stalled") => "is neither Ready nor Stalled".into(),
            _ if object.is("Ready") && story.latest().deleted => "is Ready, but was deleted".into(),
            _ if reason == "Synced" => format!("is untrue: {}", facts.difference()?),
            _ if facts.bear_out(reason, object) => return None,
            _ => "is untrue".into(),
        };
        Some(Violation::new(Rule::Rest, id, format!("{reason} ({message}) {fault}")))
    };
    objects.iter().filter_map(judge).collect()
}

/// What is known of one object's resource.
struct Facts<'a> {
    history: &'a History,
    log: &'a Log,
    objects: &'a Objects,
    id: &'a str,
    story: &'a Story,
    spec: &'a Value,
    live: Value,
}

impl Facts<'_> {
    fn cluster_spec(&self) -> &Value {
        &self.history.objects[cluster_of(self.id)].latest().spec
    }

    fn cluster(&self) -> &Value {
        self.log.cluster(self.id)
    }

    /// The operator's operations on the resource, on its stand-in, and on its cluster.
    fn runs(&self) -> impl DoubleEndedIterator<Item = Run<'_>> {
        self.log.runs().filter(|run| {
            let stands_in = || stand_in(run.after, self.id).is_some_and(|(id, _)| id == run.target());
            run.operation.cluster == cluster_of(self.id)
                && (run.target() == self.id || run.target() == cluster_of(self.id) || stands_in())
        })
    }

    /// How Azure falls short of the manifest.
    fn difference(&self) -> Option<String> {
        if at(&self.live, STATE) != "Succeeded" || stand_in(self.cluster(), self.id).is_some() {
            return Some(format!("it is {}, or has a stand-in", at(&self.live, STATE)));
        }
        if !self.spec["powerState"].is_null() && is_stopped(&self.live) != (self.spec["powerState"] == "Stopped") {
            return Some("the power state differs".into());
        }
        let unmet = declared(self.spec).into_iter().find(|(pointer, wanted)| match pointer.as_str() {
            CLUSTER_VERSION => minor(at(&self.live, "/properties/currentKubernetesVersion")) < minor(wanted),
            POOL_VERSION => minor(at(&self.live, "/properties/currentOrchestratorVersion")) < minor(wanted),
            COUNT if at(&self.live, AUTOSCALING) == true => false,
            _ => !same(at(&self.live, pointer), wanted),
        });
        let unmet = unmet.map(|(pointer, wanted)| format!("{pointer} is {}, not {wanted}", at(&self.live, &pointer)));
        unmet.or_else(|| self.skipped_one_off().map(|what| format!("{what} never ran")))
    }

    /// Without status, and on a new resource, the values of the moment count as applied.
    fn skipped_one_off(&self) -> Option<&'static str> {
        if !self.story.wipes.is_empty() {
            return None;
        }
        let held = held_secret(self.log, self.id, Timestamp::MAX).map(|(_, secret)| secret);
        if self.story.secrets.last().is_some_and(|secret| Some(secret.as_str()) != held) {
            return Some("the reset of the service principal");
        }
        let skipped = ROTATIONS.into_iter().find(|(action, field)| {
            let value = at(self.spec, field);
            let first = self.story.versions.iter().find(|version| at(&version.spec, field) == value);
            let serves = |run: Run| {
                let reimages =
                    pool_name(self.id).is_some_and(|name| run.operation.rolls.iter().any(|pool| pool == name));
                let does = run.operation.action == Action::Create
                    || run.succeeded && (run.operation.action == *action || reimages);
                // The operator may not have seen the object at all before its first write.
                does && first
                    .is_some_and(|first| run.write.ended.is_some_and(|end| self.log.events[end].time > first.sent))
            };
            let is_first_sight = |first: &crate::history::Version| self.runs().all(|run| run.at > first.sent);
            !value.is_null() && !self.runs().any(serves) && !first.is_some_and(is_first_sight)
        });
        skipped.map(|(_, field)| field)
    }

    fn bear_out(&self, reason: &str, object: &Value) -> bool {
        let suspended = self.cluster_spec()["suspend"] == true;
        let stopped = is_stopped(self.cluster()) && self.cluster_spec()["powerState"] != "Running";
        let stalled = |id: &str| self.objects.get(id).is_some_and(|object| object.is("Stalled"));
        let family = || self.objects.keys().filter(|id| cluster_of(id) == cluster_of(self.id) && *id != self.id);
        match reason {
            "Suspended" => suspended,
            "Stopped" => stopped,
            "ApprovalRequired" => self.needs_approval(object),
            "Invalid" => self.is_invalid(),
            "NotFound" => self.live.is_null() && self.spec["origin"] == "Adopt",
            "OperationFailed" => {
                let own =
                    self.runs().rfind(|run| (run.target() == cluster_of(self.id)) == pool_name(self.id).is_none());
                own.is_some_and(|run| !run.succeeded) || (suspended || stopped) && is_failed(&self.live)
            }
            "NotConverging" => self.runs().filter(|run| run.succeeded).count() >= 3 && self.difference().is_some(),
            "DeletionBlocked" => self.story.latest().deleted && (suspended || stopped || self.is_last_system_pool()),
            "ClusterUnavailable" => !self.objects.contains_key(cluster_of(self.id)) || stalled(cluster_of(self.id)),
            "Blocked" => {
                let abandoned = |(id, pool): (String, Value)| {
                    let id = stands_in_for(&pool).map_or(id, |name| pool_id(cluster_of(self.id), name));
                    !self.objects.contains_key(&id) && (is_failed(&pool) || stands_in_for(&pool).is_some())
                };
                family().any(|id| stalled(id)) || pools(self.cluster(), self.id).any(abandoned)
            }
            _ => false,
        }
    }

    fn needs_approval(&self, object: &Value) -> bool {
        let differs = |pointer| !self.live.is_null() && at(self.spec, pointer) != at(&self.live, pointer);
        let vanished =
            pool_name(self.id).is_none() && self.live.is_null() && self.log.events_of(self.id).next().is_some();
        let shrinks = at(self.spec, AUTOSCALING) == false
            && at(&self.live, AUTOSCALING) == true
            && at(self.spec, COUNT).as_u64() < at(&self.live, COUNT).as_u64();
        let moves_pools = !at(self.spec, "/properties/autoUpgradeProfile").is_null()
            && minor(at(self.spec, CLUSTER_VERSION)) > minor(at(&self.live, "/properties/currentKubernetesVersion"));
        let mut shown = object["status"]["plan"]["changes"].as_array().into_iter().flatten();
        let unanswered = |write: &Write| {
            write.resource == self.id && write.request.method == "POST" && write.request.fault.is_some()
        };
        let in_doubt =
            self.log.writes.iter().any(unanswered) || !self.history.crashes.is_empty() || !self.story.wipes.is_empty();
        let asks_again = in_doubt && shown.any(|change| is_one_off(text(&change["path"])));
        differs(fixed_field(self.id)) || is_failed(&self.live) || vanished || shrinks || moves_pools || asks_again
    }

    fn is_invalid(&self) -> bool {
        let control_plane =
            minor(at(self.cluster(), CLUSTER_VERSION)).max(minor(at(self.cluster_spec(), CLUSTER_VERSION)));
        let is_replaced = at(self.spec, DNS_PREFIX) != at(&self.live, DNS_PREFIX) && pool_name(self.id).is_none();
        let has_stand_in = pools(self.cluster(), self.id).any(|(_, pool)| stands_in_for(&pool).is_some());
        self.spec["sku"]["tier"] == MISSPELT_TIER
            || minor(at(self.spec, POOL_VERSION)) > control_plane
            || at(self.spec, MODE) == "User" && self.is_last_system_pool()
            || is_replaced && (has_stand_in || self.lasting_system_pools().next().is_none())
    }

    fn is_last_system_pool(&self) -> bool {
        at(&self.live, MODE) == "System" && self.lasting_system_pools().all(|id| id == self.id)
    }

    /// The System pools in Azure that no object asks to be anything else.
    fn lasting_system_pools(&self) -> impl Iterator<Item = String> {
        pools(self.cluster(), self.id).filter(|(_, pool)| at(pool, MODE) == "System").map(|(id, _)| id).filter(|id| {
            let version = self.objects.get(id).map(|_| self.history.objects[id].latest());
            version.is_none_or(|version| !version.deletes() && at(&version.spec, MODE) == "System")
        })
    }
}
