//! A pool PUT: what is merged, rewritten and filled in.

use serde_json::{Value, json};

use super::{Context, drop_empty, drop_equal, overlay, pool_rules, preview, remove_all, respell, sizes, versions};
use crate::sim::Offer;
use crate::sim::json::Json;
use crate::sim::wire::Answer;

pub const SPOT_LABEL: &str = "kubernetes.azure.com/scalesetpriority";
const SPOT_TAINT: &str = "kubernetes.azure.com/scalesetpriority=spot:NoSchedule";
const READ_ONLY: &[&str] = &[
    "provisioningState",
    "currentOrchestratorVersion",
    "eTag",
    "etag",
    "status",
    "virtualMachineNodesStatus",
    "localDNSProfile.state",
];
const ENUMS: &[(&str, &[&str])] = &[
    ("osType", &["Linux", "Windows"]),
    ("osDiskType", &["Managed", "Ephemeral"]),
    (
        "osSKU",
        &[
            "Ubuntu",
            "Ubuntu2204",
            "Ubuntu2404",
            "AzureLinux",
            "AzureLinux3",
            "Windows2019",
            "Windows2022",
            "Windows2025",
        ],
    ),
    ("scaleSetPriority", &["Regular", "Spot"]),
    ("scaleDownMode", &["Delete", "Deallocate"]),
    ("powerState.code", &["Running", "Stopped"]),
    ("securityProfile.sshAccess", &["LocalUser", "Disabled", "EntraId"]),
];

/// The pool after a PUT of `sent`, which holds its name. `cluster` is the body around it.
pub fn apply(before: Option<&Value>, mut sent: Value, cluster: &Value, context: &Context) -> Answer<Value> {
    let switches = &context.config.switches;
    pool_rules::check_request(before, &sent, switches)?;
    remove_all(&mut sent, READ_ONLY);
    if before.is_none() || !switches.stale_node_image_rolls_back {
        sent.remove("nodeImageVersion");
    }
    drop_equal(
        &mut sent,
        &[
            ("vmSize", json!("")),
            ("orchestratorVersion", json!("")),
            ("nodeImageVersion", json!("")),
            ("osDiskSizeGB", json!(0)),
            ("maxPods", json!(0)),
        ],
    );
    respell(&mut sent, ENUMS);
    let mut pool = before.cloned().unwrap_or(json!({}));
    preview::forget_pool(&mut sent, &pool);
    if switches.omitted_autoscaling_turns_off && pool.on("enableAutoScaling") {
        sent.fill("enableAutoScaling", false);
    }
    if sent["enableAutoScaling"] == false {
        remove_all(&mut pool, &["minCount", "maxCount"]);
    }
    overlay(&mut pool, sent, &["tags", "nodeLabels", "virtualMachinesProfile"], context);
    if let Some(Value::Array(taints)) = pool.get_mut("nodeInitializationTaints") {
        taints.retain(|taint| taint != "");
    }
    drop_empty(&mut pool, &["tags", "nodeLabels", "nodeTaints", "nodeInitializationTaints", "availabilityZones"]);
    if !is_spot(&pool) && before.is_none_or(|before| !before.has("scaleSetPriority")) {
        remove_all(&mut pool, &["scaleSetPriority", "scaleSetEvictionPolicy", "spotMaxPrice"]);
    }
    match before {
        Some(before) => pool_rules::check_change(before, &pool, cluster, context)?,
        None => fill_new(&mut pool, cluster, &context.config.offer),
    }
    versions::check_pool(before, &pool, cluster, &context.config.offer)?;
    // A migration from an availability set pins the version to its patch.
    if before.is_some_and(|before| before.is("type", "AvailabilitySet")) && pool.is("type", "VirtualMachines") {
        pool.set("orchestratorVersion", pool["currentOrchestratorVersion"].clone());
    }
    fill(&mut pool, switches.spot_markers_shown);
    pool_rules::check(before, &pool, cluster)?;
    Ok(pool)
}

pub fn is_spot(pool: &Value) -> bool {
    pool.is("scaleSetPriority", "Spot")
}

pub fn is_stopped(pool: &Value) -> bool {
    pool.is("powerState.code", "Stopped")
}

/// The sizes and counts of a VirtualMachines pool.
fn machines(pool: &Value) -> Vec<(&str, u64)> {
    let scale = pool.at("virtualMachinesProfile.scale");
    // Early previews had one autoscale entry instead of a list.
    let autoscale =
        scale.get("autoscale").filter(|entry| entry.is_object()).into_iter().chain(scale.items("autoscale"));
    let entries = scale.items("manual").iter().chain(autoscale);
    entries
        .map(|entry| (entry.text("size"), entry.number("count").or(entry.number("minCount")).unwrap_or_default()))
        .collect()
}

/// The nodes that the body asks to have running.
pub fn wanted_nodes(pool: &Value) -> u64 {
    match machines(pool) {
        _ if is_stopped(pool) => 0,
        machines if machines.is_empty() => pool.number("count").unwrap_or_default(),
        machines => machines.iter().map(|(_, count)| count).sum(),
    }
}

/// A stopped pool reports no nodes, and goes back to its old count on a start.
pub fn follow_power_state(pool: &mut Value, parked: &mut Option<u64>, report_zero: bool) {
    let Some(count) = pool.number("count") else { return };
    if !is_stopped(pool) {
        let least = pool.number("minCount").unwrap_or(pool.is("mode", "System").into());
        pool.set("count", parked.take().unwrap_or(count.max(least)));
    } else if report_zero {
        parked.get_or_insert(count);
        pool.set("count", 0);
    }
}

pub fn latest_image(pool: &Value, offer: &Offer) -> String {
    let arm = if sizes::find(pool.text("vmSize")).is_some_and(|size| size.arm) { "arm64" } else { "" };
    let fips = if pool.on("enableFIPS") { "fips" } else { "" };
    let family = match pool.text("osSKU") {
        sku if pool.is("osType", "Windows") => format!("AKSWindows-{}-containerd", sku.trim_start_matches("Windows")),
        "AzureLinux" | "AzureLinux3" | "CBLMariner" => format!("AKSAzureLinux-V3gen2{arm}{fips}"),
        "Ubuntu2404" => format!("AKSUbuntu-2404gen2{arm}{fips}containerd"),
        _ => format!("AKSUbuntu-2204gen2{arm}{fips}containerd"),
    };
    format!("{family}-{}", offer.node_image)
}

/// What Azure chooses once, when the pool is made.
fn fill_new(pool: &mut Value, cluster: &Value, offer: &Offer) {
    pool.fill("mode", "User");
    pool.fill("powerState.code", "Running");
    if pool.is("mode", "Machines") {
        // Its machines are resources of their own, so the pool keeps no settings.
        *pool = json!({"name": pool["name"], "mode": "Machines", "type": "VirtualMachines", "powerState": pool["powerState"]});
        return;
    }
    if pool.is("mode", "ManagedSystem") {
        pool.set("type", "VirtualMachines");
        pool.fill("count", 1);
    }
    if cluster.is("sku.name", "Automatic") {
        pool.fill("osSKU", "AzureLinux");
    }
    pool.fill("type", "VirtualMachineScaleSets");
    if !pool.has("virtualMachinesProfile") {
        pool.fill("vmSize", "Standard_D4ds_v5");
        pool.fill("count", pool.number("minCount").unwrap_or(3).max(pool.is("mode", "System").into()));
    }
    let size = sizes::find(machines(pool).first().map_or(pool.text("vmSize"), |(size, _)| size));
    let (cores, local_disk) = size.map_or((2, 0), |size| (size.cores, size.local_disk));
    let ephemeral = local_disk >= pool.number("osDiskSizeGB").unwrap_or(128);
    pool.fill("osDiskType", if ephemeral { "Ephemeral" } else { "Managed" });
    let disk = match cores {
        _ if pool.is("osDiskType", "Ephemeral") && local_disk > 0 => local_disk.min(2040),
        ..8 => 128,
        8..16 => 256,
        16..64 => 512,
        _ => 1024,
    };
    pool.fill("osDiskSizeGB", disk);
    pool.fill("kubeletDiskType", "OS");
    pool.fill("osType", "Linux");
    let windows = pool.is("osType", "Windows");
    pool.fill("osSKU", if windows { "Windows2022" } else { "Ubuntu" });
    let network = cluster.at("properties.networkProfile");
    let max_pods = match network.text("networkPlugin") {
        "azure" if network.is("networkPluginMode", "overlay") => 250,
        "azure" if !pool.has("podSubnetID") => 30,
        "none" => 250,
        _ => 110,
    };
    pool.fill("maxPods", max_pods);
    for flag in ["enableAutoScaling", "enableFIPS", "enableNodePublicIP"] {
        pool.fill(flag, false);
    }
    let control_plane = versions::control_plane(cluster);
    if cluster.has("properties.kubernetesVersion") {
        pool.fill("orchestratorVersion", cluster.text("properties.kubernetesVersion"));
    }
    if let Some(version) = versions::of_pool(pool, control_plane) {
        pool.set("currentOrchestratorVersion", version.to_string());
    }
    pool.set("nodeImageVersion", latest_image(pool, offer));
    pool.fill("securityProfile.sshAccess", "LocalUser");
    if cluster.is("sku.name", "Automatic") {
        pool.set("securityProfile.sshAccess", "Disabled");
    }
    if is_spot(pool) {
        pool.fill("scaleSetEvictionPolicy", "Delete");
        pool.fill("spotMaxPrice", -1);
    }
}

/// What any write brings in, also to an old pool.
fn fill(pool: &mut Value, spot_markers: bool) {
    if pool.is("mode", "Machines") {
        return;
    }
    pool.fill("scaleDownMode", "Delete");
    pool.fill("securityProfile.enableVTPM", false);
    pool.fill("securityProfile.enableSecureBoot", false);
    if !is_spot(pool) {
        pool.fill("upgradeSettings.maxSurge", "10%");
        pool.fill("upgradeSettings.maxUnavailable", "0");
    } else if spot_markers {
        pool.fill("nodeLabels", json!({}));
        pool["nodeLabels"][SPOT_LABEL] = "spot".into();
        let others = pool.items("nodeTaints").iter().filter(|taint| *taint != SPOT_TAINT);
        pool.set("nodeTaints", others.cloned().chain([SPOT_TAINT.into()]).collect::<Value>());
    }
    if pool.is("type", "VirtualMachines") {
        let manual = json!([{"size": pool["vmSize"], "count": pool["count"]}]);
        pool.fill("virtualMachinesProfile", json!({"scale": {"manual": manual}}));
        let status: Value = machines(pool)
            .iter()
            .map(|(size, count)| json!({"size": sizes::find(size).map_or(*size, |size| &size.name), "count": count}))
            .collect();
        pool.set("virtualMachineNodesStatus", status);
        pool.set("count", Value::Null);
        pool.set("vmSize", "");
    }
    if let Some(dns) = pool.get_mut("localDNSProfile") {
        fill_local_dns(dns);
    }
}

fn fill_local_dns(dns: &mut Value) {
    let required = dns.is("mode", "Required");
    dns.set("state", if required { "Enabled" } else { "Disabled" });
    if !required {
        return;
    }
    let zone = |protocol: &str, destination: &str| {
        json!({
            "queryLogging": "Error", "protocol": protocol, "forwardDestination": destination, "forwardPolicy": "Sequential", "maxConcurrent": 1000,
            "cacheDurationInSeconds": 3600, "serveStaleDurationInSeconds": 3600, "serveStale": "Immediate",
        })
    };
    for (overrides, destination) in [("vnetDNSOverrides", "VnetDNS"), ("kubeDNSOverrides", "ClusterCoreDNS")] {
        dns.fill(
            overrides,
            json!({".": zone("PreferUDP", destination), "cluster.local": zone("ForceTCP", "ClusterCoreDNS")}),
        );
    }
}
