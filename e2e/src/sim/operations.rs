//! Long-running operations: what blocks them, how they begin and how they are polled.

use std::collections::HashMap;
use std::time::Instant;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::children::Kind;
use super::json::{Json, guid};
use super::model::pool::wanted_nodes;
use super::wire::{Answer, Call, Refusal, Reply};
use super::world::{Address, Target, World};
use super::{EventKind, Failure, OUTSIDE_PRINCIPAL};

pub const STATE: &str = "provisioningState";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

#[derive(Clone, Debug)]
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
    pub url: String,
    pub due: Instant,
    /// Ends when due, even under a hold.
    pub aborted: bool,
    pub shortfall: Option<u64>,
    /// The cluster's own state, where it shows that of a pool operation instead.
    pub cluster_state: Option<Value>,
}

#[derive(Default)]
pub struct Operations {
    /// In the order in which they began.
    pub running: Vec<Running>,
    /// The status body of every operation, by id.
    pub statuses: HashMap<String, Value>,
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
}
