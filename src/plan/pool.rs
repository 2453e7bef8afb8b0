//! The plan of a pool. Its steps come in a fixed order: start, more nodes, settings, one roll, reimage, stop.

use serde_json::Value;

use super::{
    Object, ObjectPlan, Pool, Step, body, create,
    diff::Difference,
    draft::{Draft, Outlook, Scene},
    live,
    one_off::{self, Mark},
    replace, retire,
    step::listing,
    upgrade::{self, POOL_VERSION, PoolMove},
    validate,
    version::Version,
};
use crate::{
    api::{Action, Impact, Kind, ROTATE_NODE_IMAGE, tag},
    catalog::Effect,
    json::Json,
};

const SIZE: [&str; 4] =
    ["properties.count", "properties.minCount", "properties.maxCount", "properties.enableAutoScaling"];

pub fn plan(scene: &Scene, object: &Object, outlook: &Outlook) -> ObjectPlan {
    let pool = scene.pool(&object.spec.azure_name);
    let mut draft = Draft::new(scene, object, pool.map(|pool| &pool.body));
    draft.plan.is_system = pool.is_some_and(Pool::is_system);
    let next = match (pool, scene.stand_in_for(draft.name())) {
        _ if draft.lets_go(outlook) => None,
        (_, Some(stand_in)) => replace::resume(&mut draft, pool, stand_in),
        (Some(pool), _) if object.deleting && draft.may_delete() => retire::delete(&mut draft, pool),
        _ if object.deleting => None,
        (Some(pool), _) => update(&mut draft, pool, outlook),
        (None, _) => create(&mut draft, outlook),
    };
    draft.finish_member(next, outlook)
}

fn create(draft: &mut Draft, outlook: &Outlook) -> Option<Step> {
    draft.note_creation(Effect::in_place("the pool does not exist yet"));
    let mut body = create::pool_body(Value::clone(&draft.declared));
    check(draft, &body);
    draft.plan.not_evaluated.push("whether Azure offers the VM size and has the quota for it".into());
    match upgrade::pool(draft, None, outlook) {
        PoolMove::Wait => return None,
        PoolMove::To(version) => body.set(POOL_VERSION, version.to_string()),
        PoolMove::Stay => {}
    }
    Some(draft.target.put(Action::Create, format!("create pool {}", draft.name()), body).changing("id"))
}

pub fn check(draft: &mut Draft, body: &Value) {
    validate::pool_errors(draft.name(), body).into_iter().for_each(|error| draft.invalid(error));
}

/// Notes every change, and gives the step that comes first.
fn update(draft: &mut Draft, pool: &Pool, outlook: &Outlook) -> Option<Step> {
    let live = &pool.body;
    let cluster = draft.scene.cluster();
    let resting = live::is_resting(cluster);
    let unknown: &[&str] = if resting { &["count", "powerState"] } else { &[] };
    if resting {
        body::unset(draft.declared.to_mut(), "properties", unknown);
    }
    let mut differences = draft.compare(live);
    if let Some(mark) = pool.tag(tag::RETIRING) {
        let effect = Effect::in_place("the pool is no longer being deleted");
        differences.push(Difference::new(&format!("properties.tags.{}", tag::RETIRING), mark, Value::Null, effect));
        draft.plan.changes.extend(differences.last().map(Difference::change));
        // The autoscaler adds nodes only for pending pods, so it would leave a drained pool below its minimum.
        let least = draft.declared.count("properties.minCount").filter(|_| live::autoscales(&draft.declared));
        if let Some(least) = least.filter(|least| pool.nodes() < *least) {
            differences.push(Difference::new("properties.count", pool.nodes(), least, Effect::IN_PLACE));
            draft.plan.changes.extend(differences.last().map(Difference::change));
        }
    }
    let version = upgrade::pool(draft, Version::of_pool(live), outlook);
    let reimages = reimages(draft, pool);
    if draft.plan.changes.is_empty() && !live::is_failed(live) {
        return None;
    }
    let mut wanted = body::apply(live, &differences);
    body::unset(&mut wanted, "properties", unknown);
    // Only what the changes bring about: Azure itself may have left the pool outside these rules.
    let before = validate::pool_errors(&pool.name, live);
    validate::pool_errors(&pool.name, &wanted)
        .into_iter()
        .filter(|e| !before.contains(e))
        .for_each(|e| draft.invalid(e));
    if pool.is_system() && !wanted.is("properties.mode", "System") && !retire::leaves_a_system_pool(draft, pool) {
        return None;
    }
    // A failed cluster shows the key that was sent, which nodes may not get yet.
    let takes_new_key = reimages.iter().any(|(path, _)| path == one_off::SSH_KEY);
    let next = if differences.iter().any(Difference::replaces) {
        replace::begin(draft, pool, &differences, version)
    } else if live::is_failed(cluster) && (live::is_failed(live) || takes_new_key) {
        draft.wait_for("the cluster, which has failed, to recover");
        None
    } else {
        let recovery = draft.recovery(live);
        let begins_reimage = !reimages.is_empty() && recovery.is_none();
        let blocker = upgrade::blocker(draft.scene, &pool.name).filter(|_| begins_reimage);
        let version = if blocker.is_some() { PoolMove::Wait } else { version };
        blocker.into_iter().for_each(|what| draft.wait_for(what));
        let next = next_update(draft, pool, &differences, version, reimages);
        match recovery {
            Some(recovery) => {
                let repeats = |step: &Step| step.body.is_some() || step.action == recovery.action;
                let step = next.filter(repeats).unwrap_or_else(|| send_again(draft, pool, recovery.action));
                Some(recovery.resumed_by(step))
            }
            None => next,
        }
    };
    note_disrupted_nodes(draft, pool, &wanted);
    next
}

pub fn send_again(draft: &Draft, pool: &Pool, action: Action) -> Step {
    let (summary, body) = (format!("send pool {} again", pool.name), body::strip(Kind::Pool, pool.body.clone()));
    draft.scene.pool_target(pool).put(action, summary, body).shown_by("properties.eTag")
}

/// The reasons to reimage the pool, which one roll serves together.
fn reimages(draft: &mut Draft, pool: &Pool) -> Vec<Mark> {
    let key = if pool.is_windows() { None } else { one_off::ssh_key(draft) };
    key.into_iter().chain(one_off::rotation(draft, ROTATE_NODE_IMAGE, Effect::ROLLS)).collect()
}

fn next_update(
    draft: &Draft,
    pool: &Pool,
    differences: &[Difference],
    version: PoolMove,
    reimages: Vec<Mark>,
) -> Option<Step> {
    let (name, live) = (&pool.name, &pool.body);
    let put = |part: &[Difference]| {
        let body = body::updated(Kind::Pool, live, part);
        (!part.is_empty()).then(|| {
            draft.target.put(Action::Update, format!("update pool {name}: {}", listing(part)), body).settling(part)
        })
    };
    let (power, rest): (Vec<_>, Vec<_>) =
        differences.iter().cloned().partition(|d| d.is_under("properties.powerState"));
    let (rolls, settings): (Vec<_>, Vec<_>) = rest.into_iter().partition(|difference| difference.effect.rolls);
    let (size, others): (Vec<_>, Vec<_>) =
        settings.iter().cloned().partition(|d| SIZE.iter().any(|path| d.is_under(path)));
    let harmless = |part: &[Difference]| part.iter().all(|difference| difference.effect.impact == Impact::InPlace);
    let grows = !size.is_empty() && harmless(&size);
    // More nodes never wait behind a disruptive change, which a change window may hold.
    let first = if grows && !harmless(&others) { &size } else { &settings };

    let start = put(&power).filter(|_| live::is_stopped(live));
    let roll = match version {
        // One roll does for all, so they wait together.
        PoolMove::Wait => return start.or(put(first).map(|step| Step { grows, ..step })),
        PoolMove::To(version) => {
            let body = upgrade::at_version(body::updated(Kind::Pool, live, &rolls), version);
            let step = draft.target.put(Action::Upgrade, format!("upgrade pool {name} to {version}"), body);
            Some(step.rolling().settling(&rolls).changing(POOL_VERSION).marking(reimages))
        }
        PoolMove::Stay => put(&rolls).or_else(|| {
            let step = draft.target.post(Action::Reimage, "upgradeNodeImageVersion", format!("reimage pool {name}"));
            let fields: Vec<_> = reimages.iter().map(|(path, _)| path.clone()).collect();
            let step = Step { fields, disrupts: [(name.clone(), pool.nodes())].into(), ..step };
            (!reimages.is_empty()).then(|| step.rolling().shown_by("properties.nodeImageVersion").marking(reimages))
        }),
    };
    start.or(put(first).map(|step| Step { grows, ..step })).or(roll).or(put(&power))
}

fn note_disrupted_nodes(draft: &mut Draft, pool: &Pool, wanted: &Value) {
    let kept =
        if live::autoscales(wanted) { wanted.count("properties.maxCount") } else { wanted.count("properties.count") };
    let nodes = |change: &super::Change| match SIZE.contains(&change.path.as_str()) {
        true => pool.nodes().saturating_sub(kept.unwrap_or(0)),
        false => pool.nodes(),
    };
    let most = draft.plan.changes.iter().filter(|change| change.effect.impact > Impact::InPlace).map(nodes).max();
    draft.plan.disrupts.extend(most.map(|nodes| (pool.name.clone(), nodes)));
}
