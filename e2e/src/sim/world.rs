//! All that the simulated Azure holds, and how a resource in it is named and read.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::children::Kind;
use super::compute::Compute;
use super::entra::Entra;
use super::faults::Faults;
use super::json::{Json, guid};
use super::model::{self, POOLS};
use super::operations::Operations;
use super::throttle::Buckets;
use super::wire::{Answer, Call, Refusal, Reply};
use super::{Config, Event, EventKind, Request};

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Cluster,
    Pool(String),
    Child(Kind, String),
}

/// A cluster, or something in it.
#[derive(Clone, Debug)]
pub struct Address {
    pub subscription: String,
    pub group: String,
    pub name: String,
    pub target: Target,
}

impl Address {
    /// The resource that a path names, and what follows its id, in lower case.
    pub fn parse(path: &str) -> Option<(Self, String)> {
        let segments: Vec<_> = path.trim_matches('/').split('/').collect();
        let lower = path.to_lowercase();
        let [
            "subscriptions",
            _,
            "resourcegroups",
            _,
            "providers",
            "microsoft.containerservice",
            "managedclusters",
            _,
            ref rest @ ..,
        ] = lower.trim_matches('/').split('/').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let below = |path: &str| {
            let depth = path.split('/').count();
            (rest.len() > depth && rest[..depth].join("/").eq_ignore_ascii_case(path))
                .then(|| (segments[8 + depth].to_owned(), depth + 1))
        };
        let pool = below("agentPools").map(|(name, depth)| (Target::Pool(name), depth));
        let child = || {
            Kind::ALL
                .into_iter()
                .find_map(|kind| below(kind.path()).map(|(name, depth)| (Target::Child(kind, name), depth)))
        };
        let (target, depth) = pool.or_else(child).unwrap_or((Target::Cluster, 0));
        let address =
            Self { subscription: segments[1].into(), group: segments[3].into(), name: segments[7].into(), target };
        Some((address, rest[depth..].join("/")))
    }

    /// The resource with exactly this id.
    pub fn of(id: &str) -> Answer<Self> {
        Self::parse(id)
            .filter(|(_, rest)| rest.is_empty())
            .map(|(address, _)| address)
            .ok_or_else(|| Refusal::missing(id))
    }

    pub fn with(&self, target: Target) -> Self {
        Self { target, ..self.clone() }
    }

    /// With `resourcegroups` in lower case, as AKS writes it.
    pub fn cluster_id(&self) -> String {
        let Self { subscription, group, name, .. } = self;
        format!(
            "/subscriptions/{subscription}/resourcegroups/{group}/providers/Microsoft.ContainerService/managedClusters/{name}"
        )
    }

    pub fn id(&self) -> String {
        let cluster = self.cluster_id();
        match &self.target {
            Target::Cluster => cluster,
            Target::Pool(name) => format!("{cluster}/agentPools/{name}"),
            Target::Child(kind, name) => {
                format!("{}/{}/{name}", cluster.replacen("resourcegroups", "resourceGroups", 1), kind.path())
            }
        }
    }

    pub fn cluster_key(&self) -> String {
        self.cluster_id().to_lowercase()
    }

    pub fn key(&self) -> String {
        self.id().to_lowercase()
    }
}

/// What is true of a pool's machines, whatever its body says.
#[derive(Default)]
pub struct Nodes {
    pub running: u64,
    /// The count to go back to on a start.
    pub parked: Option<u64>,
    /// A roll was asked for and has not succeeded yet.
    pub roll_owed: bool,
    /// The nodes predate a setting, such as the SSH key, that only a reimage applies.
    pub stale: bool,
}

pub struct Cluster {
    pub address: Address,
    /// What a GET gives, pools included.
    pub body: Value,
    pub nodes: BTreeMap<String, Nodes>,
    /// By lower-case id.
    pub children: BTreeMap<String, Value>,
    /// Values that are sent and never returned.
    pub secrets: BTreeMap<String, String>,
    /// Changes when certificates are rotated.
    pub certificate: String,
}

impl Cluster {
    pub fn new(address: &Address, body: Value) -> Self {
        let address = address.with(Target::Cluster);
        Self {
            address,
            body,
            nodes: BTreeMap::new(),
            children: BTreeMap::new(),
            secrets: BTreeMap::new(),
            certificate: guid(),
        }
    }

    pub fn pools(&self) -> &[Value] {
        self.body.items(POOLS)
    }

    pub fn pools_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        model::pools_mut(&mut self.body)
    }

    pub fn pool(&self, name: &str) -> Option<&Value> {
        model::pool_named(&self.body, name)
    }

    pub fn pool_names(&self) -> Vec<String> {
        self.pools().iter().map(|pool| pool.text("name").to_owned()).collect()
    }

    pub fn nodes_of(&mut self, pool: &str) -> &mut Nodes {
        self.nodes.entry(pool.to_lowercase()).or_default()
    }

    /// Makes the machines match the body, as after an outside change.
    pub fn trust_counts(&mut self, only: &Target) {
        for name in self.pool_names() {
            if !matches!(only, Target::Pool(pool) if !pool.eq_ignore_ascii_case(&name)) {
                self.nodes_of(&name).running = self.pool(&name).map_or(0, model::pool::wanted_nodes);
            }
        }
    }

    /// The object that holds the target's `provisioningState`.
    pub fn properties_mut(&mut self, at: &Address) -> Option<&mut Value> {
        match &at.target {
            Target::Cluster => Some(self.body.slot("properties")),
            Target::Pool(name) => self.pools_mut().find(|pool| pool.is("name", name)),
            Target::Child(..) => self.children.get_mut(&at.key()).map(|child| child.slot("properties")),
        }
    }

    /// A change to the cluster moves its pools' eTags too; a change to a pool moves only its own.
    pub fn move_etags(&mut self, at: &Address) {
        let renew = |holder: &mut Value| {
            holder.remove("etag");
            holder.set("eTag", guid());
        };
        match &at.target {
            Target::Cluster => {
                renew(&mut self.body);
                self.pools_mut().for_each(renew);
            }
            Target::Pool(_) => self.properties_mut(at).into_iter().for_each(renew),
            Target::Child(Kind::Namespace, _) => self.children.get_mut(&at.key()).into_iter().for_each(renew),
            Target::Child(..) => {}
        }
    }

    /// The target's eTag, empty if it has none; `None` if the target does not exist.
    pub fn etag(&self, at: &Address) -> Option<&str> {
        let holder = match &at.target {
            Target::Cluster => &self.body,
            Target::Pool(name) => self.pool(name)?,
            Target::Child(..) => self.children.get(&at.key())?,
        };
        Some(holder["eTag"].as_str().unwrap_or(holder.text("etag")))
    }
}

#[derive(Default)]
pub struct World {
    pub config: Config,
    /// By lower-case id, so that a subscription or a group is one range.
    pub clusters: BTreeMap<String, Cluster>,
    /// Each changed cluster as it was before its last change, for stale lists; null if it was absent.
    pub previous: BTreeMap<String, Value>,
    pub missing_groups: BTreeSet<String>,
    /// Parts of the ids of pools whose pods cannot be evicted.
    pub blocked_drains: BTreeSet<String>,
    pub operations: Operations,
    pub entra: Entra,
    pub compute: Compute,
    pub buckets: Buckets,
    pub faults: Faults,
    pub requests: Vec<Request>,
    pub events: Vec<Event>,
    pub violations: Vec<String>,
    pub schema_exemptions: Vec<String>,
}

impl World {
    pub fn new(config: Config) -> Self {
        Self { config, ..Self::default() }
    }

    pub fn cluster(&self, at: &Address) -> Answer<&Cluster> {
        self.clusters.get(&at.cluster_key()).ok_or_else(|| Refusal::missing(&at.cluster_id()))
    }

    pub fn cluster_mut(&mut self, at: &Address) -> Answer<&mut Cluster> {
        self.clusters.get_mut(&at.cluster_key()).ok_or_else(|| Refusal::missing(&at.cluster_id()))
    }

    /// The clusters in a subscription or resource group.
    pub fn clusters_under(&self, scope: &str) -> impl Iterator<Item = &Cluster> + use<'_> {
        let prefix = format!("{}/", scope.to_lowercase());
        self.clusters
            .range(prefix.clone()..)
            .take_while(move |(key, _)| key.starts_with(&prefix))
            .map(|(_, cluster)| cluster)
    }

    /// What a GET at a stable api-version gives.
    pub fn read(&self, id: &str) -> Option<Value> {
        self.show(&Call::default(), &Address::of(id).ok()?).ok()
    }

    pub fn show(&self, call: &Call, at: &Address) -> Answer<Value> {
        let cluster = self.cluster(at)?;
        let shown = || self.as_shown(call, &cluster.body, true);
        match &at.target {
            Target::Cluster => Ok(shown().into_owned()),
            Target::Pool(name) => model::pool_named(&shown(), name)
                .map(|pool| pool_resource(&cluster.address, pool))
                .ok_or_else(|| missing_part(at)),
            Target::Child(..) => cluster.children.get(&at.key()).cloned().ok_or_else(|| missing_part(at)),
        }
    }

    /// A cluster's body as the caller's api-version and the switches show it.
    pub fn as_shown<'a>(&self, call: &Call, body: &'a Value, with_etags: bool) -> Cow<'a, Value> {
        let mut body = Cow::Borrowed(body);
        if call.is_preview() {
            model::preview::reveal(body.to_mut());
        }
        if !(with_etags && self.config.switches.etags) {
            body.to_mut().remove("eTag");
            model::pools_mut(body.to_mut()).for_each(|pool| drop(pool.remove("eTag")));
        }
        body
    }

    /// One page of a list. `items` are in the order of their keys, and start after `$skipToken`.
    pub fn page<T: Serialize>(&self, call: &Call, items: impl Iterator<Item = (String, T)>) -> Reply {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<T> {
            value: Vec<T>,
            #[serde(skip_serializing_if = "Option::is_none")]
            next_link: Option<String>,
        }
        let after = call.parameter("$skipToken").unwrap_or_default();
        let mut items = items.filter(|(key, _)| key.as_str() > after).peekable();
        let (keys, value): (Vec<_>, Vec<_>) = items.by_ref().take(self.config.page_size.max(1)).unzip();
        let linked = items.peek().is_some() || self.config.switches.trailing_empty_page;
        let next_link = keys.last().filter(|_| linked).map(|last| {
            let query = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("api-version", call.api_version()), ("$skipToken", last)])
                .finish();
            format!("{}{}?{query}", call.origin, call.path)
        });
        Reply::ok(&Page { value, next_link })
    }

    /// The body that events carry for this target: the cluster's, or a child's own.
    pub fn state_of(&self, at: &Address) -> Value {
        let body = self.cluster(at).ok().and_then(|cluster| match at.target {
            Target::Child(..) => cluster.children.get(&at.key()),
            _ => Some(&cluster.body),
        });
        body.cloned().unwrap_or_default()
    }

    pub fn snapshot(&self, at: &Address) -> Value {
        if self.config.snapshots { self.state_of(at) } else { Value::Null }
    }

    /// Notes what a target was before a change, and gives that back as a snapshot.
    pub fn remember(&mut self, at: &Address, before: Value) -> Value {
        let snapshot = if self.config.snapshots { before.clone() } else { Value::Null };
        if !matches!(at.target, Target::Child(..)) {
            self.previous.insert(at.cluster_key(), before);
        }
        snapshot
    }

    pub fn record(&mut self, at: &Address, principal: &str, kind: EventKind) {
        self.events.push(Event { time: Timestamp::now(), resource: at.key(), principal: principal.into(), kind });
    }

    /// Records a change that took no operation.
    pub fn record_change(&mut self, at: &Address, principal: &str, before: Value) {
        let kind = EventKind::Changed { before: self.remember(at, before), after: self.snapshot(at) };
        self.record(at, principal, kind);
    }

    /// Takes a resource away at once, ending whatever runs on it.
    pub fn remove(&mut self, at: &Address, principal: &str) {
        self.preempt(at);
        let before = self.state_of(at);
        let Ok(cluster) = self.cluster_mut(at) else { return };
        let kind = match &at.target {
            Target::Cluster => self.clusters.remove(&at.key()).map(|_| EventKind::ClusterDeleted),
            Target::Pool(name) => {
                if let Some(Value::Array(pools)) = cluster.body.at_mut(POOLS) {
                    pools.retain(|pool| !pool.is("name", name));
                }
                cluster.nodes.remove(&name.to_lowercase()).map(|nodes| EventKind::PoolDeleted { nodes: nodes.running })
            }
            Target::Child(..) => cluster.children.remove(&at.key()).map(|_| EventKind::ChildDeleted),
        };
        if let Some(kind) = kind {
            self.remember(at, before);
            self.record(at, principal, kind);
        }
    }
}

/// A pool as its own resource, from its entry in `agentPoolProfiles`.
pub fn pool_resource(cluster: &Address, pool: &Value) -> Value {
    let (name, mut properties) = (pool.text("name"), pool.clone());
    properties.remove("name");
    let id = cluster.with(Target::Pool(name.into())).id();
    json!({"id": id, "name": name, "type": "Microsoft.ContainerService/managedClusters/agentPools", "properties": properties})
}

pub fn missing_part(at: &Address) -> Refusal {
    let Address { subscription, group, name, target } = at;
    let what = match target {
        Target::Pool(pool) => format!("the agentpool: {pool}"),
        Target::Child(Kind::Maintenance | Kind::TrustedAccess, child) => format!("'{child}'"),
        _ => return Refusal::missing(&at.id()),
    };
    Refusal::aks(
        404,
        "NotFound",
        format!("Could not find {what} in subscription: {subscription}, resourceGroup: {group}, resourceName: {name}."),
    )
}

#[derive(Clone)]
pub struct SharedWorld(Arc<Mutex<World>>);

impl SharedWorld {
    pub fn new(world: World) -> Self {
        Self(Arc::new(Mutex::new(world)))
    }

    /// Operations end when someone looks, so the simulator needs no timer.
    pub fn lock(&self) -> MutexGuard<'_, World> {
        let mut world = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        world.end_due_operations();
        world
    }
}
