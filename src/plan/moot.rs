//! How fields bear on each other: the ones that another field makes moot, and the ones that mirror each other.

use serde_json::Value;

use super::{diff::Difference, live};
use crate::{
    api::{Impact, Kind},
    catalog::{self, Absent, Compare, Effect},
    json::{self, Json},
};

/// Whether a label or taint is the one that AKS puts on a Spot pool.
pub fn is_reserved_entry(key: &str) -> bool {
    key.starts_with("kubernetes.azure.com/scalesetpriority")
}

/// Why Azure would ignore or drop this difference. Sent all the same, it would come back for ever.
pub fn why(difference: &Difference, live: &Value, wanted: &Value) -> Option<&'static str> {
    let field = difference.field?;
    let rest = field.path.strip_prefix("properties.").unwrap_or_default();
    let under = |path| json::is_under(rest, path);
    let unreported = json::is_blank(&difference.from);
    let properties = wanted.at("properties");
    let outbound = properties.text("networkProfile.outboundType").unwrap_or("loadBalancer");
    let pool = field.kind == Kind::Pool;
    let reasons = [
        (pool && under("count") && live::autoscales(wanted), "with autoscaling on, it is only the starting size"),
        (pool && under("count") && live::is_stopped(live), "nodes are not counted while they are stopped"),
        (
            pool && (under("count") || under("vmSize")) && properties.is("type", "VirtualMachines"),
            "a VirtualMachines pool is sized by virtualMachinesProfile",
        ),
        (pool && (under("minCount") || under("maxCount")) && !live::autoscales(wanted), "enableAutoScaling is off"),
        ((under("scaleSetEvictionPolicy") || under("spotMaxPrice")) && !live::is_spot(wanted), "it is not a Spot pool"),
        (
            under("networkProfile.loadBalancerProfile")
                && !under("networkProfile.loadBalancerProfile.backendPoolType")
                && !outbound.eq_ignore_ascii_case("loadBalancer"),
            "outboundType is not loadBalancer",
        ),
        (
            under("networkProfile.loadBalancerProfile") && difference.to.as_array().is_some_and(Vec::is_empty),
            "Azure refuses an empty list; declare another kind of outbound address, such as managedOutboundIPs",
        ),
        (
            (under("networkProfile.podCidr") || under("networkProfile.podCidrs"))
                && unreported
                && properties.is("networkProfile.networkPlugin", "azure")
                && !properties.is("networkProfile.networkPluginMode", "overlay"),
            "without overlay, pods take their addresses from a subnet",
        ),
        (
            under("httpProxyConfig.enabled") && !live.has("properties.httpProxyConfig"),
            "the cluster has no proxy to turn off",
        ),
        (
            under("networkProfile.natGatewayProfile") && !outbound.to_lowercase().starts_with("managednatgateway"),
            "outboundType is not managedNATGateway",
        ),
        (
            (under("apiServerAccessProfile.privateDNSZone")
                || under("apiServerAccessProfile.enablePrivateClusterPublicFQDN"))
                && !properties.flag("apiServerAccessProfile.enablePrivateCluster"),
            "the cluster is not private",
        ),
        (under("serviceMeshProfile.istio") && !properties.is("serviceMeshProfile.mode", "Istio"), "the mesh is off"),
        (
            under("securityProfile.defender.logAnalyticsWorkspaceResourceId")
                && !properties.flag("securityProfile.defender.securityMonitoring.enabled"),
            "securityMonitoring is off",
        ),
        (
            difference.is_under("identity.userAssignedIdentities") && !wanted.is("identity.type", "UserAssigned"),
            "identity.type is not UserAssigned",
        ),
        (
            under("servicePrincipalProfile")
                && wanted.has("identity.type")
                && !catalog::has_managed_identity(live)
                && !wanted.is("identity.type", "None"),
            "the cluster is moving to a managed identity",
        ),
        (
            field.kind == Kind::Extension && under("version") && properties.at("autoUpgradeMinorVersion") != false,
            "autoUpgradeMinorVersion is not false",
        ),
        (unreported && is_switched_off(difference, wanted), "what it belongs to is not enabled"),
    ];
    reasons.into_iter().find_map(|(applies, why)| applies.then_some(why))
}

/// Whether Azure should have reported a value and did not. That is no ground for rolling or replacing anything.
pub fn is_unreported(difference: &Difference) -> bool {
    json::is_blank(&difference.from)
        && !difference.from.is_boolean()
        && difference.field.is_some_and(|field| field.absent == Absent::Chosen)
        && difference.effect.impact != Impact::InPlace
}

/// Whether the field is a setting of a feature or addon that is off.
fn is_switched_off(difference: &Difference, wanted: &Value) -> bool {
    let Some((last, above)) = difference.path.split_last() else { return false };
    let mut parents = above.iter().scan(wanted, |value, key| {
        *value = &value[key];
        Some(*value)
    });
    let is_addon_setting = difference.is_under("properties.addonProfiles.*.config");
    last != "enabled"
        && (is_addon_setting && !wanted.flag(&format!("{}.enabled", above[..3].join(".")))
            || parents.any(|parent| parent["enabled"] == false))
}

/// How a value reads in the other field of a pair.
enum Form {
    Same,
    /// `"true"` or `"false"` in the first is `Enabled` or `Disabled` in the second.
    Switch,
    /// The first is the head of the list in the second.
    Head,
}

/// Azure keeps each pair in step, and ignores a write that changes only one side.
const MIRRORS: [(&str, &str, Form); 5] = [
    (
        "properties.addonProfiles.omsagent.enabled",
        "properties.azureMonitorProfile.containerInsights.enabled",
        Form::Same,
    ),
    (
        "properties.addonProfiles.omsagent.config.logAnalyticsWorkspaceResourceID",
        "properties.azureMonitorProfile.containerInsights.logAnalyticsWorkspaceResourceId",
        Form::Same,
    ),
    (
        "properties.addonProfiles.omsagent.config.enableRetinaNetworkFlags",
        "properties.azureMonitorProfile.containerInsights.containerNetworkLogs",
        Form::Switch,
    ),
    ("properties.networkProfile.podCidr", "properties.networkProfile.podCidrs", Form::Head),
    ("properties.networkProfile.serviceCidr", "properties.networkProfile.serviceCidrs", Form::Head),
];

impl Form {
    fn to_second(&self, first: &Value, second: &Value) -> Value {
        match self {
            Self::Same => first.clone(),
            Self::Switch => if first.is("", "true") { "Enabled" } else { "Disabled" }.into(),
            Self::Head => [first].into_iter().chain(second.items("").iter().skip(1)).cloned().collect(),
        }
    }

    fn to_first(&self, second: &Value) -> Value {
        match self {
            Self::Same => second.clone(),
            Self::Switch => second.is("", "Enabled").to_string().into(),
            Self::Head => second[0].clone(),
        }
    }
}

pub fn mirror_conflicts(declared: &Value) -> impl Iterator<Item = String> {
    let conflicts = MIRRORS.iter().filter(|(first, second, form)| {
        let (first, second) = (declared.at(first), declared.at(second));
        let both = !first.is_null() && !second.is_null() && !form.to_first(second).is_null();
        both && !Compare::Fold.same_scalar(first, &form.to_first(second))
    });
    conflicts.map(|(first, second, _)| format!("spec.{first}: contradicts spec.{second}, which mirrors it; keep one"))
}

/// The other side of each changed pair, where Azure reports it and the spec does not set it.
pub fn mirrored(differences: &[Difference], declared: &Value, live: &Value) -> Vec<Difference> {
    let changed = |path: &str| differences.iter().find(|difference| json::same_word(&difference.name(), path));
    let follow = |path: &str, to: Value| {
        let from = live.at(path);
        if declared.has(path) || from.is_null() || to.is_null() || Compare::Fold.same_scalar(from, &to) {
            return None;
        }
        let (mut value, mut node) = (live, Some(catalog::root(Kind::Cluster)));
        let mut difference = Difference::new(path, from.clone(), to, Effect::UNKNOWN);
        for key in &mut difference.path {
            node = node.and_then(|node| node.child(key));
            difference.field = node.and_then(|node| node.field).or(difference.field);
            *key = json::spelling(value, key);
            value = &value[&*key];
        }
        Some(difference)
    };
    let pairs = MIRRORS.iter().filter_map(|(first, second, form)| match (changed(first), changed(second)) {
        (Some(change), None) => follow(second, form.to_second(&change.to, live.at(second))),
        (None, Some(change)) => follow(first, form.to_first(&change.to)),
        _ => None,
    });
    pairs.collect()
}
