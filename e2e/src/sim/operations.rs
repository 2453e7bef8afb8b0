//! Long-running operations: what blocks them, how they are polled, and what their end does.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::children::Kind;
use super::json::{Json, guid};
use super::model::{self, pool::wanted_nodes};
use super::wire::{Answer, Call, Refusal, Reply};
use super::world::{Address, Target, World};
use super::{EventKind, Failure, OUTSIDE_PRINCIPAL};

const STATE: &str = "provisioningState";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Create,
    Update,
    /// A PATCH of a cluster's tags.
    Tag,
    Delete,
    Start,
    Stop,
    Abort,
    ResetServicePrincipal,
    RotateCertificates,
    RotateSigningKeys,
    UpgradeNodeImage,
    DeleteMachines,
    /// Begun by [`super::Sim::begin_outside_operation`].
    Outside,
}

#[derive(Clone, Debug, Serialize)]
pub struct Operation {
    pub id: String,
    /// The id of the cluster, pool or child, in lower case.
    pub resource: String,
    /// The id of its cluster, in lower case.
    pub cluster: String,
    pub action: Action,
    pub principal: String,
    pub correlation_id: String,
    /// Pools whose nodes it reimages.
    pub rolls: Vec<String>,
    /// Pools that it takes nodes from.
    pub shrinks: Vec<String>,
}

/// What a handler has accepted. The target already holds the requested values.
pub struct Work {
    pub action: Action,
    /// The `provisioningState` while it runs.
    pub state: String,
    /// [`World::state_of`] the target before the request.
    pub before: Value,
    pub failure: Option<Failure>,
    /// Whether nodes that it takes away are drained first.
    pub drains: bool,
    /// Secrets that take effect when it succeeds.
    pub secrets: Vec<(String, String)>,
}

impl Work {
    pub fn new(action: Action, state: &str, before: Value) -> Self {
        Self { action, state: state.into(), before, failure: None, drains: true, secrets: Vec::new() }
    }
}

pub struct Running {
    pub operation: Operation,
    pub at: Address,
    pub work: Work,
    /// What holds and failures are matched against.
    url: String,
    due: Instant,
    /// Ends when due, even under a hold.
    pub aborted: bool,
    shortfall: Option<u64>,
    /// The cluster's own state, where it shows that of a pool operation instead.
    cluster_state: Option<Value>,
}

#[derive(Default)]
pub struct Operations {
    /// In the order in which they began.
    pub running: Vec<Running>,
    /// The status body of every operation, by id.
    statuses: HashMap<String, Value>,
}

/// Where a client can follow an operation.
pub struct Links {
    pub status: String,
    pub result: String,
    retry_after: Option<u64>,
}

impl Links {
    /// With `Azure-AsyncOperation` alone, as for a PUT.
    pub fn reply(&self, status: u16) -> Reply {
        paced(Reply::empty(status), self.retry_after).header("azure-asyncoperation", &self.status)
    }

    pub fn accepted(&self) -> Reply {
        self.reply(202).header("location", &self.result)
    }
}

fn paced(reply: Reply, retry_after: Option<u64>) -> Reply {
    retry_after.into_iter().fold(reply, |reply, seconds| reply.header("retry-after", seconds))
}

pub fn is_terminal(state: &str) -> bool {
    matches!(state, "" | "Succeeded" | "Failed" | "Canceled")
}

impl World {
    /// Refuses a write to `at` while an operation that excludes it is in progress.
    pub fn ensure_idle(&self, at: &Address, action: Action) -> Answer<()> {
        let (cluster, switches) = (self.cluster(at)?, &self.config.switches);
        let key = at.cluster_key();
        let mirrored = self
            .operations
            .running
            .iter()
            .any(|running| running.operation.cluster == key && running.cluster_state.is_some());
        let own = cluster.body.at("properties").text(STATE);
        let cluster_blocks = match at.target {
            _ if matches!(own, "Creating" | "Deleting" | "Starting" | "Stopping") => true,
            Target::Cluster => true,
            Target::Pool(_) => switches.cluster_operation_blocks_pools && !mirrored,
            Target::Child(..) => switches.cluster_operation_blocks_children && !mirrored,
        };
        let pools = cluster.pools().iter().filter(|pool| match &at.target {
            Target::Cluster => true,
            Target::Pool(name) => {
                pool.is("name", name) || (action == Action::Update && !switches.parallel_pool_updates)
            }
            Target::Child(..) => false,
        });
        let child = cluster.children.get(&at.key()).map(|child| child.at("properties").text(STATE));
        let mut states =
            cluster_blocks.then_some(own).into_iter().chain(pools.map(|pool| pool.text(STATE))).chain(child);
        match states.find(|state| !is_terminal(state)) {
            Some(state) => {
                let message = format!(
                    "Operation is not allowed: Another operation ({state}) is in progress, please wait for it to finish before starting a new operation."
                );
                Err(Refusal::aks(409, "OperationNotAllowed", message))
            }
            None => Ok(()),
        }
    }

    /// Refuses a write while the cluster is busy or stopped.
    pub fn ensure_writable(&self, at: &Address, action: Action) -> Answer<()> {
        self.ensure_idle(at, action)?;
        if self.cluster(at)?.body.is("properties.powerState.code", "Stopped") {
            return Err(self.wrong_power_state("Running"));
        }
        Ok(())
    }

    pub fn wrong_power_state(&self, needed: &str) -> Refusal {
        let status = if self.config.switches.stopped_refusal_is_conflict { 409 } else { 400 };
        Refusal::aks(
            status,
            "OperationNotAllowed",
            format!("Operation is not allowed while the managed cluster is not in the {needed} power state."),
        )
    }

    pub fn begin(&mut self, call: &Call, at: &Address, mut work: Work) -> Answer<Links> {
        let (action, url) = (work.action, format!("{}?", call.path));
        let (mut shortfall, switches) = (None, self.config.switches.clone());
        if (call.principal != OUTSIDE_PRINCIPAL || action == Action::Outside) && action != Action::Abort {
            work.failure = work.failure.or_else(|| self.faults.for_operation(&url, action));
            if action == Action::Create && matches!(at.target, Target::Pool(_)) {
                shortfall = self.faults.shortfall(&url);
            }
        }
        let key = at.cluster_key();
        let shown_state = self
            .operations
            .running
            .iter()
            .filter(|running| running.operation.cluster == key)
            .find_map(|running| running.cluster_state.clone());
        let pools = self.pools_touched(at, action)?;
        let cluster = self.cluster_mut(at)?;
        let (mut rolls, mut shrinks) = (Vec::new(), Vec::new());
        for name in pools {
            let wanted = cluster.pool(&name).filter(|_| action != Action::Delete).map_or(0, wanted_nodes);
            let nodes = cluster.nodes_of(&name);
            rolls.extend((nodes.roll_owed && wanted > 0).then(|| name.clone()));
            shrinks.extend((wanted < nodes.running).then(|| name.clone()));
        }
        let mut cluster_state = None;
        if action != Action::Abort {
            let follow = matches!(action, Action::Create | Action::Delete | Action::Start | Action::Stop);
            if at.target == Target::Cluster {
                let touched =
                    |pool: &&mut Value| follow || rolls.iter().chain(&shrinks).any(|name| pool.is("name", name));
                cluster.pools_mut().filter(touched).for_each(|pool| pool.set(STATE, work.state.as_str()));
            }
            let resting = cluster.body.at("properties").at(STATE).clone();
            if matches!(at.target, Target::Pool(_)) && !switches.cluster_succeeded_during_pool_operation {
                cluster_state = shown_state.or(is_terminal(resting.as_str().unwrap_or_default()).then_some(resting));
                if cluster_state.is_some() {
                    cluster.body.slot("properties").set(STATE, "Updating");
                }
            }
            cluster.properties_mut(at).into_iter().for_each(|properties| properties.set(STATE, work.state.as_str()));
            cluster.move_etags(at);
        }
        let id = guid();
        let region = format!(
            "{}/subscriptions/{}/providers/Microsoft.ContainerService/locations/{}",
            call.origin,
            at.subscription,
            cluster.body["location"].as_str().unwrap_or("global").replace(' ', "")
        );
        // The real links carry a signature of about 3 kB.
        let query = format!("api-version=2025-03-01&t={}&c={}", Timestamp::now().as_microsecond(), "MIIH".repeat(750));
        let status = match at.target {
            Target::Child(Kind::Extension, _) => format!("{}{}/operations/{id}?{query}", call.origin, at.id()),
            _ => format!("{region}/operations/{id}?{query}"),
        };
        let links = Links {
            status,
            result: format!("{region}/operationresults/{id}?{query}"),
            retry_after: self.config.retry_after,
        };
        let operation = Operation {
            id: id.clone(),
            resource: at.key(),
            cluster: key,
            action,
            principal: call.principal.clone(),
            correlation_id: call.correlation_id.clone(),
            rolls,
            shrinks,
        };
        let began = EventKind::OperationBegan {
            operation: operation.clone(),
            before: self.remember(at, work.before.clone()),
            after: self.snapshot(at),
        };
        self.record(at, &call.principal, began);
        self.operations
            .statuses
            .insert(id.clone(), json!({"name": id, "status": "InProgress", "startTime": Timestamp::now()}));
        let (due, aborted) = (Instant::now() + self.config.operation_time, action == Action::Abort);
        self.operations.running.push(Running {
            operation,
            at: at.clone(),
            work,
            url,
            due,
            aborted,
            shortfall,
            cluster_state,
        });
        Ok(links)
    }

    /// The pools whose machines an operation brings into line with their bodies.
    pub fn pools_touched(&self, at: &Address, action: Action) -> Answer<Vec<String>> {
        let key = at.cluster_key();
        let on_its_own = |name: &String| {
            self.operations
                .running
                .iter()
                .any(|running| running.operation.cluster == key && running.at.target == Target::Pool(name.clone()))
        };
        Ok(match (&at.target, action) {
            (_, Action::Tag | Action::Abort | Action::Outside) | (Target::Child(..), _) => Vec::new(),
            (Target::Pool(name), _) => vec![name.clone()],
            (Target::Cluster, _) => {
                // A pool that failed on its own is mended only by a write to that pool.
                let mended =
                    |pool: &&Value| action != Action::Update || !matches!(pool.text(STATE), "Failed" | "Canceled");
                self.cluster(at)?
                    .pools()
                    .iter()
                    .filter(mended)
                    .map(|pool| pool.text("name").to_owned())
                    .filter(|name| !on_its_own(name))
                    .collect()
            }
        })
    }

    /// `result` asks at the `Location` URL instead of the `Azure-AsyncOperation` one.
    pub fn poll(&self, call: &Call, id: &str, result: bool) -> Answer {
        let mut status = self
            .operations
            .statuses
            .get(id)
            .cloned()
            .ok_or_else(|| Refusal::aks(404, "NotFound", format!("Could not find operation {id}.")))?;
        let running = self.operations.running.iter().find(|running| running.operation.id == id);
        Ok(match (running, result) {
            (Some(running), false) => {
                // Azure reports progress in free text.
                if running.work.action == Action::Create && running.at.target == Target::Cluster {
                    status.set("status", "CreatingAgentPools: 0/1 nodes completed");
                }
                paced(Reply::ok(&status), self.config.retry_after)
            }
            (Some(_), true) => paced(Reply::empty(202), self.config.retry_after)
                .header("location", format!("{}{}?api-version={}", call.origin, call.path, call.api_version())),
            (None, false) => Reply::ok(&status),
            (None, true) if status.has("error") => {
                Refusal::aks(400, status.text("error.code"), status.text("error.message")).into()
            }
            (None, true) => Reply::empty(204),
        })
    }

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
