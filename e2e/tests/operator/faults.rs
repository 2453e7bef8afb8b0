//! Bad objects, and an Azure that refuses, throttles, lags or does not answer.

use aks_e2e::harness::*;
use aks_e2e::sim::{self, Access, Effect, Failure, Fault, Shape};

use super::declaring::portal_cluster;

#[tokio::test]
async fn each_fault_stalls_only_its_own_object_and_names_its_cause() {
    let t = Test::start().await;
    t.create(["good", "denied"].map(plain).concat()).await;

    t.sim.deny(&cluster_id("denied"));
    t.patch_spec("cluster/denied", "tags: {team: web}").await;
    assert!(t.stalled("cluster/denied", "Forbidden").await.contains("AuthorizationFailed"));
    t.stalled("pool/denied-user", "ClusterUnavailable").await;

    t.apply(cluster("anonymous").spec("credentialRef: {name: absent}")).await;
    assert!(t.stalled("cluster/anonymous", "CredentialMissing").await.contains("no AksCredential absent"));

    t.apply(pool("good", "typo").properties("mode: Sytsem")).await;
    assert!(t.stalled("pool/good-typo", "Invalid").await.contains("spec.properties.mode"));

    t.apply(pool("nowhere", "lost")).await;
    assert!(t.stalled("pool/nowhere-lost", "ClusterUnavailable").await.contains("no AksCluster nowhere"));

    t.sim.inject(Fault::new(Effect::error(400, "NotToday")).method("PUT").url("agentPools/system").always());
    t.patch_properties("pool/good-system", "count: 3").await;
    assert!(t.stalled("pool/good-system", "AzureRefused").await.contains("HTTP 400 NotToday"));

    t.patch_properties("pool/good-user", "count: 4").await;
    t.ready("pool/good-user").await;
    t.ready("cluster/good").await;

    // Mended in Azure, they go on with no edit.
    t.sim.clear_faults();
    t.sim.allow(&cluster_id("denied"));
    for object in ["pool/good-system", "cluster/denied", "pool/denied-user"] {
        t.ready(object).await;
    }
    let accepted: Vec<_> = t.writes_to("good").into_iter().filter(|write| !write.ends_with("400")).collect();
    assert_eq!(accepted, ["PUT agentPools/user", "PUT agentPools/system"]);
}

#[tokio::test]
async fn a_write_that_does_not_last_is_sent_three_times_and_then_named() {
    let t = Test::start().await;
    t.create(plain("prod")).await;
    t.sim.inject(Fault::new(Effect::IgnoreField { pointer: "/properties/nodeLabels".into() }).method("PUT").always());
    t.patch_properties("pool/prod-user", "nodeLabels: {tier: web}").await;
    assert!(t.stalled("pool/prod-user", "NotConverging").await.contains("properties.nodeLabels.tier"));
    t.start_operator().await;
    t.expect_writes(&["PUT agentPools/user"; 3]).await;

    t.sim.clear_faults();
    t.patch_properties("pool/prod-user", "count: 3").await;
    t.ready("pool/prod-user").await;
    t.expect_writes(&["PUT agentPools/user"]).await;
}

#[tokio::test]
async fn drift_that_keeps_coming_back_stops_the_writes() {
    let t = Test::start().await;
    t.create(plain("prod")).await;
    for _ in 0..3 {
        t.sim.edit(&pool_id("prod", "user"), json!({"properties": {"count": 1}}));
        t.expect_writes(&["PUT agentPools/user"]).await;
    }
    t.sim.edit(&pool_id("prod", "user"), json!({"properties": {"count": 1}}));
    assert!(t.stalled("pool/prod-user", "NotConverging").await.contains("properties.count"));
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn a_write_whose_answer_is_lost_is_not_sent_again() {
    let t = Test::start().await;
    t.sim.inject(Fault::new(Effect::LoseResponse).method("PUT"));
    t.apply([cluster("prod"), pool("prod", "system")]).await;
    t.all_ready().await;
    t.expect_writes(&["PUT cluster"]).await;

    t.sim.inject(Fault::new(Effect::ErrorAfterAccepting { status: 504 }).method("PUT"));
    t.patch_properties("pool/prod-system", "count: 3").await;
    t.ready("pool/prod-system").await;
    t.expect_writes(&["PUT agentPools/system"]).await;
}

#[tokio::test]
async fn passing_errors_of_every_shape_are_outlasted() {
    let t = Test::start().await;
    t.create(plain("prod")).await;
    let html = Effect::Error { status: 502, code: "BadGateway".into(), message: String::new(), shape: Shape::Html };
    for effect in [html.clone(), Effect::error(500, "InternalServerError"), Effect::Throttle { retry_after: 1 }] {
        t.sim.inject(Fault::new(effect).method("PUT"));
    }
    t.sim.inject(Fault::new(html).method("GET").times(3));
    t.sim.expire_tokens();
    t.patch_properties("pool/prod-user", "count: 3").await;
    t.ready("pool/prod-user").await;
    assert_eq!(t.writes(), [" 502", " 500", " 429", ""].map(|status| format!("PUT agentPools/user{status}")));
}

#[tokio::test]
async fn a_429_pauses_its_own_subscription_and_no_other() {
    let t = Test::start().await;
    let [cluster, system, user] = plain("other");
    t.apply([cluster.spec("subscriptionId: 99999999-0000-0000-0000-000000000000"), system, user]).await;
    t.create(plain("prod")).await;

    t.sim.inject(Fault::new(Effect::Throttle { retry_after: 3000 }).method("PUT").url("/prod/"));
    t.patch_properties("pool/prod-user", "count: 3").await;
    t.reconciling("pool/prod-user", "Throttled").await;
    t.patch_properties("pool/prod-system", "count: 3").await;
    t.reconciling("pool/prod-system", "Throttled").await;
    t.patch_properties("pool/other-user", "count: 3").await;
    t.ready("pool/other-user").await;
    assert_eq!(t.writes_to("prod"), ["PUT agentPools/user 429"]);
    t.ready("cluster/prod").await;
}

#[tokio::test]
async fn nothing_is_written_while_azure_is_busy_with_someone_elses_operation() {
    let t = Test::start().await;
    t.create(plain("prod")).await;
    t.sim.hold("");
    t.sim.begin_outside_operation(&cluster_id("prod"), "Upgrading").unwrap();
    t.patch_properties("pool/prod-user", "count: 3").await;
    t.reconciling("pool/prod-user", "").await;
    // An upgrade by Azure takes nothing back from a generation that has been applied.
    t.wait_for("cluster/prod", "Ready", |found| {
        found.is("Ready") && found["status"]["provisioningState"] == "Upgrading"
    })
    .await;
    t.expect_writes(&[]).await;
    t.sim.release();
    t.ready("pool/prod-user").await;
    t.expect_writes(&["PUT agentPools/user"]).await;
}

#[tokio::test]
async fn a_cancelled_operation_is_planned_again_and_a_failed_create_goes_on_with_the_same_cluster() {
    let t = Test::start().await;
    t.sim.fail_next(Failure::new("/prod?", "QuotaExceeded", "no cores left"));
    t.apply([cluster("prod"), pool("prod", "system")]).await;
    assert!(t.event("cluster/prod", "WriteFailed").await.contains("no cores left"));
    t.all_ready().await;
    t.expect_writes(&["PUT cluster", "PUT cluster"]).await;
    assert_eq!(t.sim.cluster_ids().len(), 1);

    t.sim.fail_next(Failure::new("agentPools/user", "AKSOperationPreempted", "by another").canceled());
    t.apply(pool("prod", "user")).await;
    t.ready("pool/prod-user").await;
    t.expect_writes(&["PUT agentPools/user", "PUT agentPools/user"]).await;
}

#[tokio::test]
async fn a_list_that_lags_is_never_the_base_of_a_write() {
    let t = Test::start().await;
    t.create(plain("prod")).await;
    t.sim.inject(Fault::new(Effect::StaleList).always());
    t.patch_properties("pool/prod-user", "count: 3").await;
    t.ready("pool/prod-user").await;
    t.expect_writes(&["PUT agentPools/user"]).await;
    assert!(t.get("pool/prod-user").await.is("Ready"));
}

#[tokio::test]
async fn a_status_that_someone_else_wrote_is_put_right() {
    let t = Test::start().await;
    t.create(plain("prod")).await;
    t.sweeps(3).await;
    let mut status = t.status("cluster/prod").await;
    status["conditions"][0] = status["conditions"][0].take().with("{status: 'False', reason: AzureBusy}");
    t.api.patch_status("cluster/prod", &status).await.unwrap();
    t.ready("cluster/prod").await;
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn drift_is_found_with_a_role_on_the_resource_group_or_the_cluster_alone() {
    let t = Test::builder().sim(|config| config.switches.polls_allowed = false).start().await;
    t.create(portal_cluster(&t, "{}")).await;
    let group = format!("/subscriptions/{}/resourceGroups/{RESOURCE_GROUP}", sim::SUBSCRIPTION_ID);
    for scope in [group, cluster_id("prod")] {
        t.sim.set_access(sim::CLIENT_ID, Access::Scopes(vec![scope]));
        t.sweeps(2).await;
        t.sim.edit(&pool_id("prod", "user"), json!({"properties": {"count": 1}}));
        t.expect_writes(&["PUT agentPools/user"]).await;
        t.ready("pool/prod-user").await;
    }
}

#[tokio::test]
async fn a_link_to_another_origin_is_not_followed() {
    let t = Test::start().await;
    let elsewhere = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap().into_std().unwrap();
    t.create(plain("prod")).await;
    let origin = format!("https://{}", elsewhere.local_addr().unwrap());
    t.sim.inject(Fault::new(Effect::ForeignLinks { origin }).always());
    t.patch_properties("pool/prod-user", "count: 3").await;
    t.ready("pool/prod-user").await;
    t.until("a list", async || t.sim.requests().iter().any(sim::Request::lists_clusters)).await;
    t.sim.clear_faults();
    t.expect_writes(&["PUT agentPools/user"]).await;
    assert_eq!(elsewhere.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[tokio::test]
async fn drift_is_found_on_any_page_of_a_list() {
    let t = Test::builder().sim(|config| config.page_size = 1).start().await;
    t.create(["a", "b", "c"].map(plain).concat()).await;
    t.sweeps(2).await;
    t.sim.clear_requests();
    t.sim.edit(&pool_id("c", "user"), json!({"properties": {"count": 1}}));
    t.wrote("PUT agentPools/user").await;
    let touched =
        |name| t.sim.requests().iter().any(|request| request.url.contains(&format!("/managedClusters/{name}")));
    assert_eq!(["a", "b", "c"].map(touched), [false, false, true]);
}

#[tokio::test]
async fn a_stale_list_does_not_free_the_place_of_a_roll_that_status_has_lost() {
    let t = Test::builder().flag("--max-concurrent-rolls", "1").start().await;
    t.create([plain("first"), plain("second")].concat()).await;
    t.sim.inject(Fault::new(Effect::StaleList).always());
    t.sim.hold("/rotateClusterCertificates");
    t.patch_spec("cluster/first", "rotate: {certificates: now}").await;
    t.wrote("POST rotateClusterCertificates").await;

    t.wipe_status().await;
    t.ready("cluster/second").await;
    t.sweeps(3).await;
    t.patch_spec("cluster/second", "rotate: {certificates: now}").await;
    t.reconciling("cluster/second", "RollLimitReached").await;
    assert_eq!(t.writes_to("second"), [""; 0]);
}
