//! A plan as the commands show it. The structs here are the JSON that `plan -o json` prints.

mod markdown;
mod text;

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
pub use text::cluster as describe;

use super::{manifests::Key, terminal};
use crate::{
    api::{Impact, PlanStatus, Verdict},
    plan::{self, ObjectPlan},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
}

pub struct Report {
    /// The objects of each cluster.
    pub clusters: Vec<Vec<Entry>>,
    pub has_base: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub key: Key,
    pub verdict: Verdict,
    pub approval_token: Option<String>,
    pub warnings: Vec<String>,
    pub changes: Vec<Change>,
    pub steps: Vec<Step>,
    /// All of its steps, if every approval in its cluster were given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps_once_approved: Vec<Step>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_evaluated: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub disrupts: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unmanaged_pools: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    path: String,
    from: Value,
    to: Value,
    impact: Impact,
    reason: String,
    one_way: bool,
}

#[derive(Default, Serialize)]
pub struct Step {
    method: &'static str,
    url: String,
    body: Option<Value>,
    summary: String,
    /// Its place among the steps of its cluster.
    order: usize,
}

impl Report {
    pub fn verdict(&self) -> Verdict {
        worst(self.entries())
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.clusters.iter().flatten()
    }

    pub fn print(&self, format: Format) -> Result<()> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Json<'a> {
            schema_version: u32,
            verdict: Verdict,
            objects: Vec<&'a Entry>,
        }
        let data = match format {
            Format::Text => return terminal::print(&text::report(self)),
            Format::Markdown => markdown::report(self),
            Format::Json => {
                let objects = self.entries().collect();
                serde_json::to_string_pretty(&Json { schema_version: 1, verdict: self.verdict(), objects })? + "\n"
            }
        };
        // These formats go to a file or a program, and a job's log should still say why it failed.
        for entry in self.entries() {
            entry.errors.iter().for_each(|error| terminal::error(format_args!("{}: {error}", entry.key)));
        }
        terminal::print_data(data.as_bytes())
    }

    /// Such as `2 InPlace, 5 NoChange`, the worst first.
    fn tally(&self) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        self.entries().for_each(|entry| *counts.entry(entry.verdict).or_default() += 1);
        counts.iter().rev().map(|(verdict, count)| format!("{count} {verdict}")).collect::<Vec<_>>().join(", ")
    }

    fn caveat(&self) -> Option<&'static str> {
        (!self.has_base).then_some("Without --base, removed objects, tags, labels and taints are not evaluated.")
    }
}

fn worst<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Verdict {
    entries.into_iter().map(|entry| entry.verdict).max().unwrap_or(Verdict::NoChange)
}

impl Entry {
    pub fn new(key: Key, verdict: Verdict) -> Self {
        Self {
            key,
            verdict,
            approval_token: None,
            warnings: Vec::new(),
            changes: Vec::new(),
            steps: Vec::new(),
            steps_once_approved: Vec::new(),
            errors: Vec::new(),
            not_evaluated: Vec::new(),
            losses: Vec::new(),
            disrupts: BTreeMap::new(),
            unmanaged_pools: Vec::new(),
            busy: None,
            paused: None,
            waits_for: None,
        }
    }

    /// The plan that the operator published.
    pub fn published(key: Key, plan: &PlanStatus) -> Self {
        let changes = plan.changes.iter().cloned().map(|change| Change {
            path: change.path,
            from: change.from.into(),
            to: change.to.into(),
            impact: change.impact,
            reason: change.reason,
            one_way: false,
        });
        Self {
            approval_token: plan.approval_token.clone(),
            warnings: plan.warnings.clone(),
            changes: changes.collect(),
            steps: plan.steps.iter().map(|summary| Step { summary: summary.clone(), ..Step::default() }).collect(),
            losses: plan.losses.clone(),
            disrupts: plan.disrupts.iter().map(|(pool, nodes)| (pool.clone(), nodes.unsigned_abs())).collect(),
            ..Self::new(key, plan.verdict)
        }
    }

    /// Adds what would follow if every approval were given.
    pub fn foresee(&mut self, approved: &ObjectPlan) {
        self.steps_once_approved = approved.steps.iter().map(Step::from).collect();
        self.disrupts.extend(approved.disrupts.clone());
        if self.verdict != Verdict::Invalid {
            let problems = approved.problems.iter().map(|problem| &problem.message);
            self.warnings.extend(problems.map(|problem| format!("once approved, it would stall: {problem}")));
        }
    }

    /// A manifest with errors is never applied, whatever the planner made of the rest of it.
    pub fn refuse(&mut self, errors: Vec<String>) {
        if !errors.is_empty() {
            *self = Self { errors, ..Self::new(self.key.clone(), Verdict::Invalid) };
        }
    }

    /// Only JSON shows request bodies, and they are most of a large plan's memory.
    pub fn trim_for(&mut self, format: Format) {
        if format != Format::Json {
            self.steps.iter_mut().chain(&mut self.steps_once_approved).for_each(|step| step.body = None);
        }
    }

    fn is_quiet(&self) -> bool {
        let nothing_to_read = self.warnings.is_empty() && self.not_evaluated.is_empty();
        self.verdict == Verdict::NoChange
            && nothing_to_read
            && self.busy.is_none()
            && self.paused.as_deref() != Some("Stopped")
    }
}

impl From<&ObjectPlan> for Entry {
    fn from(plan: &ObjectPlan) -> Self {
        let key = Key { kind: plan.kind, namespace: plan.namespace.clone(), name: plan.name.clone() };
        let changes = plan.changes.iter().cloned().map(|plan::Change { path, from, to, effect, .. }| Change {
            path,
            from,
            to,
            impact: effect.impact,
            reason: effect.why.into(),
            one_way: effect.one_way,
        });
        let unknown_history = plan.baseline.iter().map(|path| format!("spec.{path}: whether it has run; --base tells"));
        Self {
            approval_token: plan.approval_token.clone(),
            warnings: plan.warnings.clone(),
            changes: changes.collect(),
            steps: plan.steps.iter().map(Step::from).collect(),
            errors: plan.problems.iter().map(|problem| problem.message.clone()).collect(),
            not_evaluated: plan.not_evaluated.iter().cloned().chain(unknown_history).collect(),
            losses: plan.losses.clone(),
            disrupts: plan.disrupts.clone(),
            busy: plan.busy.clone(),
            paused: plan.pause.map(|reason| reason.to_string()),
            waits_for: plan.waits_for.clone(),
            ..Self::new(key, plan.verdict)
        }
    }
}

impl From<&plan::Step> for Step {
    fn from(step: &plan::Step) -> Self {
        let (url, summary) = (step.url.clone(), step.summary.clone());
        Self { method: step.method.into(), url, body: step.shown_body(), summary, order: step.order }
    }
}
