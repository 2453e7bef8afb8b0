//! Reads what the planner needs, and plans.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::{follow, queue::News, secrets, tracked::Tracked, unit::Unit};
use crate::{
    api::{Kind, Problem, Reason, Verdict, WriteResult, name_in},
    azure,
    plan::{self, Lookup, Plan, Secret, World},
};

pub struct Seen {
    pub world: World,
    pub plan: Plan,
    /// Why a lookup that was needed has no answer yet.
    pub unread: Option<Problem>,
    /// The cluster came from a list and not from a GET.
    pub is_listed: bool,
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
    let listed = news.listed.filter(|_| !news.woken && saved.is_none() && unit.objects.iter().all(is_idle));
    if let Some(cluster) = listed.and_then(|listed| serde_json::from_str(listed.get()).ok()) {
        let seen = plan_for(unit, World::at(Timestamp::now(), Some(cluster))).await;
        if is_enough(unit, &seen.plan) {
            return Ok(Seen { is_listed: true, ..seen });
        }
    }
    // Or the cluster could go back to what the last list showed, and no sweep would notice.
    if !news.swept {
        context.queue.forget_listing(unit.key);
    }
    let cluster = unit.arm.resource(&unit.family.id.to_string(), &context.options.settings.api_version).await?;
    let mut world = World { saved, ..World::at(Timestamp::now(), cluster) };
    follow::settle(unit, &mut world, polls).await?;
    let seen = plan_for(unit, world).await;
    if seen.plan.saved_body_is_stale {
        context.saved.remove(context, &unit.family).await?;
    }
    Ok(seen)
}

fn is_idle(object: &Tracked) -> bool {
    object.status.operation.is_none() && object.entry.deleted.is_none()
}

/// A list can lag, so it is never the base of a write, and after one it can only confirm that all is as it was.
fn is_enough(unit: &Unit, plan: &Plan) -> bool {
    let never_written = unit.objects.iter().all(|object| object.status.writes.is_empty());
    let unchanged = unit.objects.iter().zip(&plan.objects).all(|(object, planned)| {
        object.is_ready() && planned.busy.is_none() && (planned.verdict == Verdict::NoChange || planned.pause.is_some())
    });
    // Nor is it proof that a roll has ended. A cluster that is first seen, and bears no tag of ours, is being adopted.
    let is_known = unit.objects[0].stored.reason().is_some() || plan.objects[0].record.owned;
    let may_roll = is_known && unit.context.rolls.holds(unit.key);
    plan.objects.iter().all(|object| object.next.is_none()) && (never_written || unchanged) && !may_roll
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
    let children = unit.objects.iter().filter(|object| object.entry.kind.is_child());
    let children: Vec<_> = children.map(|child| child.entry.uid.clone()).collect();
    if children.is_empty() && unit.family.cluster().spec.exports().is_none() {
        return;
    }
    let (memory, now, interval) = (&mut *unit.memory, Instant::now(), unit.context.options.child_sweep_interval);
    // The first one comes early by chance, which spreads a fleet's reads over the interval.
    let share = || 0.1 + 0.9 * f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 255.0;
    let at = memory.slow_sweep_at.get_or_insert_with(|| now + interval.mul_f64(share()));
    if *at <= now {
        (*at, memory.children_due, memory.exports_are_due) = (now + interval, children, true);
    }
    let left = *at - now;
    memory.look_in(left);
}

/// Plans, answering the planner's lookups until it has no more. A child at rest is left unread, and so as it is.
async fn plan_for(unit: &mut Unit<'_>, mut world: World) -> Seen {
    for (object, Tracked { status, .. }) in unit.family.objects.iter_mut().zip(&unit.objects) {
        object.record = status.record.clone();
        object.operation = status.operation.clone();
        object.failure = status.failure.clone();
        let last = |result| Some(status.writes.iter().rfind(|write| write.result == result)?.summary.clone());
        (object.last_success, object.last_failure) = (last(WriteResult::Succeeded), last(WriteResult::Failed));
    }
    let options = &unit.context.options;
    let (mut asked, mut unread) = (BTreeSet::new(), None);
    let plan = loop {
        let plan = plan::plan(&unit.family, &world, &options.settings);
        let awake = plan.objects.iter().enumerate().filter(|(index, _)| !is_child_at_rest(unit, &plan, *index));
        let wanted = awake.flat_map(|(_, object)| object.lookups.iter().cloned());
        let wanted: Vec<_> = wanted.filter(|lookup| asked.insert(lookup.clone())).collect();
        if wanted.is_empty() {
            break plan;
        }
        for lookup in wanted {
            match unit.arm.look_up(&unit.family.id, &lookup, &options.settings).await {
                Ok(answer) => _ = world.answers.insert(lookup, answer),
                Err(error) => {
                    unit.memory.look_in(error.pause().unwrap_or(options.retry_delay));
                    unread = Some(error.reason().because(error.message));
                }
            }
        }
    };
    let still_due = (0..plan.objects.len())
        .filter(|index| !plan.objects[*index].lookups.is_empty() && !is_child_at_rest(unit, &plan, *index));
    unit.memory.children_due = still_due.map(|index| unit.objects[index].entry.uid.clone()).collect();
    Seen { world, plan, unread, is_listed: false }
}

/// Whether all that a child's status rests on is as it was, so that only the slow sweep need read it.
fn is_child_at_rest(unit: &Unit, plan: &Plan, index: usize) -> bool {
    let (object, planned) = (&unit.objects[index], &plan.objects[index]);
    let same_cluster =
        unit.objects[0].stored.record.as_ref().is_some_and(|record| record.seen == plan.objects[0].record.seen);
    let is_applied = |(path, secret): (&String, &Secret)| matches!(secret, Secret::Hash(hash) if planned.record.has_applied(path, hash));
    planned.kind.is_child()
        && object.current_reason() == Some(planned.pause.unwrap_or(Reason::Synced))
        && !unit.memory.children_due.contains(&object.entry.uid)
        && same_cluster
        && unit.family.objects[index].secrets.iter().all(is_applied)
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
