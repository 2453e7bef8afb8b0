//! One object during a reconcile, and the writes to Kubernetes about it. Each has the object's version as its
//! precondition, so that neither a stale cache nor a second leader gets one through.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::ObjectReference,
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
};
use kube::{
    Api,
    api::{DynamicObject, Patch},
    runtime::events::{Event, EventType, Recorder},
};
use serde_json::json;
use tracing::{info, warn};

use super::{
    Context,
    cache::{Entry, Source},
};
use crate::{
    api::{API_VERSION, FINALIZER, Problem, Reason, State, Status, Write, WriteResult},
    redact,
};

/// Enough for the breaker to see three writes of each of a few fields.
const WRITES_KEPT: usize = 12;
const LONGEST_MESSAGE: usize = 4096;
/// The API server's limit.
const LONGEST_EVENT: usize = 1024;

pub struct Tracked {
    pub entry: Arc<Entry>,
    /// The status to be saved.
    pub status: Status,
    pub stored: Status,
    /// Published once the status that they tell of is saved, so that a repeated reconcile does not repeat them.
    events: Vec<Event>,
}

impl Tracked {
    pub fn new(entry: Arc<Entry>) -> Self {
        let status = entry.status();
        Self { entry, stored: status.clone(), status, events: Vec::new() }
    }

    /// The reason that the stored status gives for this very generation.
    pub fn current_reason(&self) -> Option<Reason> {
        self.stored.reason().filter(|_| self.stored.observed_generation == self.entry.generation)
    }

    pub fn is_ready(&self) -> bool {
        self.current_reason().is_some_and(|reason| reason.state() == State::Ready)
    }

    /// Sets the three conditions that kstatus reads.
    pub fn conclude(&mut self, Problem { reason, message }: &Problem) {
        self.status.observed_generation = self.entry.generation;
        self.set_condition("Ready", Some((reason.state() == State::Ready, reason.into(), message)));
        for state in [State::Reconciling, State::Stalled] {
            self.set_condition(state.into(), (reason.state() == state).then_some((true, reason.into(), message)));
        }
    }

    /// Sets a condition to a truth, reason and message, or removes it.
    pub fn set_condition(&mut self, name: &str, value: Option<(bool, &str, &str)>) {
        self.status.conditions.retain(|condition| condition.type_ != name);
        let Some((holds, reason, message)) = value else { return };
        let status = if holds { "True" } else { "False" };
        let unchanged = self.stored.condition(name).filter(|condition| condition.status == status);
        self.status.conditions.push(Condition {
            type_: name.into(),
            status: status.into(),
            reason: reason.into(),
            message: redact::shorten(&redact::text(message), LONGEST_MESSAGE),
            observed_generation: Some(self.entry.generation),
            last_transition_time: unchanged.map_or_else(now, |condition| condition.last_transition_time.clone()),
        });
        self.status.conditions.sort_by(|a, b| (a.type_ != "Ready", &a.type_).cmp(&(b.type_ != "Ready", &b.type_)));
    }

    /// Moves the running operation to the list of past writes.
    pub fn end_operation(&mut self, result: WriteResult) {
        let Some(operation) = self.status.operation.take() else { return };
        let writes = &mut self.status.writes;
        // A write that is refused again and again must not push the others out.
        writes.pop_if(|last| last.result == WriteResult::Refused && last.summary == operation.summary);
        writes.push(Write {
            at: now(),
            summary: operation.summary,
            fields: operation.fields,
            generation: operation.generation,
            correlation_id: operation.correlation_id,
            result,
        });
        writes.drain(..writes.len().saturating_sub(WRITES_KEPT));
    }

    pub fn event(&mut self, type_: EventType, reason: &str, note: &str) {
        let note = Some(redact::shorten(&redact::text(note), LONGEST_EVENT));
        self.events.push(Event { type_, reason: reason.into(), note, action: "Reconcile".into(), secondary: None });
    }

    /// Saves the status if it has changed.
    pub async fn save(&mut self, context: &Context) -> kube::Result<()> {
        if self.status == self.stored {
            return Ok(());
        }
        let entry = &self.entry;
        let mut object =
            DynamicObject::new(&entry.name, &entry.kind.api_resource()).data(json!({"status": self.status}));
        object.metadata.resource_version = Some(entry.resource_version.clone());
        object.metadata.uid = Some(entry.uid.clone());
        let saved = self.api(context).replace_status(&entry.name, &Default::default(), &object).await?;
        self.adopt(context, saved);
        self.note_transition();
        self.stored = self.status.clone();
        Ok(())
    }

    /// Adds or removes our finalizer. Nothing can be added to an object that is being deleted.
    pub async fn hold_finalizer(&mut self, context: &Context, hold: bool) -> kube::Result<()> {
        let entry = &self.entry;
        if hold == entry.has_finalizer() || hold && entry.deleted.is_some() {
            return Ok(());
        }
        let others = entry.finalizers.iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Vec<_> = others.chain(hold.then_some(FINALIZER)).collect();
        let patch = json!({"metadata": {"resourceVersion": entry.resource_version, "finalizers": finalizers}});
        let patched = self.api(context).patch(&entry.name, &Default::default(), &Patch::Merge(patch)).await?;
        self.adopt(context, patched);
        Ok(())
    }

    /// Brings the object's finalizer, status and Events up to date. One that has gone meanwhile needs none of them.
    pub async fn publish(&mut self, context: &Context, holds_finalizer: bool) -> kube::Result<()> {
        let outcome = async {
            self.hold_finalizer(context, holds_finalizer).await?;
            if holds_finalizer || self.entry.deleted.is_none() { self.save(context).await } else { Ok(()) }
        };
        match outcome.await {
            Err(kube::Error::Api(status)) if status.is_not_found() => return Ok(()),
            outcome => outcome?,
        }
        self.send_events(context).await;
        Ok(())
    }

    pub async fn send_events(&mut self, context: &Context) {
        let Entry { kind, key, name, .. } = &*self.entry;
        let namespace = &*key.namespace;
        for event in std::mem::take(&mut self.events) {
            info!(%kind, namespace, name, reason = event.reason, note = event.note, "event");
            // A recorder folds Events of one reason into the first, whose note would keep an outdated token.
            let recorder = Recorder::new(context.kube.clone(), "aks-operator".into());
            match recorder.publish(&event, &self.reference()).await {
                // A namespace that is being deleted takes nothing new.
                Err(kube::Error::Api(status)) if status.message.contains("being terminated") => {}
                Err(error) => warn!(%kind, namespace, name, %error, "an Event could not be published"),
                Ok(()) => {}
            }
        }
    }

    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some(API_VERSION.into()),
            kind: Some(self.entry.kind.to_string()),
            namespace: Some(self.entry.key.namespace.to_string()),
            name: Some(self.entry.name.clone()),
            uid: Some(self.entry.uid.clone()),
            ..Default::default()
        }
    }

    /// An Event for each new reason to stall, and for becoming Ready after not having been.
    fn note_transition(&mut self) {
        let [before, after] = [&self.stored, &self.status].map(|status| status.condition("Ready").cloned());
        let (Some(after), Some(reason)) = (after, self.status.reason()) else { return };
        let is_new = before.as_ref().is_none_or(|before| before.message != after.message);
        match reason.state() {
            State::Stalled if is_new => self.event(EventType::Warning, &after.reason, &after.message),
            State::Ready if before.is_some_and(|before| before.status != after.status) => {
                self.event(EventType::Normal, &after.reason, &after.message);
            }
            _ => {}
        }
    }

    fn adopt(&mut self, context: &Context, object: DynamicObject) {
        self.entry = Entry::new(self.entry.kind, object).into();
        context.cache.put(self.entry.clone(), Source::Write);
    }

    fn api(&self, context: &Context) -> Api<DynamicObject> {
        Api::namespaced_with(context.kube.clone(), &self.entry.key.namespace, &self.entry.kind.api_resource())
    }
}

/// To the second, as Kubernetes stores it, so that a saved status equals the one in hand.
pub fn now() -> Time {
    Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default())
}
