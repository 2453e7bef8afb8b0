//! `addonProfiles`, and the newer field that mirrors the monitoring addon.

use serde_json::{Value, json};

use crate::sim::Switches;
use crate::sim::json::{Json, key_like, members, same};

const ADDONS: &str = "properties.addonProfiles";
const INSIGHTS: &str = "properties.azureMonitorProfile.containerInsights";

/// Moves the request's addons into the cluster. An addon keeps the spelling that it was first given.
pub fn merge(cluster: &mut Value, sent: &mut Value, switches: &Switches) {
    let mut addons = cluster.remove(ADDONS).filter(Value::is_object).unwrap_or(json!({}));
    let requested = sent.remove(ADDONS).unwrap_or_default();
    let before = addons.clone();
    if requested.is_object() && !switches.omitted_addons_kept {
        for (key, _) in members(&before).filter(|(key, _)| key_like(&requested, key).is_none()) {
            addons[key] = disabled();
        }
    }
    for (key, wanted) in members(&requested).filter(|(_, wanted)| wanted.is_object()) {
        let key = key_like(&addons, key).unwrap_or_else(|| key.clone());
        let addon = &mut addons[key];
        if !wanted.on("enabled") {
            *addon = disabled();
            continue;
        }
        addon.fill("config", Value::Null);
        for (field, value) in members(wanted).filter(|(field, value)| *field != "identity" && !value.is_null()) {
            addon[field] = value.clone();
        }
    }
    mirror_monitoring(&mut addons, &before, &requested, cluster, sent);
    cluster.set(ADDONS, addons);
}

fn disabled() -> Value {
    json!({"enabled": false, "config": null})
}

/// Monitoring is on if either field of the request says so, and both then show it.
fn mirror_monitoring(addons: &mut Value, before: &Value, requested: &Value, cluster: &Value, sent: &mut Value) {
    const WORKSPACE: &str = "logAnalyticsWorkspaceResourceID";
    let key = key_like(addons, "omsagent").unwrap_or("omsagent".into());
    let by_addon = key_like(requested, "omsagent").map(|key| requested[key].on("enabled"));
    let Some(enabled) = by_addon.max(sent.at(INSIGHTS)["enabled"].as_bool()) else { return };
    if !enabled {
        if addons.get(&key).is_some() {
            addons[key] = disabled();
        }
        if cluster.has(INSIGHTS) {
            sent.slot(INSIGHTS).set("enabled", false);
        }
        return;
    }
    let (addon, insights) = (&mut addons[&key], sent.slot(INSIGHTS));
    if by_addon == Some(false) {
        *addon = before[&key].clone();
    }
    addon.set("enabled", true);
    insights.set("enabled", true);
    let config_key = key_like(&addon["config"], WORKSPACE).unwrap_or(WORKSPACE.into());
    match (insights.get("logAnalyticsWorkspaceResourceId"), addon["config"].get(&config_key)) {
        (Some(workspace), known) if known.is_none_or(|known| !same(known, workspace)) => {
            addon.slot("config").set(&config_key, workspace.clone())
        }
        (None, Some(workspace)) => insights.set("logAnalyticsWorkspaceResourceId", workspace.clone()),
        _ => {}
    }
}
