//! Everything that the planner answers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Lookup, Step};
use crate::{
    api::{Action, Impact, Kind, Problem, Reason, Record, Verdict},
    catalog::Effect,
    json, redact,
};

#[derive(Debug)]
pub struct Plan {
    /// In the order of the family's objects.
    pub objects: Vec<ObjectPlan>,
    pub unmanaged_pools: Vec<String>,
    /// Pools with an operation running, whoever began it.
    pub busy_pools: Vec<String>,
    /// Azure shows a pool whose nodes are being rolled.
    pub upgrading: bool,
    /// No cluster replacement needs the saved body any more.
    pub saved_body_is_stale: bool,
}

impl Plan {
    pub fn verdict(&self) -> Verdict {
        self.objects.iter().map(|object| object.verdict).max().unwrap_or(Verdict::NoChange)
    }

    /// The reads that this plan had to do without.
    pub fn lookups(&self) -> BTreeSet<Lookup> {
        self.objects.iter().flat_map(|object| object.lookups.iter().cloned()).collect()
    }
}

#[derive(Debug)]
pub struct ObjectPlan {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    /// The Azure resource id.
    pub id: String,
    pub verdict: Verdict,
    pub changes: Vec<Change>,
    /// The token that approves the changes which need approval.
    pub approval_token: Option<String>,
    /// Why the verdict is Invalid.
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    /// What could not be judged from the inputs.
    pub not_evaluated: Vec<String>,
    /// What a replacement or deletion loses.
    pub losses: Vec<String>,
    /// How many nodes are drained, reimaged or stopped, by pool.
    pub disrupts: BTreeMap<String, u64>,
    /// Observed, Suspended or Stopped: the changes are not applied.
    pub pause: Option<Reason>,
    /// Azure's state of the resource while an operation runs on it.
    pub busy: Option<String>,
    /// What has to happen before the next step.
    pub waits_for: Option<String>,
    /// The write to send next. There is none while approval is lacking.
    pub next: Option<Step>,
    /// Every write that remains, as far as can be foreseen.
    pub steps: Vec<Step>,
    /// A replacement or a retirement has begun.
    pub underway: bool,
    /// Our running operation rolls nodes.
    pub rolling: bool,
    pub holds_finalizer: bool,
    /// The record to keep.
    pub record: Record,
    /// The `rotate` strings and secrets that had no record, and now count as applied.
    pub baseline: Vec<String>,
    /// The reads that this plan had to do without.
    pub lookups: Vec<Lookup>,
    pub(super) is_system: bool,
}

impl ObjectPlan {
    pub(super) fn new(object: &super::Object, id: String) -> Self {
        Self {
            kind: object.spec.kind,
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            id,
            verdict: Verdict::NoChange,
            changes: Vec::new(),
            approval_token: None,
            problems: Vec::new(),
            warnings: Vec::new(),
            not_evaluated: Vec::new(),
            losses: Vec::new(),
            disrupts: BTreeMap::new(),
            pause: None,
            busy: None,
            waits_for: None,
            next: None,
            steps: Vec::new(),
            underway: false,
            rolling: object.operation.as_ref().is_some_and(|operation| operation.rolls),
            holds_finalizer: false,
            record: object.record.clone().unwrap_or_default(),
            baseline: Vec::new(),
            lookups: Vec::new(),
            is_system: false,
        }
    }

    /// A later step can be worse than anything that differs now, as the reimage after a new SSH key is.
    pub(super) fn add_step(&mut self, step: Step) {
        self.verdict = self.verdict.max(step.impact.min(Impact::Disruptive).into());
        if step.action == Action::Reimage {
            self.disrupts.extend(step.disrupts.clone());
        }
        self.steps.push(step);
    }

    /// The command that approves this plan, if it waits for approval.
    pub fn approve_command(&self) -> Option<String> {
        let token = self.approval_token.as_ref().filter(|_| self.verdict == Verdict::NeedsApproval)?;
        Some(approve_command(self.kind, &self.namespace, &self.name, token))
    }
}

pub fn approve_command(kind: Kind, namespace: &str, name: &str, token: &str) -> String {
    kind.annotate_command(namespace, name, crate::api::APPROVE_ANNOTATION, token)
}

/// One difference, safe to show.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// A path of ARM's body, or of the spec for `rotate`, `secrets` and `powerState`. `id` is the resource itself.
    pub path: String,
    pub from: Value,
    pub to: Value,
    pub effect: Effect,
    /// Identifies the whole change, and where it ends, from the values before they were masked.
    pub(super) digests: (String, String),
    /// An approval that was given elsewhere covers it.
    pub(super) covered: bool,
}

impl Change {
    pub(super) fn new(path: impl Into<String>, from: impl Into<Value>, to: impl Into<Value>, effect: Effect) -> Self {
        let (path, from, to) = (path.into(), from.into(), to.into());
        let digest = |text: String| json::digest(&text.to_lowercase());
        let digests = (digest(format!("{path} {from} {to}")), digest(format!("{path} {to}")));
        Self { from: redact::value(&from), to: redact::value(&to), path, effect, digests, covered: false }
    }

    pub(super) fn covered_if(self, covered: bool) -> Self {
        Self { covered, ..self }
    }

    /// A value as people read it.
    pub fn show(value: &Value) -> String {
        match value {
            Value::Null => "(none)".into(),
            Value::String(text) if !text.is_empty() => text.trim().into(),
            other => other.to_string(),
        }
    }
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [from, to] = [&self.from, &self.to].map(|value| redact::shorten(&Self::show(value), 160));
        write!(f, "{}: {from} -> {to}", self.path)
    }
}
