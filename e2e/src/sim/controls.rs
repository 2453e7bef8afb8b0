//! What a test can do to the simulated Azure without going through ARM's front door.
//!
//! An `id` is the ARM id of a cluster, pool or child, in any case. Methods that return nothing
//! panic if it names no resource, since that is a mistake in the test.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::json::Json;
use super::model::{self, POOLS};
use super::operations::Work;
use super::wire::{Answer, Call, Refusal};
use super::world::{Address, Cluster, Target, World, missing_part};
use super::{
    Access, Action, Config, Event, Failure, Fault, OUTSIDE_PRINCIPAL, Operation, Request, Sim, TokenRequest,
    cluster_id, schema,
};

impl World {
    pub fn load(&mut self, mut body: Value) -> Answer<String> {
        if !body.is_object() || !(body.has("id") || body.has("name")) {
            return Err(Refusal::bad_request("A cluster body needs an id or a name."));
        }
        body.fill("id", cluster_id("rg", body.text("name")));
        let id = body.text("id").to_owned();
        let at = Address::of(&id)
            .ok()
            .filter(|at| at.target == Target::Cluster)
            .ok_or_else(|| Refusal::bad_request(format!("'{id}' is not the id of a cluster.")))?;
        body.fill("name", at.name.as_str());
        self.preempt(&at);
        let mut cluster = Cluster::new(&at, body);
        cluster.trust_counts(&Target::Cluster);
        self.clusters.insert(at.key(), cluster);
        Ok(id)
    }

    pub fn edit(&mut self, id: &str, patch: &Value) -> Answer<()> {
        let at = Address::of(id)?;
        let before = self.state_of(&at);
        let cluster = self.cluster_mut(&at)?;
        let (target, patch) = match &at.target {
            Target::Cluster => (Some(&mut cluster.body), patch),
            Target::Pool(_) => (cluster.properties_mut(&at), patch.get("properties").unwrap_or(patch)),
            Target::Child(..) => (cluster.children.get_mut(&at.key()), patch),
        };
        json_patch::merge(target.ok_or_else(|| missing_part(&at))?, patch);
        if patch.has("count") || patch.has("powerState") || patch.has(POOLS) {
            cluster.trust_counts(&at.target);
        }
        cluster.move_etags(&at);
        self.record_change(&at, OUTSIDE_PRINCIPAL, before);
        Ok(())
    }
}

/// Resources, and what people and programs other than the client do to them.
impl Sim {
    pub fn configure(&self, change: impl FnOnce(&mut Config)) {
        change(&mut self.world().config);
    }

    /// Stores a cluster body as it is, and gives its id. With no `id`, it goes in the group `rg`.
    pub fn load_cluster(&self, body: Value) -> anyhow::Result<String> {
        Ok(self.world().load(body)?)
    }

    /// Creates a cluster as the portal would, which supplies a location, an identity and a System
    /// pool where the body has none.
    pub fn create_cluster(&self, id: &str, mut body: Value) -> anyhow::Result<Value> {
        body.fill("location", "westeurope");
        if !body.has("properties.servicePrincipalProfile") {
            body.fill("identity", json!({"type": "SystemAssigned"}));
        }
        if !body.is("sku.name", "Automatic") {
            body.fill(POOLS, json!([{"name": "system", "mode": "System", "count": 3, "vmSize": "Standard_D4s_v5"}]));
        }
        self.put(id, body)
    }

    /// An outside PUT, under all of Azure's rules, that finishes at once. Gives the settled body.
    pub fn put(&self, id: &str, body: Value) -> anyhow::Result<Value> {
        let (mut world, call) = (self.world(), Call::outside("PUT", id, body));
        world.route(&call)?;
        world.end_operations(|operation| operation.correlation_id == call.correlation_id);
        Ok(world.show(&call, &Address::of(id)?)?)
    }

    /// What a GET gives.
    pub fn get(&self, id: &str) -> Option<Value> {
        self.world().read(id)
    }

    pub fn cluster_ids(&self) -> Vec<String> {
        self.world().clusters.values().map(|cluster| cluster.address.id()).collect()
    }

    /// Applies a JSON merge patch to what a GET gives, under no rules, and moves the eTag.
    #[track_caller]
    pub fn edit(&self, id: &str, patch: Value) {
        self.try_edit(id, patch).unwrap();
    }

    pub fn try_edit(&self, id: &str, patch: Value) -> anyhow::Result<()> {
        Ok(self.world().edit(id, &patch)?)
    }

    pub fn autoscale(&self, pool_id: &str, count: u64) -> anyhow::Result<()> {
        let (mut world, at) = (self.world(), Address::of(pool_id)?);
        let (before, moves_etag) = (world.state_of(&at), world.config.switches.autoscaler_moves_etag);
        let cluster = world.cluster_mut(&at)?;
        cluster.properties_mut(&at).ok_or_else(|| missing_part(&at))?.set("count", count);
        cluster.trust_counts(&at.target);
        if moves_etag {
            cluster.move_etags(&at);
        }
        world.record_change(&at, "autoscaler", before);
        Ok(())
    }

    /// Makes an idle resource busy, in this `provisioningState`. Holds and failures apply.
    pub fn begin_outside_operation(&self, id: &str, state: &str) -> anyhow::Result<()> {
        let (mut world, at) = (self.world(), Address::of(id)?);
        world.ensure_idle(&at, Action::Outside)?;
        world.show(&Call::default(), &at)?;
        let work = Work::new(Action::Outside, state, world.state_of(&at));
        world.begin(&Call::outside("PUT", id, Value::Null), &at, work)?;
        Ok(())
    }

    #[track_caller]
    pub fn delete(&self, id: &str) {
        let mut world = self.world();
        assert!(world.read(id).is_some(), "{id} does not exist");
        world.remove(&Address::of(id).unwrap(), OUTSIDE_PRINCIPAL);
    }

    /// A value that Azure took and never returns: a cluster's `servicePrincipal` or
    /// `windowsAdminPassword`, or an extension's protected setting.
    pub fn secret(&self, id: &str, name: &str) -> Option<String> {
        let at = Address::of(id).ok()?;
        let key = if at.target == Target::Cluster { name.into() } else { format!("{}/{name}", at.key()) };
        self.world().cluster(&at).ok()?.secrets.get(&key).cloned()
    }

    /// The pools whose nodes still lack a setting, such as a new SSH key, that needs a reimage.
    pub fn stale_pools(&self, cluster_id: &str) -> Vec<String> {
        let world = self.world();
        let cluster = world.clusters.get(&cluster_id.to_lowercase());
        cluster
            .iter()
            .flat_map(|cluster| &cluster.nodes)
            .filter(|(_, nodes)| nodes.stale)
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Limits the cores of a family as the `skus` list names it, or of all together with `cores`.
    pub fn set_quota(&self, family: &str, limit: u64) {
        self.world().compute.quotas.insert(family.to_lowercase(), limit);
    }

    /// The quota family of a VM size.
    pub fn family_of(vm_size: &str) -> Option<&'static str> {
        model::sizes::find(vm_size).map(|size| size.family.as_str())
    }

    pub fn restrict_size(&self, vm_size: &str) {
        self.world().compute.restricted.insert(vm_size.to_lowercase());
    }
}

/// The logs.
impl Sim {
    pub fn requests(&self) -> Vec<Request> {
        self.requests_since(0)
    }

    /// The requests after the first `count`.
    pub fn requests_since(&self, count: usize) -> Vec<Request> {
        self.world().requests.get(count..).unwrap_or_default().to_vec()
    }

    pub fn request_count(&self) -> usize {
        self.world().requests.len()
    }

    pub fn writes(&self) -> Vec<Request> {
        self.world().requests.iter().filter(|request| request.is_write()).cloned().collect()
    }

    pub fn clear_requests(&self) {
        self.world().requests.clear();
    }

    pub fn token_requests(&self) -> Vec<TokenRequest> {
        self.world().entra.requests.clone()
    }

    pub fn events(&self) -> Vec<Event> {
        self.events_since(0)
    }

    /// The events after the first `count`.
    pub fn events_since(&self, count: usize) -> Vec<Event> {
        self.world().events.get(count..).unwrap_or_default().to_vec()
    }

    /// Whether Microsoft's schema was found. Without it there are never any violations.
    pub fn checks_schema() -> bool {
        schema::available()
    }

    /// Where bodies sent over HTTP departed from Microsoft's schema.
    pub fn schema_violations(&self) -> Vec<String> {
        self.world().violations.clone()
    }

    /// From now on, paths that contain this are not held to the schema.
    pub fn exempt_from_schema(&self, path_part: &str) {
        self.world().schema_exemptions.push(path_part.into());
    }
}

/// Operations and faults. A `url` is matched as in [`Fault::url`].
impl Sim {
    /// Keeps matching operations open, those already running included, until [`Sim::release`].
    pub fn hold(&self, url: &str) {
        self.world().faults.holds.push(url.into());
    }

    pub fn release(&self) {
        self.world().faults.holds.clear();
    }

    /// Ends the operations that are running now, and leaves the holds in place for later ones.
    pub fn finish_running(&self) {
        self.world().end_operations(|_| true);
    }

    pub fn running(&self) -> Vec<Operation> {
        self.world().operations.running.iter().map(|running| running.operation.clone()).collect()
    }

    pub fn fail_next(&self, failure: Failure) {
        self.world().faults.failures.push(failure);
    }

    /// While blocked, any operation that must evict pods from the pool ends `PodDrainFailure`.
    pub fn block_drain(&self, pool_id: &str, blocked: bool) {
        let drains = &mut self.world().blocked_drains;
        if blocked {
            drains.insert(pool_id.to_lowercase());
        } else {
            drains.remove(&pool_id.to_lowercase());
        }
    }

    /// The next matching pool create ends Succeeded, but with only this many nodes.
    pub fn short_next(&self, url: &str, nodes: u64) {
        self.world().faults.shortfalls.push((url.into(), nodes));
    }

    pub fn inject(&self, fault: Fault) {
        self.world().faults.requests.push(fault);
    }

    /// Drops the faults, failures and shortfalls that are still to come.
    pub fn clear_faults(&self) {
        let faults = &mut self.world().faults;
        faults.requests.clear();
        faults.failures.clear();
        faults.shortfalls.clear();
    }
}

/// Identities and their rights.
impl Sim {
    /// Adds an application or rotates its secret. Tokens already issued stay valid.
    pub fn set_client_secret(&self, client_id: &str, secret: &str) {
        self.world().entra.secrets.insert(client_id.into(), secret.into());
    }

    /// From now on only this federated token is accepted, instead of any.
    pub fn set_federated_token(&self, token: &str) {
        self.world().entra.assertion = Some(token.into());
    }

    /// Expires every token issued so far, whatever its holder was told.
    pub fn expire_tokens(&self) {
        self.world().entra.tokens.values_mut().for_each(|(_, expiry)| *expiry = Timestamp::UNIX_EPOCH);
    }

    pub fn set_access(&self, client_id: &str, access: Access) {
        self.world().entra.access.insert(client_id.into(), access);
    }

    /// Answers 403 at and below this scope to everyone but the holder of [`Sim::token`].
    pub fn deny(&self, scope: &str) {
        self.world().entra.denied.push(scope.into());
    }

    /// Lifts a [`Sim::deny`].
    pub fn allow(&self, scope: &str) {
        self.world().entra.denied.retain(|denied| denied != scope);
    }
}
