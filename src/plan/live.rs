//! Reading the bodies that Azure returns.

use serde_json::Value;

use crate::{
    api::{ClusterId, Kind, tag},
    catalog,
    json::{self, Json},
};

pub const POOLS: &str = "properties.agentPoolProfiles";
pub const CLIENT_ID: &str = "properties.servicePrincipalProfile.clientId";

/// A pool from its cluster's body, in the shape that its own URL has.
#[derive(Clone, Debug)]
pub struct Pool {
    pub name: String,
    pub body: Value,
}

impl Pool {
    fn from_profile(profile: &Value) -> Option<Self> {
        let mut properties = profile.clone();
        let name = properties.unset("name")?.as_str()?.to_lowercase();
        Some(Self { name, body: Value::from_iter([("properties", properties)]) })
    }

    /// The pool as an item of `agentPoolProfiles`.
    pub(super) fn profile(&self) -> Value {
        let mut profile = self.body.at("properties").clone();
        profile.set("name", self.name.as_str());
        profile
    }

    pub(super) fn tag(&self, key: &str) -> Option<&str> {
        tag(Kind::Pool, &self.body, key)
    }

    /// The pool that this one stands in for. Tags get copied, so the tag counts only together with the name.
    pub(super) fn stands_in_for(&self) -> Option<&str> {
        self.tag(tag::STAND_IN_FOR).filter(|replaced| self.name == stand_in_name(replaced))
    }

    pub(super) fn nodes(&self) -> u64 {
        node_count(&self.body)
    }

    pub(super) fn is_system(&self) -> bool {
        self.body.is("properties.mode", "System")
    }

    pub(super) fn is_windows(&self) -> bool {
        self.body.is("properties.osType", "Windows")
    }
}

/// Six characters, the most that a Windows pool may have.
pub fn stand_in_name(name: &str) -> String {
    name.chars().take(2).chain(json::digest(&name).chars()).take(6).collect()
}

pub fn pools(cluster: &Value) -> Vec<Pool> {
    cluster.items(POOLS).iter().filter_map(Pool::from_profile).collect()
}

pub fn pool_named(cluster: &Value, name: &str) -> Option<Pool> {
    cluster.items(POOLS).iter().find(|profile| profile.is("name", name)).and_then(Pool::from_profile)
}

/// `provisioningState`. A resource that has none is written at once.
pub fn state(body: &Value) -> &str {
    body.text("properties.provisioningState").unwrap_or("Succeeded")
}

pub fn is_failed(body: &Value) -> bool {
    ["Failed", "Canceled"].iter().any(|failed| state(body).eq_ignore_ascii_case(failed))
}

/// The running states are an open set, so any state that is not an end counts.
pub fn is_busy(body: &Value) -> bool {
    !is_failed(body) && !state(body).eq_ignore_ascii_case("Succeeded")
}

pub fn is_stopped(body: &Value) -> bool {
    body.is("properties.powerState.code", "Stopped")
}

/// While a cluster stops, rests or starts, its pools report no nodes and themselves as stopped.
pub fn is_resting(body: &Value) -> bool {
    is_stopped(body) || ["Starting", "Stopping"].iter().any(|passing| state(body).eq_ignore_ascii_case(passing))
}

pub fn is_spot(pool: &Value) -> bool {
    pool.is("properties.scaleSetPriority", "Spot")
}

pub fn autoscales(pool: &Value) -> bool {
    pool.flag("properties.enableAutoScaling")
}

pub fn etag(body: &Value) -> Option<&str> {
    body.text("eTag").or(body.text("properties.eTag"))
}

pub fn tag<'a>(kind: Kind, body: &'a Value, key: &str) -> Option<&'a str> {
    json::entry(body.at(kind.tags_path()?), key).map(|(_, value)| value.as_str().unwrap_or_default())
}

/// Sets one of our own tags, whose keys hold no dot.
pub fn set_tag(kind: Kind, body: &mut Value, key: &str, value: &str) {
    if let Some(tags) = kind.tags_path() {
        body.set(&format!("{tags}.{key}"), value);
    }
}

pub fn unset_tag(kind: Kind, body: &mut Value, key: &str) {
    if let Some(tags) = kind.tags_path() {
        body.unset(&format!("{tags}.{key}"));
    }
}

/// A pool's nodes. A VirtualMachines pool counts them by size.
pub fn node_count(pool: &Value) -> u64 {
    pool.count("properties.count")
        .unwrap_or_else(|| nodes_by_size(pool).iter().fold(0, |sum, (_, n)| n.saturating_add(sum)))
}

pub fn nodes_by_size(pool: &Value) -> Vec<(String, u64)> {
    if let Some(size) = pool.text("properties.vmSize") {
        return vec![(size.into(), pool.count("properties.count").unwrap_or(0))];
    }
    let listed = match pool.items("properties.virtualMachineNodesStatus") {
        [] => catalog::scale_entries(pool).collect(),
        reported => Vec::from_iter(reported),
    };
    let nodes = |entry: &Value| Some((entry.text("size")?.into(), entry.count("count").or(entry.count("minCount"))?));
    listed.into_iter().filter_map(nodes).collect()
}

/// A location as it stands in a URL.
pub fn location(cluster: &Value) -> String {
    cluster.text("location").unwrap_or_default().to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "")
}

/// Whether the cluster's node resource group has the name that Azure gives it unasked.
pub fn has_default_node_group(id: &ClusterId, cluster: &Value) -> bool {
    let default = format!("MC_{}_{}_{}", id.resource_group(), id.name(), location(cluster));
    cluster.text("properties.nodeResourceGroup").is_some_and(|group| json::same_word(group, &default))
}
