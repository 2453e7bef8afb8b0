//! What AKS refuses of a pool, and which changes reach its nodes.

use serde_json::Value;

use super::pool::{SPOT_LABEL, is_spot, is_stopped};
use super::{
    Context, POOLS, allow_change, changed, check_tags, require_one_of, require_type, require_unchanged, sizes, versions,
};
use crate::sim::Switches;
use crate::sim::json::{Json, members};
use crate::sim::wire::{Answer, Refusal, require};

const FIXED_AND_FILLED: &[&str] = &["osDiskSizeGB", "osDiskType", "kubeletDiskType", "maxPods", "osType"];
const FIXED: &[&str] = &[
    "vnetSubnetID",
    "podSubnetID",
    "podIPAllocationMode",
    "messageOfTheDay",
    "availabilityZones",
    "enableNodePublicIP",
    "nodePublicIPPrefixID",
    "scaleSetPriority",
    "scaleSetEvictionPolicy",
    "spotMaxPrice",
    "proximityPlacementGroupID",
    "kubeletConfig",
    "linuxOSConfig",
    "enableEncryptionAtHost",
    "enableUltraSSD",
    "gpuInstanceProfile",
    "capacityReservationGroupID",
    "hostGroupID",
    "networkProfile.nodePublicIPTags",
    "windowsProfile.disableOutboundNat",
    "gpuProfile.nvidia.managementMode",
];
const ROLLING: &[&str] = &[
    "vmSize",
    "osSKU",
    "enableFIPS",
    "securityProfile.enableVTPM",
    "securityProfile.enableSecureBoot",
    "artifactStreamingProfile.enabled",
    "localDNSProfile",
    "nodeImageVersion",
];
/// The first api-version that resizes a pool in place.
const RESIZE_PREVIEW: &str = "2026-01-02-preview";

/// Whether a change other than of version reimages the pool's nodes.
pub fn rolls(before: &Value, after: &Value) -> bool {
    ROLLING.iter().any(|path| changed(before, after, path))
}

pub fn rolls_back(before: &Value, after: &Value) -> bool {
    changed(before, after, "nodeImageVersion")
}

/// Whether a change reaches the nodes only at their next reimage.
pub fn outdates_nodes(before: &Value, after: &Value) -> bool {
    let access = |pool: &Value| pool.at("securityProfile.sshAccess").as_str().unwrap_or("LocalUser").to_owned();
    access(before) != access(after)
}

/// Judges the request as it was sent.
pub fn check_request(before: Option<&Value>, sent: &Value, switches: &Switches) -> Answer<()> {
    require_type(sent, &["count", "minCount", "maxCount", "maxPods", "osDiskSizeGB"], Value::is_u64)?;
    require_type(sent, &["enableAutoScaling", "enableFIPS", "enableNodePublicIP"], Value::is_boolean)?;
    require_type(
        sent,
        &["vmSize", "orchestratorVersion", "upgradeSettings.maxSurge", "upgradeSettings.maxUnavailable"],
        Value::is_string,
    )?;
    require_type(sent, &["nodeTaints", "availabilityZones"], Value::is_array)?;
    require_type(sent, &["tags", "nodeLabels"], Value::is_object)?;
    require_one_of(sent, "mode", &["System", "User", "Gateway", "ManagedSystem", "Machines"])?;
    let Some(before) = before else { return Ok(()) };
    let turned_on = sent.on("enableAutoScaling") && !before.on("enableAutoScaling");
    require(
        !(switches.autoscaling_needs_count && turned_on) || sent.has("count"),
        "agentPoolProfile.count",
        "it is required when autoscaling is turned on",
    )?;
    if switches.regular_priority_refused && sent.has("scaleSetPriority") && !before.has("scaleSetPriority") {
        return Err(Refusal::immutable("scaleSetPriority"));
    }
    Ok(())
}

/// Judges the step from one body to the next.
pub fn check_change(before: &Value, after: &Value, cluster: &Value, context: &Context) -> Answer<()> {
    let (switches, call) = (&context.config.switches, context.call);
    require_unchanged(before, after, FIXED_AND_FILLED, FIXED)?;
    let allow = |path, allowed| allow_change(before, after, path, allowed);
    let linux = !before.is("osType", "Windows");
    let migrates = before.is("type", "AvailabilitySet") && after.is("type", "VirtualMachines");
    let resizes = switches.stable_api_resizes_pools || (call.is_preview() && call.api_version() >= RESIZE_PREVIEW);
    let scaled = changed(before, after, "count");
    let arm = |pool: &Value| sizes::find(pool.text("vmSize")).map(|size| size.arm);
    allow(
        "vmSize",
        !before.has("vmSize")
            || migrates
            || before.is("type", "VirtualMachines")
            || (resizes && !scaled && arm(before) == arm(after)),
    )?;
    allow("type", !before.has("type") || migrates)?;
    allow("osSKU", !before.has("osSKU") || (linux && !after.text("osSKU").starts_with("Windows")))?;
    allow("enableFIPS", linux)?;
    allow("mode", !before.is("mode", "Gateway") && !after.is("mode", "Gateway"))?;
    let top = versions::control_plane(cluster);
    if scaled && !switches.scale_with_upgrade_allowed && versions::of_pool(before, top) != versions::of_pool(after, top)
    {
        return Err(Refusal::aks(
            400,
            "OperationNotAllowed",
            "A node pool cannot be scaled and upgraded in the same request.",
        ));
    }
    if is_stopped(after) && !is_stopped(before) {
        require(!after.is("mode", "System"), "powerState", "a System pool cannot be stopped")?;
        require(
            !cluster.is("properties.nodeProvisioningProfile.mode", "Auto"),
            "powerState",
            "pools cannot be stopped under node auto-provisioning",
        )?;
    }
    require(
        !(scaled && is_stopped(before) && is_stopped(after)),
        "agentPoolProfile.count",
        "a stopped pool cannot be scaled",
    )
}

/// Judges the resulting pool. Whatever was already so is let through, as loaded bodies may be odd.
pub fn check(before: Option<&Value>, pool: &Value, cluster: &Value) -> Answer<()> {
    let touched = |paths: &[&str]| before.is_none_or(|before| paths.iter().any(|path| changed(before, pool, path)));
    let rule = |paths: &[&str], holds: bool, why: &str| {
        require(holds || !touched(paths), &format!("agentPoolProfile.{}", paths[0]), why)
    };
    let (name, windows, system) = (pool.text("name"), pool.is("osType", "Windows"), pool.is("mode", "System"));
    let well_formed = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    rule(
        &["name"],
        well_formed && name.len() <= if windows { 6 } else { 12 },
        "it must be lower-case letters and digits, start with a letter, and have 12 characters at most (6 on Windows)",
    )?;
    require_one_of(pool, "osType", &["Linux", "Windows"])?;
    require_one_of(pool, "scaleDownMode", &["Delete", "Deallocate"])?;
    let network = cluster.at("properties.networkProfile");
    rule(
        &["osType"],
        !windows
            || network.is_null()
            || (cluster.has("properties.windowsProfile") && !network.is("networkPlugin", "kubenet")),
        "Windows pools need Azure CNI and a windowsProfile on the cluster",
    )?;
    rule(&["mode"], !(system && (windows || is_spot(pool))), "a System pool must be Linux and not Spot")?;
    let location = cluster.text("location");
    if touched(&["vmSize"]) && !pool.text("vmSize").is_empty() && sizes::find(pool.text("vmSize")).is_none() {
        return Err(sizes::not_offered(pool.text("vmSize"), location));
    }
    if touched(&["availabilityZones"])
        && !pool
            .items("availabilityZones")
            .iter()
            .all(|zone| sizes::zones(location).iter().any(|offered| zone == offered))
    {
        let message = format!(
            "The zones of pool '{name}' are not supported. The supported zones for location '{location}' are '{}'.",
            sizes::zones(location).join(",")
        );
        return Err(Refusal::aks(400, "AvailabilityZoneNotSupported", message));
    }
    let least = u64::from(system);
    let (count, min, max) = (pool.number("count"), pool.number("minCount"), pool.number("maxCount"));
    rule(
        &["count", "mode"],
        count.is_none_or(|count| (least..=1000).contains(&count)),
        "it must be from 0 to 1000, and at least 1 on a System pool",
    )?;
    let bounds_fit = match (pool.on("enableAutoScaling"), min, max) {
        (true, Some(min), Some(max)) => {
            least <= min
                && min <= max
                && max <= 1000
                && (before.is_some() || count.is_none_or(|count| (min..=max).contains(&count)))
        }
        (true, ..) => pool.is("type", "VirtualMachines"),
        (false, ..) => min.is_none() && max.is_none(),
    };
    rule(
        &["minCount", "maxCount", "enableAutoScaling", "mode"],
        bounds_fit,
        "minCount and maxCount are required with autoscaling, must enclose a new pool's count, and must be absent without it",
    )?;
    rule(
        &["maxPods", "mode"],
        pool.number("maxPods").is_none_or(|pods| (if system { 30 } else { 10 }..=250).contains(&pods)),
        "it must be from 10 to 250, and at least 30 on a System pool",
    )?;
    let nonzero = |path: &str| !matches!(pool.text(path), "" | "0" | "0%");
    let (surge, unavailable) = ("upgradeSettings.maxSurge", "upgradeSettings.maxUnavailable");
    rule(&[unavailable, "mode"], !(system && nonzero(unavailable)), "it cannot be set on a System pool")?;
    let settings_fit = if is_spot(pool) {
        !nonzero(surge) && !nonzero(unavailable)
    } else {
        !pool.has(surge) || nonzero(surge) || nonzero(unavailable)
    };
    rule(
        &[surge, unavailable],
        settings_fit,
        "Spot pools take neither maxSurge nor maxUnavailable, and other pools need one above zero",
    )?;
    let reserved = |key: &String| {
        key.starts_with("kubernetes.azure.com/")
            && !(key == SPOT_LABEL && is_spot(pool))
            && before.is_none_or(|before| before["nodeLabels"][key].is_null())
    };
    rule(
        &["nodeLabels"],
        !members(&pool["nodeLabels"]).any(|(key, value)| reserved(key) || !value.is_string()),
        "values must be strings, and the prefix kubernetes.azure.com is reserved",
    )?;
    let taints = || pool.items("nodeTaints").iter().map(|taint| taint.as_str().unwrap_or_default());
    rule(
        &["nodeTaints"],
        taints().all(|taint| {
            [":NoSchedule", ":PreferNoSchedule", ":NoExecute"].iter().any(|effect| taint.ends_with(effect))
        }),
        "a taint is key=value:effect",
    )?;
    if system
        && touched(&["nodeTaints", "mode"])
        && taints().any(|taint| !taint.starts_with("CriticalAddonsOnly") && !taint.ends_with(":PreferNoSchedule"))
    {
        let message = "Placing custom taints on system pool is not supported (except 'CriticalAddonsOnly' taint or taint effect is 'PreferNoSchedule').";
        return Err(Refusal::aks(400, "SystemPoolHasRestrictedTaint", message));
    }
    check_tags(&pool["tags"])
}

/// Judges a cluster's pools together. `before` is null for a new cluster.
pub fn check_set(before: &Value, after: &Value) -> Answer<()> {
    let has_system = |cluster: &Value| {
        cluster.on("properties.hostedSystemProfile.enabled")
            || cluster.items(POOLS).iter().any(|pool| pool.text("mode").ends_with("System"))
    };
    if !has_system(after) && (before.is_null() || has_system(before)) {
        return Err(Refusal::aks(400, "MustDefineAtLeastOneSystemPool", "Must define at least one system pool."));
    }
    require(after.items(POOLS).len() <= 100, "agentPoolProfiles", "a cluster has 100 pools at most")
}
