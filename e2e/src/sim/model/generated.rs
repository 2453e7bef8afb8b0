//! The names, identities and addresses that Azure makes up for a cluster.

use serde_json::{Value, json};

use super::{POOLS, has_managed_identity};
use crate::sim::TENANT_ID;
use crate::sim::json::{Json, guid, members, random_hex};
use crate::sim::world::Address;

const ADDONS_WITH_IDENTITY: [&str; 6] = [
    "azurepolicy",
    "azurekeyvaultsecretsprovider",
    "ingressapplicationgateway",
    "aciconnectorlinux",
    "httpapplicationrouting",
    "omsagent",
];

/// What the answer to the PUT already holds.
pub fn name(cluster: &mut Value, before: Option<&Value>, at: &Address) {
    cluster.fill("id", at.cluster_id());
    cluster.fill("name", at.name.as_str());
    cluster.fill("type", "Microsoft.ContainerService/ManagedClusters");
    if cluster.is("identity.type", "SystemAssigned") {
        cluster.fill("identity.principalId", guid());
        cluster.fill("identity.tenantId", TENANT_ID);
    }
    for identity in cluster
        .at_mut("identity.userAssignedIdentities")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|map| map.values_mut())
    {
        identity.fill("clientId", guid());
        identity.fill("principalId", guid());
    }
    if has_managed_identity(cluster) && !before.is_some_and(has_managed_identity) {
        cluster.set("properties.servicePrincipalProfile", json!({"clientId": "msi"}));
    }
    let location = cluster.text("location").to_owned();
    let properties = cluster.slot("properties");
    if properties.on("oidcIssuerProfile.enabled") {
        properties.fill(
            "oidcIssuerProfile.issuerURL",
            format!("https://{location}.oic.prod-aks.azure.com/{TENANT_ID}/{}/", guid()),
        );
    }
    let host =
        format!("{}-{}", properties["dnsPrefix"].as_str().unwrap_or(properties.text("fqdnSubdomain")), random_hex(8));
    if properties.on("apiServerAccessProfile.enablePrivateCluster") {
        properties.fill("privateFQDN", format!("{host}.{}.privatelink.{location}.azmk8s.io", guid()));
    }
    if before.is_none() {
        properties.set("fqdn", format!("{host}.hcp.{location}.azmk8s.io"));
        properties.set("azurePortalFQDN", format!("{host}.portal.hcp.{location}.azmk8s.io"));
        properties.set("resourceUID", random_hex(24));
    }
    if properties.has("httpProxyConfig") {
        let own = ["fqdn", "networkProfile.podCidr", "networkProfile.serviceCidr"].map(|path| properties.text(path));
        let fixed = ["localhost", "127.0.0.1", "konnectivity", "168.63.129.16", "169.254.169.254"];
        let asked = properties.items("httpProxyConfig.noProxy").iter().filter_map(Value::as_str);
        let hosts: std::collections::BTreeSet<_> =
            asked.chain(own).chain(fixed).filter(|host| !host.is_empty()).collect();
        properties.set("httpProxyConfig.effectiveNoProxy", json!(hosts));
    }
}

/// What appears only once an operation has succeeded: on a pool, or on the `whole` cluster.
pub fn complete(cluster: &mut Value, at: &Address, whole: bool) {
    if cluster.items(POOLS).iter().any(|pool| pool.on("enableAutoScaling"))
        || cluster.has("properties.autoScalerProfile")
    {
        let profile = cluster.slot("properties.autoScalerProfile");
        members(&autoscaler_defaults()).for_each(|(key, value)| profile.fill(key, value.clone()));
    }
    if !whole {
        return;
    }
    let managed = has_managed_identity(cluster);
    let properties = cluster.slot("properties");
    let providers =
        format!("/subscriptions/{}/resourcegroups/{}/providers", at.subscription, properties.text("nodeResourceGroup"));
    let identify = |identity: &mut Value, name: String| {
        identity.fill("resourceId", format!("{providers}/Microsoft.ManagedIdentity/userAssignedIdentities/{name}"));
        identity.fill("clientId", guid());
        identity.fill("objectId", guid());
    };
    if managed {
        identify(properties.slot("identityProfile.kubeletidentity"), format!("{}-agentpool", at.name));
        if properties.on("ingressProfile.webAppRouting.enabled") {
            identify(properties.slot("ingressProfile.webAppRouting.identity"), format!("webapprouting-{}", at.name));
        }
        for (key, addon) in properties.get_mut("addonProfiles").and_then(Value::as_object_mut).into_iter().flatten() {
            let key = key.to_lowercase();
            if addon.on("enabled")
                && ADDONS_WITH_IDENTITY.contains(&key.as_str())
                && !addon.is("config.useAADAuth", "true")
            {
                identify(addon.slot("identity"), format!("{key}-{}", at.name));
            }
        }
    }
    for (profile, counter) in [
        ("networkProfile.loadBalancerProfile", "managedOutboundIPs.count"),
        ("networkProfile.natGatewayProfile", "managedOutboundIPProfile.count"),
    ] {
        let Some(profile) = properties.at_mut(profile) else { continue };
        let mut addresses =
            [profile.items("outboundIPs.publicIPs"), profile.items("outboundIPPrefixes.publicIPPrefixes")].concat();
        if let Some(count) = profile.number(counter) {
            addresses = profile.items("effectiveOutboundIPs").to_vec();
            addresses.resize_with(
                count.min(100) as usize,
                || json!({"id": format!("{providers}/Microsoft.Network/publicIPAddresses/{}", guid())}),
            );
        }
        if !addresses.is_empty() {
            profile.set("effectiveOutboundIPs", addresses);
        }
    }
}

fn autoscaler_defaults() -> Value {
    json!({
        "balance-similar-node-groups": "false",
        "daemonset-eviction-for-empty-nodes": false,
        "daemonset-eviction-for-occupied-nodes": true,
        "expander": "random",
        "ignore-daemonsets-utilization": false,
        "max-empty-bulk-delete": "10",
        "max-graceful-termination-sec": "600",
        "max-node-provision-time": "15m",
        "max-total-unready-percentage": "45",
        "new-pod-scale-up-delay": "0s",
        "ok-total-unready-count": "3",
        "scale-down-delay-after-add": "10m",
        "scale-down-delay-after-delete": "10s",
        "scale-down-delay-after-failure": "3m",
        "scale-down-unneeded-time": "10m",
        "scale-down-unready-time": "20m",
        "scale-down-utilization-threshold": "0.5",
        "scan-interval": "10s",
        "skip-nodes-with-local-storage": "false",
        "skip-nodes-with-system-pods": "true",
    })
}
