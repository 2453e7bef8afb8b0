//! From a live body to the few fields worth declaring. Leaving a field out is always safe: it then belongs to Azure.

use serde_json::{Map, Value};

use crate::{
    api::{ClusterId, Kind, tag},
    catalog::{self, Absent, Compare, Field, Node, Rule, Type},
    json::{self, Json},
    plan::{self, Pool},
    redact,
};

/// What Azure fills in unasked, where the catalog has no value for an absent field. Paths are under `properties`.
const USUAL: &[(&str, &str)] = &[
    ("enableRBAC", "true"),
    ("networkProfile.podCidr", "10.244.0.0/16"),
    ("networkProfile.serviceCidr", "10.0.0.0/16"),
    ("networkProfile.dnsServiceIP", "10.0.0.10"),
    ("networkProfile.loadBalancerSku", "standard"),
    ("networkProfile.loadBalancerProfile.managedOutboundIPs.count", "1"),
    ("autoUpgradeProfile.nodeOSUpgradeChannel", "NodeImage"),
    ("windowsProfile.enableCSIProxy", "true"),
    ("autoScalerProfile.balance-similar-node-groups", "false"),
    ("autoScalerProfile.expander", "random"),
    ("autoScalerProfile.max-empty-bulk-delete", "10"),
    ("autoScalerProfile.max-graceful-termination-sec", "600"),
    ("autoScalerProfile.max-node-provision-time", "15m"),
    ("autoScalerProfile.max-total-unready-percentage", "45"),
    ("autoScalerProfile.new-pod-scale-up-delay", "0s"),
    ("autoScalerProfile.ok-total-unready-count", "3"),
    ("autoScalerProfile.scale-down-delay-after-add", "10m"),
    ("autoScalerProfile.scale-down-delay-after-delete", "10s"),
    ("autoScalerProfile.scale-down-delay-after-failure", "3m"),
    ("autoScalerProfile.scale-down-unneeded-time", "10m"),
    ("autoScalerProfile.scale-down-unready-time", "20m"),
    ("autoScalerProfile.scale-down-utilization-threshold", "0.5"),
    ("autoScalerProfile.scan-interval", "10s"),
    ("autoScalerProfile.skip-nodes-with-local-storage", "false"),
    ("autoScalerProfile.skip-nodes-with-system-pods", "true"),
    ("type", "VirtualMachineScaleSets"),
    ("upgradeSettings.maxSurge", "10%"),
];

/// What Azure makes up, or moves on its own. Paths are under `properties`.
const AZURES_OWN: &[&str] = &[
    "aadProfile.tenantID",
    "addonProfiles.ingressApplicationGateway.config.effectiveApplicationGatewayId",
    "addonProfiles.httpApplicationRouting.config.HTTPApplicationRoutingZoneName",
    "powerState",
    "maintenanceWindow.startDate",
];

pub fn cluster(id: &ClusterId, live: &Value) -> Value {
    let mut body = live.clone();
    let properties = &live["properties"];
    let mut omit = |condition: bool, path: &str| _ = condition && body.unset(&format!("properties.{path}")).is_some();

    let node_group = properties.text("nodeResourceGroup").unwrap_or_default();
    omit(plan::has_default_node_group(id, live), "nodeResourceGroup");
    omit(catalog::has_managed_identity(live), "servicePrincipalProfile");
    let has_windows = properties.items("agentPoolProfiles").iter().any(|pool| pool.is("osType", "Windows"));
    omit(!has_windows && properties.is("windowsProfile.adminUsername", "azureuser"), "windowsProfile.adminUsername");
    // Of two fields that mirror each other, one is enough.
    for single in ["networkProfile.podCidr", "networkProfile.serviceCidr"] {
        let list = format!("{single}s");
        let is_dual = properties.items(&list).len() > 1;
        omit(is_dual, single);
        omit(!is_dual && properties.has(single), &list);
    }
    for mirrored in ["enabled", "logAnalyticsWorkspaceResourceId", "containerNetworkLogs"] {
        omit(properties.has("addonProfiles.omsagent"), &format!("azureMonitorProfile.containerInsights.{mirrored}"));
    }
    omit(!properties.is("serviceMeshProfile.mode", "Istio"), "serviceMeshProfile");
    // It follows sku.name.
    body.unset("kind");
    pin_version(&mut body, "kubernetesVersion", "currentKubernetesVersion", live);
    shorten(Kind::Cluster, body, node_group)
}

pub fn pool(pool: &Pool, cluster: &Value) -> Value {
    let mut body = pool.body.clone();
    let live = &pool.body["properties"];
    let at_rest = plan::is_resting(&pool.body) || plan::is_resting(cluster);
    let mut omit = |condition: bool, paths: &[&str]| {
        paths.iter().filter(|_| condition).for_each(|path| _ = body.unset(&format!("properties.{path}")));
    };
    omit(live.flag("enableAutoScaling") || at_rest, &["count"]);
    omit(!live.flag("enableAutoScaling"), &["minCount", "maxCount"]);
    omit(live.is("type", "VirtualMachines"), &["count", "vmSize"]);
    pin_version(&mut body, "orchestratorVersion", "currentOrchestratorVersion", cluster);
    let mut body = shorten(Kind::Pool, body, cluster.text("properties.nodeResourceGroup").unwrap_or_default());
    // Defaults, but whoever reads the manifest looks for them.
    if live.flag("enableAutoScaling") {
        body.set("properties.minCount", live.count("minCount").unwrap_or(0));
    }
    if live.is("mode", "User") {
        body.set("properties.mode", "User");
    }
    body
}

pub fn child(kind: Kind, live: &Value) -> Value {
    let mut body = live.clone();
    if kind == Kind::Extension && live.at("properties.autoUpgradeMinorVersion") != false {
        body.unset("properties.version");
    }
    shorten(kind, body, "")
}

/// Declares the version that runs, never one that an upgrade has yet to reach, and none that a channel will overtake.
fn pin_version(body: &mut Value, asked: &str, running: &str, cluster: &Value) {
    let follows = |channel| cluster.is("properties.autoUpgradeProfile.upgradeChannel", channel);
    let path = format!("properties.{asked}");
    let Some(Value::String(asked)) = body.unset(&path).filter(|_| !follows("stable") && !follows("rapid")) else {
        return;
    };
    let parts = if follows("patch") { 2 } else { asked.split('.').count() };
    let running = body["properties"].text(running).unwrap_or(&asked);
    body.set(&path, running.split('.').take(parts).collect::<Vec<_>>().join("."));
}

fn shorten(kind: Kind, mut body: Value, node_group: &str) -> Value {
    for path in AZURES_OWN {
        body.unset(&format!("properties.{path}"));
    }
    let generated = format!("/resourcegroups/{}/", node_group.to_lowercase());
    Shortener { generated, in_list: false }.node(catalog::root(kind), &body).unwrap_or_else(|| Map::new().into())
}

struct Shortener {
    /// What the id of a resource in the node resource group contains.
    generated: String,
    /// A declared list is the whole list, so nothing in one is left out for being usual.
    in_list: bool,
}

impl Shortener {
    fn node(&mut self, node: &Node, live: &Value) -> Option<Value> {
        let Some(field) = node.field else { return self.object(node, live) };
        if live.is_null() || field.rule == Rule::Retired {
            return None;
        }
        let value = self.typed(node, field, &field.value_type, live)?;
        (self.in_list || field.rule != Rule::CreateOnly && !is_usual(field, &value)).then_some(value)
    }

    fn object(&mut self, node: &Node, live: &Value) -> Option<Value> {
        let mut members: Vec<_> = node.declarable().map(|(key, child)| (key, child, live.at(key))).collect();
        if let Some(any) = &node.any_key {
            members.extend(json::entries(live).map(|(key, value)| (key.as_str(), &**any, value)));
        }
        // The settings of what is switched off mean nothing.
        if live["enabled"] == false && !self.in_list {
            members.retain(|(key, ..)| *key == "enabled");
        }
        let kept =
            members.into_iter().filter_map(|(key, child, value)| Some((key.to_owned(), self.node(child, value)?)));
        Some(Map::from_iter(kept)).filter(|kept| !kept.is_empty()).map(Value::from)
    }

    fn typed(&mut self, node: &Node, field: &Field, of: &Type, live: &Value) -> Option<Value> {
        match (of, live) {
            (Type::String, Value::String(text)) => {
                let generated = !self.in_list && text.to_lowercase().contains(&self.generated);
                // A proxy's URL may hold a password.
                let kept = !generated && redact::text(text) == *text;
                kept.then(|| if field.compare == Compare::Ssh { text.trim() } else { text }.into())
            }
            // A value that is newer than this release stays Azure's.
            (Type::Enum(known), _) => {
                known.iter().map(|known| Value::from(*known)).find(|known| field.compare.same_scalar(known, live))
            }
            (Type::Integer, _) => live.as_i64().map(Value::from),
            (Type::Number, Value::Number(_)) | (Type::Boolean, Value::Bool(_)) => Some(live.clone()),
            (Type::Object, Value::Object(_)) => match &node.item {
                Some(item) => self.object(item, live),
                None => Some(Map::new().into()),
            },
            (Type::List(of), Value::Array(items)) => {
                let outer = std::mem::replace(&mut self.in_list, true);
                let ours = items
                    .iter()
                    .filter(|item| field.compare != Compare::Taints || !item.as_str().is_some_and(is_reserved));
                let kept: Option<Value> = ours.map(|item| self.typed(node, field, of, item)).collect();
                self.in_list = outer;
                kept
            }
            (Type::Map(of), Value::Object(map)) => {
                let ours = map.iter().filter(|(key, _)| !field.compare.is_remembered() || !is_reserved(key));
                let kept = ours.filter_map(|(key, value)| Some((key.clone(), self.typed(node, field, of, value)?)));
                Some(Map::from_iter(kept)).filter(|kept| !kept.is_empty()).map(Value::from)
            }
            _ => None,
        }
    }
}

/// Whether AKS or the operator set this tag, label or taint.
fn is_reserved(key: &str) -> bool {
    let key = key.to_lowercase();
    [tag::PREFIX, "aks-managed-", "kubernetes.azure.com/"].iter().any(|prefix| key.starts_with(prefix))
}

fn is_usual(field: &Field, value: &Value) -> bool {
    let default = match &field.absent {
        Absent::Blank => !value.is_object() && json::is_blank(value),
        Absent::Is(default) => field.compare.same_scalar(default, value),
        Absent::Unset | Absent::Chosen => false,
    };
    let usual = USUAL.iter().find(|(path, _)| field.path.strip_prefix("properties.") == Some(path));
    default
        || field.declares_nothing(value)
        || usual.is_some_and(|(_, usual)| plan::Change::show(value).eq_ignore_ascii_case(usual))
}
