//! How a long-running operation ends, and what a failed one leaves behind.

use std::collections::BTreeMap;
use std::time::Instant;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::json::Json;
use super::operations::{Running, STATE, is_terminal};
use super::wire::Answer;
use super::world::{Address, Target, World};
use super::{Action, EventKind, Failure, Operation, model};

impl World {
    pub fn end_due_operations(&mut self) {
        let now = Instant::now();
        let faults = &self.faults;
        let due: Vec<_> = self
            .operations
            .running
            .extract_if(.., |running| running.due <= now && (running.aborted || !faults.is_held(&running.url)))
            .collect();
        due.into_iter().for_each(|running| self.end(running));
    }

    /// Ends these operations at once, held or not.
    pub fn end_operations(&mut self, chosen: impl Fn(&Operation) -> bool) {
        let ended: Vec<_> = self.operations.running.extract_if(.., |running| chosen(&running.operation)).collect();
        ended.into_iter().for_each(|running| self.end(running));
    }

    /// Cancels what runs on a resource, or inside it, because it is being deleted.
    pub fn preempt(&mut self, at: &Address) {
        let key = at.key();
        let inside: Vec<_> = self
            .operations
            .running
            .extract_if(.., |running| running.operation.resource == key || running.operation.cluster == key)
            .collect();
        for mut running in inside {
            running.work.failure = Some(
                Failure::new(
                    "",
                    "AKSOperationPreemptedByDelete",
                    "This operation has been preempted by a delete operation.",
                )
                .canceled(),
            );
            self.end(running);
        }
    }

    fn end(&mut self, mut running: Running) {
        let failure = running.work.failure.take().or_else(|| self.blocked_drain(&running));
        let status = match &failure {
            None => "Succeeded",
            Some(failure) if failure.canceled => "Canceled",
            Some(_) => "Failed",
        };
        let error = failure.map(|failure| json!({"code": failure.code, "message": failure.message}));
        if running.work.action != Action::Abort {
            // An error here means that the cluster is gone, which leaves nothing to update.
            self.conclude(&running, status, error.as_ref()).ok();
        }
        let Running { operation, at, .. } = running;
        if let Some(body) = self.operations.statuses.get_mut(&operation.id) {
            body.set("status", status);
            body.set("endTime", Timestamp::now().to_string());
            error.into_iter().for_each(|error| body.set("error", error));
        }
        let nodes: BTreeMap<_, _> = self
            .cluster(&at)
            .iter()
            .flat_map(|cluster| &cluster.nodes)
            .map(|(name, nodes)| (name.clone(), nodes.running))
            .collect();
        let principal = operation.principal.clone();
        self.record(
            &at,
            &principal,
            EventKind::OperationEnded { operation, status: status.into(), after: self.snapshot(&at), nodes },
        );
    }

    fn blocked_drain(&self, Running { operation, at, work, .. }: &Running) -> Option<Failure> {
        let mut drained = operation.rolls.iter().chain(operation.shrinks.iter().filter(|_| work.drains));
        let pool = drained.find(|name| {
            let id = at.with(Target::Pool((*name).clone())).key();
            self.blocked_drains.iter().any(|blocked| id.ends_with(blocked))
        })?;
        Some(Failure::new(
            "",
            "PodDrainFailure",
            &format!(
                "Drain of pool {pool} failed: cannot evict a pod, as it would violate the pod's disruption budget."
            ),
        ))
    }

    /// Leaves the target as a finished operation does.
    fn conclude(&mut self, running: &Running, status: &str, error: Option<&Value>) -> Answer<()> {
        let Running { at, work, operation, .. } = running;
        let switches = self.config.switches.clone();
        let others: Vec<_> = self
            .operations
            .running
            .iter()
            .filter(|other| other.operation.cluster == operation.cluster && other.work.action != Action::Abort)
            .map(|other| other.at.target.clone())
            .collect();
        let cluster = self.cluster_mut(at)?;
        if let Some(resting) =
            running.cluster_state.clone().filter(|_| others.iter().all(|other| matches!(other, Target::Child(..))))
        {
            cluster.body.slot("properties").set(STATE, resting);
        }
        let busy_pools: Vec<_> = cluster
            .pools()
            .iter()
            .filter(|pool| !is_terminal(pool.text(STATE)))
            .map(|pool| pool.text("name").to_owned())
            .collect();
        match error {
            None => self.succeed(running, running.shortfall)?,
            Some(_) if switches.failed_update_shows_request || work.action == Action::Create => {}
            Some(_) => self.revert(running)?,
        }
        let cluster = self.cluster_mut(at)?;
        let followers = busy_pools
            .into_iter()
            .map(Target::Pool)
            .filter(|pool| at.target == Target::Cluster && !others.contains(pool));
        for target in followers.chain([at.target.clone()]) {
            if let Some(properties) = cluster.properties_mut(&at.with(target)) {
                properties.set(STATE, status);
                match error {
                    Some(error) => properties.set("status.provisioningError", error.clone()),
                    None => drop(properties.remove("status")),
                }
            }
        }
        if switches.etag_moves_when_operation_ends {
            cluster.move_etags(at);
        }
        Ok(())
    }

    /// Puts back the values that a failed operation was to change.
    fn revert(&mut self, Running { at, work, operation, .. }: &Running) -> Answer<()> {
        let cluster = self.cluster_mut(at)?;
        operation.rolls.iter().for_each(|pool| cluster.nodes_of(pool).roll_owed = false);
        match &at.target {
            Target::Cluster => {
                // Pools may have come and gone meanwhile.
                let pools = cluster.body.remove(model::POOLS);
                cluster.body = work.before.clone();
                pools.into_iter().for_each(|pools| cluster.body.set(model::POOLS, pools));
            }
            Target::Pool(_) => {}
            Target::Child(..) => drop(cluster.children.insert(at.key(), work.before.clone())),
        }
        let changed = operation.rolls.iter().chain(&operation.shrinks);
        for pool in cluster.pools_mut() {
            let ours = match &at.target {
                Target::Pool(name) => pool.is("name", name),
                _ => work.action == Action::Start || changed.clone().any(|name| pool.is("name", name)),
            };
            if let Some(old) = model::pool_named(&work.before, pool.text("name")).filter(|_| ours) {
                *pool = old.clone();
            }
        }
        cluster.move_etags(at);
        Ok(())
    }
}
