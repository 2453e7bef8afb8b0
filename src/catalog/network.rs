//! The network migrations that Azure can make to a running cluster. Any other move needs a new cluster.

use serde_json::Value;

use super::{Edit, Effect, compare::range};
use crate::json::{self, Json};

const MIGRATION: Effect = Effect::rolling("all nodes are reimaged at once").one_way();

fn network(cluster: &Value) -> &Value {
    cluster.at("properties.networkProfile")
}

fn is_overlay(cluster: &Value) -> bool {
    network(cluster).is("networkPluginMode", "overlay")
}

fn moves_to_overlay(edit: &Edit) -> bool {
    !is_overlay(edit.live)
        && !network(edit.live).is("networkPlugin", "none")
        && is_overlay(edit.wanted)
        && network(edit.wanted).is("networkPlugin", "azure")
}

fn migration_if(possible: bool) -> Effect {
    if possible { MIGRATION } else { Effect::REPLACE }
}

pub fn plugin(edit: &Edit) -> Effect {
    migration_if(moves_to_overlay(edit))
}

pub fn overlay(edit: &Edit) -> Effect {
    if is_overlay(edit.wanted) && network(edit.wanted).is("networkPlugin", "kubenet") {
        return Effect::invalid("overlay needs networkPlugin azure");
    }
    migration_if(edit.becomes("overlay"))
}

pub fn policy(edit: &Edit) -> Effect {
    if edit.was("cilium") {
        Effect::REPLACE
    } else if edit.becomes("cilium") && !network(edit.wanted).is("networkDataplane", "cilium") {
        Effect::invalid("the cilium policy needs networkDataplane cilium")
    } else if edit.becomes("cilium") {
        MIGRATION
    } else if edit.was("none") || edit.becomes("none") {
        Effect::ROLLS
    } else {
        Effect::invalid("set it to none first, and to the new engine once that is applied")
    }
}

pub fn dataplane(edit: &Edit) -> Effect {
    if edit.becomes("cilium") && network(edit.wanted).is("networkPlugin", "kubenet") {
        return Effect::invalid("cilium needs networkPlugin azure; move to it with networkPluginMode overlay");
    }
    migration_if(edit.becomes("cilium"))
}

/// Azure appends an IPv6 range of its own on going dual-stack, which a manifest need not repeat.
pub fn only_omits_ipv6(edit: &Edit) -> bool {
    matches!((edit.from.items(""), edit.to.items("")), ([first, _], [only]) if first == only && has_range(first))
}

fn has_range(value: &Value) -> bool {
    value.as_str().and_then(range).is_some()
}

pub fn dual_stack(edit: &Edit) -> Effect {
    migration_if(matches!((edit.from.items(""), edit.to.items("")), ([only], both @ [_, _]) if both.contains(only)))
}

pub fn pod_range(edit: &Edit) -> Effect {
    let first = |value: &Value| value.items("").first().unwrap_or(value).as_str().and_then(range);
    let widened = first(edit.to).zip(first(edit.from)).is_some_and(|(new, old)| new.contains(&old))
        && edit.from.items("").get(1) == edit.to.items("").get(1);
    let linux_only = !edit.live.items("properties.agentPoolProfiles").iter().any(|pool| pool.is("osType", "Windows"));
    if moves_to_overlay(edit) {
        MIGRATION
    } else if widened && is_overlay(edit.live) && linux_only {
        Effect::disruptive("the pod range of the running cluster is widened").one_way()
    } else {
        dual_stack(edit)
    }
}

pub fn outbound_type(edit: &Edit) -> Effect {
    let pools = edit.live.items("properties.agentPoolProfiles");
    let own_network = pools.iter().any(|pool| pool.text("vnetSubnetID").is_some());
    let needs_own = edit.becomes("userDefinedRouting") || edit.becomes("userAssignedNATGateway");
    if !pools.is_empty() && (needs_own && !own_network || edit.becomes("managedNATGateway") && own_network) {
        Effect::REPLACE
    } else {
        Effect::disruptive("outbound IPs change and connections drop; reimage the nodes afterwards")
    }
}

pub fn private_cluster(edit: &Edit) -> Effect {
    if edit.wanted.flag("properties.apiServerAccessProfile.enableVnetIntegration") {
        Effect::disruptive("clients reach the API server by another address")
    } else {
        Effect::REPLACE
    }
}

pub fn private_dns_zone(edit: &Edit) -> Effect {
    let becomes_private = json::is_blank(edit.live.at("properties.apiServerAccessProfile.enablePrivateCluster"));
    if becomes_private { private_cluster(edit) } else { migration_if(edit.becomes("none")) }
}
