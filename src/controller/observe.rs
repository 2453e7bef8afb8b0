//! Reads what the planner needs, and plans.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde_json::Value;

use super::{follow, queue::News, slow_sweep, tracked::Tracked, unit::Unit};
use crate::{
    api::{Kind, Verdict, WriteResult, name_in},
    azure,
    plan::{self, Lookup, Plan, Secret, World},
};

pub struct Seen {
    pub world: World,
    pub plan: Plan,
    /// Why a lookup that was needed has no answer yet.
    pub unread: Option<azure::Error>,
    /// The uids of the children that were to be read and could not be.
    pub unread_children: BTreeSet<String>,
    /// The cluster came from a list and not from a GET.
    pub is_listed: bool,
}

impl Seen {
    /// Sets the next try of a read that failed. Where a list was enough, the next one will be too.
    pub fn read_again_in(&self, unit: &mut Unit, delay: Duration) {
        match self.is_listed {
            true => unit.context.queue.wake_by_sweep(unit.key, delay),
            false => unit.memory.look_in(delay),
        }
    }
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
    slow_sweep::start_if_due(unit);
    let saved = context.saved.get(context, &unit.family).await?;
    let listed = news.listed.filter(|_| !news.woken && saved.is_none() && unit.objects.iter().all(is_idle));
    let mut answers = BTreeMap::new();
    if let Some(cluster) = listed.and_then(|listed| serde_json::from_str(listed.get()).ok()) {
        let seen = plan_for(unit, World::at(Timestamp::now(), Some(cluster))).await;
        if is_enough(unit, &seen.plan) {
            return Ok(Seen { is_listed: true, ..seen });
        }
        // Those came from GETs.
        answers.extend(seen.world.answers.into_iter().filter(|(lookup, _)| matches!(lookup, Lookup::Child(..))));
    }
    // Or the cluster could go back to what the last list showed, and no sweep would notice.
    if !news.swept {
        context.queue.forget_listing(unit.key);
    }
    let cluster = unit.arm.resource(&unit.family.id.to_string(), &context.options.settings.api_version).await?;
    let mut world = World { saved, answers, ..World::at(Timestamp::now(), cluster) };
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
            let known = match crate::secret::read(&context.kube, &object.namespace, &secret.source).await? {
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
        let awake = plan.objects.iter().enumerate().filter(|(index, _)| !slow_sweep::may_skip(unit, &plan, *index));
        let wanted = awake.flat_map(|(_, object)| object.lookups.iter().cloned());
        let wanted: Vec<_> = wanted.filter(|lookup| asked.insert(lookup.clone())).collect();
        if wanted.is_empty() {
            break plan;
        }
        for lookup in wanted {
            match unit.arm.look_up(&unit.family.id, &lookup, &options.settings).await {
                Ok(answer) => _ = world.answers.insert(lookup, answer),
                Err(error) => unread = Some(error),
            }
        }
    };
    let still_due = (0..plan.objects.len())
        .filter(|index| !plan.objects[*index].lookups.is_empty() && !slow_sweep::may_skip(unit, &plan, *index));
    let unread_children: BTreeSet<_> = still_due.map(|index| unit.objects[index].entry.uid.clone()).collect();
    unit.memory.children_due.extend(unread_children.clone());
    Seen { world, plan, unread, unread_children, is_listed: false }
}

/// The body of the resource `id` of `kind`, if Azure has it. A pool's comes from its cluster's.
pub fn live(world: &World, kind: Kind, id: &str) -> Option<Value> {
    let name = name_in(id);
    match kind {
        Kind::Cluster => world.cluster.clone(),
        Kind::Pool => plan::pool_named(world.cluster.as_ref()?, name).map(|pool| pool.body),
        _ => world.answers.get(&Lookup::Child(kind, name.into()))?.clone().ok().filter(|body| !body.is_null()),
    }
}
