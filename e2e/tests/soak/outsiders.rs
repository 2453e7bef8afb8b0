//! What people in the portal, the autoscaler and Azure itself do.

use aks_e2e::harness::{Value, json};
use fastrand::Rng;

use crate::body::{AUTOSCALING, at, cluster_of, is_stopped, pool_id, pool_name};
use crate::round::Round;

/// The key of a tag or label that no manifest declares.
pub const OUTSIDE_KEY: &str = "portal";

impl Round<'_> {
    /// The resource, if Azure would take a write to it now.
    fn writable(&self, id: &str) -> Option<Value> {
        let sim = &self.sandbox.sim;
        let busy = sim.running().iter().any(|operation| operation.cluster == cluster_of(id));
        sim.get(id).filter(|_| !busy && sim.get(cluster_of(id)).is_some_and(|cluster| !is_stopped(&cluster)))
    }

    /// Sets something that no manifest declares, or something that one does. Returns whether it could.
    pub fn edit_outside(&self, id: &str, rng: &mut Rng) -> bool {
        let Some(live) = self.writable(id) else { return false };
        let word = format!("v{}", rng.u16(..));
        let patch = match (pool_name(id), rng.u8(..5)) {
            (None, 0 | 1) => json!({"tags": {OUTSIDE_KEY: word}}),
            (None, 2) => json!({"properties": {"addonProfiles": {"httpApplicationRouting": {"enabled": rng.bool()}}}}),
            (None, 3) => json!({"properties": {"workloadAutoScalerProfile": {"keda": {"enabled": rng.bool()}}}}),
            (None, _) => json!({"tags": {"team": word}}),
            (_, 0 | 1) => json!({"nodeLabels": {OUTSIDE_KEY: word}}),
            (_, 2) => json!({"upgradeSettings": {"maxSurge": format!("{}%", rng.u8(10..50))}}),
            (_, 3) if at(&live, AUTOSCALING) != true => json!({"count": rng.u8(1..6)}),
            _ => json!({"nodeLabels": {"tier": word}}),
        };
        // The operator may have deleted it since it was read.
        self.sandbox.sim.try_edit(id, patch).is_ok()
    }

    pub fn autoscale(&self, id: &str, rng: &mut Rng) -> bool {
        let scales = |pool: &String| self.writable(pool).is_some_and(|live| at(&live, AUTOSCALING) == true);
        let pool = self.family(id).into_iter().find(scales);
        pool.is_some_and(|pool| self.sandbox.sim.autoscale(&pool, rng.u64(1..=6)).is_ok())
    }

    pub fn add_unmanaged_pool(&self, id: &str) -> bool {
        let pool = json!({"properties": {"mode": "User", "vmSize": "Standard_D4s_v5", "count": 1}});
        self.sandbox.sim.put(&pool_id(cluster_of(id), "unmanaged"), pool).is_ok()
    }

    /// Azure's own maintenance, which may fail like any other operation.
    pub fn begin_maintenance(&self, id: &str) -> bool {
        self.writable(id).is_some() && self.sandbox.sim.begin_outside_operation(id, "Updating").is_ok()
    }

    pub fn release_node_image(&self, rng: &mut Rng) -> bool {
        self.sandbox.sim.configure(|config| config.offer.node_image = format!("202701.01.{}", rng.u32(..)));
        true
    }

    pub fn delete_outside(&self, id: &str) -> bool {
        let idle = self.writable(cluster_of(id)).is_some();
        idle.then(|| self.sandbox.sim.delete(cluster_of(id))).is_some()
    }
}
