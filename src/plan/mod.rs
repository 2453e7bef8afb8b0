//! The planner: from manifests and what Azure shows, to what differs and which write comes next.
//!
//! It is pure: no I/O, no clock, no async. It keeps no position in a flow either. Each call derives the next step from
//! what it is given, so a crash between any two steps is safe. The whole list of steps comes from asking again with
//! each step's predicted result.

mod approval;
mod body;
mod child;
mod cluster;
mod create;
mod credentials;
mod diff;
mod draft;
mod input;
mod live;
mod moot;
mod one_off;
mod output;
mod ownership;
mod pool;
mod predict;
mod preflight;
mod rebuild;
mod replace;
mod retire;
mod schedule;
mod step;
mod upgrade;
mod validate;
mod version;

pub use input::{Family, Lookup, Object, Rival, Secret, Settings, World};
pub use live::{
    Pool, etag, has_default_node_group, is_busy, is_failed, is_resting, node_count, pool_named, pools, state,
};
pub use output::{Change, ObjectPlan, Plan, approve_command};
pub use schedule::runnable;
pub use step::{Method, Precondition, Step};
pub use validate::{Declared, declared, nearest, not_a_string, pool_errors};

use crate::api::{Kind, Verdict};

/// More rounds than the longest real plan has: a hundred pools, each replaced in eight steps.
const MOST_ROUNDS: usize = 1000;

/// Plans one cluster with its members. If the plan lists lookups, answer them in `world` and plan again.
pub fn plan(family: &Family, world: &World, settings: &Settings) -> Plan {
    let mut plan = assess(family, world, settings);
    if plan.objects.iter().any(|object| object.next.is_some()) {
        list_steps(&mut plan, family.clone(), world.clone(), settings);
    }
    plan
}

/// The family with every approval given that `plan` waits for, if it waits for any. Such a plan has no steps, yet
/// whoever approves wants to see them.
pub fn once_approved(family: &Family, plan: &Plan) -> Option<Family> {
    plan.objects.iter().any(|planned| planned.verdict == Verdict::NeedsApproval).then(|| {
        let mut family = family.clone();
        for (object, planned) in family.objects.iter_mut().zip(&plan.objects) {
            object.approval = planned.approval_token.clone();
        }
        family
    })
}

/// What differs now, and each object's next step.
fn assess(family: &Family, world: &World, settings: &Settings) -> Plan {
    let scene = draft::Scene::new(family, world, settings);
    let (cluster, outlook) = cluster::plan(&scene);
    let members = family.members().iter().map(|member| match member.spec.kind {
        Kind::Pool => pool::plan(&scene, member, &outlook),
        _ => child::plan(&scene, member, &outlook),
    });
    let unmanaged = scene.pools.iter().filter(|pool| !scene.is_managed(pool));
    Plan {
        objects: [cluster].into_iter().chain(members).collect(),
        unmanaged_pools: unmanaged.map(|pool| pool.name.clone()).collect(),
        busy_pools: scene.pools.iter().filter(|pool| is_busy(&pool.body)).map(|pool| pool.name.clone()).collect(),
        upgrading: scene.pools.iter().any(|pool| state(&pool.body).starts_with("Upgrading")),
        saved_body_is_stale: world.saved.is_some() && !outlook.replacing,
    }
}

fn list_steps(plan: &mut Plan, mut family: Family, mut world: World, settings: &Settings) {
    predict::settle(plan, &mut family, &mut world);
    let mut order = 0;
    for _ in 0..MOST_ROUNDS {
        let mut round = assess(&family, &world, settings);
        let picked = runnable(&round, |_| true);
        if picked.is_empty() {
            break;
        }
        predict::remember(&round, &mut family);
        for index in picked {
            let step = round.objects[index].next.take().expect("only objects with a step are picked");
            // The prediction cannot tell what a step does to so odd a resource, and would repeat it for ever.
            if plan.objects[index]
                .steps
                .last()
                .is_some_and(|last| last.url == step.url && last.body == step.body && last.marks == step.marks)
            {
                return;
            }
            predict::apply(&step, index, &mut family, &mut world);
            order += 1;
            plan.objects[index].add_step(Step { order, ..step });
        }
    }
}
