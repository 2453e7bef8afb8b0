//! One experiment for each belief about Azure that the simulator holds as a switch.

use std::collections::BTreeMap;

use aks_e2e::harness::{Object, text};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::arm::{Reply, pools};
use crate::lab::{Lab, random_key};

/// The switches that ARM's answers cannot show, or not without harm.
pub const NOT_PROBED: [(&str, &str); 5] = [
    ("autoscaler_moves_etag", "it needs a workload that makes the autoscaler act"),
    ("pool_delete_drains", "it needs a workload with a disruption budget"),
    ("reimage_when_latest", "it shows only on a node"),
    ("quota_refused_at_once", "asking for more than the quota is costly if it is granted"),
    ("shared_other_bucket", "emptying the bucket would throttle the whole subscription"),
];

/// What was seen for each switch, or why nothing was.
pub type Findings = BTreeMap<&'static str, Result<bool>>;

pub async fn run(lab: &Lab<'_>) -> Result<Findings> {
    let mut findings = Findings::new();
    macro_rules! probe {
        ($($name:ident),* $(,)?) => {$(
            eprintln!("Probing {}", stringify!($name));
            findings.insert(stringify!($name), lab.$name().await);
            lab.arm.settle(&lab.id).await?;
        )*};
    }
    lab.add_pool("a", json!({})).await?;
    lab.add_pool("b", json!({})).await?;
    // Later probes start from what earlier ones left, and the last may delete pools.
    probe! {
        etags, list_items_have_etags, trailing_empty_page, polls_allowed, etag_moves_when_operation_ends,
        unchanged_put_is_operation, null_clears, patch_replaces_tags, echoed_identities_refused, omitted_addons_kept,
        regular_priority_refused, spot_markers_shown, autoscaling_needs_count, omitted_autoscaling_turns_off,
        cluster_operation_blocks_pools, cluster_operation_blocks_children, parallel_pool_updates,
        cluster_succeeded_during_pool_operation, past_start_date_refused, stable_api_changes_ssh_key,
        stable_api_resizes_pools, channel_refuses_omitted_pools, scale_with_upgrade_allowed, current_version_moves_early,
        stale_node_image_rolls_back, failed_update_shows_request, actions_give_async_header, stopped_pools_report_zero,
        stopped_refusal_is_conflict, unlisted_pools_kept,
    }
    Ok(findings)
}

/// Tags that differ each time, so that a write is never an unchanged one.
fn fresh_tags() -> Value {
    json!({"tags": {"probe": fastrand::u64(..).to_string()}})
}

fn maintenance_window() -> Value {
    let schedule = json!({"weekly": {"intervalWeeks": 1, "dayOfWeek": "Sunday"}});
    json!({"schedule": schedule, "durationHours": 4, "startTime": "01:00"})
}

/// Reading.
impl Lab<'_> {
    async fn etags(&self) -> Result<bool> {
        Ok(self.get().await?["eTag"].is_string())
    }

    async fn list_items_have_etags(&self) -> Result<bool> {
        ensure!(self.etags().await?, "there are no eTags");
        Ok(self.arm.get(self.id.trim_end_matches("/probes")).await?["value"][0]["eTag"].is_string())
    }

    async fn trailing_empty_page(&self) -> Result<bool> {
        Ok(self.arm.get(&format!("{}/agentPools", self.id)).await?["nextLink"].is_string())
    }

    async fn polls_allowed(&self) -> Result<bool> {
        let reply = self.change_pool("a", fresh_tags()).await?.accepted()?;
        let link = reply.header("azure-asyncoperation").context("there is no link to poll")?;
        Ok(!self.arm.follow(link).await?.refused(403)?)
    }

    async fn etag_moves_when_operation_ends(&self) -> Result<bool> {
        ensure!(self.etags().await?, "there are no eTags");
        let reply = self.put(fresh_tags()).await?;
        let during = self.get_busy().await?;
        Ok(self.done(reply).await?["eTag"] != during["eTag"])
    }
}

/// What a write keeps, clears or refuses.
impl Lab<'_> {
    async fn unchanged_put_is_operation(&self) -> Result<bool> {
        Ok(self.change_pool("a", json!({})).await?.accepted()?.header("azure-asyncoperation").is_some())
    }

    async fn null_clears(&self) -> Result<bool> {
        self.done(self.change_pool("a", fresh_tags()).await?).await?;
        self.done(self.put_pool("a", json!({"mode": "User", "count": 0, "tags": null})).await?).await?;
        Ok(self.pool("a").await?["tags"]["probe"].is_null())
    }

    async fn patch_replaces_tags(&self) -> Result<bool> {
        self.done(self.put(fresh_tags()).await?).await?;
        let reply = self.arm.call("PATCH", &self.id, json!({"tags": {"other": "yes"}})).await?;
        Ok(self.done(reply).await?["tags"]["probe"].is_null())
    }

    async fn echoed_identities_refused(&self) -> Result<bool> {
        let addons = self.put_addon("azureKeyvaultSecretsProvider").await?;
        ensure!(addons["azureKeyvaultSecretsProvider"]["identity"].is_object(), "the addon has no identity");
        self.put(json!({"properties": {"addonProfiles": addons}})).await?.refused(400)
    }

    async fn omitted_addons_kept(&self) -> Result<bool> {
        self.put_addon("azureKeyvaultSecretsProvider").await?;
        Ok(self.put_addon("azurepolicy").await?["azureKeyvaultSecretsProvider"]["enabled"] == true)
    }

    async fn regular_priority_refused(&self) -> Result<bool> {
        self.change_pool("a", json!({"scaleSetPriority": "Regular"})).await?.refused(400)
    }

    async fn spot_markers_shown(&self) -> Result<bool> {
        let pool = self.add_pool("spot", json!({"scaleSetPriority": "Spot"})).await?;
        Ok(pool["nodeLabels"]["kubernetes.azure.com/scalesetpriority"] == "spot")
    }

    async fn autoscaling_needs_count(&self) -> Result<bool> {
        let on = json!({"enableAutoScaling": true, "minCount": 0, "maxCount": 1, "count": null});
        self.change_pool("b", on).await?.refused(400)
    }

    async fn omitted_autoscaling_turns_off(&self) -> Result<bool> {
        self.add_pool("auto", json!({"enableAutoScaling": true, "minCount": 0, "maxCount": 1})).await?;
        self.done(self.put_pool("auto", fresh_tags().with(json!({"mode": "User", "count": 0}))).await?).await?;
        Ok(self.pool("auto").await?["enableAutoScaling"] != true)
    }

    async fn put_window(&self, window: Value) -> Result<Reply> {
        let id = format!("{}/maintenanceConfigurations/aksManagedAutoUpgradeSchedule", self.id);
        self.arm.call("PUT", &id, json!({"properties": {"maintenanceWindow": window}})).await
    }

    async fn past_start_date_refused(&self) -> Result<bool> {
        self.put_window(maintenance_window().with(json!({"startDate": "2020-01-01"}))).await?.refused(400)
    }

    async fn stable_api_changes_ssh_key(&self) -> Result<bool> {
        Ok(!self.put(json!({"properties": random_key()})).await?.refused(400)?)
    }

    async fn stable_api_resizes_pools(&self) -> Result<bool> {
        Ok(!self.change_pool("a", json!({"vmSize": self.arm.options.other_vm_size})).await?.refused(400)?)
    }

    async fn unlisted_pools_kept(&self) -> Result<bool> {
        self.done(self.post("start").await?).await?;
        let system = self.pool("system").await?.with(json!({"name": "system", "nodeImageVersion": null}));
        Ok(pools(&self.done(self.put(json!({"properties": {"agentPoolProfiles": [system]}})).await?).await?).len() > 1)
    }
}

/// Two operations at once.
impl Lab<'_> {
    /// Whether `second` meets a conflict while `first` runs. `running` points at the state of what `first` changes.
    async fn blocks(&self, first: Reply, running: &str, second: impl Future<Output = Result<Reply>>) -> Result<bool> {
        first.accepted()?;
        let blocked = second.await?.refused(409)?;
        let state = self.arm.get(running).await?["properties"]["provisioningState"].take();
        ensure!(blocked || state != "Succeeded", "the first operation ended too soon");
        Ok(blocked)
    }

    async fn cluster_operation_blocks_pools(&self) -> Result<bool> {
        self.blocks(self.put(fresh_tags()).await?, &self.id, self.change_pool("a", fresh_tags())).await
    }

    async fn cluster_operation_blocks_children(&self) -> Result<bool> {
        self.blocks(self.put(fresh_tags()).await?, &self.id, self.put_window(maintenance_window())).await
    }

    async fn parallel_pool_updates(&self) -> Result<bool> {
        let first = self.change_pool("a", fresh_tags()).await?;
        Ok(!self.blocks(first, &self.pool_id("a"), self.change_pool("b", fresh_tags())).await?)
    }

    async fn cluster_succeeded_during_pool_operation(&self) -> Result<bool> {
        self.change_pool("a", fresh_tags()).await?.accepted()?;
        Ok(self.get_busy().await?["properties"]["provisioningState"] == "Succeeded")
    }
}

/// Upgrades, aborts and power.
impl Lab<'_> {
    async fn post(&self, action: &str) -> Result<Reply> {
        self.arm.call("POST", &format!("{}/{action}", self.id), Value::Null).await
    }

    /// Leaves the control plane one minor ahead of the pools, either way.
    async fn channel_refuses_omitted_pools(&self) -> Result<bool> {
        let channel = |name: &str| json!({"properties": {"autoUpgradeProfile": {"upgradeChannel": name}}});
        let upgrade = json!({"properties": {"kubernetesVersion": self.default_version().await?}});
        self.done(self.put(channel("patch")).await?).await?;
        let refused = self.put(upgrade.clone()).await?.refused(400)?;
        self.arm.settle(&self.id).await?;
        self.done(self.put(channel("none")).await?).await?;
        self.done(self.put(upgrade).await?).await?;
        Ok(refused)
    }

    async fn scale_with_upgrade_allowed(&self) -> Result<bool> {
        Ok(!self
            .change_pool("a", json!({"count": 1, "orchestratorVersion": self.default_version().await?}))
            .await?
            .refused(400)?)
    }

    async fn current_version_moves_early(&self) -> Result<bool> {
        self.change_pool("system", json!({"orchestratorVersion": self.default_version().await?})).await?.accepted()?;
        let during = self.pool("system").await?;
        self.get_busy().await?;
        Ok(text(&during["currentOrchestratorVersion"]).starts_with(&self.default_version().await?))
    }

    /// Any outcome but ignoring the old image counts, a refusal too.
    async fn stale_node_image_rolls_back(&self) -> Result<bool> {
        let image = self.pool("b").await?["nodeImageVersion"].take();
        let (family, _) = text(&image).rsplit_once('-').context("the pool shows no image")?;
        if self.change_pool("b", json!({"nodeImageVersion": format!("{family}-202501.12.0")})).await?.refused(400)? {
            return Ok(true);
        }
        self.arm.settle(&self.id).await?;
        Ok(self.pool("b").await?["nodeImageVersion"] != image)
    }

    /// An abort stands in for a failure, which cannot be had on demand.
    async fn failed_update_shows_request(&self) -> Result<bool> {
        self.change_pool("system", json!({"count": 2})).await?.accepted()?;
        self.post("agentPools/system/abort").await?.accepted()?;
        self.arm.settle(&self.id).await?;
        let pool = self.pool("system").await?;
        self.done(self.change_pool("system", json!({"count": 1})).await?).await?;
        ensure!(pool["provisioningState"] == "Canceled", "the abort came too late");
        Ok(pool["count"] == 2)
    }

    /// Leaves the cluster stopped.
    async fn actions_give_async_header(&self) -> Result<bool> {
        Ok(self.post("stop").await?.accepted()?.header("azure-asyncoperation").is_some())
    }

    async fn stopped_pools_report_zero(&self) -> Result<bool> {
        let pool = self.pool("system").await?;
        ensure!(pool["powerState"]["code"] == "Stopped", "the cluster is not stopped");
        Ok(pool["count"] == 0)
    }

    async fn stopped_refusal_is_conflict(&self) -> Result<bool> {
        let status = self.put(fresh_tags()).await?.status;
        ensure!(matches!(status, 400 | 409), "a write to a stopped cluster gave {status}");
        Ok(status == 409)
    }
}

#[cfg(test)]
mod tests {
    use aks_e2e::sim::{self, Sim, Switches};
    use clap::Parser;

    use super::*;
    use crate::{Options, arm::Arm};

    /// Runs the probes against a simulator with these switches, which they must read back.
    async fn assert_found(switches: Switches) {
        let operation_time = std::time::Duration::from_secs(3600);
        let config = sim::Config { operation_time, throttle: false, switches, ..Default::default() };
        let switches = json!(config.switches);
        let sim = Sim::start(config).await.unwrap();
        let words = format!(
            "test --arm-url {0} --authority-host {0} --tenant-id {1} --client-id {2} --client-secret {3} \
             --subscription-id {4} --location westeurope --poll-millis 0",
            sim.url(),
            sim::TENANT_ID,
            sim::CLIENT_ID,
            sim::CLIENT_SECRET,
            sim::SUBSCRIPTION_ID,
        );
        let mut arm = Arm::new(Options::parse_from(words.split_whitespace()), sim.http());
        arm.before_pause = Box::new(move || sim.finish_running());
        let lab = Lab::create(&arm, &format!("{}/resourceGroups/rg", arm.options.subscription())).await.unwrap();
        let found = run(&lab).await.unwrap();
        for (name, setting) in switches.as_object().unwrap() {
            match found.get(name.as_str()) {
                Some(Ok(seen)) => assert_eq!(setting, seen, "{name}"),
                Some(Err(why)) => assert!(switches["etags"] == false && name.contains("etag"), "{name}: {why}"),
                None => assert!(NOT_PROBED.iter().any(|(switch, _)| switch == name), "{name} has no probe"),
            }
        }
    }

    #[tokio::test]
    async fn each_probe_tells_the_two_settings_of_its_switch_apart() {
        assert_found(Switches::default()).await;
        assert_found(Switches::opposite()).await;
        assert_found(Switches { etags: true, ..Switches::opposite() }).await;
    }
}
