//! Actions whose effect Azure cannot show: rotations and secrets. The record says which have run.

use serde_json::Value;

use super::{Change, Secret, draft::Draft, live};
use crate::{
    api::{Kind, Reason, tag},
    catalog::Effect,
    redact::MASK,
};

/// In a pool's record: the SSH key change that its nodes have been reimaged for.
pub const SSH_KEY: &str = "linuxProfile.ssh";

/// An action that has yet to run, as the path and value to record when it has.
pub type Mark = (String, String);

/// Where there is no record, takes today's values for applied: adopting a cluster must not rotate anything.
pub fn take_baseline(draft: &mut Draft) {
    let object = draft.object;
    let replaced = object.spec.kind == Kind::Pool && draft.scene.stand_in_for(draft.name()).is_some();
    let underway = object.operation.is_some() || replaced;
    // A resource that is yet to be made will be made with today's values.
    let new = draft.target.live.is_none() && !underway;
    let plan = &mut draft.plan;
    let mut taken = Vec::new();
    if new || object.record.is_none() {
        taken.extend(object.spec.rotate.iter().map(|(path, value)| (*path, value)));
    }
    for path in object.spec.secrets.keys() {
        let Some(Secret::Hash(hash)) = object.secrets.get(path) else { continue };
        let key = |hash: &'_ String| hash.split(':').next().map(String::from);
        let applied = plan.record.applied.get(path).and_then(|values| values.last());
        // A protected setting that a known extension gains is new, and sending it disrupts nothing.
        let gained = applied.is_none() && object.record.is_some() && object.spec.kind == Kind::Extension;
        if new || applied.and_then(key) != key(hash) && !gained {
            taken.push((path, hash));
        }
    }
    for (path, value) in taken {
        plan.record.mark(path, value);
        plan.baseline.extend(draft.target.live.map(|_| path.to_owned()));
    }
    if let Some(key_change) = live::tag(Kind::Cluster, draft.scene.cluster(), tag::REIMAGE) {
        match object.spec.kind {
            Kind::Pool if new => plan.record.mark(SSH_KEY, key_change),
            Kind::Pool if object.record.is_none() => _ = plan.record.unsure.insert(SSH_KEY.into(), key_change.into()),
            _ => {}
        }
    }
}

pub fn check_secrets(draft: &mut Draft) {
    let object = draft.object;
    for path in object.spec.secrets.keys() {
        match object.secrets.get(path) {
            Some(Secret::Hash(_)) => {}
            Some(Secret::Missing(why)) => draft.refuse(Reason::SecretMissing, format!("spec.{path}: {why}")),
            None => draft.plan.not_evaluated.push(format!("spec.{path}: whether the Secret's value has changed")),
        }
    }
}

/// The `rotate` string at `path`, if it has not run. It is noted as a change.
pub fn rotation(draft: &mut Draft, path: &str, effect: Effect) -> Option<Mark> {
    let value = draft.object.spec.rotate.get(path)?;
    let last = draft.plan.record.applied.get(path).and_then(|values| values.last()).cloned();
    pending(draft, path, value, last.into(), value.as_str().into(), effect)
}

/// The secret at `path`, if Azure holds another value. It is noted as a change.
pub fn secret(draft: &mut Draft, path: &str, effect: Effect) -> Option<Mark> {
    let Some(Secret::Hash(hash)) = draft.object.secrets.get(path) else { return None };
    pending(draft, path, hash, MASK.into(), MASK.into(), effect)
}

/// The SSH key change that a pool has not been reimaged for. It is noted as a change.
pub fn ssh_key(draft: &mut Draft) -> Option<Mark> {
    let key_change = live::tag(Kind::Cluster, draft.scene.cluster(), tag::REIMAGE)?;
    let effect = Effect::rolling("nodes take the new SSH key when they are reimaged");
    let mark = pending(draft, SSH_KEY, key_change, "the old key".into(), "the new key".into(), effect)?;
    // Where the cluster asks for approval, the change of the key itself had it.
    let approved = draft.scene.family.cluster().spec.policy.gates_disruption();
    let change = draft.plan.changes.last_mut()?;
    change.covered = approved && !change.effect.needs_approval;
    Some(mark)
}

/// The current hash of each secret, for a write that sends them all.
pub fn secret_marks(draft: &Draft) -> Vec<Mark> {
    let hash = |(path, secret): (&String, &Secret)| match secret {
        Secret::Hash(hash) => Some((path.clone(), hash.clone())),
        Secret::Missing(_) => None,
    };
    draft.object.secrets.iter().filter_map(hash).collect()
}

fn pending(draft: &mut Draft, path: &str, value: &str, from: Value, to: Value, effect: Effect) -> Option<Mark> {
    let record = &draft.plan.record;
    // If a secret's write may have arrived, Azure may hold either value, so going back is a change too.
    let unsure = record.unsure.get(path).is_some_and(|sent| sent == value || path.starts_with("secrets."));
    if record.has_applied(path, value) && !unsure {
        return None;
    }
    let unknown =
        Effect { why: "it may already have run, which Azure cannot show; approving runs it now", ..effect.clone() };
    let mut change = Change::new(path, from, to, if unsure { unknown.gated() } else { effect });
    let (whole, goal) = Change::new(path, Value::Null, value, Effect::ROLLS).digests;
    // `plan` cannot know a secret's hash, so the token fits whatever value is there when it is spent, but no later one.
    change.digests = (if path.starts_with("secrets.") { change.digests.0 } else { whole }, goal);
    draft.plan.changes.push(change);
    Some((path.into(), value.into()))
}
