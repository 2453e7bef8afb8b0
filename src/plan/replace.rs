//! Replacing a pool under its own name, adding before removing: make a stand-in, retire the old pool, make the new
//! one, retire the stand-in. The tags of the two pools tell how far it has come, so it needs no status.
//!
//! | What the tags show | Next |
//! |---|---|
//! | neither pool is retiring, and the old one lacks the token | once the stand-in is full, retire the old pool |
//! | the same, but the spec was reverted | retire the stand-in |
//! | the pool has the token and is retiring | go on retiring it, as long as the stand-in is full |
//! | there is only the stand-in | make the pool from it |
//! | the pool has the token and is not retiring | it is the new one: once it is full, retire the stand-in |
//! | the stand-in is retiring | go on retiring it; an old pool that was kept gets the token, so that it is spent |

use serde_json::Value;

use super::{
    Pool, Step, body, create,
    diff::Difference,
    draft::Draft,
    live, one_off, pool, preflight, retire,
    upgrade::{self, PoolMove},
};
use crate::{
    api::{Action, Impact, Kind, Reason, tag},
    catalog::Effect,
    json::Json,
};

const COUNT: &str = "properties.count";

/// The request for a new pool like `old` with the differences.
pub fn successor(old: &Value, differences: &[Difference], declared: &Value) -> Value {
    let changed = |path| differences.iter().any(|difference| difference.is_under(&format!("properties.{path}")));
    let mut body = body::updated(Kind::Pool, old, differences);
    let mut outdated = Vec::new();
    if changed("osType") {
        outdated.extend(["osSKU", "linuxOSConfig", "windowsProfile", "securityProfile.sshAccess", "creationData"]);
    }
    if changed("scaleSetPriority") && live::is_spot(&body) {
        outdated.extend(["upgradeSettings.maxSurge", "upgradeSettings.maxUnavailable"]);
    }
    outdated.retain(|member| !declared.at("properties").has(member));
    if changed("type") && body.is("properties.type", "VirtualMachines") {
        outdated.extend(["vmSize", "count", "enableAutoScaling", "minCount", "maxCount"]);
    } else if changed("type") {
        outdated.push("virtualMachinesProfile");
        body.set(COUNT, body.count(COUNT).unwrap_or(live::node_count(old)));
    }
    body::unset(&mut body, "properties", &outdated);
    for key in [tag::RETIRING, tag::STAND_IN_FOR, tag::NODES, tag::FINAL_NODES] {
        live::unset_tag(Kind::Pool, &mut body, key);
    }
    create::pool_body(body)
}

/// The creation of the stand-in, on which the approval is spent.
pub fn begin(draft: &mut Draft, old: &Pool, differences: &[Difference], version: PoolMove) -> Option<Step> {
    let (name, stand_in) = (&old.name, live::stand_in_name(&old.name));
    draft.plan.losses.extend([
        format!("pods move twice: to the stand-in pool {stand_in}, then to the new {name}"),
        "data on the nodes' own disks is lost".into(),
        format!("pods that select on the pool name {name}, or use disks in a zone that is dropped, cannot move"),
        "adding a pool under a new name and then deleting this one avoids most of that".into(),
    ]);
    let mut last = successor(&old.body, differences, &draft.declared);
    if let PoolMove::To(version) = version {
        last = upgrade::at_version(last, version);
    }
    pool::check(draft, &last);
    if live::is_stopped(&old.body) && !live::is_stopped(draft.scene.cluster()) {
        draft.invalid("a stopped pool has no size to give its replacement; start it first, with this change put back");
    }
    if draft.scene.pool(&stand_in).is_some() {
        draft.invalid(format!("the replacement needs the pool name {stand_in}, which is taken; delete that pool"));
    }

    if live::nodes_by_size(&last).is_empty() {
        draft.invalid("spec.properties: the new pool has no size; set vmSize, or virtualMachinesProfile for that type");
    }

    // The stand-in holds everything that runs now, and the autoscaler must not shrink it while it is still idle.
    let mut first = last.clone();
    let lacking = old.nodes().saturating_sub(live::node_count(&last));
    if let Some((sizing, floor)) = sizing(&mut first) {
        let (least, now) = (sizing.count(floor).unwrap_or(0), sizing.count("count").or(sizing.count(floor)));
        let nodes = now.unwrap_or(0).saturating_add(lacking).min(sizing.count("maxCount").unwrap_or(u64::MAX));
        sizing.set(floor, nodes);
        sizing.at_mut("count").into_iter().for_each(|count| *count = nodes.into());
        live::set_tag(Kind::Pool, &mut first, tag::FINAL_NODES, &least.to_string());
    }
    let nodes = live::node_count(&first);
    live::set_tag(Kind::Pool, &mut first, tag::NODES, &nodes.to_string());
    live::set_tag(Kind::Pool, &mut first, tag::STAND_IN_FOR, name);
    let moments = [(vec![first.clone()], vec![]), (vec![first.clone(), last], vec![old.body.clone()])];
    preflight::capacity(draft, &live::location(draft.scene.cluster()), &moments);

    let target = draft.scene.target(Kind::Pool, &stand_in, None);
    let step = target.put(Action::Create, format!("create pool {stand_in} to stand in for {name}"), first);
    (version != PoolMove::Wait).then(|| step.settling(differences).shown_by("id"))
}

/// The object that sizes a pool, and its key for the fewest nodes. Of several VM sizes, it is the first by name.
fn sizing(pool: &mut Value) -> Option<(&mut Value, &'static str)> {
    let sizing = if pool.has(COUNT) {
        pool.at_mut("properties")?
    } else {
        let lists = pool.at_mut("properties.virtualMachinesProfile.scale")?.as_object_mut()?.values_mut();
        let entries = lists.filter_map(Value::as_array_mut).flatten();
        entries.min_by_key(|entry| entry.text("size").map(str::to_lowercase))?
    };
    let floor = if sizing.has("maxCount") { "minCount" } else { "count" };
    Some((sizing, floor))
}

pub fn resume(draft: &mut Draft, pool: Option<&Pool>, stand_in: &Pool) -> Option<Step> {
    let name = draft.name();
    draft.note_replacement_underway("pool");
    draft.plan.underway = true;
    draft.deletes = draft.object.deleting && draft.may_delete();
    draft.note_busy(&stand_in.body);
    let token = stand_in.tag(tag::APPROVED).unwrap_or_default();
    let is_retiring = |pool: &Pool| pool.tag(tag::RETIRING).is_some();
    let has_token = |pool: &Pool| pool.tag(tag::APPROVED) == Some(token);
    let retire_old = |draft: &Draft, old| retire::next_step(draft, old, Some(token));
    let retire_stand_in = |draft: &Draft| retire::next_step(draft, stand_in, None);
    let once_stand_in_is_full = |draft: &mut Draft, old| {
        when_ready(draft, stand_in, number(stand_in, tag::NODES), |draft| retire_old(draft, old))
    };
    let step = match pool {
        None => Some(create_final(draft, stand_in)),
        Some(kept) if is_retiring(stand_in) && !has_token(kept) && !live::is_failed(&kept.body) => {
            let mut body = body::strip(Kind::Pool, kept.body.clone());
            live::set_tag(Kind::Pool, &mut body, tag::APPROVED, token);
            let summary = format!("keep pool {name}, and note on it that the approval is spent");
            Some(draft.target.tag(summary, body).shown_by("properties.tags"))
        }
        Some(_) if is_retiring(stand_in) => Some(retire_stand_in(draft)),
        Some(old) if has_token(old) && is_retiring(old) && old.nodes() == 0 => Some(retire_old(draft, old)),
        Some(old) if has_token(old) && is_retiring(old) => once_stand_in_is_full(draft, old),
        Some(new) if has_token(new) => {
            let least = if live::autoscales(&new.body) { 0 } else { number(stand_in, tag::FINAL_NODES) };
            when_ready(draft, new, least, retire_stand_in)
        }
        Some(old) if is_reverted(draft, old, stand_in) => Some(retire_stand_in(draft)),
        Some(old) => once_stand_in_is_full(draft, old),
    };
    step.map(|step| Step { impact: Impact::Replace, rolls: true, ..step })
}

fn number(pool: &Pool, key: &str) -> u64 {
    pool.tag(key).and_then(|number| number.parse().ok()).unwrap_or(0)
}

fn needs_replacing(draft: &Draft, pool: &Pool) -> bool {
    draft.differences_from(&pool.body).differences.iter().any(Difference::replaces)
}

/// Whether the spec no longer asks for the pool that the stand-in is.
fn is_reverted(draft: &Draft, old: &Pool, stand_in: &Pool) -> bool {
    draft.object.deleting || !needs_replacing(draft, old) || needs_replacing(draft, stand_in)
}

/// `then`, once the new pool `pool` has succeeded with at least `nodes` nodes.
fn when_ready(draft: &mut Draft, pool: &Pool, nodes: u64, then: impl Fn(&Draft) -> Step) -> Option<Step> {
    let name = &pool.name;
    if live::is_failed(&pool.body) {
        return Some(pool::send_again(draft, pool, Action::Create));
    }
    if pool.nodes() < nodes && !live::is_busy(&pool.body) && !live::is_stopped(draft.scene.cluster()) {
        let Some(has) = pool.body.count(COUNT) else {
            draft.refuse(
                Reason::OperationFailed,
                format!("pool {name} has {} of {nodes} nodes; scale it up", pool.nodes()),
            );
            return None;
        };
        let short = [Difference::new(COUNT, has, nodes, Effect::IN_PLACE)];
        let body = body::updated(Kind::Pool, &pool.body, &short);
        return Some(
            draft
                .scene
                .pool_target(pool)
                .put(Action::Update, format!("fill pool {name} to {nodes} nodes"), body)
                .settling(&short),
        );
    }
    Some(then(draft))
}

fn create_final(draft: &Draft, stand_in: &Pool) -> Step {
    let mut body = successor(&stand_in.body, &[], &Value::Null);
    if let Some((sizing, floor)) = sizing(&mut body).filter(|_| stand_in.tag(tag::FINAL_NODES).is_some()) {
        sizing.set(floor, number(stand_in, tag::FINAL_NODES));
    }
    // New nodes have the latest image and the current SSH key.
    let key_change =
        live::tag(Kind::Cluster, draft.scene.cluster(), tag::REIMAGE).map(|value| (one_off::SSH_KEY, value));
    let rotations = draft.object.spec.rotate.iter().map(|(path, value)| (*path, value.as_str()));
    let marks = rotations.chain(key_change).map(|(path, value)| (path.into(), value.into()));
    let step = draft.target.put(Action::Create, format!("create pool {} anew", draft.name()), body);
    step.changing("id").marking(marks)
}
