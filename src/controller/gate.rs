//! Decides which of a plan's steps may be sent now. The planner gives no step for a change that lacks approval; this
//! adds the brakes, and only this can make the [`Permit`] that a write needs.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use tokio::time::Instant;

use super::{
    memory::backoff,
    observe::{self, Seen},
    unit::{Unit, cluster_object, time_until},
};
use crate::{
    api::{Action, Impact, Problem, RETRY_ANNOTATION, Reason, Write, WriteResult},
    azure,
    plan::{self, Step},
};

const MOST_ATTEMPTS: i32 = 4;
const BREAKER_WRITES: usize = 3;
const HOUR: Duration = Duration::from_secs(3600);
/// The least time that the objects of one commit are given to arrive.
const APPLY_TIME: Duration = Duration::from_secs(1);
/// The least time that a deleted member gives its AksCluster to be deleted too, as when a whole file is.
const DELETION_GRACE: Duration = Duration::from_secs(3);

/// Leave to send one step, once.
pub struct Permit<'a> {
    index: usize,
    step: &'a Step,
}

impl<'a> Permit<'a> {
    pub fn index(&self) -> usize {
        self.index
    }

    pub fn into_step(self) -> &'a Step {
        self.step
    }
}

pub struct Decision<'a> {
    pub permits: Vec<Permit<'a>>,
    /// For each object, why its next step is held.
    pub holds: Vec<Option<Problem>>,
}

/// Why a step waits, and how long for if time alone ends that.
type Hold = Option<(Problem, Option<Duration>)>;

pub async fn decide<'a>(unit: &mut Unit<'_>, seen: &'a Seen) -> kube::Result<Decision<'a>> {
    let (context, plan) = (unit.context, &seen.plan);
    let step = |index: usize| plan.objects[index].next.as_ref();
    let mut holds = Vec::new();
    for (index, planned) in plan.objects.iter().enumerate() {
        let hold = match &planned.next {
            Some(step) => match brakes(unit, seen, index, step) {
                None => deletion_guard(unit, index).await?,
                hold => hold,
            },
            None => None,
        };
        hold.iter().filter_map(|(_, time)| *time).for_each(|time| unit.memory.look_in(time));
        holds.push(hold.map(|(problem, _)| problem));
    }
    let rolls = |index: usize| step(index).is_some_and(|step| step.rolls);
    let mut picked = plan::runnable(plan, |index| holds[index].is_none());
    let underway = plan.objects.iter().any(|object| object.underway);
    if picked.iter().any(|index| rolls(*index)) && !context.rolls.take(context, unit.key, underway) {
        let most = context.options.max_concurrent_rolls;
        let full =
            Reason::RollLimitReached.because(format!("waiting for a turn: at most {most} clusters roll nodes at once"));
        (0..holds.len()).filter(|index| rolls(*index)).for_each(|index| _ = holds[index].get_or_insert(full.clone()));
        // A turn is announced. This is for one that went to a cluster that could not use it.
        unit.memory.look_in(context.options.sweep_interval * 10);
        picked = plan::runnable(plan, |index| holds[index].is_none());
    }
    let permits = picked.into_iter().filter_map(|index| Some(Permit { index, step: step(index)? })).collect();
    Ok(Decision { permits, holds })
}

fn brakes(unit: &Unit, seen: &Seen, index: usize, step: &Step) -> Hold {
    let unread =
        seen.unread.as_ref().map(azure::Error::problem).filter(|_| !seen.plan.objects[index].lookups.is_empty());
    unread
        .map(|problem| (problem, None))
        .or_else(|| failure(unit, seen, index, step))
        .or_else(|| setback(unit, index, step))
        .or_else(|| breaker(&unit.objects[index].status.writes, unit.objects[index].entry.generation, step))
        .or_else(|| window(unit, seen, index, step))
        .or_else(|| rest_of_the_apply(unit, seen, index, step))
}

fn failure(unit: &Unit, seen: &Seen, index: usize, step: &Step) -> Hold {
    let entry = &unit.objects[index].entry;
    let failure = unit.objects[index]
        .status
        .failure
        .as_ref()
        .filter(|failure| failure.inputs == unit.inputs(index, failure.action))?;
    let mended = failure.left_at.is_some()
        && observe::live(&seen.world, entry.kind, &step.resource).is_some_and(|live| !plan::is_failed(&live));
    // A repeat is called "send it again", which does not say what for.
    let failed = unit.objects[index].status.writes.iter().rev().take_while(|write| write.result == WriteResult::Failed);
    let what = failed.take(failure.attempts as usize).last().map_or(&step.summary, |first| &first.summary);
    let (cause, attempts) = (&failure.message, failure.attempts);
    if attempts >= MOST_ATTEMPTS && !mended {
        let value = failure.at.0.as_second().to_string();
        let retry = entry.kind.annotate_command(&entry.key.namespace, &entry.name, RETRY_ANNOTATION, &value);
        let remedy = format!("Mend the cause, then change the spec or run `{retry}`");
        let message = format!("gave up after {attempts} attempts to {what}. {remedy}. The cause: {cause}");
        return Some((Reason::OperationFailed.because(message), None));
    }
    let at = failure.at.0 + backoff(unit.context.options.retry_delay, attempts.unsigned_abs(), HOUR);
    // A pod that will not leave its node needs a person, whatever further attempts do.
    let reason = if failure.action == Action::Drain { Reason::OperationFailed } else { Reason::Retrying };
    Some((
        reason.because(format!(
            "could not {what}: {cause} (attempt {attempts} of {MOST_ATTEMPTS}; the next is at {at:.0})"
        )),
        Some(time_until(at)?),
    ))
}

fn setback(unit: &Unit, index: usize, step: &Step) -> Hold {
    let setback = unit.memory.setbacks.get(&unit.objects[index].entry.uid)?;
    let left = setback.until.checked_duration_since(Instant::now())?;
    (setback.inputs == unit.setback_inputs(index, step.action)).then(|| (setback.problem.clone(), Some(left)))
}

/// Stops a write that keeps succeeding without lasting: Azure ignores it, or something else undoes it.
fn breaker(writes: &[Write], generation: i64, step: &Step) -> Hold {
    let tripped = |repeats: &dyn Fn(&Write) -> bool| {
        let counted =
            writes.iter().filter(|write| write.generation == generation && write.result == WriteResult::Succeeded);
        let times: Vec<_> = counted.filter(|write| repeats(write)).map(|write| write.at.0).collect();
        let [first, .., last] = *times.last_chunk::<BREAKER_WRITES>()?;
        time_until(last + HOUR).filter(|_| last < first + HOUR)
    };
    let (what, left) = match step.action {
        // Each of these has a value of its own, which runs once.
        _ if !step.marks.is_empty() => return None,
        // The hops of one upgrade change the same field.
        action if action == Action::Upgrade || step.fields.is_empty() => {
            (format!("the need to {}", step.summary), tripped(&|write| write.summary == step.summary)?)
        }
        _ => {
            let trips = step
                .fields
                .iter()
                .filter_map(|field| Some((field.as_str(), tripped(&|write| write.fields.contains(field))?)));
            let (fields, lefts): (Vec<_>, Vec<_>) = trips.unzip();
            (fields.join(", "), lefts.into_iter().max()?)
        }
    };
    let message = format!(
        "{what} has come back after {BREAKER_WRITES} successful writes within an hour: Azure ignores the write, or something \
         else undoes it. Stop that, or leave the field out. Writes resume with a new spec, or after an hour"
    );
    Some((Reason::NotConverging.because(message), Some(left)))
}

fn starts_disruption(seen: &Seen, index: usize, step: &Step) -> bool {
    step.impact > Impact::InPlace && !step.grows && !seen.plan.objects[index].underway
}

fn window(unit: &Unit, seen: &Seen, index: usize, step: &Step) -> Hold {
    let (object, cluster) = (&unit.family.objects[index], unit.family.cluster());
    if !starts_disruption(seen, index, step) || cluster.deleting {
        return None;
    }
    let windows =
        [object, cluster].map(|object| object.spec.policy.windows()).into_iter().find(|windows| !windows.is_empty())?;
    let now = Timestamp::now();
    match windows.iter().map(|window| window.next_open(now)).collect::<Result<Vec<_>, _>>() {
        Err(error) => Some((Reason::Invalid.because(format!("spec.changeWindows: {error}")), None)),
        Ok(openings) => {
            let opens = openings.into_iter().min().filter(|opens| *opens > now)?;
            let message = format!("waiting until {opens}, when a change window opens, to {}", step.summary);
            Some((Reason::OutsideChangeWindow.because(message), Some(time_until(opens).unwrap_or_default())))
        }
    }
}

/// The objects of one commit arrive one by one. A new cluster should have all its pools, and no node should roll for
/// half a change: a new secret without its client id, or a pool's version without its cluster's change window.
fn rest_of_the_apply(unit: &Unit, seen: &Seen, index: usize, step: &Step) -> Hold {
    let disrupts = starts_disruption(seen, index, step);
    let edited =
        unit.context.queue.edited_at(unit.key).filter(|_| disrupts || index == 0 && step.action == Action::Create)?;
    let left = APPLY_TIME.max(unit.context.options.poll_interval / 2).checked_sub(edited.elapsed())?;
    Some((Reason::Waiting.because(format!("about to {}", step.summary)), Some(left)))
}

/// A member is never deleted in Azure when its AksCluster is going too, and those deletions arrive in any order.
async fn deletion_guard(unit: &Unit<'_>, index: usize) -> kube::Result<Hold> {
    let Some(deleted) = unit.objects[index].entry.deleted.filter(|_| index > 0) else { return Ok(None) };
    let context = unit.context;
    let grace = DELETION_GRACE.max(context.options.poll_interval);
    let waiting =
        |left| Some((Reason::Waiting.because("waiting to see whether its AksCluster is deleted too"), Some(left)));
    if let Some(left) = time_until(deleted + grace) {
        return Ok(waiting(left));
    }
    let namespace = Api::<Namespace>::all(context.kube.clone()).get_metadata(&unit.key.namespace).await?;
    let cluster_stays =
        cluster_object(context, unit.key).await?.is_some_and(|cluster| cluster.deletion_timestamp.is_none());
    Ok(if cluster_stays && namespace.metadata.deletion_timestamp.is_none() { None } else { waiting(grace) })
}
