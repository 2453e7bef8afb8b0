//! Upgrade paths, version skew, channels and long-term support.

use aks_operator::{
    api::{Action, Verdict},
    json::Json,
    plan::Lookup,
};
use serde_json::json;

use crate::{fixture::*, properties};

fn to(version: &str, pools: &[&str]) -> Fixture {
    let mut f = Fixture::new();
    f.cluster(properties!("kubernetesVersion": version));
    pools.iter().for_each(|pool| _ = f.pool(pool, properties!("orchestratorVersion": version)));
    f
}

/// The steps, which must be the foreseen ones, as `what version`.
#[track_caller]
fn walk(f: &mut Fixture) -> Vec<String> {
    let foreseen = f.steps();
    assert_eq!(f.settle(), foreseen);
    let short = |step: &String| {
        let words = [("upgrade ", ""), ("every pool and the control plane", "all"), ("the control plane", "plane")];
        let step = words.iter().fold(step.clone(), |step, (long, short)| step.replace(long, short));
        step.replace(" of cluster prod", "").replace("pool ", "").replace(" to ", " ")
    };
    foreseen.iter().map(short).collect()
}

fn on_channel(channel: &str, pools: &[&str]) -> Fixture {
    to("1.34", pools).live(properties!("autoUpgradeProfile": {"upgradeChannel": channel})).clone()
}

#[test]
fn the_control_plane_walks_each_minor_and_each_pool_rolls_once_system_first() {
    let mut f = Fixture::new();
    f.forget("system").cluster(properties!("kubernetesVersion": "1.35"));
    ["work", "system"].iter().for_each(|pool| _ = f.pool(pool, properties!("orchestratorVersion": "1.35")));
    assert_eq!(walk(&mut f), ["plane 1.33", "plane 1.34", "plane 1.35", "system 1.35", "work 1.35"]);
}

#[test]
fn a_pool_rolls_on_the_way_only_when_the_skew_demands_it() {
    let steps = [
        "plane 1.33",
        "plane 1.34",
        "plane 1.35",
        "system 1.35",
        "work 1.35",
        "plane 1.36",
        "system 1.36",
        "work 1.36",
    ];
    assert_eq!(walk(&mut to("1.36", &["system", "work"])), steps);
}

#[test]
fn a_pool_that_declares_no_version_is_not_upgraded() {
    let mut f = to("1.33", &[]);
    assert_eq!(f.verdict(), Verdict::InPlace);
    assert_eq!(walk(&mut f), ["plane 1.33"]);
    assert_refused(&to("1.36", &["system"]).of(CLUSTER), "pool work would be more than 3 minors behind 1.36");
}

#[test]
fn a_patch_is_one_step_and_a_pool_follows_a_pinned_control_plane_exactly() {
    let mut f = to("1.32.9", &["system"]);
    assert_eq!(walk(&mut f), ["plane 1.32.9", "system 1.32.9"]);
    f.cluster(properties!("kubernetesVersion": "1.33.4")).pool("work", properties!("orchestratorVersion": "1.33"));
    assert_eq!(walk(&mut f), ["plane 1.33.4", "work 1.33.4"]);
}

#[test]
fn an_impossible_path_is_invalid_before_any_write() {
    assert_refused(&to("1.40", &[]).of(CLUSTER), "does not offer 1.40; it offers 1.29");
    assert_refused(&to("1.34.7", &[]).of(CLUSTER), "it offers 1.34.4, 1.34.9");
    assert_refused(
        &to("1.32", &[]).pool("work", properties!("orchestratorVersion": "1.33")).of("work"),
        "above the control plane's",
    );
    let mut f = to("1.33", &["system", "work"]);
    f.amend(CLUSTER, json!({"tags": {"a": "b"}}))
        .world
        .answers
        .insert(Lookup::Upgrades, Ok(upgrades("1.32.4", &["1.32.9"])));
    assert_refused(&f.of(CLUSTER), "no way from 1.32.4 to 1.33");
    assert!(f.settle().is_empty());
    f.world.answers.insert(Lookup::Upgrades, Err("403".into()));
    assert_refused(&f.of(CLUSTER), "could not read which upgrades");
}

#[test]
fn it_stops_at_the_first_failure_and_repeats_that_step() {
    let mut f = to("1.33", &["system", "work"]);
    assert!(f.step() && f.step());
    f.live_pool("system", properties!("provisioningState": "Failed", "currentOrchestratorVersion": "1.32.4"));
    assert!(f.settle().is_empty());
    assert_eq!(f.of("work").waits_for.unwrap(), "pool system, which has failed, to recover");
    assert_eq!(walk(f.failed("system", Action::Upgrade, true, "system-2")), ["system 1.33", "work 1.33"]);
}

#[test]
fn a_version_and_other_rolling_changes_share_one_roll_apart_from_the_count() {
    let mut f = to("1.33", &["work"]);
    f.amend("work", properties!("enableFIPS": true, "count": 6));
    assert_eq!(walk(&mut f), ["update work: count", "plane 1.33", "work 1.33"]);
    assert!(f.find_pool("work").unwrap().flag("properties.enableFIPS"));
}

#[test]
fn under_a_version_channel_the_whole_cluster_moves_together() {
    for channel in ["patch", "Stable", "rapid"] {
        let mut f = on_channel(channel, &["system", "work"]);
        assert_eq!(f.of(CLUSTER).verdict, Verdict::Disruptive);
        let body = f.body(CLUSTER);
        assert_eq!(Vec::from_iter(body.items(POOLS).iter().map(|pool| &pool["orchestratorVersion"])), ["1.33"; 2]);
        assert_eq!(walk(&mut f), ["all 1.33", "all 1.34"]);
    }
    assert_eq!(walk(&mut on_channel("node-image", &[])), ["plane 1.33", "plane 1.34"]);
}

#[test]
fn a_channel_never_moves_a_pool_that_did_not_ask_without_approval() {
    let holdouts: [fn(&mut Fixture) -> &mut Fixture; 7] = [
        |f| f.pool("work", json!({})),
        |f| f.forget("work"),
        |f| f.amend("work", properties!("orchestratorVersion": "1.33")),
        |f| f.amend("work", json!({"management": "Observe"})),
        |f| f.amend("work", json!({"changeWindows": [{"start": "01:00", "end": "02:00"}]})),
        |f| f.amend("work", properties!("mode": "Usr")),
        |f| f.live_pool("work", properties!("tags": {"aks-operator-suspend": "yes"})),
    ];
    for holdout in holdouts {
        let mut f = on_channel("stable", &["system", "work"]);
        assert!(holdout(&mut f).settle().is_empty());
        assert_says(&paths(&f.of(CLUSTER)), "agentPoolProfiles[work].orchestratorVersion");
        f.approve(CLUSTER);
        assert_eq!(walk(&mut f), ["all 1.33", "all 1.34"]);
    }
}

#[test]
fn auto_provisioned_nodes_make_a_control_plane_upgrade_disruptive() {
    let plan = to("1.33", &[]).live(properties!("nodeProvisioningProfile": {"mode": "Auto"})).of(CLUSTER);
    assert!(plan.verdict == Verdict::Disruptive && plan.disrupts.is_empty() && plan.next.unwrap().rolls);
}

#[test]
fn long_term_support_skips_minors_and_a_leap_without_it_takes_the_pools_along() {
    let mut f = to("1.35", &[]);
    f.world.answers.insert(Lookup::Upgrades, Ok(upgrades("1.32.4", &["1.35.4"])));
    assert_eq!(f.verdict(), Verdict::NeedsApproval);
    assert_eq!(walk(f.live(properties!("supportPlan": "AKSLongTermSupport"))), ["plane 1.35"]);
}

#[test]
fn a_version_with_only_long_term_support_needs_that_plan_which_is_sent_first() {
    let mut f = to("1.33", &[]);
    f.world.answers.insert(Lookup::Versions("westeurope".into()), Ok(versions(34)));
    assert_refused(&f.of(CLUSTER), "needs supportPlan AKSLongTermSupport");
    f.amend(CLUSTER, json!({"sku": {"tier": "Premium"}, "properties": {"supportPlan": "AKSLongTermSupport"}}));
    assert_eq!(walk(&mut f), ["update cluster prod: supportPlan, sku.tier", "plane 1.33"]);
}
