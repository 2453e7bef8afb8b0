//! What AKS refuses of a cluster, and which changes reach its nodes.

use serde_json::Value;

use super::{
    Context, POOLS, allow_change, changed, check_tags, has_managed_identity, network, region, require_one_of,
    require_type, require_unchanged,
};
use crate::sim::json::{Json, is_blank, members};
use crate::sim::wire::{Answer, Refusal, require};

const SSH_KEYS: &str = "properties.linuxProfile.ssh.publicKeys";
/// Under `properties`, as are the lists below.
const ROLLING: &[&str] = &[
    "networkProfile.networkPluginMode",
    "networkProfile.advancedNetworking.performance.accelerationMode",
    "apiServerAccessProfile.enableVnetIntegration",
    "httpProxyConfig.httpProxy",
    "httpProxyConfig.httpsProxy",
    "httpProxyConfig.noProxy",
    "httpProxyConfig.trustedCa",
    "securityProfile.customCATrustCertificates",
];
/// These roll nodes too, but not when Azure merely fills in their default.
const ROLLING_ONCE_SET: &[&str] = &[
    "networkProfile.networkPolicy",
    "networkProfile.networkDataplane",
    "networkProfile.ipFamilies",
    "apiServerAccessProfile.privateDNSZone",
    "identityProfile.kubeletidentity.resourceId",
    "httpProxyConfig.enabled",
];
const APPLIED_BY_REIMAGE: &[&str] =
    &["bootstrapProfile.artifactSource", "bootstrapProfile.containerRegistryId", "networkProfile.outboundType"];
const ONE_WAY: &[&str] =
    &["oidcIssuerProfile.enabled", "aadProfile.managed", "apiServerAccessProfile.enableVnetIntegration"];

/// Whether a change to the cluster reimages this pool's nodes.
pub fn rolls(before: &Value, after: &Value, pool: &Value) -> bool {
    let (before, after) = (&before["properties"], &after["properties"]);
    let unmanaged = |properties: &Value| properties.is("autoUpgradeProfile.nodeOSUpgradeChannel", "Unmanaged");
    ROLLING
        .iter()
        .chain(ROLLING_ONCE_SET.iter().filter(|path| before.has(path)))
        .any(|path| changed(before, after, path))
        || unmanaged(before) != unmanaged(after)
        || (pool.is("osType", "Windows") && changed(before, after, "windowsProfile.gmsaProfile"))
}

/// Whether a change reaches this pool's nodes only at their next reimage.
pub fn outdates_nodes(before: &Value, after: &Value, pool: &Value) -> bool {
    let (old, new) = (&before["properties"], &after["properties"]);
    (ssh_key_changed(before, after) && !pool.is("osType", "Windows"))
        || APPLIED_BY_REIMAGE.iter().any(|path| old.has(path) && changed(old, new, path))
}

/// Keys are stored and compared byte for byte.
pub fn ssh_key_changed(before: &Value, after: &Value) -> bool {
    before.items(SSH_KEYS) != after.items(SSH_KEYS)
}

/// Judges the request as it was sent.
pub fn check_request(before: Option<&Value>, Context { at, call, config }: &Context) -> Answer<()> {
    let sent = &call.body;
    require_type(sent, &["location", "properties.kubernetesVersion", "properties.dnsPrefix"], Value::is_string)?;
    require_type(
        sent,
        &["tags", "sku", "identity", "properties.addonProfiles", "properties.networkProfile"],
        Value::is_object,
    )?;
    require_type(sent, &["properties.enableRBAC", "properties.disableLocalAccounts"], Value::is_boolean)?;
    require_type(sent, &[POOLS], |pools| pools.as_array().is_some_and(|pools| pools.iter().all(Value::is_object)))?;
    let location = before.map_or("", |before| before.text("location"));
    if !sent.has("location") && (before.is_none() || !location.is_empty()) {
        return Err(Refusal::arm(400, "LocationRequired", "The location property is required for this definition."));
    }
    if !location.is_empty() && region(location) != region(sent.text("location")) {
        return Err(Refusal::arm(
            409,
            "InvalidResourceLocation",
            format!("The resource '{}' already exists in location '{location}'.", at.name),
        ));
    }
    network::check_request(sent)?;
    if config.switches.echoed_identities_refused {
        let addon = members(sent.at("properties.addonProfiles")).any(|(_, addon)| addon.has("identity"));
        let assigned = members(sent.at("identity.userAssignedIdentities")).any(|(_, identity)| !is_blank(identity));
        require(!addon && !assigned, "identity", "the ids of an identity are read-only")?;
    }
    if before.is_some() {
        return Ok(());
    }
    let name = &at.name;
    let well_formed = name.len() <= 63
        && name.trim_matches(['-', '_']) == name
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    require(
        well_formed,
        "resourceName",
        "it has up to 63 letters, digits, hyphens and underscores, with a letter or digit at each end",
    )?;
    let principal = sent.at("properties.servicePrincipalProfile");
    require(
        has_managed_identity(sent) || (principal.has("clientId") && principal.has("secret")),
        "servicePrincipalProfile",
        "a managed identity, or a service principal with its secret, is required",
    )
}

/// Judges the step from one body to the next.
pub fn check_change(before: &Value, after: &Value, Context { call, config, .. }: &Context) -> Answer<()> {
    require_unchanged(before, after, &[], &["extendedLocation"])?;
    allow_change(before, after, "identity.type", has_managed_identity(after) || !has_managed_identity(before))?;
    network::check_change(before, after)?;
    if ssh_key_changed(before, after) && !call.is_preview() && !config.switches.stable_api_changes_ssh_key {
        let message =
            "Changing property 'linuxProfile.ssh.publicKeys.keyData' is only allowed in preview API versions.".into();
        return Err(Refusal { message, ..Refusal::immutable("linuxProfile.ssh.publicKeys.keyData") });
    }
    let (before, after) = (&before["properties"], &after["properties"]);
    let filled = [
        "dnsPrefix",
        "nodeResourceGroup",
        "enableRBAC",
        "linuxProfile.adminUsername",
        "servicePrincipalProfile.clientId",
    ];
    require_unchanged(
        before,
        after,
        &filled,
        &["fqdnSubdomain", "diskEncryptionSetID", "windowsProfile.adminUsername"],
    )?;
    let allow = |path, allowed| allow_change(before, after, path, allowed);
    ONE_WAY.iter().try_for_each(|path| allow(path, after.on(path)))?;
    allow("apiServerAccessProfile.enablePrivateCluster", after.on("apiServerAccessProfile.enableVnetIntegration"))?;
    let zone = "apiServerAccessProfile.privateDNSZone";
    allow(zone, !before.has(zone) || after.is(zone, "none"))
}

/// Judges the resulting cluster. Whatever was already so is let through, as loaded bodies may be odd.
pub fn check(before: Option<&Value>, cluster: &Value) -> Answer<()> {
    check_tags(&cluster["tags"])?;
    require_one_of(cluster, "sku.tier", &["Free", "Standard", "Premium"])?;
    let known = before.map(broken_rules).unwrap_or_default();
    match broken_rules(cluster).into_iter().find(|rule| !known.contains(rule)) {
        Some((target, why)) => Err(Refusal::invalid(target, why)),
        None if before.is_none() => {
            let kubelet = cluster.text("properties.identityProfile.kubeletidentity.resourceId").to_lowercase();
            let node_group = format!("/{}/", cluster.text("properties.nodeResourceGroup").to_lowercase());
            let usable =
                kubelet.is_empty() || (cluster.is("identity.type", "UserAssigned") && !kubelet.contains(&node_group));
            require(
                usable,
                "identityProfile",
                "a kubelet identity must exist already, and needs a user-assigned identity on the cluster",
            )
        }
        None => Ok(()),
    }
}

fn broken_rules(cluster: &Value) -> Vec<(&'static str, &'static str)> {
    let properties = &cluster["properties"];
    let (access, network) = (&properties["apiServerAccessProfile"], &properties["networkProfile"]);
    let ranges = access.items("authorizedIPRanges").len();
    let rules = [
        (
            properties.is("supportPlan", "AKSLongTermSupport") && !cluster.is("sku.tier", "Premium"),
            "supportPlan",
            "long-term support needs the Premium tier",
        ),
        (
            properties.on("metricsProfile.costAnalysis.enabled") && cluster.is("sku.tier", "Free"),
            "metricsProfile.costAnalysis",
            "it needs the Standard or Premium tier",
        ),
        (
            properties.on("disableLocalAccounts") && !properties.has("aadProfile"),
            "disableLocalAccounts",
            "it needs Entra ID integration",
        ),
        (
            properties.on("securityProfile.workloadIdentity.enabled") && !properties.on("oidcIssuerProfile.enabled"),
            "securityProfile.workloadIdentity",
            "it needs the OIDC issuer",
        ),
        (
            ranges > 200 || (ranges > 0 && access.on("enablePrivateCluster")),
            "apiServerAccessProfile.authorizedIPRanges",
            "there may be 200 at most, and none on a private cluster",
        ),
        (cluster.items(SSH_KEYS).len() > 1, "linuxProfile.ssh.publicKeys", "there may be one key at most"),
        (
            properties.has("linuxProfile") && !properties.has("linuxProfile.adminUsername"),
            "linuxProfile.adminUsername",
            "it is required",
        ),
        (
            cluster.is("identity.type", "UserAssigned")
                && members(cluster.at("identity.userAssignedIdentities")).count() != 1,
            "identity.userAssignedIdentities",
            "exactly one identity is required",
        ),
        (
            network.is("networkDataplane", "cilium") && network.is("networkPlugin", "kubenet"),
            "networkProfile.networkDataplane",
            "Cilium needs Azure CNI",
        ),
        (
            network.is("networkPolicy", "cilium") && !network.is("networkDataplane", "cilium"),
            "networkProfile.networkPolicy",
            "Cilium policies need the Cilium dataplane",
        ),
    ];
    rules.into_iter().filter(|(broken, ..)| *broken).map(|(_, target, why)| (target, why)).collect()
}
