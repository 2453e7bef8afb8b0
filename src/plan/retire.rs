//! Taking a pool away without losing its pods: make it a plain User pool, scale it to zero, which drains, and only then
//! delete it. Deleting a pool that has nodes is not documented to drain them.

use serde_json::{Value, json};

use super::{Pool, Step, body, create, draft::Draft, live};
use crate::{
    api::{Action, Kind, Reason, tag},
    json::Json,
};

/// The deletion that `deletionPolicy: Delete` asks for.
pub fn delete(draft: &mut Draft, pool: &Pool) -> Option<Step> {
    let name = &pool.name;
    draft.note_deletion(format!(
        "pool {name} is deleted with whatever is on its nodes' disks; its pods are evicted first"
    ));
    draft.plan.disrupts.insert(pool.name.clone(), pool.nodes());
    draft.plan.underway = pool.tag(tag::RETIRING).is_some();
    (!pool.is_system() || leaves_a_system_pool(draft, pool)).then(|| next_step(draft, pool, None))
}

/// Whether the cluster can do without `pool` as a System pool now. If not, notes what it waits for or why it never can.
pub fn leaves_a_system_pool(draft: &mut Draft, pool: &Pool) -> bool {
    let scene = draft.scene;
    let object = |name: &str| scene.object(Kind::Pool, name);
    // Two pools that leave at once must not each count on the other.
    let stays = |other: &Pool| {
        let leaves = |o: &super::Object| {
            let mode = scene.declared(o).body.text("properties.mode");
            o.deleting && o.spec.policy.deletes() || mode.is_some_and(|mode| mode != "System")
        };
        other.name != pool.name && other.is_system() && !object(&other.name).is_some_and(leaves)
    };
    let works = |other: &Pool| live::state(&other.body) == "Succeeded" && other.stands_in_for().is_none();
    if scene.pools.iter().any(|other| stays(other) && works(other))
        || scene.cluster().flag("properties.hostedSystemProfile.enabled")
    {
        return true;
    }
    let declared = create::valid_pools(scene).filter(Pool::is_system);
    match scene.pools.iter().filter(|other| stays(other)).cloned().chain(declared).find(|other| other.name != pool.name)
    {
        Some(other) => draft.wait_for(format!("System pool {} to be ready", other.name)),
        None if draft.object.deleting => {
            draft.refuse(Reason::DeletionBlocked, "this is the last System pool; add another")
        }
        None => draft.invalid("spec.properties.mode: this is the last System pool; add another first"),
    }
    false
}

/// The next step of retiring `pool`. `token` is the approval to note on it, if it goes in a replacement.
pub fn next_step(draft: &Draft, pool: &Pool, token: Option<&str>) -> Step {
    let (name, live) = (&pool.name, &pool.body);
    let target = draft.scene.pool_target(pool);
    let ignores_budgets = draft.object.spec.ignore_disruption_budgets;
    let failed = draft.object.failure.as_ref().map(|failure| failure.action);

    let mut body = live.clone();
    if pool.is_system() {
        body.set("properties.mode", "User");
    }
    if live::autoscales(live) {
        body.set("properties.enableAutoScaling", false);
    }
    if live.is("properties.scaleDownMode", "Deallocate") {
        body.set("properties.scaleDownMode", "Delete");
    }
    live::set_tag(Kind::Pool, &mut body, tag::RETIRING, "true");
    token.into_iter().for_each(|token| live::set_tag(Kind::Pool, &mut body, tag::APPROVED, token));
    let prepared = body == *live;
    let mut body = body::strip(Kind::Pool, body);

    // After a failed drain Azure shows the count that was asked for, so zero proves nothing then.
    let drain_failed = failed == Some(Action::Drain) || live::is_failed(live) && failed != Some(Action::Delete);
    let needs_drain = !ignores_budgets && !live::is_stopped(live) && (pool.nodes() > 0 || drain_failed);
    let step = if !(prepared || live::is_failed(live) && needs_drain) {
        target.put(Action::Retire, format!("prepare pool {name} for removal"), body).shown_by("properties.tags")
    } else if needs_drain {
        scale_to_zero(&mut body, live);
        target.put(Action::Drain, format!("drain pool {name} by scaling it to zero"), body).shown_by("properties.eTag")
    } else {
        let mut step = target.delete(format!("delete pool {name}"));
        step.url += if ignores_budgets { "&ignore-pod-disruption-budget=true" } else { "" };
        step
    };
    step.rolling()
}

fn scale_to_zero(body: &mut Value, live: &Value) {
    if live.is("properties.type", "VirtualMachines") {
        let manual: Value =
            live::nodes_by_size(live).iter().map(|(size, _)| json!({"size": size, "count": 0})).collect();
        body.set("properties.virtualMachinesProfile.scale", json!({"manual": manual}));
    }
    if live.has("properties.count") {
        body.set("properties.count", 0);
    }
}
