//! The approvals other than a replacement's. Each token works once, for one change.

use aks_e2e::sim::{Effect, Fault};

use super::*;

#[tokio::test]
async fn another_owners_cluster_is_only_observed_until_it_is_taken_over() {
    let t = &start().await;
    let (id, theirs) = (cluster_id("prod"), json!({"tags": {"aks-operator-owner": "old/platform/prod"}}));
    t.sim.create_cluster(&id, theirs.clone().with("properties: {dnsPrefix: prod}")).unwrap();
    t.apply([cluster("prod").spec("origin: Adopt"), pool("prod", "system").properties("count: 4")]).await;
    assert_says(&t.stalled("cluster/prod", "ApprovalRequired").await, &["old/platform/prod"]);
    t.stalled("pool/prod-system", "ClusterUnavailable").await;
    t.expect_writes(&[]).await;

    let token = t.approve("cluster/prod").await;
    t.all_ready().await;
    t.expect_writes(&["PATCH cluster", "PUT agentPools/system"]).await;
    assert_eq!(t.live(&id)["tags"]["aks-operator-owner"], format!("default/{}/prod", t.namespace()));

    // Once the other side has taken it back, this one stops writing, and cannot delete it either.
    t.sim.edit(&id, theirs);
    next_token(t, "cluster/prod", &token).await;
    t.patch_properties("pool/prod-system", "count: 5").await;
    t.stalled("pool/prod-system", "ClusterUnavailable").await;
    t.patch_spec("cluster/prod", "deletionPolicy: Delete").await;
    t.approval_token("cluster/prod").await;
    t.remove("cluster/prod").await;
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn a_vanished_cluster_is_made_again_once_for_each_approval() {
    let t = &start().await;
    t.create(plain("prod")).await;
    t.sim.delete(&cluster_id("prod"));
    assert_says(&t.stalled("cluster/prod", "ApprovalRequired").await, &["vanished"]);
    t.expect_writes(&[]).await;
    let token = t.approve("cluster/prod").await;
    t.all_ready().await;
    t.expect_writes(&["PUT cluster"]).await;
    assert_eq!(pool_names(t, "prod"), ["system", "user"]);

    t.sim.delete(&cluster_id("prod"));
    next_token(t, "cluster/prod", &token).await;
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn an_action_whose_answer_was_lost_is_sent_again_only_on_approval() {
    under_either_belief(async |t| {
        const ROTATE: &str = "POST rotateClusterCertificates";
        t.create(plain("prod")).await;
        t.sim.inject(Fault::new(Effect::LoseResponse).method("POST").url("/rotate").times(2));
        t.patch_spec("cluster/prod", "rotate: {certificates: january}").await;
        assert_says(&t.stalled("cluster/prod", "ApprovalRequired").await, &["may already have run"]);
        t.expect_writes(&[ROTATE]).await;

        let first = t.approve("cluster/prod").await;
        let second = next_token(t, "cluster/prod", &first).await;
        t.expect_writes(&["PATCH cluster", ROTATE]).await;
        t.approve_with("cluster/prod", &second).await;
        t.all_ready().await;
        t.expect_writes(&["PATCH cluster", ROTATE]).await;
    })
    .await;
}

#[tokio::test]
async fn require_approval_for_disruptive_gates_each_disruption_and_nothing_else() {
    let t = &start().await;
    t.create([cluster("prod").spec("requireApprovalFor: Disruptive"), pool("prod", "system"), pool("prod", "user")])
        .await;
    let scale = async |count: u64| t.patch_properties("pool/prod-user", json!({"count": count})).await;
    let scaled = async || {
        t.all_ready().await;
        t.expect_writes(&["PUT agentPools/user"]).await;
    };
    scale(5).await;
    scaled().await;

    scale(3).await;
    let stale = t.approval_token("pool/prod-user").await;
    scale(1).await;
    t.approve_with("pool/prod-user", &stale).await;
    let token = next_token(t, "pool/prod-user", &stale).await;
    t.expect_writes(&[]).await;
    t.approve_with("pool/prod-user", &token).await;
    scaled().await;

    scale(5).await;
    scaled().await;
    scale(1).await;
    next_token(t, "pool/prod-user", &token).await;
    t.patch_spec("cluster/prod", "powerState: Stopped").await;
    t.approval_token("cluster/prod").await;
    t.expect_writes(&[]).await;
    t.approve("cluster/prod").await;
    t.expect_writes(&["PATCH cluster", "POST stop"]).await;
}
