//! The body of a write: the live one, with the planned paths changed and what Azure refuses to be sent taken out.

use serde_json::{Map, Value};

use super::{
    diff::Difference,
    live,
    version::{self, Version},
};
use crate::{
    api::Kind,
    catalog::{self, Node, Rule},
    json::{self, Json},
};

const LOAD_BALANCER: &str = "properties.networkProfile.loadBalancerProfile";
const NAT_GATEWAY: &str = "properties.networkProfile.natGatewayProfile";
const OUTBOUND_MODES: &[&str] = &["outboundIPs", "outboundIPPrefixes", "managedOutboundIPs"];

/// Members of one object of which Azure takes only one.
const ALTERNATIVES: [(&str, &[&str]); 5] = [
    (LOAD_BALANCER, OUTBOUND_MODES),
    ("properties.virtualMachinesProfile.scale", &["manual", "autoscale"]),
    ("properties.maintenanceWindow.schedule", &["daily", "weekly", "absoluteMonthly", "relativeMonthly"]),
    ("properties", &["maintenanceWindow", "timeInWeek"]),
    ("properties", &["dnsPrefix", "fqdnSubdomain"]),
];

pub fn apply(live: &Value, differences: &[Difference]) -> Value {
    let mut body = live.clone();
    for Difference { path, to, .. } in differences {
        let Some((last, above)) = path.split_last() else { continue };
        let parent = above.iter().fold(&mut body, |value, key| json::object(value).entry(key).or_insert(Value::Null));
        match to {
            Value::Null => json::object(parent).remove(last),
            to => json::object(parent).insert(last.clone(), to.clone()),
        };
    }
    body
}

/// The resource as `differences` leave it, without the values that they push out.
pub fn wanted(live: &Value, differences: &[Difference]) -> Value {
    let mut body = apply(live, differences);
    drop_outdated(&mut body, differences);
    body
}

/// The body that applies `differences` to `live`.
pub fn updated(kind: Kind, live: &Value, differences: &[Difference]) -> Value {
    strip(kind, wanted(live, differences))
}

/// The errors of a spec that declares two alternatives, each of which would push the other out.
pub fn rival_alternatives(declared: &Value) -> impl Iterator<Item = String> {
    ALTERNATIVES.iter().filter_map(|(parent, members)| {
        let object = declared.at(parent);
        let mut given = members.iter().filter(|member| !json::is_blank(object.at(member)));
        let (first, second) = given.next().zip(given.next())?;
        Some(format!("spec.{parent}.{first}: Azure takes either this or {second}; keep one"))
    })
}

/// Takes out what no write may carry: Azure's own outputs, secrets, pools, and retired fields.
pub fn strip(kind: Kind, mut body: Value) -> Value {
    // Azure echoes even a lower version that it ignored.
    for (asked, running) in version::PATHS {
        let versions = Version::of(&body, running).zip(Version::of(&body, asked));
        if let Some((running, _)) = versions.filter(|(running, asked)| running.is_above(*asked)) {
            body.set(asked, running.to_string());
        }
    }
    strip_unwritable(catalog::root(kind), &mut body);
    json::object(json::object(&mut body).entry("properties").or_insert(Value::Null));
    match kind {
        Kind::Cluster => {
            body.unset("properties.servicePrincipalProfile");
            let identities = body.at_mut("identity.userAssignedIdentities").and_then(Value::as_object_mut);
            identities.into_iter().flat_map(Map::values_mut).for_each(|identity| *identity = Map::new().into());
            let used = OUTBOUND_MODES.iter().find(|mode| !json::is_blank(body.at(LOAD_BALANCER).at(mode))).copied();
            keep_only(&mut body, LOAD_BALANCER, OUTBOUND_MODES, used.as_slice());
        }
        Kind::Pool if !live::autoscales(&body) => unset(&mut body, "properties", &["minCount", "maxCount"]),
        Kind::Pool if !body.has("properties.minCount") => body.set("properties.minCount", 0),
        _ => {}
    }
    body
}

fn strip_unwritable(node: &Node, value: &mut Value) {
    match value {
        Value::Object(map) => map.retain(|key, child| {
            let known =
                node.child(key).or_else(|| node.children.iter().find(|(k, _)| json::same_word(k, key)).map(|(_, n)| n));
            let Some(node) = known else { return true };
            strip_unwritable(node, child);
            !node.field.is_some_and(|field| matches!(field.rule, Rule::ReadOnly | Rule::Secret | Rule::Retired))
        }),
        Value::Array(items) => {
            if let Some(item) = &node.item {
                items.iter_mut().for_each(|value| strip_unwritable(item, value));
            }
        }
        _ => {}
    }
}

/// Takes out the live values that the differences make wrong. Azure refuses a body that still has them.
fn drop_outdated(body: &mut Value, differences: &[Difference]) {
    let changed = |path: &str| differences.iter().any(|difference| difference.is_under(path));
    for (parent, members) in ALTERNATIVES {
        let is_set = |member: &&str| {
            let path = format!("{parent}.{member}");
            changed(&path) && !json::is_blank(body.at(&path))
        };
        let chosen: Vec<_> = members.iter().copied().filter(is_set).collect();
        if !chosen.is_empty() {
            keep_only(body, parent, members, &chosen);
        }
    }
    if changed("sku.name") && body.has("kind") {
        body.set("kind", body.at("sku.name").clone());
    }
    if changed("properties.networkProfile.outboundType") {
        let outbound = body.text("properties.networkProfile.outboundType").unwrap_or_default().to_lowercase();
        if outbound != "loadbalancer" {
            let outbound_only = ["allocatedOutboundPorts", "idleTimeoutInMinutes"];
            unset(body, LOAD_BALANCER, &[OUTBOUND_MODES, &outbound_only].concat());
        }
        if !outbound.starts_with("managednatgateway") {
            body.unset(NAT_GATEWAY);
        }
    }
    if changed("identity.type") && !body.is("identity.type", "UserAssigned") {
        body.unset("identity.userAssignedIdentities");
    }
    for difference in
        differences.iter().filter(|difference| difference.is_under("properties.identityProfile.*.resourceId"))
    {
        unset(body, &difference.path[..3].join("."), &["clientId", "objectId"]);
    }
    let dependants: [(&str, &str, &[&str]); 5] = [
        ("securityProfile.azureKeyVaultKms", "enabled", &["keyId", "keyVaultResourceId"]),
        ("securityProfile.defender", "securityMonitoring.enabled", &["logAnalyticsWorkspaceResourceId"]),
        ("apiServerAccessProfile", "enablePrivateCluster", &["privateDNSZone", "enablePrivateClusterPublicFQDN"]),
        ("windowsProfile.gmsaProfile", "enabled", &["dnsServer", "rootDomainName"]),
        ("networkProfile.advancedNetworking", "enabled", &["observability", "security"]),
    ];
    for (parent, switch, members) in dependants {
        let parent = format!("properties.{parent}");
        if changed(&format!("{parent}.{switch}")) && !body.at(&parent).flag(switch) {
            // Azure turns the parts off with the whole, and refuses a part that is still on.
            for member in members {
                match body.at_mut(&format!("{parent}.{member}.enabled")) {
                    Some(enabled) => *enabled = false.into(),
                    None => _ = body.unset(&format!("{parent}.{member}")),
                }
            }
        }
    }
    if changed("properties.autoUpgradeMinorVersion") && body.flag("properties.autoUpgradeMinorVersion") {
        body.unset("properties.version");
    }
    if changed("properties.aadProfile.managed") {
        unset(body, "properties.aadProfile", &["clientAppID", "serverAppID"]);
    }
}

fn keep_only(body: &mut Value, parent: &str, members: &[&str], kept: &[&str]) {
    unset(body, parent, &members.iter().copied().filter(|member| !kept.contains(member)).collect::<Vec<_>>());
}

pub fn unset(body: &mut Value, parent: &str, members: &[&str]) {
    if let Some(parent) = body.at_mut(parent) {
        members.iter().for_each(|member| _ = parent.unset(member));
    }
}
