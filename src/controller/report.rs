//! Turns a plan into each object's status.

use kube::runtime::events::EventType;

use super::{
    observe::{self, Seen},
    outputs,
    tracked::Tracked,
    unit::Unit,
};
use crate::{
    api::{ChangeStatus, Kind, PlanStatus, Problem, Reason, State, Verdict},
    azure,
    plan::{self, Change, ObjectPlan},
    redact::shorten,
};

/// Keeps a status far below etcd's limit for one object.
const MOST_ITEMS: usize = 60;

/// Sets the parts of status that do not depend on what is sent.
pub fn describe(unit: &mut Unit, seen: &Seen) {
    let settings = &unit.context.options.settings;
    let approved =
        plan::once_approved(&unit.family, &seen.plan).map(|family| plan::plan(&family, &seen.world, settings));
    for (index, (object, planned)) in unit.objects.iter_mut().zip(&seen.plan.objects).enumerate() {
        if planned.kind.is_child() && !planned.lookups.is_empty() {
            continue;
        }
        let status = &mut object.status;
        let live = observe::live(&seen.world, planned.kind, &planned.id);
        status.outputs = live.map(|live| outputs::of(planned, &live)).unwrap_or_default();
        if planned.kind == Kind::Cluster {
            status.outputs.unmanaged_pools = seen.plan.unmanaged_pools.clone();
        }
        let approved = approved.as_ref().filter(|_| planned.verdict == Verdict::NeedsApproval);
        status.plan = Some(plan_status(planned, approved.map_or(planned, |plan| &plan.objects[index])));
        status.record = Some(planned.record.clone());
        if planned.verdict == Verdict::NoChange && planned.busy.is_none() {
            status.failure = None;
        }
        if !planned.baseline.is_empty() {
            let paths = planned.baseline.join(", ");
            let note = format!("there was no record of {paths}, so today's values count as applied and nothing runs");
            object.event(EventType::Normal, "Baseline", &note);
        }
    }
}

/// Sets the conditions, saves every object, and settles the timers and the cluster's place among those that roll.
pub async fn publish(unit: &mut Unit<'_>, seen: &Seen, holds: Vec<Option<Problem>>) -> kube::Result<()> {
    let context = unit.context;
    let held: Vec<_> = holds.iter().map(Option::is_some).collect();
    for (index, hold) in holds.into_iter().enumerate() {
        let planned = &seen.plan.objects[index];
        let Some(mut problem) = situation(unit, seen, index, hold) else { continue };
        let object = &mut unit.objects[index];
        if object.entry.deleted.is_some() {
            problem = with_release_hint(problem);
        }
        object.conclude(&problem);
        let drifted =
            !planned.changes.is_empty() && (planned.pause.is_some() || problem.reason == Reason::NotConverging);
        let changes = listed(&planned.changes, 2000);
        object.set_condition("Drifted", drifted.then_some((true, problem.reason.into(), &changes)));
    }
    stall_endless_waits(unit, seen, &held);
    set_timers(unit, seen);
    let rolling = context.rolls.holds(unit.key) && unit.objects.iter().zip(&seen.plan.objects).any(may_be_rolling);
    unit.objects[0].status.rolling = rolling;
    if !rolling {
        context.rolls.release(context, unit.key);
    }
    // A GET can show what no list does. If the cluster then goes back to how it was listed, no sweep would see a change.
    let is_news = |(object, planned): (&Tracked, &ObjectPlan)| object.status != object.stored || planned.busy.is_some();
    if !seen.is_listed && unit.objects.iter().zip(&seen.plan.objects).any(is_news) {
        context.queue.forget_listing(unit.key);
    }
    // Members go first, so that whoever sees the cluster Ready or gone finds them settled. One that cannot be saved
    // must not keep Azure's answer to another from being recorded.
    let mut outcome = Ok(());
    for (object, planned) in unit.objects.iter_mut().zip(&seen.plan.objects).rev() {
        outcome = outcome.and(object.publish(context, planned.holds_finalizer).await);
    }
    outcome.map(|()| unit.memory.receipts.clear())
}

/// Where nothing runs or is about to, whatever waits does so until a person acts, and must not pass for progress.
fn stall_endless_waits(unit: &mut Unit, seen: &Seen, held: &[bool]) {
    let reasons: Vec<_> = unit.objects.iter().map(|object| object.status.reason()).collect();
    let waits = |index: usize| reasons[index] == Some(Reason::Waiting) && !held[index];
    let moves = |index: usize| {
        let reconciling = reasons[index].is_none_or(|reason| reason.state() == State::Reconciling);
        reconciling && !waits(index) || seen.plan.objects[index].busy.is_some()
    };
    // A cluster that is yet to be made may still get the rest of its objects.
    let is_still = seen.world.cluster.is_some() && seen.unread.is_none() && seen.plan.busy_pools.is_empty();
    if !is_still || (0..reasons.len()).any(moves) {
        return;
    }
    let stalled = unit.objects.iter().filter_map(|Tracked { entry, status, .. }| {
        Some(format!("; {} {} is stalled: {}", entry.kind, entry.name, status.condition("Stalled")?.reason))
    });
    let stalled: String = stalled.collect();
    for (_, object) in unit.objects.iter_mut().enumerate().filter(|(index, _)| waits(*index)) {
        let wait = object.status.condition("Ready").map_or("", |ready| &ready.message);
        object.conclude(&Reason::Blocked.because(format!("{wait}{stalled}")));
    }
}

/// A roll of ours that status no longer shows looks like anyone's operation, so any keeps a place that is held.
fn may_be_rolling((object, planned): (&Tracked, &ObjectPlan)) -> bool {
    let working = object.status.reason().is_some_and(|reason| reason.state() == State::Reconciling);
    match &object.status.operation {
        Some(operation) => operation.rolls || planned.underway,
        None => planned.busy.is_some() || planned.underway && working,
    }
}

fn set_timers(unit: &mut Unit, seen: &Seen) {
    let (options, planned) = (&unit.context.options, &seen.plan.objects);
    if let Some(error) = &seen.unread {
        seen.read_again_in(unit, error.pause().unwrap_or(options.retry_delay));
    }
    let has_work = |index: usize| planned[index].next.is_some() || unit.objects[index].status.operation.is_some();
    let uids: Vec<_> =
        (0..planned.len()).filter(|index| has_work(*index)).map(|index| &unit.objects[index].entry.uid).collect();
    unit.memory.setbacks.retain(|uid, _| uids.contains(&uid));
    // The sweep sees a cluster's operation end, which is soon enough if nothing waits for that. It sees no child's.
    let busy = !seen.plan.busy_pools.is_empty() || planned.iter().any(|object| object.busy.is_some());
    let awaited = !uids.is_empty() || planned.iter().any(|object| object.kind.is_child() && object.busy.is_some());
    if busy && awaited && unit.memory.poll_at.is_none() {
        unit.memory.look_in(options.poll_interval);
    }
    // Nor does it see a quota being raised, or a role being assigned.
    if planned.iter().flat_map(|object| &object.problems).any(|problem| problem.reason == Reason::PreflightFailed) {
        unit.memory.look_in(options.retry_delay * 10);
    }
}

/// Where an object stands; nothing if there is no more to say than its status already does.
fn situation(unit: &Unit, seen: &Seen, index: usize, hold: Option<Problem>) -> Option<Problem> {
    let (object, planned) = (&unit.objects[index], &seen.plan.objects[index]);
    let state = object.status.outputs.provisioning_state.as_deref().unwrap_or_default();
    let waiting = |what: &str| Reason::Waiting.because(format!("waiting for {what}"));
    if let Some(operation) = &object.status.operation {
        return Some(hold.filter(|_| !operation.accepted).unwrap_or_else(|| applying(&operation.summary)));
    }
    if !planned.lookups.is_empty() {
        return seen
            .unread
            .as_ref()
            .map(azure::Error::problem)
            .filter(|_| object.current_reason().is_none() || !planned.changes.is_empty());
    }
    if let Some(first) = planned.problems.first() {
        let messages: Vec<_> = planned.problems.iter().map(|problem| problem.message.as_str()).collect();
        return Some(first.reason.because(messages.join("; ")));
    }
    if let Some(pause) = planned.pause {
        return Some(paused(pause, state, object.entry.deleted.is_some()));
    }
    if let Some(command) = planned.approve_command() {
        let losses = if planned.losses.is_empty() {
            String::new()
        } else {
            format!(" Note: {}.", shorten(&planned.losses.join("; "), 400))
        };
        let message = format!(
            "nothing is sent until this is approved: {}.{losses} To approve, run: {command}",
            listed(&planned.changes, 330)
        );
        return Some(Reason::ApprovalRequired.because(message));
    }
    let cluster = &unit.objects[0];
    let stalled_cluster = cluster.status.condition("Stalled").filter(|_| index > 0);
    Some(match (hold, &planned.waits_for, &planned.busy) {
        (Some(hold), ..) => hold,
        (_, Some(what), _) => match stalled_cluster {
            Some(stalled) => Reason::ClusterUnavailable.because(format!(
                "waiting for {what}, but AksCluster {} is stalled: {}",
                cluster.entry.name, stalled.reason
            )),
            None => waiting(what),
        },
        // This generation has been applied, and Azure's own upgrades must not make GitOps tools wait.
        (.., Some(_)) if planned.verdict == Verdict::NoChange && object.is_ready() && state != "Deleting" => {
            synced(object)
        }
        (.., Some(_)) if unit.objects.iter().any(|other| other.status.operation.is_some()) => {
            waiting("the cluster's running operation")
        }
        (.., Some(state)) => Reason::AzureBusy.because(format!("waiting for an operation in Azure: {state}")),
        _ if planned.verdict == Verdict::NoChange => synced(object),
        _ => waiting("other work on the cluster to end"),
    })
}

fn synced(object: &Tracked) -> Problem {
    let stopped = object.status.outputs.power_state.as_deref() == Some("Stopped");
    Reason::Synced.because(if stopped {
        "Azure matches the spec, and has it stopped"
    } else {
        "Azure matches the spec"
    })
}

pub fn applying(summary: &str) -> Problem {
    Reason::Applying.because(summary)
}

fn paused(pause: Reason, state: &str, deleting: bool) -> Problem {
    let why = match pause {
        Reason::Observed => "management is Observe, so nothing is written",
        Reason::Stopped => "the cluster is stopped, so changes wait",
        _ => "spec.suspend or the Azure tag aks-operator-suspend stops all writes",
    };
    match state {
        _ if deleting => Reason::DeletionBlocked.because(why),
        "Failed" | "Canceled" => Reason::OperationFailed.because(format!("Azure shows it as {state}; {why}")),
        _ => pause.because(why),
    }
}

/// No finalizer holds an object without saying how to let it go.
pub fn with_release_hint(problem: Problem) -> Problem {
    let hint = "To remove the object and leave the Azure resource as it is, set spec.deletionPolicy to Keep \
                (during a replacement, also spec.suspend to true)";
    match problem.reason {
        Reason::Applying => problem,
        reason => reason.because(format!("{}. {hint}", problem.message)),
    }
}

/// Those that need approval come first, since the rest may be cut off.
fn listed(changes: &[Change], limit: usize) -> String {
    let mut changes: Vec<_> = changes.iter().collect();
    changes.sort_by_key(|change| std::cmp::Reverse((change.effect.needs_approval, change.effect.impact)));
    let lines: Vec<_> = changes.iter().map(|change| format!("{change} ({})", change.effect.why)).collect();
    shorten(&lines.join("; "), limit)
}

/// `ahead` is the same plan with any approval given.
fn plan_status(planned: &ObjectPlan, ahead: &ObjectPlan) -> PlanStatus {
    let lines =
        |lines: &mut dyn Iterator<Item = &String>| lines.take(MOST_ITEMS).map(|line| shorten(line, 1000)).collect();
    let change = |change: &Change| ChangeStatus {
        path: change.path.clone(),
        from: shorten(&Change::show(&change.from), 300),
        to: shorten(&Change::show(&change.to), 300),
        impact: change.effect.impact,
        reason: change.effect.why.into(),
    };
    PlanStatus {
        verdict: planned.verdict,
        approval_token: planned.approval_token.clone().filter(|_| planned.verdict == Verdict::NeedsApproval),
        changes: planned.changes.iter().take(MOST_ITEMS).map(change).collect(),
        steps: lines(&mut ahead.steps.iter().map(|step| &step.summary)),
        disrupts: ahead
            .disrupts
            .iter()
            .map(|(pool, nodes)| (pool.clone(), (*nodes).try_into().unwrap_or(i64::MAX)))
            .collect(),
        losses: lines(&mut planned.losses.iter()),
        warnings: lines(&mut planned.warnings.iter()),
    }
}
