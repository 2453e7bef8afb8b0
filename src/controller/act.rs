//! Sends one write: record the intent, send it once, record the answer.

use std::time::Duration;

use kube::runtime::events::EventType;
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::time::Instant;
use tracing::info;

use super::{
    follow,
    gate::Permit,
    memory::{Receipt, Setback, backoff},
    observe::{self, Seen},
    report,
    tracked::now,
    unit::Unit,
};
use crate::{
    api::{Impact, Operation, Problem, Reason},
    azure::{Class, Error},
    plan::Step,
};

/// Returns why the write did not go through, if it did not.
pub async fn send(unit: &mut Unit<'_>, seen: &Seen, permit: Permit<'_>) -> kube::Result<Option<Problem>> {
    let (context, index) = (unit.context, permit.index());
    let (step, planned) = (permit.into_step(), &seen.plan.objects[index]);
    let admitted = match unit.arm.admit(step.method.into(), &step.url).await {
        Ok(admitted) => admitted,
        Err(error) => return Ok(Some(set_back(unit, index, step, &error))),
    };
    if !context.lease.is_held() {
        unit.memory.look_in(context.options.poll_interval);
        return Ok(Some(Reason::Waiting.because("waiting for the operator's lease")));
    }
    unit.objects[index].hold_finalizer(context, planned.holds_finalizer).await?;
    if let Some(successor) = &step.saves {
        context.saved.put(context, &unit.family, successor).await?;
    }
    let correlation_id = record_intent(unit, seen, index, step).await?;
    let outcome = unit.arm.write(admitted, step, body(unit, step).as_ref(), &correlation_id).await;

    let (receipt, result) = match &outcome {
        Ok(reply) => (Some(Receipt::Accepted(reply.operation.clone())), "Accepted"),
        Err(error) if error.class == Class::Unanswered => (None, "Unknown"),
        Err(_) => (Some(Receipt::Refused), "Refused"),
    };
    let entry = unit.objects[index].entry.clone();
    info!(
        target: super::AUDIT,
        kind = %entry.kind,
        namespace = &*entry.key.namespace,
        name = entry.name,
        generation = entry.generation,
        method = %step.method,
        resource = step.resource,
        summary = step.summary,
        fields = step.fields.join(","),
        approval = planned.approval_token,
        correlation_id,
        result,
        status = outcome.as_ref().map_or_else(|error| error.status, |reply| Some(reply.status)),
        "write"
    );
    if let Some(receipt) = receipt {
        follow::take_receipt(&mut unit.objects[index], &receipt);
        unit.memory.receipts.insert(correlation_id, receipt);
    }
    context.queue.forget_listing(unit.key);
    let interval = context.options.poll_interval;
    let hold = match outcome {
        Ok(reply) => {
            let is_long = reply.operation.is_some() || reply.status == 202;
            unit.memory.poll_in(if is_long {
                interval.max(reply.retry_after.unwrap_or_default())
            } else {
                Duration::ZERO
            });
            unit.memory.setbacks.remove(&entry.uid);
            let approval =
                planned.approval_token.iter().map(|token| format!(", approved with {token}")).collect::<String>();
            let object = &mut unit.objects[index];
            object.event(EventType::Normal, &step.action.to_string(), &format!("{}{approval}", step.summary));
            object.conclude(&report::applying(&step.summary));
            None
        }
        Err(error) => {
            unit.memory.poll_at =
                unit.memory.poll_at.or((error.class == Class::Unanswered).then(|| Instant::now() + interval));
            Some(set_back(unit, index, step, &error))
        }
    };
    Ok(hold)
}

/// Returns the correlation id. If the object has changed since it was read, this fails and nothing is sent.
async fn record_intent(unit: &mut Unit<'_>, seen: &Seen, index: usize, step: &Step) -> kube::Result<String> {
    let correlation_id = uuid::Uuid::new_v4().to_string();
    let inputs = unit.setback_inputs(index, step.action);
    let object = &mut unit.objects[index];
    let live = observe::live(&seen.world, object.entry.kind, &step.resource);
    object.status.operation = Some(Operation {
        action: step.action,
        summary: step.summary.clone(),
        resource: step.resource.clone(),
        fields: step.fields.clone(),
        generation: object.entry.generation,
        started_at: now(),
        correlation_id: correlation_id.clone(),
        accepted: false,
        url: None,
        disrupts: step.impact > Impact::InPlace,
        rolls: step.rolls,
        marks: step.marks.clone(),
        before: follow::evidence(live.as_ref(), step.evidence.iter()),
    });
    // A write that is only being tried again leaves the refusal on show.
    let refusal = unit.memory.setbacks.get(&object.entry.uid).filter(|setback| setback.inputs == inputs);
    object.conclude(&refusal.map_or_else(|| report::applying(&step.summary), |setback| setback.problem.clone()));
    if let Err(error) = object.save(unit.context).await {
        // The intent may have been stored all the same, and then must not look like a write that went unanswered.
        unit.memory.receipts.insert(correlation_id, Receipt::Refused);
        return Err(error);
    }
    Ok(correlation_id)
}

/// The step's body with its secrets, which exist nowhere else in a plan.
fn body(unit: &Unit, step: &Step) -> Option<Value> {
    let mut body = step.body.clone()?;
    for secret in &step.secrets {
        let value = unit.secrets.iter().find(|(source, _)| *source == secret.source);
        secret.put(&mut body, value.expect("a plan with a missing secret has no step").1.expose_secret());
    }
    Some(body)
}

fn set_back(unit: &mut Unit, index: usize, step: &Step, error: &Error) -> Problem {
    let (uid, inputs) = (unit.objects[index].entry.uid.clone(), unit.setback_inputs(index, step.action));
    let earlier = unit.memory.setbacks.remove(&uid).filter(|earlier| earlier.inputs == inputs);
    let count = earlier.map_or(0, |earlier| earlier.count) + u32::from(!matches!(error.class, Class::Throttled(_)));
    let delay = unit.context.options.retry_delay;
    let pause = match error.class {
        Class::Throttled(pause) => pause,
        // Someone else got there first: read and plan again.
        Class::Conflict | Class::NotFound if count == 1 => Duration::ZERO,
        Class::Conflict | Class::Unreachable | Class::Unanswered => backoff(delay / 10, count, delay * 10),
        _ => backoff(delay, count, delay * 120),
    };
    let problem = error.reason().because(format!("could not {}: {}", step.summary, unit.scrub(&error.message)));
    unit.memory
        .setbacks
        .insert(uid, Setback { problem: problem.clone(), count, until: Instant::now() + pause, inputs });
    // An unanswered write may still be on its way, so the poll that follows is soon enough to look.
    if error.class != Class::Unanswered {
        unit.memory.look_in(pause);
    }
    problem
}
