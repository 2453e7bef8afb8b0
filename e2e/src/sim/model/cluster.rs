//! A cluster PUT: what is merged, rewritten and filled in.

use serde_json::{Value, json};

use super::{
    Context, POOLS, addons, cluster_rules, drop_empty, drop_equal, generated, has_managed_identity, network, overlay,
    pool, pool_named, pool_rules, preview, put_pool, region, remove_all, respell, versions,
};
use crate::sim::TENANT_ID;
use crate::sim::json::{Json, is_blank, members, same};
use crate::sim::wire::{Answer, Refusal};

const KUBELET: &str = "properties.identityProfile.kubeletidentity";
const IDENTITIES: &str = "identity.userAssignedIdentities";
/// Ignored in a request, or taken and never returned.
const NOT_STORED: &[&str] = &[
    "id",
    "name",
    "type",
    "eTag",
    "etag",
    "systemData",
    "identity.principalId",
    "identity.tenantId",
    "properties.provisioningState",
    "properties.powerState",
    "properties.maxAgentPools",
    "properties.currentKubernetesVersion",
    "properties.fqdn",
    "properties.privateFQDN",
    "properties.azurePortalFQDN",
    "properties.resourceUID",
    "properties.status",
    "properties.privateLinkResources",
    "properties.oidcIssuerProfile.issuerURL",
    "properties.ingressProfile.webAppRouting.identity",
    "properties.httpProxyConfig.effectiveNoProxy",
    "properties.networkProfile.loadBalancerProfile.effectiveOutboundIPs",
    "properties.networkProfile.natGatewayProfile.effectiveOutboundIPs",
    "properties.servicePrincipalProfile.secret",
    "properties.windowsProfile.adminPassword",
    "properties.aadProfile.serverAppSecret",
];
const CHOSEN_IF_EMPTY: [&str; 4] = [
    "properties.kubernetesVersion",
    "properties.nodeResourceGroup",
    "properties.networkProfile.networkPolicy",
    "properties.networkProfile.networkMode",
];
const ENUMS: &[(&str, &[&str])] = &[
    ("sku.name", &["Base", "Automatic"]),
    ("sku.tier", &["Free", "Standard", "Premium"]),
    ("identity.type", &["SystemAssigned", "UserAssigned", "None"]),
    ("extendedLocation.type", &["edgezone"]),
    ("properties.supportPlan", &["KubernetesOfficial", "AKSLongTermSupport"]),
    ("properties.networkProfile.networkPlugin", &["azure", "kubenet", "none"]),
    ("properties.networkProfile.loadBalancerSku", &["standard", "basic"]),
    ("properties.networkProfile.loadBalancerProfile.backendPoolType", &["nodeIPConfiguration", "nodeIP"]),
];

/// The cluster after the PUT in `context`, as a GET shows it while the operation runs.
pub fn apply(before: Option<&Value>, context: &Context) -> Answer<Value> {
    let Context { call, config, at } = context;
    cluster_rules::check_request(before, context)?;
    let mut cluster = before.cloned().unwrap_or(json!({}));
    let mut sent = call.body.clone();
    sent.remove(POOLS);
    normalise(&mut sent);
    preview::forget_cluster(&mut sent, &cluster);
    clear_displaced(&mut cluster, &mut sent);
    addons::merge(&mut cluster, &mut sent, &config.switches);
    overlay(&mut cluster, sent, &["tags", IDENTITIES], context);
    drop_unechoed(&mut cluster);
    match before {
        Some(before) => cluster_rules::check_change(before, &cluster, context)?,
        None => {
            cluster.fill("properties.kubernetesVersion", format!("1.{}", config.offer.default_minor));
            fill_new(&mut cluster, context);
        }
    }
    fill(&mut cluster);
    generated::name(&mut cluster, before, at);
    cluster_rules::check(before, &cluster)?;
    versions::check_control_plane(before, &cluster, &config.offer)?;
    let listed = call.body.items(POOLS);
    for sent in listed {
        let old = before.and_then(|before| pool_named(before, sent.text("name")));
        if before.is_some() && old.is_none() {
            return Err(Refusal::bad_request(format!(
                "A new agent pool '{}' was introduced. Adding agent pools to an existing cluster is not allowed through managed cluster operations.",
                sent.text("name")
            )));
        }
        let pool = pool::apply(old, sent.clone(), &cluster, context)?;
        put_pool(&mut cluster, pool);
    }
    if !listed.is_empty() && !config.switches.unlisted_pools_kept {
        let kept =
            cluster.items(POOLS).iter().filter(|pool| listed.iter().any(|sent| sent.is("name", pool.text("name"))));
        cluster.set(POOLS, kept.cloned().collect::<Value>());
    }
    pool_rules::check_set(before.unwrap_or(&Value::Null), &cluster)?;
    match before {
        Some(before) => versions::check_upgrade(before, &cluster, listed, config)?,
        None => versions::arrive(&mut cluster, true, &[]),
    }
    Ok(cluster)
}

fn normalise(sent: &mut Value) {
    remove_all(sent, NOT_STORED);
    sent.at_mut("properties.upgradeSettings.overrideSettings.until").into_iter().for_each(super::restamp);
    drop_equal(sent, &CHOSEN_IF_EMPTY.map(|path| (path, json!(""))));
    drop_empty(sent, &["properties.serviceMeshProfile.istio.revisions"]);
    if sent.has("location") {
        sent.set("location", region(sent.text("location")));
    }
    for (path, old, new) in [("sku.name", "Basic", "Base"), ("sku.tier", "Paid", "Standard")] {
        if sent.is(path, old) {
            sent.set(path, new);
        }
    }
    respell(sent, ENUMS);
}

/// Removes what a sent value pushes out, although the request does not mention it.
fn clear_displaced(cluster: &mut Value, sent: &mut Value) {
    if sent.at("properties.autoScalerProfile").as_object().is_some_and(|profile| profile.is_empty()) {
        cluster.remove("properties.autoScalerProfile");
    }
    if sent.has("identity.type") && !same(sent.at("identity.type"), cluster.at("identity.type")) {
        cluster.remove("identity");
    }
    let known: Vec<_> = members(sent.at(IDENTITIES))
        .map(|(id, _)| (id.clone(), cluster.at(IDENTITIES).get(id).cloned().unwrap_or(json!({}))))
        .collect();
    if !known.is_empty() {
        sent.set(IDENTITIES, Value::Object(known.into_iter().collect()));
    }
    let kubelet_id = format!("{KUBELET}.resourceId");
    if sent.has(&kubelet_id) && !same(sent.at(&kubelet_id), cluster.at(&kubelet_id)) {
        cluster.remove(KUBELET);
    }
    if has_managed_identity(cluster) || has_managed_identity(sent) {
        sent.remove("properties.servicePrincipalProfile");
    }
    network::clear_displaced(cluster, sent);
}

fn drop_unechoed(cluster: &mut Value) {
    if cluster.is("properties.serviceMeshProfile.mode", "Disabled") {
        cluster.remove("properties.serviceMeshProfile.istio");
    }
    let gateways = cluster.at_mut("properties.serviceMeshProfile.istio.components.ingressGateways");
    for gateway in gateways.and_then(Value::as_array_mut).into_iter().flatten() {
        drop_equal(gateway, &[("enabled", json!(false))]);
    }
    drop_empty(
        cluster,
        &[
            "tags",
            "properties.addonProfiles",
            "properties.apiServerAccessProfile.authorizedIPRanges",
            "properties.securityProfile.customCATrustCertificates",
        ],
    );
    drop_equal(
        cluster,
        &[
            ("properties.networkProfile.loadBalancerProfile.managedOutboundIPs.countIPv6", json!(0)),
            ("properties.podIdentityProfile.enabled", json!(false)),
            ("properties.apiServerAccessProfile.disableRunCommand", json!(false)),
        ],
    );
}

/// What Azure chooses once, when the cluster is made.
fn fill_new(cluster: &mut Value, context: &Context) {
    fill_automatic(cluster);
    let Context { at, call, .. } = context;
    let node_group = format!("MC_{}_{}_{}", at.group, at.name, cluster.text("location"));
    let with_issuer = versions::control_plane(cluster).is_some_and(|version| version.minor >= 34);
    let automatic = cluster.is("sku.name", "Automatic");
    let properties = cluster.slot("properties");
    if automatic && call.body.items(POOLS).is_empty() {
        properties.fill("hostedSystemProfile.enabled", true);
    }
    if !properties.has("fqdnSubdomain") {
        properties.fill("dnsPrefix", format!("{}-dns", at.name));
    }
    properties.fill("nodeResourceGroup", node_group);
    properties.fill("enableRBAC", true);
    properties.fill("oidcIssuerProfile.enabled", with_issuer);
    properties.fill("hostedSystemProfile.enabled", false);
    properties.set("powerState.code", "Running");
    let asked = call.body.at("properties.networkProfile");
    if (asked.is("networkPlugin", "azure") || asked.is("networkPlugin", "none"))
        && !asked.is("loadBalancerSku", "basic")
    {
        properties.fill("windowsProfile.adminUsername", "azureuser");
    }
    if properties.has("windowsProfile") {
        properties.fill("windowsProfile.enableCSIProxy", true);
    }
    network::fill_new(properties.slot("networkProfile"), call.body.items(POOLS));
}

/// The features that the Automatic SKU turns on.
fn fill_automatic(cluster: &mut Value) {
    if !cluster.is("sku.name", "Automatic") {
        return;
    }
    cluster.set("kind", "Automatic");
    cluster.fill("sku.tier", "Standard");
    let properties = cluster.slot("properties");
    for flag in [
        "aadProfile.managed",
        "aadProfile.enableAzureRBAC",
        "disableLocalAccounts",
        "oidcIssuerProfile.enabled",
        "apiServerAccessProfile.enableVnetIntegration",
        "securityProfile.imageCleaner.enabled",
        "securityProfile.workloadIdentity.enabled",
        "ingressProfile.webAppRouting.enabled",
        "workloadAutoScalerProfile.keda.enabled",
        "workloadAutoScalerProfile.verticalPodAutoscaler.enabled",
        "addonProfiles.azurepolicy.enabled",
        "addonProfiles.azureKeyvaultSecretsProvider.enabled",
    ] {
        properties.fill(flag, true);
    }
    for (path, value) in [
        ("addonProfiles.azureKeyvaultSecretsProvider.config.enableSecretRotation", "true"),
        ("autoUpgradeProfile.upgradeChannel", "stable"),
        ("nodeProvisioningProfile.mode", "Auto"),
        ("nodeResourceGroupProfile.restrictionLevel", "ReadOnly"),
        ("networkProfile.networkDataplane", "cilium"),
        ("networkProfile.outboundType", "managedNATGateway"),
    ] {
        properties.fill(path, value);
    }
}

/// What any write brings in, also to an old cluster.
fn fill(cluster: &mut Value) {
    fill_automatic(cluster);
    cluster.fill("kind", "Base");
    cluster.fill("sku.name", "Base");
    cluster.fill("sku.tier", "Free");
    let properties = cluster.slot("properties");
    for (path, value) in [
        ("maxAgentPools", json!(100)),
        ("supportPlan", json!("KubernetesOfficial")),
        ("autoUpgradeProfile.nodeOSUpgradeChannel", json!("NodeImage")),
        ("storageProfile.diskCSIDriver.enabled", json!(true)),
        ("storageProfile.fileCSIDriver.enabled", json!(true)),
        ("storageProfile.snapshotController.enabled", json!(true)),
        ("securityProfile", json!({})),
        ("workloadAutoScalerProfile", json!({})),
        ("metricsProfile.costAnalysis.enabled", json!(false)),
        ("nodeProvisioningProfile.mode", json!("Manual")),
        ("nodeProvisioningProfile.defaultNodePools", json!("Auto")),
        ("bootstrapProfile.artifactSource", json!("Direct")),
    ] {
        properties.fill(path, value);
    }
    // Each default comes only with the feature in the first column.
    for (feature, path, value) in [
        ("aadProfile", "aadProfile.tenantID", json!(TENANT_ID)),
        ("aadProfile", "aadProfile.adminGroupObjectIDs", Value::Null),
        ("aadProfile", "aadProfile.adminUsers", Value::Null),
        ("apiServerAccessProfile.enableVnetIntegration", "apiServerAccessProfile.enablePrivateCluster", json!(false)),
        ("apiServerAccessProfile.enablePrivateCluster", "apiServerAccessProfile.privateDNSZone", json!("system")),
        (
            "apiServerAccessProfile.enablePrivateCluster",
            "apiServerAccessProfile.enablePrivateClusterPublicFQDN",
            json!(true),
        ),
        ("httpProxyConfig", "httpProxyConfig.enabled", json!(true)),
        ("securityProfile.imageCleaner.enabled", "securityProfile.imageCleaner.intervalHours", json!(168)),
        ("ingressProfile.webAppRouting.enabled", "ingressProfile.webAppRouting.dnsZoneResourceIds", Value::Null),
        (
            "ingressProfile.webAppRouting.enabled",
            "ingressProfile.webAppRouting.nginx.defaultIngressControllerType",
            json!("AnnotationControlled"),
        ),
    ] {
        if !is_blank(properties.at(feature)) {
            properties.fill(path, value);
        }
    }
    if properties.is("serviceMeshProfile.mode", "Istio") {
        properties.fill("serviceMeshProfile.istio.revisions", json!(["asm-1-27"]));
        properties.fill("serviceMeshProfile.istio.components.proxyRedirectionMechanism", "InitContainers");
    }
    if let Some(profile) = properties.get_mut("networkProfile") {
        network::fill(profile);
    }
}
