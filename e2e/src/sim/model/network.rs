//! A cluster's `networkProfile`.

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::{allow_change, changed, remove_all, require_unchanged};
use crate::sim::json::{Json, is_blank};
use crate::sim::wire::{Answer, require};

const PROFILE: &str = "properties.networkProfile";
const OUTBOUND_MODES: [&str; 3] = [
    "loadBalancerProfile.managedOutboundIPs",
    "loadBalancerProfile.outboundIPs",
    "loadBalancerProfile.outboundIPPrefixes",
];

pub fn check_request(sent: &Value) -> Answer<()> {
    let sent = sent.at(PROFILE);
    require(
        OUTBOUND_MODES.iter().filter(|mode| sent.has(mode)).count() <= 1,
        "loadBalancerProfile",
        "only one of managedOutboundIPs, outboundIPs and outboundIPPrefixes may be given",
    )?;
    let empty = OUTBOUND_MODES[1..].iter().any(|mode| sent.has(mode) && is_blank(sent.at(mode)));
    require(!empty, "loadBalancerProfile", "a list of outbound IPs or prefixes cannot be empty")
}

/// An outbound mode replaces the others, and a new pod range replaces the list that held the old one.
pub fn clear_displaced(cluster: &mut Value, sent: &Value) {
    let (Some(profile), sent) = (cluster.at_mut(PROFILE), sent.at(PROFILE)) else { return };
    if OUTBOUND_MODES.iter().any(|mode| sent.has(mode) && !profile.has(mode)) {
        remove_all(profile, &OUTBOUND_MODES);
    }
    if sent.has("podCidr") && changed(profile, sent, "podCidr") {
        profile.remove("podCidrs");
    }
}

pub fn check_change(before: &Value, after: &Value) -> Answer<()> {
    let (before, after) = (before.at(PROFILE), after.at(PROFILE));
    if before.is_null() {
        return Ok(());
    }
    require_unchanged(before, after, &["serviceCidr", "dnsServiceIP"], &["networkMode"])?;
    let allow = |path, allowed| allow_change(before, after, path, allowed || !before.has(path));
    let overlay = after.is("networkPluginMode", "overlay");
    let migrates = overlay && !before.is("networkPluginMode", "overlay");
    let cilium = after.is("networkDataplane", "cilium");
    allow("networkPlugin", migrates && before.is("networkPlugin", "kubenet") && after.is("networkPlugin", "azure"))?;
    allow("networkPluginMode", migrates)?;
    allow("networkDataplane", cilium && !migrates && !before.is("networkPlugin", "kubenet"))?;
    allow(
        "networkPolicy",
        !before.is("networkPolicy", "cilium")
            && (cilium || before.is("networkPolicy", "none") || after.is("networkPolicy", "none")),
    )?;
    allow("loadBalancerSku", after.is("loadBalancerSku", "standard"))?;
    allow("podCidr", migrates || (overlay && encloses(after.text("podCidr"), before.text("podCidr"))))?;
    allow("ipFamilies", after.items("ipFamilies").len() > before.items("ipFamilies").len())?;
    allow("serviceCidrs", before.items("serviceCidrs").iter().all(|range| after.items("serviceCidrs").contains(range)))
}

fn encloses(outer: &str, inner: &str) -> bool {
    matches!((outer.parse::<Ipv4Net>(), inner.parse::<Ipv4Net>()), (Ok(outer), Ok(inner)) if outer.contains(&inner))
}

pub fn fill_new(profile: &mut Value, pools: &[Value]) {
    if pools.iter().any(|pool| pool.is("type", "AvailabilitySet")) {
        profile.fill("networkPlugin", "kubenet");
    }
    if !profile.has("networkPlugin") {
        profile.set("networkPlugin", "azure");
        if !pools.iter().any(|pool| pool.has("podSubnetID")) {
            profile.fill("networkPluginMode", "overlay");
        }
    }
    for (single, list) in [("podCidr", "podCidrs"), ("serviceCidr", "serviceCidrs")] {
        if let Some(first) = profile.items(list).first().cloned() {
            profile.fill(single, first);
        }
    }
    profile.fill("serviceCidr", "10.0.0.0/16");
    profile.fill("dnsServiceIP", "10.0.0.10");
    profile.fill("loadBalancerSku", "standard");
    profile.fill("outboundType", "loadBalancer");
}

pub fn fill(profile: &mut Value) {
    if profile.is("networkPlugin", "azure") {
        profile.fill("networkDataplane", "azure");
    }
    let cilium = profile.is("networkDataplane", "cilium");
    profile.fill("networkPolicy", "none");
    if cilium {
        profile.set("networkPolicy", "cilium");
    }
    if profile.is("networkPlugin", "kubenet") || profile.is("networkPluginMode", "overlay") {
        profile.fill("podCidr", "10.244.0.0/16");
    }
    profile.fill("ipFamilies", json!(["IPv4"]));
    let dual_stack = profile.items("ipFamilies").len() > 1;
    for (single, list, ipv6) in
        [("podCidr", "podCidrs", "fd12:3456:789a::/64"), ("serviceCidr", "serviceCidrs", "fd12:3456:789a:1::/108")]
    {
        if profile.has(single) && profile.items(list).len() < 2 {
            let ranges = [profile[single].clone()].into_iter().chain(dual_stack.then(|| ipv6.into()));
            profile.set(list, ranges.collect::<Value>());
        }
    }
    if profile.is("outboundType", "loadBalancer") && profile.is("loadBalancerSku", "standard") {
        if !OUTBOUND_MODES.iter().any(|mode| profile.has(mode)) {
            profile.set("loadBalancerProfile.managedOutboundIPs.count", 1);
        }
    } else {
        remove_all(profile, &OUTBOUND_MODES);
        profile.remove("loadBalancerProfile.effectiveOutboundIPs");
    }
    if profile.is("loadBalancerSku", "standard") {
        profile.fill("loadBalancerProfile.backendPoolType", "nodeIPConfiguration");
    }
    if profile.is("outboundType", "managedNATGateway") {
        profile.fill("natGatewayProfile.managedOutboundIPProfile.count", 1);
        profile.fill("natGatewayProfile.idleTimeoutInMinutes", 4);
    }
    if let Some(advanced) = profile.get_mut("advancedNetworking").filter(|advanced| advanced.on("enabled")) {
        advanced.fill("observability.enabled", true);
        advanced.fill("security.enabled", cilium);
        if advanced.on("security.enabled") {
            advanced.fill("security.advancedNetworkPolicies", "FQDN");
        }
    }
}
