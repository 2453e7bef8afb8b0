//! What AKS makes of a PUT body: merging, rewrites, defaults and refusals. Nothing here has state.
//!
//! A pool is always in its flattened form, as in `agentPoolProfiles`.

mod addons;
pub mod cluster;
pub mod cluster_rules;
pub mod generated;
mod network;
pub mod pool;
pub mod pool_rules;
pub mod preview;
pub mod sizes;
pub mod versions;

use serde_json::Value;

use super::Config;
use super::json::{Json, drop_nulls, members, same};
use super::wire::{Answer, Call, Refusal, require};
use super::world::Address;

pub const POOLS: &str = "properties.agentPoolProfiles";

pub struct Context<'a> {
    pub at: &'a Address,
    pub call: &'a Call,
    pub config: &'a Config,
}

pub fn pool_named<'a>(cluster: &'a Value, name: &str) -> Option<&'a Value> {
    cluster.items(POOLS).iter().find(|pool| pool.is("name", name))
}

pub fn pools_mut(cluster: &mut Value) -> impl Iterator<Item = &mut Value> {
    cluster.at_mut(POOLS).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Replaces the pool of that name, or adds it.
pub fn put_pool(cluster: &mut Value, pool: Value) {
    let mut pools = cluster.items(POOLS).to_vec();
    match pools.iter_mut().find(|old| old.is("name", pool.text("name"))) {
        Some(old) => *old = pool,
        None => pools.push(pool),
    }
    cluster.set(POOLS, pools);
}

pub fn has_managed_identity(cluster: &Value) -> bool {
    cluster.has("identity.type") && !cluster.is("identity.type", "None")
}

pub fn region(location: &str) -> String {
    location.replace(' ', "").to_lowercase()
}

pub fn check_tags(tags: &Value) -> Answer<()> {
    let fits = |(key, value): (&String, &Value)| {
        key.chars().count() <= 512
            && !key.contains(['<', '>', '%', '&', '\\', '?', '/'])
            && value.as_str().is_some_and(|text| text.chars().count() <= 256)
    };
    if members(tags).count() > 50 || !members(tags).all(fits) {
        return Err(Refusal::arm(
            400,
            "InvalidTag",
            "A resource has 50 tags at most. Names have up to 512 characters, none of <>%&\\?/, and values up to 256.",
        ));
    }
    Ok(())
}

/// Writes a time as Azure does, with no needless fraction.
pub fn restamp(time: &mut Value) {
    if let Some(parsed) = time.as_str().and_then(|text| text.parse::<jiff::Timestamp>().ok()) {
        *time = parsed.to_string().into();
    }
}

/// Removes empty lists and maps, which Azure does not echo.
pub fn drop_empty(body: &mut Value, paths: &[&str]) {
    for path in paths {
        let value = body.at(path);
        if value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(|map| map.is_empty()) {
            body.remove(path);
        }
    }
}

/// Removes values that mean "none" or "you choose".
fn drop_equal(body: &mut Value, values: &[(&str, Value)]) {
    for (path, value) in values {
        if body.at(path) == value {
            body.remove(path);
        }
    }
}

fn remove_all(body: &mut Value, paths: &[&str]) {
    paths.iter().for_each(|path| drop(body.remove(path)));
}

/// Lays a request over a body. What is left out or null is kept; the maps in `whole` are replaced.
fn overlay(body: &mut Value, mut sent: Value, whole: &[&str], context: &Context) {
    for path in ["tags", "nodeLabels", "nodeTaints"] {
        if context.config.switches.null_clears && sent.get(path).is_some_and(Value::is_null) {
            body.remove(path);
        }
    }
    drop_nulls(&mut sent);
    for path in whole.iter().filter(|path| sent.has(path)) {
        body.remove(path);
    }
    json_patch::merge(body, &sent);
}

/// Gives known enum values Azure's spelling. Unknown ones pass, as newer than the simulator.
fn respell(body: &mut Value, enums: &[(&str, &[&str])]) {
    for (path, values) in enums {
        if let Some(value) = values.iter().find(|value| body.is(path, value)) {
            body.set(path, *value);
        }
    }
}

fn require_one_of(body: &Value, path: &str, values: &[&str]) -> Answer<()> {
    require(
        !body.has(path) || values.contains(&body.text(path)),
        path,
        &format!("only {} are allowed", values.join(", ")),
    )
}

/// Refuses a value of the wrong JSON type; Azure converts none.
fn require_type(body: &Value, paths: &[&str], fits: fn(&Value) -> bool) -> Answer<()> {
    match paths.iter().find(|path| body.has(path) && !fits(body.at(path))) {
        Some(path) => Err(Refusal::aks(
            400,
            "UnmarshalError",
            format!("Invalid request body. The field {path} has the wrong type."),
        )),
        None => Ok(()),
    }
}

fn changed(before: &Value, after: &Value, path: &str) -> bool {
    !same(before.at(path), after.at(path))
}

/// Refuses changes to fields that are fixed at creation. Azure always reports those in `filled`,
/// so where a loaded body lacks one, its value is unknown and anything goes.
fn require_unchanged(before: &Value, after: &Value, filled: &[&str], optional: &[&str]) -> Answer<()> {
    let mut fixed = filled.iter().filter(|path| before.has(path)).chain(optional);
    fixed.find(|path| changed(before, after, path)).map_or(Ok(()), |path| Err(Refusal::immutable(path)))
}

/// Refuses a change of `path` unless it is `allowed`.
fn allow_change(before: &Value, after: &Value, path: &str, allowed: bool) -> Answer<()> {
    if allowed || !changed(before, after, path) { Ok(()) } else { Err(Refusal::immutable(path)) }
}
