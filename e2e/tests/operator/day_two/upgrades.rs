//! One edit walks every minor: the control plane first, then each pool in as few rolls as the skew allows.

use aks_e2e::sim::Failure;

use super::flow::{Flow, Upset};
use super::*;

const SHOWN: &[&str] = &["/kubernetesVersion", "/orchestratorVersion", "/agentPoolProfiles/1/orchestratorVersion"];

pub const FLOW: Flow = Flow {
    name: "upgrade",
    manifests: |name, changed| at(name, if changed { "1.35" } else { "1.32" }).into(),
    shown: SHOWN,
    script: &[
        "PUT cluster 1.33",
        "PUT cluster 1.34",
        "PUT cluster 1.35",
        "PUT agentPools/system 1.35",
        "PUT agentPools/user 1.35",
    ],
    after: |upset, _| (upset == Upset::Reverted).then(Vec::new),
    check: |t, name| {
        for pool in ["system", "user"] {
            assert_eq!(property(t, &pool_id(name, pool), "/currentOrchestratorVersion"), "1.35.2");
            assert_eq!(rolls(t, name, pool), 1);
        }
    },
};

/// The User pool comes before the System pool, which has to go first all the same.
fn at(name: &str, version: &str) -> [Value; 3] {
    let pool = |pool_name| pool(name, pool_name).properties(json!({"orchestratorVersion": version}));
    [cluster(name).properties(json!({"kubernetesVersion": version})), pool("user"), pool("system")]
}

fn on_channel(name: &str) -> [Value; 3] {
    let [cluster, user, system] = at(name, "1.33");
    [cluster.properties("autoUpgradeProfile: {upgradeChannel: patch}"), user, system]
}

async fn upgrade(t: &Test, name: &str, version: &str, pools: &[&str]) {
    for pool in pools {
        t.patch_properties(&object(name, pool), json!({"orchestratorVersion": version})).await;
    }
    t.patch_properties(&object(name, "cluster"), json!({"kubernetesVersion": version})).await;
}

#[tokio::test]
async fn pools_roll_only_if_they_ask_and_only_when_the_skew_demands() {
    under_either_belief(async |t| {
        t.create([at("far", "1.29"), at("alone", "1.32")].concat()).await;
        upgrade(t, "far", "1.35", &["system", "user"]).await;
        upgrade(t, "alone", "1.34", &[]).await;
        t.all_ready().await;
        assert_eq!(sent(t, "alone", SHOWN), ["PUT cluster 1.33", "PUT cluster 1.34"]);
        let halfway = [
            "PUT cluster 1.30",
            "PUT cluster 1.31",
            "PUT cluster 1.32",
            "PUT agentPools/system 1.32",
            "PUT agentPools/user 1.32",
        ];
        expect_sent(t, "far", SHOWN, &[&halfway, FLOW.script].concat()).await;
        assert_eq!([rolls(t, "far", "system"), rolls(t, "far", "user"), rolls(t, "alone", "user")], [2, 2, 0]);
    })
    .await;
}

#[tokio::test]
async fn an_upgrade_stops_at_the_first_failure_and_goes_on_from_there() {
    under_either_belief(async |t| {
        t.create([at("plane", "1.32"), at("pool", "1.34"), on_channel("whole")].concat()).await;
        let control_plane = async {
            t.sim.fail_next(Failure::new("/plane?", "UpgradeFailed", "A webhook is down.").times(4));
            upgrade(t, "plane", "1.35", &["system", "user"]).await;
            stalled_on(t, "cluster/plane", "OperationFailed", "A webhook is down.").await;
            let failed = ["PUT cluster 1.33"; 4];
            expect_sent(t, "plane", SHOWN, &failed).await;
            retry(t, "cluster/plane").await;
            expect_sent(t, "plane", SHOWN, &[&failed, FLOW.script].concat()).await;
        };
        let pool = async {
            t.sim.block_drain(&pool_id("pool", "system"), true);
            upgrade(t, "pool", "1.35", &["system", "user"]).await;
            stalled_on(t, "pool/pool-system", "OperationFailed", "PodDrainFailure").await;
            let failed = [&FLOW.script[2..3], &[FLOW.script[3]; 4]].concat();
            expect_sent(t, "pool", SHOWN, &failed).await;
            assert_says(&t.stalled("pool/pool-user", "Blocked").await, &["pool system, which has failed"]);
            t.sim.block_drain(&pool_id("pool", "system"), false);
            retry(t, "pool/pool-system").await;
            expect_sent(t, "pool", SHOWN, &[&failed, &FLOW.script[3..]].concat()).await;
        };
        let whole = async {
            t.sim.block_drain(&pool_id("whole", "user"), true);
            upgrade(t, "whole", "1.35", &["system", "user"]).await;
            stalled_on(t, "cluster/whole", "OperationFailed", "PodDrainFailure").await;
            let failed = ["PUT cluster 1.34 1.34"; 4];
            expect_sent(t, "whole", SHOWN, &failed).await;
            t.sim.block_drain(&pool_id("whole", "user"), false);
            retry(t, "cluster/whole").await;
            expect_sent(t, "whole", SHOWN, &[&failed[..], &[failed[0], "PUT cluster 1.35 1.35"]].concat()).await;
        };
        tokio::join!(control_plane, pool, whole);
        t.all_ready().await;
    })
    .await;
}

#[tokio::test]
async fn an_impossible_upgrade_is_invalid_before_any_write() {
    let t = &start().await;
    t.create(at("prod", "1.31")).await;
    for (version, cause) in [
        ("1.36", "Azure does not offer 1.36"),
        ("1.32.99", "Azure does not offer 1.32.99"),
        ("1.35", "pool system would be more than 3 minors behind"),
        ("latest", "is not a version"),
    ] {
        upgrade(t, "prod", version, &[]).await;
        assert_says(&t.stalled("cluster/prod", "Invalid").await, &["spec.properties.kubernetesVersion", cause]);
    }
    upgrade(t, "prod", "1.30", &[]).await;
    assert_says(&t.ready("cluster/prod").await["status"]["plan"]["warnings"].to_string(), &["cannot go back"]);
    t.patch_properties("pool/prod-user", "orchestratorVersion: '1.32'").await;
    assert_says(&t.stalled("pool/prod-user", "Invalid").await, &["above the control plane"]);
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn under_a_channel_the_whole_cluster_moves_and_a_pool_that_did_not_ask_needs_approval() {
    under_either_belief(async |t| {
        t.create([on_channel("asked"), on_channel("unasked")].concat()).await;
        upgrade(t, "asked", "1.35", &["system", "user"]).await;
        upgrade(t, "unasked", "1.35", &["system"]).await;
        assert_says(&t.stalled("cluster/unasked", "ApprovalRequired").await, &["[user]", "did not ask"]);
        let whole = ["PUT cluster 1.34 1.34", "PUT cluster 1.35 1.35"];
        expect_sent(t, "asked", SHOWN, &whole).await;
        assert_eq!(sent(t, "unasked", SHOWN), [""; 0]);
        t.approve("cluster/unasked").await;
        expect_sent(t, "unasked", SHOWN, &whole).await;
        t.all_ready().await;
    })
    .await;
}

#[tokio::test]
async fn a_version_out_of_community_support_needs_long_term_support_or_a_leap() {
    let t = &start().await;
    t.create([at("lts", "1.29"), at("leap", "1.29")].concat()).await;
    t.sim.configure(|config| config.offer.oldest_community_minor = 32);
    upgrade(t, "lts", "1.31", &[]).await;
    assert_says(&t.stalled("cluster/lts", "Invalid").await, &["AKSLongTermSupport"]);
    t.expect_writes(&[]).await;

    t.patch_spec("cluster/lts", "{sku: {name: Base, tier: Premium}, properties: {supportPlan: AKSLongTermSupport}}")
        .await;
    upgrade(t, "leap", "1.32", &["system", "user"]).await;
    t.all_ready().await;
    assert_eq!(sent(t, "leap", SHOWN), ["PUT cluster 1.32 1.32"]);
    expect_sent(t, "lts", SHOWN, &["PUT cluster 1.29", "PUT cluster 1.30", "PUT cluster 1.31"]).await;
}
