//! Reads what the planner needs, and plans.

use std::collections::BTreeSet;

use serde_json::Value;
use tokio::time::Instant;

use super::{follow, queue::News, secrets, unit::Unit};
use crate::{
    api::{Kind, Problem, Verdict},
    azure::{self, Class},
    json::{self, Json},
    plan::{self, Lookup, Plan, Secret, World},
};

pub struct Seen {
    pub world: World,
    pub plan: Plan,
    /// Why some of the plan's lookups have no answer yet.
    pub unread: Option<Problem>,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Kubernetes(#[from] kube::Error),
    #[error(transparent)]
    Azure(#[from] azure::Error),
}

pub async fn observe(unit: &mut Unit<'_>, news: News, polls: &follow::Polls) -> Result<Seen, Fault> {
    let context = unit.context;
    read_secrets(unit).await?;
    start_slow_sweep_if_due(unit);
    let saved = context.saved.get(context, &unit.family).await?;
    let listed = news.listed.filter(|_| !news.edited && saved.is_none() && unit.objects.iter().all(is_idle));
    if let Some(cluster) = listed.and_then(|listed| serde_json::from_str(listed.get()).ok()) {
        let seen = plan_for(unit, World { cluster: Some(cluster), ..World::default() }).await;
        if is_enough(unit, &seen.plan) {
            return Ok(seen);
        }
    }
    // Or the cluster could go back to what the last list showed, and no sweep would notice.
    if !news.swept {
        context.queue.forget_listing(unit.key);
    }
    let cluster = unit.arm.resource(&unit.family.id.to_string(), &context.options.settings.api_version).await?;
    let mut world = World { cluster, saved, ..World::default() };
    follow::settle(unit, &mut world, polls).await?;
    let seen = plan_for(unit, world).await;
    if seen.plan.saved_body_is_stale {
        context.saved.remove(context, &unit.family).await?;
    }
    Ok(seen)
}

fn is_idle(object: &super::tracked::Tracked) -> bool {
    object.status.operation.is_none() && object.entry.deleted.is_none()
}

/// A list can lag, so it is never the base of a write, and after one it can only confirm that all is as it was.
fn is_enough(unit: &Unit, plan: &Plan) -> bool {
    let never_written = unit.objects.iter().all(|object| object.status.writes.is_empty());
    let unchanged = unit.objects.iter().zip(&plan.objects).all(|(object, planned)| {
        object.is_ready() && planned.busy.is_none() && (planned.verdict == Verdict::NoChange || planned.pause.is_some())
    });
    plan.objects.iter().all(|object| object.next.is_none()) && (never_written || unchanged)
}

async fn read_secrets(unit: &mut Unit<'_>) -> kube::Result<()> {
    let context = unit.context;
    for object in &mut unit.family.objects {
        for (path, secret) in &object.spec.secrets {
            let known = match secrets::read(context, &object.namespace, &secret.source).await? {
                Ok(value) => {
                    let hash = context.hash_key.hash(context, &object.namespace, &value).await?;
                    unit.secrets.push((secret.source.clone(), value));
                    Secret::Hash(hash)
                }
                Err(lack) => Secret::Missing(lack),
            };
            object.secrets.insert(path.clone(), known);
        }
    }
    Ok(())
}

/// Child resources and credentials are not in the cluster's body, so no list shows when they change.
fn start_slow_sweep_if_due(unit: &mut Unit) {
    let has_children = unit.family.members().iter().any(|member| member.spec.kind.is_child());
    let (memory, now) = (&mut *unit.memory, Instant::now());
    if memory.slow_sweep_at.take_if(|at| *at <= now).is_some() {
        memory.children.clear();
        memory.exports_are_due = true;
    }
    if has_children || unit.family.cluster().spec.exports().is_some() {
        let at = *memory.slow_sweep_at.get_or_insert(now + unit.context.options.child_sweep_interval);
        memory.look_in(at - now);
    }
}

/// Plans, answering the planner's lookups until it has no more. A child that was read earlier is enough to find no
/// change; one that is to be written is read again.
async fn plan_for(unit: &mut Unit<'_>, mut world: World) -> Seen {
    for (object, tracked) in unit.family.objects.iter_mut().zip(&unit.objects) {
        let status = &tracked.status;
        (object.record, object.operation, object.failure) =
            (status.record.clone(), status.operation.clone(), status.failure.clone());
    }
    let children = children(unit, &world);
    let mut recalled = BTreeSet::new();
    for (_, lookup, version) in &children {
        if let Some((_, body)) = unit.memory.children.get(lookup).filter(|(read_for, _)| read_for == version) {
            world.answers.entry(lookup.clone()).or_insert_with(|| Ok(body.clone()));
            recalled.insert(lookup.clone());
        }
    }
    let (mut asked, mut unread) = (BTreeSet::new(), None);
    let plan = loop {
        let plan = plan::plan(&unit.family, &world, &unit.context.options.settings);
        let outdated = children
            .iter()
            .filter(|(index, lookup, _)| plan.objects[*index].next.is_some() && recalled.contains(lookup));
        let wanted = plan.lookups().into_iter().chain(outdated.map(|(_, lookup, _)| lookup.clone()));
        let wanted: Vec<_> = wanted.filter(|lookup| asked.insert(lookup.clone())).collect();
        if wanted.is_empty() {
            break plan;
        }
        for lookup in wanted {
            world.answers.remove(&lookup);
            match unit.arm.look_up(&unit.family.id, &lookup, &unit.context.options.settings).await {
                Ok(answer) => _ = world.answers.insert(lookup, answer),
                Err(error) => {
                    let pause = if let Class::Throttled(pause) = error.class {
                        pause
                    } else {
                        unit.context.options.retry_delay
                    };
                    unit.memory.look_in(pause);
                    unread = Some(error.reason().because(error.message));
                }
            }
        }
    };
    let at_rest = |(index, lookup, version): (usize, Lookup, String)| {
        let (body, planned) = (world.answers.get(&lookup)?.as_ref().ok()?, &plan.objects[index]);
        (planned.next.is_none() && planned.busy.is_none() && !body.is_null()).then(|| (lookup, (version, body.clone())))
    };
    unit.memory.children = children.into_iter().filter_map(at_rest).collect();
    Seen { world, plan, unread }
}

/// Each child's index and lookup, and a digest of what an earlier read of it depends on.
fn children(unit: &Unit, world: &World) -> Vec<(usize, Lookup, String)> {
    let cluster = world.cluster.as_ref().map(|cluster| cluster.text("properties.resourceUID"));
    let specs = unit.family.objects.iter().map(|object| &object.spec).enumerate();
    let describe = |(index, spec): (usize, &crate::api::Spec)| {
        let entry = &unit.objects[index].entry;
        (
            index,
            Lookup::Child(spec.kind, spec.azure_name.clone()),
            json::digest(&(&entry.uid, entry.generation, cluster)),
        )
    };
    specs.filter(|(_, spec)| spec.kind.is_child()).map(describe).collect()
}

/// The body of the resource `id` of `kind`, if Azure has it. A pool's comes from its cluster's.
pub fn live(world: &World, kind: Kind, id: &str) -> Option<Value> {
    let name = name_in(id);
    match kind {
        Kind::Cluster => world.cluster.clone(),
        Kind::Pool => {
            plan::pools(world.cluster.as_ref()?).into_iter().find(|pool| pool.name == name).map(|pool| pool.body)
        }
        _ => world.answers.get(&Lookup::Child(kind, name.into()))?.clone().ok().filter(|body| !body.is_null()),
    }
}

pub fn name_in(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}
