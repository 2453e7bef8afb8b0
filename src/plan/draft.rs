//! One object's plan while it is being made, and the steps of planning that every kind shares.

use std::borrow::Cow;

use serde_json::Value;

use super::{
    Change, Family, Lookup, Object, ObjectPlan, Pool, Settings, Step, World, approval,
    diff::{self, Difference},
    live, one_off,
    step::Target,
    validate::{self, Declared},
};
use crate::{
    api::{Action, Impact, Kind, PowerState, Reason, Verdict, tag},
    catalog::Effect,
    json::{self, Json},
    redact,
};

/// Azure's limit for one resource.
pub const MOST_TAGS: usize = 50;

/// The planner's inputs, and what is read out of them once for all objects.
pub struct Scene<'a> {
    pub family: &'a Family,
    pub world: &'a World,
    pub settings: &'a Settings,
    pub pools: Vec<Pool>,
    /// In the order of the family's objects.
    declared: Vec<Declared>,
}

impl<'a> Scene<'a> {
    pub fn new(family: &'a Family, world: &'a World, settings: &'a Settings) -> Self {
        let pools = world.cluster.as_ref().map(live::pools).unwrap_or_default();
        let declared = family.objects.iter().map(|object| validate::declared(&object.spec)).collect();
        Self { family, world, settings, pools, declared }
    }

    pub fn declared(&self, object: &Object) -> &Declared {
        let index = self.family.objects.iter().position(|other| std::ptr::eq(other, object));
        &self.declared[index.expect("every object comes from the family")]
    }

    /// What an object asks of the plans of others: nothing, if its spec is invalid.
    pub fn asked_by(&self, object: &Object) -> &Value {
        let declared = self.declared(object);
        if declared.errors.is_empty() { &declared.body } else { &Value::Null }
    }

    /// The live cluster, or null.
    pub fn cluster(&self) -> &'a Value {
        self.world.cluster.as_ref().unwrap_or(&Value::Null)
    }

    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.name == name)
    }

    pub fn stand_in_for(&self, name: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.stands_in_for() == Some(name))
    }

    /// The object that declares the resource `name` of `kind`. Of several, one that manages it and stays comes first.
    pub fn object(&self, kind: Kind, name: &str) -> Option<&'a Object> {
        let declares = |member: &&Object| member.spec.kind == kind && json::same_word(&member.spec.azure_name, name);
        let rank = |member: &&Object| (member.spec.policy.observes(), member.deleting);
        self.family.members().iter().filter(declares).min_by_key(rank)
    }

    /// The other object that has `member`'s resource.
    pub fn rival_of(&self, member: &Object) -> Option<&'a Object> {
        self.object(member.spec.kind, &member.spec.azure_name).filter(|first| !std::ptr::eq(*first, member))
    }

    pub fn is_managed(&self, pool: &Pool) -> bool {
        self.object(Kind::Pool, pool.stands_in_for().unwrap_or(&pool.name)).is_some()
    }

    /// The pool objects whose specs are to be applied.
    pub fn applied_pools(&self) -> impl Iterator<Item = &'a Object> {
        self.family.members().iter().filter(|member| {
            let (spec, policy) = (&member.spec, &member.spec.policy);
            let tagged = self.pool(&spec.azure_name).is_some_and(|pool| pool.tag(tag::SUSPEND).is_some());
            let paused = policy.observes() || policy.suspend == Some(true) || tagged;
            spec.kind == Kind::Pool && self.rival_of(member).is_none() && !member.deleting && !paused
        })
    }

    pub fn target<'b>(&'b self, kind: Kind, name: &str, live: Option<&'b Value>) -> Target<'b> {
        Target { kind, id: self.family.resource_id(kind, name), live, settings: self.settings }
    }

    pub fn pool_target<'b>(&'b self, pool: &'b Pool) -> Target<'b> {
        self.target(Kind::Pool, &pool.name, Some(&pool.body))
    }
}

/// What the cluster's plan means for its members.
#[derive(Default)]
pub struct Outlook {
    /// The cluster is not this family's, or its object is going: nothing in it may be deleted.
    pub hands_off: bool,
    /// Why no member may be written now.
    pub hold: Option<String>,
    /// The cluster is being replaced, or is approved to be.
    pub replacing: bool,
    pub upgrade: Option<super::upgrade::Hop>,
}

/// The write that left a resource Failed.
#[derive(Clone, Copy)]
pub struct Recovery {
    pub action: Action,
    impact: Impact,
    pub rolls: bool,
}

impl Recovery {
    /// Any PUT makes Azure go on with what failed, so it disrupts as much as that did.
    pub fn resumed_by(self, step: Step) -> Step {
        let (impact, rolls) = (step.impact.max(self.impact), step.rolls || self.rolls);
        Step { impact, rolls, grows: step.grows && !self.rolls, ..step }
    }
}

pub struct Draft<'a> {
    pub scene: &'a Scene<'a>,
    pub object: &'a Object,
    pub target: Target<'a>,
    pub declared: Cow<'a, Value>,
    pub plan: ObjectPlan,
    errors: Vec<String>,
    /// The plan deletes the resource, as its policy asks.
    pub deletes: bool,
}

impl<'a> Draft<'a> {
    pub fn new(scene: &'a Scene<'a>, object: &'a Object, live: Option<&'a Value>) -> Self {
        let target = scene.target(object.spec.kind, &object.spec.azure_name, live);
        let Declared { body, errors, warnings } = scene.declared(object);
        let plan = ObjectPlan { warnings: warnings.clone(), ..ObjectPlan::new(object, target.id.clone()) };
        let (declared, errors) = (Cow::Borrowed(body), errors.clone());
        let mut draft = Self { scene, object, target, declared, plan, errors, deletes: false };
        draft.plan.pause = draft.pause();
        draft.plan.busy = object.operation.as_ref().map(|operation| operation.action.to_string());
        live.into_iter().for_each(|live| draft.note_busy(live));
        draft.remember();
        one_off::take_baseline(&mut draft);
        draft
    }

    pub fn name(&self) -> &'a str {
        &self.object.spec.azure_name
    }

    pub fn observes(&self) -> bool {
        self.object.spec.policy.observes() || self.scene.family.cluster().spec.policy.observes()
    }

    /// Whether deleting the object deletes the resource.
    pub fn may_delete(&self) -> bool {
        self.object.spec.policy.deletes() && !self.observes()
    }

    /// Whether a member's object is going and has no say over the resource: the cluster is not this family's, or
    /// another object declares the resource, as after a rename.
    pub fn lets_go(&self, outlook: &Outlook) -> bool {
        self.object.deleting && (outlook.hands_off || self.scene.rival_of(self.object).is_some())
    }

    fn pause(&self) -> Option<Reason> {
        let suspended = [self.object, self.scene.family.cluster()].iter().any(|o| o.spec.policy.suspend == Some(true))
            || live::tag(Kind::Cluster, self.scene.cluster(), tag::SUSPEND).is_some()
            || self.target.live.and_then(|live| live::tag(self.target.kind, live, tag::SUSPEND)).is_some();
        if self.observes() { Some(Reason::Observed) } else { suspended.then_some(Reason::Suspended) }
    }

    pub fn note_busy(&mut self, live: &Value) {
        if live::is_busy(live) {
            self.plan.busy = Some(live::state(live).into());
        }
    }

    /// Brings the record up to date with the spec and the live resource.
    fn remember(&mut self) {
        let (kind, observes) = (self.target.kind, self.observes());
        let record = &mut self.plan.record;
        if let Some(live) = self.target.live {
            record.seen = Some(live.text("properties.resourceUID").unwrap_or_default().into());
            record.spent = live::tag(kind, live, tag::APPROVED).map(String::from).or(record.spent.take());
            diff::keep_present(kind, &mut record.declared, live);
        }
        if !observes && self.errors.is_empty() {
            for (path, keys) in diff::entry_keys(kind, &self.declared) {
                record.declared.entry(path).or_default().extend(keys);
            }
        }
    }

    /// The differences from `live`, without noting them as changes.
    pub fn differences_from(&self, live: &Value) -> diff::Diff {
        diff::diff(self.target.kind, &self.declared, live, &self.plan.record.declared)
    }

    /// The differences from `live`, noted as changes.
    pub fn compare(&mut self, live: &Value) -> Vec<Difference> {
        let diff::Diff { differences, warnings } = self.differences_from(live);
        self.plan.warnings.extend(warnings);
        self.plan.changes.extend(differences.iter().map(Difference::change));
        differences
    }

    pub fn change(&mut self, path: &str, from: impl Into<Value>, to: impl Into<Value>, effect: Effect) {
        self.plan.changes.push(Change::new(path, from, to, effect));
    }

    pub fn note_creation(&mut self, effect: Effect) {
        self.change("id", Value::Null, self.target.id.clone(), effect);
    }

    pub fn note_deletion(&mut self, loss: impl Into<String>) {
        let effect = Effect::disruptive("the object is deleted and its deletionPolicy is Delete");
        self.plan.changes.push(Change::new("id", self.target.id.clone(), Value::Null, effect).covered_if(true));
        self.plan.losses.push(loss.into());
        self.deletes = true;
    }

    pub fn note_replacement_underway(&mut self, what: &str) {
        let effect = Effect { why: "the approved replacement is under way", ..Effect::REPLACE };
        let change = Change::new("id", format!("the old {what}"), format!("a new {what}"), effect);
        self.plan.changes.push(change.covered_if(true));
    }

    pub fn refuse(&mut self, reason: Reason, message: impl Into<String>) {
        let problem = reason.because(message);
        if !self.errors.contains(&problem.message) {
            self.plan.problems.push(problem);
        }
    }

    pub fn invalid(&mut self, message: impl Into<String>) {
        self.refuse(Reason::Invalid, message);
    }

    pub fn wait_for(&mut self, what: impl Into<String>) {
        self.plan.waits_for = Some(what.into());
    }

    /// The answer to `lookup`, or else a note that the plan needs it.
    pub fn ask(&mut self, lookup: Lookup) -> Option<Result<&'a Value, &'a String>> {
        let answer = self.scene.world.answers.get(&lookup).map(Result::as_ref);
        self.plan.lookups.extend(answer.is_none().then_some(lookup));
        answer
    }

    /// What to do if Azure shows the resource as Failed. A failure that is not ours may be half an upgrade, or an abort
    /// that someone meant, so resuming it is a change that needs approval.
    pub fn recovery(&mut self, live: &Value) -> Option<Recovery> {
        const REPEATED: &str = "the write that failed is repeated";
        if !live::is_failed(live) {
            return None;
        }
        let etag = live::etag(live).unwrap_or_default();
        let ours = self.object.failure.as_ref().filter(|failure| failure.left_at.as_deref() == Some(etag));
        let effect = match ours {
            Some(failure) if failure.rolls => Effect::rolling(REPEATED),
            Some(failure) if failure.disrupts => Effect::disruptive(REPEATED),
            Some(_) => Effect::in_place(REPEATED),
            None => Effect::rolling("the operator did not cause this, and resuming may finish half an upgrade").gated(),
        };
        let action = ours.map_or(Action::Resume, |failure| failure.action);
        let recovery = Recovery { action, impact: effect.impact, rolls: effect.rolls };
        let change = Change::new("properties.provisioningState", live::state(live), "Succeeded", effect);
        self.plan.changes.push(change.covered_if(ours.is_some()));
        self.plan
            .warnings
            .extend(live.text("properties.status.provisioningError.message").map(|e| format!("Azure says: {e}")));
        Some(recovery)
    }

    /// Finishes a member's plan, which gives way to its cluster's.
    pub fn finish_member(mut self, next: Option<Step>, outlook: &Outlook) -> ObjectPlan {
        let rival = self.scene.rival_of(self.object);
        if let Some(rival) = rival {
            let (kind, other, name) = (self.target.kind, &rival.name, self.name());
            if self.object.deleting {
                self.plan.warnings.push(format!("{name} is left to {kind} {other}, which declares it too"));
            } else {
                let message = format!("spec.azureName: {kind} {other} already declares {name}; delete one of the two");
                self.refuse(Reason::Conflict, message);
            }
        }
        let stopped = live::is_stopped(self.scene.cluster());
        if stopped && self.scene.family.cluster().spec.power_state() != Some(PowerState::Running) {
            self.plan.pause = self.plan.pause.or(Some(Reason::Stopped));
        }
        let hold = outlook.hold.clone().or_else(|| stopped.then(|| "the cluster to start".into()));
        let held = hold.is_some();
        if held && (next.is_some() || self.target.live.is_none() || stopped) {
            self.plan.waits_for = hold;
        }
        let mut plan = self.finish(next);
        plan.next = plan.next.filter(|_| !held);
        plan.holds_finalizer &= !outlook.hands_off && rival.is_none();
        plan
    }

    /// Settles the verdict, and passes `next` on only if nothing stands against it.
    pub fn finish(mut self, mut next: Option<Step>) -> ObjectPlan {
        // A spec that no longer reads must not keep an object from being deleted or released.
        if !self.object.deleting {
            let invalid = self.plan.changes.iter().filter(|change| change.effect.impact == Impact::Invalid);
            self.errors.extend(invalid.map(|change| format!("spec.{change}: {}", change.effect.why)));
            self.plan.problems.splice(0..0, self.errors.drain(..).map(|error| Reason::Invalid.because(error)));
        }
        if !self.object.deleting || next.as_ref().is_some_and(|step| !step.secrets.is_empty()) {
            one_off::check_secrets(&mut self);
        }
        let approved = approval::check(&mut self, &mut next);
        let tags = next.as_ref().and_then(|step| step.body.as_ref()).zip(self.target.kind.tags_path());
        if tags.is_some_and(|(body, path)| json::entries(body.at(path)).count() > MOST_TAGS) {
            self.invalid(format!(
                "tags: with the operator's own there would be more than Azure's {MOST_TAGS}; remove some"
            ));
        }
        let keeps_resource_if_deleted = !self.may_delete();
        let plan = &mut self.plan;
        // Azure's errors quote what was sent, a proxy's URL included.
        let messages = plan.problems.iter_mut().map(|problem| &mut problem.message);
        messages.chain(&mut plan.warnings).for_each(|text| *text = redact::text(text));
        let worst = plan.changes.iter().map(|change| Verdict::from(change.effect.impact)).max();
        plan.verdict = match worst.unwrap_or(Verdict::NoChange) {
            _ if !plan.problems.is_empty() => Verdict::Invalid,
            _ if !approved => Verdict::NeedsApproval,
            _ if self.deletes => Verdict::Delete,
            worst => worst,
        };
        let goes_ahead = approved && plan.problems.is_empty() && plan.pause.is_none();
        plan.next = next.filter(|_| goes_ahead);
        let replacing = plan.verdict == Verdict::Replace && goes_ahead;
        plan.holds_finalizer = match self.object.deleting {
            true => self.deletes || plan.underway && plan.pause.is_none(),
            false => !keeps_resource_if_deleted || plan.underway || replacing,
        };
        self.plan
    }
}
