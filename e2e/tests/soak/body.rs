//! Reading ids, ARM bodies and manifests.

use std::collections::BTreeMap;

use aks_e2e::harness::{Value, json, text};

pub const COUNT: &str = "/properties/count";
pub const AUTOSCALING: &str = "/properties/enableAutoScaling";
pub const MODE: &str = "/properties/mode";
pub const STATE: &str = "/properties/provisioningState";
pub const CLUSTER_VERSION: &str = "/properties/kubernetesVersion";
pub const POOL_VERSION: &str = "/properties/orchestratorVersion";
pub const DNS_PREFIX: &str = "/properties/dnsPrefix";
pub const VM_SIZE: &str = "/properties/vmSize";
const POOLS: &str = "/properties/agentPoolProfiles";

/// Ids are in lower case throughout, as in the simulator's log.
pub fn pool_id(cluster: &str, name: &str) -> String {
    format!("{cluster}/agentpools/{name}")
}

pub fn pool_name(id: &str) -> Option<&str> {
    Some(id.split_once("/agentpools/")?.1)
}

pub fn cluster_of(id: &str) -> &str {
    id.split_once("/agentpools/").map_or(id, |(cluster, _)| cluster)
}

/// An id, or any path under a cluster, from the cluster's name on.
pub fn short(id: &str) -> &str {
    id.split_once("/managedclusters/").map_or(id, |(_, rest)| rest)
}

/// The one field that the soak changes and Azure cannot change in place.
pub fn fixed_field(id: &str) -> &'static str {
    if pool_name(id).is_some() { VM_SIZE } else { DNS_PREFIX }
}

pub fn at<'a>(body: &'a Value, pointer: &str) -> &'a Value {
    body.pointer(pointer).unwrap_or(&Value::Null)
}

/// The pools in the body of the cluster that `id` names or lies in: each one's id, and its body as its own URL has it.
pub fn pools<'a>(cluster: &'a Value, id: &'a str) -> impl Iterator<Item = (String, Value)> {
    let profiles = at(cluster, POOLS).as_array().into_iter().flatten();
    profiles.map(|profile| (pool_id(cluster_of(id), text(&profile["name"])), json!({"properties": profile})))
}

/// The cluster or pool `id` out of a cluster's body; null if there is none.
pub fn resource(cluster: &Value, id: &str) -> Value {
    match pool_name(id) {
        None => cluster.clone(),
        Some(_) => pools(cluster, id).find(|(pool, _)| pool == id).map(|(_, body)| body).unwrap_or_default(),
    }
}

/// The name of the pool that this one stands in for during a replacement.
pub fn stands_in_for(pool: &Value) -> Option<&str> {
    at(pool, "/properties/tags/aks-operator-stand-in-for").as_str()
}

pub fn stand_in(cluster: &Value, id: &str) -> Option<(String, Value)> {
    pools(cluster, id).find(|(_, pool)| stands_in_for(pool).is_some_and(|name| Some(name) == pool_name(id)))
}

pub fn is_failed(body: &Value) -> bool {
    matches!(text(at(body, STATE)), "Failed" | "Canceled")
}

pub fn is_stopped(body: &Value) -> bool {
    at(body, "/properties/powerState/code") == "Stopped"
}

/// The minor of a version such as `1.34.2`; 0 for none.
pub fn minor(version: &Value) -> u32 {
    text(version).split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or_default()
}

/// Every value that is not a map, by its pointer. A cluster's pools are left out.
pub fn leaves(body: &Value) -> BTreeMap<String, &Value> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![(String::new(), body)]);
    while let Some((pointer, value)) = pending.pop() {
        match value {
            Value::Object(map) => pending.extend(map.iter().map(|(key, value)| (format!("{pointer}/{key}"), value))),
            _ if pointer == POOLS || value.is_null() => {}
            _ => drop(found.insert(pointer, value)),
        }
    }
    found
}

/// The values in a spec that are ARM's own.
pub fn declared(spec: &Value) -> BTreeMap<String, &Value> {
    let mut all = leaves(spec);
    all.retain(|pointer, _| ["/tags/", "/sku/", "/properties/"].iter().any(|root| pointer.starts_with(root)));
    all
}

/// Azure does not echo every `false`.
pub fn same(a: &Value, b: &Value) -> bool {
    a == b || [a, b].iter().all(|value| value.is_null() || **value == false)
}
