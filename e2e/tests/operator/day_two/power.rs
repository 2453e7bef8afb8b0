//! Start comes first and stop last, and nothing is written in between.

use aks_e2e::sim::Failure;

use super::flow::{Flow, Upset};
use super::*;

/// A change and a stop in one edit.
pub const FLOW: Flow = Flow {
    name: "stop",
    manifests: |name, changed| {
        let (state, count) = if changed { ("Stopped", 3) } else { ("Running", 2) };
        vec![cluster(name).spec(json!({"powerState": state})), pool(name, "system").properties(json!({"count": count}))]
    },
    shown: &["/count"],
    script: &["PUT agentPools/system 3", "POST stop"],
    after: |upset, index| match (upset, index) {
        (Upset::Reverted, 0) => Some(vec!["PUT agentPools/system 2"]),
        (Upset::Reverted, _) => Some(vec!["POST start", "PUT agentPools/system 2"]),
        _ => None,
    },
    check: |t, name| assert_eq!(property(t, &cluster_id(name), "/powerState/code"), "Stopped"),
};

#[tokio::test]
async fn changes_wait_while_a_cluster_is_stopped_or_starting() {
    under_either_belief(async |t| {
        let doomed = pool("prod", "old").spec("deletionPolicy: Delete");
        t.create([&plain("prod")[..], &[doomed]].concat()).await;
        t.patch_spec("cluster/prod", "powerState: Stopped").await;
        t.condition("cluster/prod", "Ready", true, "Stopped").await;
        t.condition("pool/prod-user", "Ready", true, "Stopped").await;
        assert!(!t.get("pool/prod-user").await.is("Drifted"), "a stopped pool's count is not compared");
        t.expect_writes(&["POST stop"]).await;

        t.patch_spec("cluster/prod", "{powerState: null, tags: {team: a}}").await;
        t.patch_properties("pool/prod-user", "count: 3").await;
        t.delete("pool/prod-old").await;
        assert_says(&t.condition("cluster/prod", "Drifted", true, "Stopped").await, &["tags.team"]);
        assert_says(&t.stalled("pool/prod-old", "DeletionBlocked").await, &["stopped", "deletionPolicy to Keep"]);
        t.expect_writes(&[]).await;

        t.sim.hold("/start");
        t.patch_spec("cluster/prod", "powerState: Running").await;
        t.expect_writes(&["POST start"]).await;
        t.sim.release();
        t.gone("pool/prod-old").await;
        t.all_ready().await;
        let old = ["PUT agentPools/old", "PUT agentPools/old", "DELETE agentPools/old"];
        t.expect_writes(&[&["PUT agentPools/user", "PATCH cluster"][..], &old].concat()).await;
    })
    .await;
}

#[tokio::test]
async fn a_user_pool_stops_and_starts_but_a_system_pool_does_not() {
    under_either_belief(async |t| {
        const SHOWN: &[&str] = &["/powerState/code"];
        t.create(plain("prod")).await;
        t.patch_properties("pool/prod-system", "powerState: {code: Stopped}").await;
        assert_says(&t.stalled("pool/prod-system", "Invalid").await, &["a System pool cannot be stopped"]);
        t.patch_properties("pool/prod-user", "powerState: {code: Stopped}").await;
        t.ready("pool/prod-user").await;
        expect_sent(t, "prod", SHOWN, &["PUT agentPools/user Stopped"]).await;
        t.patch_properties("pool/prod-user", "powerState: {code: Running}").await;
        t.ready("pool/prod-user").await;
        expect_sent(t, "prod", SHOWN, &["PUT agentPools/user Stopped", "PUT agentPools/user Running"]).await;
        assert_eq!(property(t, &pool_id("prod", "user"), "/count"), 2);
    })
    .await;
}

#[tokio::test]
async fn a_failed_start_or_stop_that_left_no_trace_is_sent_again() {
    let t = &contrary(builder()).start().await;
    t.create(plain("prod")).await;
    for (state, verb) in [("Stopped", "stop"), ("Running", "start")] {
        t.sim.fail_next(Failure::new(&format!("/{verb}"), "InternalError", "Try again."));
        t.patch_spec("cluster/prod", json!({"powerState": state})).await;
        t.expect_writes(&[format!("POST {verb}").as_str(); 2]).await;
        t.all_ready().await;
        assert_eq!(property(t, &cluster_id("prod"), "/powerState/code"), state);
    }
}

/// Azure documents that a cluster which shows Stopped takes no second stop, and that a PUT cures one that runs.
#[tokio::test]
async fn a_failed_stop_that_shows_as_stopped_stalls_until_the_cluster_is_started() {
    let t = &start().await;
    t.create(plain("prod")).await;
    t.sim.fail_next(Failure::new("/stop", "InternalError", "A node would not stop."));
    t.patch_spec("cluster/prod", "powerState: Stopped").await;
    t.stalled("cluster/prod", "OperationFailed").await;
    assert_says(text(&t.status("cluster/prod").await["failure"]["message"]), &["A node would not stop."]);
    t.expect_writes(&["POST stop"]).await;

    t.sim.fail_next(Failure::new("/start", "InternalError", "Try again."));
    t.patch_spec("cluster/prod", "powerState: Running").await;
    t.expect_writes(&["POST start", "PUT cluster"]).await;
    // Nothing tells a pool that failed with the start from one that was left halfway through a roll.
    for pool in ["system", "user"] {
        t.approve(&object("prod", pool)).await;
        t.expect_writes(&[&format!("PUT agentPools/{pool}")]).await;
    }
    t.all_ready().await;
}
