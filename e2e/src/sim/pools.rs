//! Requests on a node pool.

use serde_json::{Value, json};

use super::Action;
use super::json::Json;
use super::model::{self, Context, POOLS, pool, pool_rules, versions};
use super::operations::Work;
use super::wire::{Answer, Call, Reply};
use super::world::{Address, Cluster, World, pool_resource};

impl World {
    pub fn list_pools(&self, call: &Call, at: &Address) -> Answer {
        let cluster = self.cluster(at)?;
        let shown = self.as_shown(call, &cluster.body, true);
        let pools = shown.items(POOLS).iter().enumerate();
        Ok(self.page(call, pools.map(|(index, pool)| (format!("{index:04}"), pool_resource(&cluster.address, pool)))))
    }

    pub fn put_pool(&mut self, call: &Call, at: &Address, name: &str) -> Answer {
        let cluster = self.cluster(at)?;
        call.check_preconditions(cluster.etag(at))?;
        let old = cluster.pool(name);
        let (action, status) = if old.is_some() { (Action::Update, 200) } else { (Action::Create, 201) };
        self.ensure_writable(at, action)?;
        let (before, mut sent) = (cluster.body.clone(), call.body["properties"].clone());
        sent.set("name", old.map_or(name, |old| old.text("name")));
        let new = pool::apply(old, sent, &before, &Context { at, call, config: &self.config })?;
        if old.is_some_and(|old| self.is_idle_put(old, &new, old)) {
            return Ok(Reply::ok(&self.show(call, at)?));
        }
        let mut after = before.clone();
        model::put_pool(&mut after, new);
        pool_rules::check_set(&before, &after)?;
        let failure = self.check_capacity(at, Some(&before), &after)?;
        let (report_zero, cluster) = (self.config.switches.stopped_pools_report_zero, self.cluster_mut(at)?);
        cluster.body = after;
        let state = cluster.note_pool_change(name, &before, report_zero);
        cluster.properties_mut(at).into_iter().for_each(|pool| pool.set("provisioningState", state));
        self.move_versions_early(at)?;
        let links =
            self.begin(call, at, Work { failure, drains: state != "Stopping", ..Work::new(action, state, before) })?;
        Ok(links.reply(status).json(&self.show(call, at)?))
    }

    pub fn delete_pool(&mut self, call: &Call, at: &Address, name: &str) -> Answer {
        let cluster = self.cluster(at)?;
        let Some(pool) = cluster.pool(name) else {
            return Ok(Reply::empty(204));
        };
        call.check_preconditions(cluster.etag(at))?;
        let mut after = cluster.body.clone();
        after.set(POOLS, cluster.pools().iter().filter(|other| *other != pool).cloned().collect::<Value>());
        pool_rules::check_set(&cluster.body, &after)?;
        self.preempt(at);
        self.ensure_writable(at, Action::Delete)?;
        let drains =
            self.config.switches.pool_delete_drains && call.parameter("ignore-pod-disruption-budget") != Some("true");
        Ok(self
            .begin(call, at, Work { drains, ..Work::new(Action::Delete, "Deleting", self.state_of(at)) })?
            .accepted())
    }

    pub fn available_pool_versions(&self, at: &Address) -> Answer {
        let body = &self.cluster(at)?.body;
        let offered = versions::for_pools(body, &self.config.offer);
        let list: Value = offered.iter().map(|version| json!({"kubernetesVersion": version.to_string(), "default": Some(*version) == versions::running(body)})).collect();
        Ok(Reply::ok(
            &json!({"id": format!("{}/availableagentpoolversions", at.id()), "name": "default", "properties": {"agentPoolVersions": list}}),
        ))
    }
}

impl Cluster {
    /// Notes what a written pool's machines now owe, and gives its state while that is done.
    pub fn note_pool_change(&mut self, name: &str, before: &Value, report_zero: bool) -> &'static str {
        let control_plane = versions::control_plane(&self.body);
        let nodes = self.nodes.entry(name.to_lowercase()).or_default();
        let (Some(old), Some(new)) =
            (model::pool_named(before, name), model::pools_mut(&mut self.body).find(|pool| pool.is("name", name)))
        else {
            return "Creating";
        };
        let upgraded = versions::of_pool(old, versions::control_plane(before)) != versions::of_pool(new, control_plane);
        nodes.roll_owed |= upgraded || pool_rules::rolls(old, new);
        nodes.stale |= pool_rules::outdates_nodes(old, new);
        if pool::is_stopped(old) != pool::is_stopped(new) {
            pool::follow_power_state(new, &mut nodes.parked, report_zero);
            return if pool::is_stopped(new) { "Stopping" } else { "Starting" };
        }
        if upgraded {
            "Upgrading"
        } else if pool::wanted_nodes(old) != pool::wanted_nodes(new) {
            "Scaling"
        } else {
            "Updating"
        }
    }
}
