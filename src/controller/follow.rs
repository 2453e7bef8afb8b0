//! Finds out what became of the writes that status records, whoever of our replicas sent them.

use std::collections::BTreeMap;

use kube::runtime::events::EventType;
use serde_json::Value;
use tracing::info;

use super::{
    memory::Receipt,
    observe::{self, Fault},
    tracked::{Tracked, now},
    unit::Unit,
};
use crate::{
    api::{Action, Failure, Operation, WINDOWS_PASSWORD, WriteResult, name_in},
    azure::{self, Progress},
    json::{self, Json},
    plan::{self, Lookup, World},
    redact,
};

/// What each operation's own URL says, by the index of its object. Nothing, if it could not be asked just now.
pub struct Polls(BTreeMap<usize, Option<Progress>>);

impl Polls {
    pub fn all_running(&self) -> bool {
        !self.0.is_empty() && self.0.values().all(|progress| matches!(progress, Some(Progress::Running(_))))
    }
}

/// This comes before the cluster is read, so that the body is never older than the end of an operation.
pub async fn poll(unit: &mut Unit<'_>) -> Polls {
    let interval = unit.context.options.poll_interval;
    let mut polls = BTreeMap::new();
    unit.memory.poll_at = None;
    for (index, object) in unit.objects.iter_mut().enumerate() {
        let receipt = object.status.operation.as_ref().and_then(|sent| unit.memory.receipts.get(&sent.correlation_id));
        receipt.into_iter().for_each(|receipt| take_receipt(object, receipt));
        let Some(operation) = &object.status.operation else { continue };
        let (progress, pause) = match &operation.url {
            None => (Some(Progress::Untold), None),
            Some(url) => match unit.arm.poll(url).await {
                Ok(Progress::Running(pause)) => (Some(Progress::Running(pause)), pause),
                Ok(progress) => (Some(progress), None),
                Err(_) if shows_in_the_body(operation) => (None, None),
                Err(error) => (Some(Progress::Running(None)), error.pause()),
            },
        };
        unit.memory.poll_in(interval.max(pause.unwrap_or_default()));
        polls.insert(index, progress);
    }
    Polls(polls)
}

/// Whether planning again would repeat the write if it had not worked, so that its own report can be done without.
fn shows_in_the_body(operation: &Operation) -> bool {
    use Action::*;
    operation.marks.is_empty() && matches!(operation.action, Create | Update | Tag | Upgrade | Resume | Retire)
}

pub fn take_receipt(object: &mut Tracked, receipt: &Receipt) {
    match (receipt, &mut object.status.operation) {
        (Receipt::Accepted(url), Some(operation)) => (operation.accepted, operation.url) = (true, url.clone()),
        _ => object.end_operation(WriteResult::Refused),
    }
}

/// Digests of `paths` in a resource, by which a later read shows whether a write arrived.
pub fn evidence<'a>(live: Option<&Value>, paths: impl Iterator<Item = &'a String>) -> BTreeMap<String, String> {
    paths.map(|path| (path.clone(), json::digest(&live.map(|live| [live.at(path)])))).collect()
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Running,
    Succeeded,
    /// `ours` is false if a person may have meant it to stop.
    Failed {
        message: String,
        ours: bool,
    },
    /// Nothing shows that it was carried out.
    Unknown,
}

/// Ends the operations that have ended.
pub async fn settle(unit: &mut Unit<'_>, world: &mut World, polls: &Polls) -> Result<(), Fault> {
    for (&index, progress) in &polls.0 {
        let kind = unit.objects[index].entry.kind;
        let Some(mut operation) = unit.objects[index].status.operation.clone() else { continue };
        if kind.is_child() && world.cluster.is_some() {
            let lookup = Lookup::Child(kind, name_in(&operation.resource).into());
            // The plan asks again, and reports a failure of this read on the child alone.
            let Ok(Ok(body)) = unit.arm.look_up(&unit.family.id, &lookup, &unit.context.options.settings).await else {
                continue;
            };
            world.answers.insert(lookup, Ok(body));
        }
        let live = observe::live(world, kind, &operation.resource);
        if !operation.accepted && has_arrived(&operation, live.as_ref()) {
            operation.accepted = true;
            unit.objects[index].status.operation = Some(operation.clone());
            unit.memory.setbacks.remove(&unit.objects[index].entry.uid);
        }
        let outcome = outcome(&operation, progress.as_ref(), live.as_ref());
        record(unit, index, &operation, outcome, live.as_ref());
    }
    if unit.objects.iter().all(|object| object.status.operation.is_none()) {
        unit.memory.poll_at = None;
    }
    Ok(())
}

fn has_arrived(operation: &Operation, live: Option<&Value>) -> bool {
    match (operation.action, live.map(plan::state)) {
        (Action::Delete, None | Some("Deleting")) | (Action::Reimage, Some("UpgradingNodeImageVersion")) => true,
        _ => evidence(live, operation.before.keys()) != operation.before,
    }
}

fn outcome(operation: &Operation, progress: Option<&Progress>, live: Option<&Value>) -> Outcome {
    let canceled = |message: &str| {
        let ours = !operation.rolls || message.to_lowercase().contains("preempt");
        Outcome::Failed { message: format!("it was cancelled. {message}").trim().into(), ours }
    };
    match (progress, live) {
        _ if !operation.accepted => Outcome::Unknown,
        (Some(Progress::Running(_)), _) => Outcome::Running,
        (Some(Progress::Succeeded), _) => Outcome::Succeeded,
        (Some(Progress::Failed(message)), _) => Outcome::Failed { message: message.clone(), ours: true },
        (Some(Progress::Canceled(message)), _) => canceled(message),
        // From here on the resource has to tell. The cause of a failure is worth waiting for the next poll.
        (_, Some(live)) if plan::is_busy(live) || progress.is_none() && plan::is_failed(live) => Outcome::Running,
        (_, Some(live)) if plan::state(live) == "Canceled" => canceled(""),
        (_, Some(live)) if plan::is_failed(live) => {
            let error = azure::describe(live.at("properties.status.provisioningError"));
            Outcome::Failed {
                message: if error.is_empty() { "Azure shows it as Failed".into() } else { error },
                ours: true,
            }
        }
        (_, live) if live.is_none() == (operation.action == Action::Delete) => Outcome::Succeeded,
        (None, _) => Outcome::Running,
        _ => Outcome::Failed { message: "Azure accepted it, but shows no result".into(), ours: true },
    }
}

fn record(unit: &mut Unit, index: usize, operation: &Operation, outcome: Outcome, live: Option<&Value>) {
    let (action, summary) = (operation.action, &operation.summary);
    let result = match outcome {
        Outcome::Running => return,
        Outcome::Succeeded => {
            let status = &mut unit.objects[index].status;
            status.failure = None;
            operation.marks.iter().for_each(|(path, value)| status.record.get_or_insert_default().mark(path, value));
            WriteResult::Succeeded
        }
        Outcome::Failed { message, ours } => {
            let (message, inputs) =
                (redact::shorten(&redact::text(&unit.scrub(&message)), 1500), unit.inputs(index, action));
            let object = &mut unit.objects[index];
            object.event(EventType::Warning, "WriteFailed", &format!("could not {summary}: {message}"));
            let earlier = object.status.failure.take().filter(|earlier| earlier.inputs == inputs);
            // If the spec has changed since the write was sent, this failure says nothing against the new one.
            let is_current = operation.generation == object.entry.generation;
            object.status.failure = Some(Failure {
                action,
                message,
                left_at: live
                    .filter(|live| ours && plan::is_failed(live))
                    .map(|live| plan::etag(live).unwrap_or_default().into()),
                disrupts: operation.disrupts,
                rolls: operation.rolls,
                attempts: earlier.map_or(1, |earlier| earlier.attempts + 1),
                at: now(),
                inputs: if is_current { inputs } else { String::new() },
            });
            WriteResult::Failed
        }
        Outcome::Unknown => {
            use Action::*;
            let one_off =
                matches!(action, ResetServicePrincipal | RotateCertificates | RotateServiceAccountKeys | Reimage);
            for (path, value) in operation.marks.iter().filter(|(path, _)| one_off || *path == WINDOWS_PASSWORD) {
                unit.objects[index].status.record.get_or_insert_default().doubt(path, value);
            }
            WriteResult::Unknown
        }
    };
    let object = &mut unit.objects[index];
    let (kind, namespace, name) = (object.entry.kind, &*unit.key.namespace, &object.entry.name);
    let correlation_id = &operation.correlation_id;
    info!(target: super::AUDIT, %kind, namespace, name, summary, correlation_id, %result, "operation ended");
    object.end_operation(result);
}
