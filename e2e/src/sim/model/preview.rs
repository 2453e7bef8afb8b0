//! Defaults that only preview api-versions show.

use serde_json::Value;

use super::pools_mut;
use crate::sim::json::{Json, is_blank};

const PLUGINS: [&str; 6] = [
    "azure-monitor-metrics-ccp",
    "gpu-provisioner",
    "karpenter",
    "kubelet-serving-csr-approver",
    "live-patching-controller",
    "static-egress-controller",
];

fn cluster_defaults() -> impl Iterator<Item = (String, Value)> {
    let plugins =
        PLUGINS.map(|plugin| (format!("properties.controlPlanePluginProfiles.{plugin}.enableV2"), true.into()));
    [
        ("properties.networkProfile.podLinkLocalAccess", "IMDS"),
        ("properties.storageProfile.diskCSIDriver.version", "v1"),
    ]
    .map(|(path, value)| (path.into(), value.into()))
    .into_iter()
    .chain(plugins)
}

pub fn reveal(cluster: &mut Value) {
    cluster_defaults().for_each(|(path, value)| cluster.fill(&path, value));
    pools_mut(cluster).for_each(|pool| pool.fill("upgradeStrategy", "Rolling"));
}

/// Takes echoes of what [`reveal`] added out of a request, so that stable api-versions never show them.
pub fn forget_cluster(sent: &mut Value, before: &Value) {
    for (path, value) in cluster_defaults() {
        if *sent.at(&path) == value && !before.has(&path) {
            sent.remove(&path);
        }
    }
    if is_blank(sent.at("properties.controlPlanePluginProfiles")) {
        sent.remove("properties.controlPlanePluginProfiles");
    }
}

pub fn forget_pool(sent: &mut Value, before: &Value) {
    if sent.is("upgradeStrategy", "Rolling") && !before.has("upgradeStrategy") {
        sent.remove("upgradeStrategy");
    }
}
