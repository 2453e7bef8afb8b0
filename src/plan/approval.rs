//! Approval tokens: each fits one set of changes to one resource, once.

use super::{Change, Method, Step, body, draft::Draft, live};
use crate::{
    api::{APPROVE_ANNOTATION, Action, Grant, Impact, Kind, tag},
    json::{self, Json},
};

/// Whether the plan may go ahead. If it goes on an approval, `next` is made to spend the token.
pub fn check(draft: &mut Draft, next: &mut Option<Step>) -> bool {
    let gated = [draft.object, draft.scene.family.cluster()].iter().any(|object| object.spec.policy.gates_disruption());
    let needs_approval = |change: &&Change| {
        !change.covered && (change.effect.needs_approval || gated && change.effect.impact == Impact::Disruptive)
    };
    let mut needed: Vec<_> =
        draft.plan.changes.iter().filter(needs_approval).map(|change| change.digests.clone()).collect();
    needed.sort();
    let grant = draft.plan.record.grant.take();
    if needed.is_empty() {
        return true;
    }
    let (changes, goals): (Vec<_>, _) = needed.into_iter().unzip();
    let fresh = token(draft, &changes);
    let given = draft.object.approval.as_deref().map(str::trim);
    // The first write of a long change spends the token. The rest goes on under it, until the annotation is removed.
    // Before that write, the token has to fit the changes as they are now.
    let begun = given.is_some() && given == draft.plan.record.spent.as_deref();
    let granted = grant.filter(|grant| begun && given == Some(&grant.token) && grant.changes.is_superset(&goals));
    let Some(token) = granted.map(|grant| grant.token).or_else(|| (given == Some(&fresh)).then(|| fresh.clone()))
    else {
        if given.is_some() && !begun {
            draft.plan.warnings.push(format!("the annotation {APPROVE_ANNOTATION} does not hold this plan's token"));
        }
        draft.plan.approval_token = Some(fresh);
        return false;
    };
    *next = next.take().map(|step| spend(draft, step, &token));
    if draft.target.kind.tags_path().is_none() {
        draft.plan.record.spent = Some(token.clone());
    }
    draft.plan.record.grant = Some(Grant { token: token.clone(), changes: goals });
    draft.plan.approval_token = Some(token);
    true
}

/// The last spent token goes into the next, so that a token left in Git never fits again.
fn token(draft: &Draft, changes: &[String]) -> String {
    let record = &draft.plan.record;
    let uid = match &draft.scene.world.cluster {
        Some(cluster) => cluster.text("properties.resourceUID"),
        None => record.seen.as_deref(),
    };
    let after = |spent: Option<&str>| {
        let digest = json::digest(&(draft.target.id.to_lowercase(), uid, changes, spent));
        // Beginning with a letter, it is a string in YAML even without quotes.
        format!("a{}", &digest[..11])
    };
    let (kind, recorded) = (draft.target.kind, record.spent.as_deref());
    let tagged = draft.target.live.filter(|_| kind.tags_path().is_some());
    // The tag is all that `plan` sees. Only if someone has removed it can it lead back to the token that was spent.
    let token = after(tagged.map_or(recorded, |live| live::tag(kind, live, tag::APPROVED)));
    if recorded == Some(&token) { after(recorded) } else { token }
}

fn spend(draft: &Draft, mut step: Step, token: &str) -> Step {
    let kind = draft.target.kind;
    let spent = draft.target.live.and_then(|live| live::tag(kind, live, tag::APPROVED)) == Some(token);
    match (step.saves.as_mut().or(step.body.as_mut()), draft.target.live) {
        (Some(body), _) if step.method != Method::Post => live::set_tag(kind, body, tag::APPROVED, token),
        // A stopped cluster takes no write but this one.
        _ if spent || step.action == Action::Start || kind.tags_path().is_none() => {}
        // An action carries no tags, so a write of its own comes first. It waits for whatever the action waits for.
        (_, Some(live)) => {
            let mut body = body::strip(kind, live.clone());
            live::set_tag(kind, &mut body, tag::APPROVED, token);
            let spending = draft.target.tag(format!("spend the approval to {}", step.summary), body);
            let evidence = if kind == Kind::Pool { "properties.tags" } else { "tags" };
            return Step { impact: step.impact, rolls: step.rolls, ..spending.shown_by(evidence) };
        }
        (_, None) => {}
    }
    step
}
