//! A cluster is deleted only once its successor is known to be possible, and saved.

use aks_e2e::sim::{Effect, Fault};

use super::flow::{Flow, Upset};
use super::*;

pub const FLOW: Flow = Flow {
    name: "rebuild",
    manifests: |name, changed| {
        let prefix = json!({"dnsPrefix": if changed { "new" } else { "old" }});
        vec![cluster(name).properties(prefix), pool(name, "system")]
    },
    shown: &["/dnsPrefix", "/agentPoolProfiles/0/name"],
    script: &["approve cluster", "DELETE cluster", "PUT cluster new system"],
    after: |upset, index| match (upset, index) {
        (Upset::Reverted, 0) => Some(vec!["PUT cluster old system"]),
        (Upset::Reverted, _) => Some(vec!["asks cluster"]),
        _ => None,
    },
    check: |t, name| assert_eq!(property(t, &cluster_id(name), "/dnsPrefix"), "new"),
};

#[tokio::test]
async fn the_new_cluster_has_the_old_ones_pools_settings_and_secrets() {
    under_either_belief(async |t| {
        let id = cluster_id("prod");
        t.create(with_windows("prod")).await;
        t.sim
            .put(&pool_id("prod", "portal"), json!({"properties": {"mode": "User", "count": 5, "vmSize": LARGE}}))
            .unwrap();
        t.sim.exempt_from_schema("futureSetting");
        t.sim.edit(&id, json!({"tags": {"cost": "a1"}, "properties": {"futureSetting": 3}}));
        let old_uid = property(t, &id, "/resourceUID");

        t.patch_spec("cluster/prod", "location: northeurope").await;
        let message = t.stalled("cluster/prod", "ApprovalRequired").await;
        assert_says(
            &message,
            &["location: westeurope -> northeurope", "workloads", "disks", "identities", "OIDC issuer"],
        );
        t.patch_properties("pool/prod-win", "count: 4").await;
        t.stalled("pool/prod-win", "ClusterUnavailable").await;
        t.expect_writes(&[]).await;

        let token = t.approve("cluster/prod").await;
        t.all_ready().await;
        assert_eq!(t.sim.writes()[1].if_none_match.as_deref(), Some("*"));
        t.expect_writes(&["DELETE cluster", "PUT cluster"]).await;
        let new = t.live(&id);
        assert_eq!((&new["location"], &new["tags"]["cost"]), (&json!("northeurope"), &json!("a1")));
        assert_eq!(new["properties"]["futureSetting"], 3);
        assert_ne!(new["properties"]["resourceUID"], old_uid);
        assert_eq!(new["properties"]["nodeResourceGroup"], "MC_rg_prod_northeurope");
        assert_eq!(pool_names(t, "prod"), ["portal", "system", "win"]);
        assert_eq!(["portal", "win"].map(|pool| property(t, &pool_id("prod", pool), "/count")), [5, 4]);
        assert_eq!(t.sim.secret(&id, "windowsAdminPassword").unwrap(), "First-Passw0rd-Here");

        t.patch_spec("cluster/prod", "location: westeurope").await;
        next_token(t, "cluster/prod", &token).await;
        t.expect_writes(&[]).await;
    })
    .await;
}

#[tokio::test]
async fn an_approved_replacement_that_could_not_finish_deletes_nothing() {
    let t = &start().await;
    t.create([&with_service_principal("prod", "first-secret")[..], &[pool("prod", "system")]].concat()).await;
    t.patch_properties("cluster/prod", "dnsPrefix: new").await;
    let token = t.approval_token("cluster/prod").await;

    // Each obstacle is in place before the last one goes.
    t.delete("secret/prod-sp").await;
    t.approve_with("cluster/prod", &token).await;
    stalled_on(t, "cluster/prod", "SecretMissing", "there is no Secret prod-sp").await;

    t.sim.configure(|config| config.offer.oldest_minor = 35);
    t.apply(secret("prod-sp", "secret", "first-secret")).await;
    stalled_on(t, "cluster/prod", "PreflightFailed", "Azure does not offer 1.34").await;

    t.patch_properties("pool/prod-system", "vmSize: Standard_D9000s_v5").await;
    stalled_on(t, "cluster/prod", "PreflightFailed", "does not offer Standard_D9000s_v5").await;
    t.sim.configure(|config| config.offer.oldest_minor = 28);

    t.sim.set_quota("cores", 8);
    t.patch_properties("pool/prod-system", json!({"vmSize": LARGE})).await;
    stalled_on(t, "cluster/prod", "PreflightFailed", "needs 8 more vCPUs of the quota cores").await;

    t.sim.inject(Fault::new(Effect::error(403, "AuthorizationFailed")).url("/usages").always());
    stalled_on(t, "cluster/prod", "PreflightFailed", "could not check the vCPU quota").await;
    t.expect_writes(&[]).await;

    t.sim.set_quota("cores", 16);
    t.sim.clear_faults();
    t.all_ready().await;
    t.expect_writes(&["DELETE cluster", "PUT cluster"]).await;
    assert_eq!(property(t, &pool_id("prod", "system"), "/vmSize"), LARGE);
    assert_eq!(t.sim.secret(&cluster_id("prod"), "servicePrincipal").unwrap(), "first-secret");
}

#[tokio::test]
async fn an_object_that_is_deleted_halfway_still_gets_its_new_cluster() {
    let t = &start().await;
    t.create(plain("prod")).await;
    t.sim.hold("");
    t.patch_properties("cluster/prod", "dnsPrefix: new").await;
    t.approve("cluster/prod").await;
    t.accepted("cluster/prod").await;
    for object in ["cluster/prod", "pool/prod-system", "pool/prod-user"] {
        t.delete(object).await;
    }
    t.sim.release();
    t.gone("cluster/prod").await;
    t.expect_writes(&["DELETE cluster", "PUT cluster"]).await;
    assert_eq!(pool_names(t, "prod"), ["system", "user"]);
    assert_no_saved_body(t).await;
}

#[tokio::test]
async fn a_create_that_azure_refuses_is_shown_and_then_goes_through() {
    let t = &start().await;
    t.create(plain("prod")).await;
    t.sim.inject(Fault::new(Effect::error(400, "InvalidParameter")).method("PUT").always());
    t.patch_properties("cluster/prod", "dnsPrefix: refused").await;
    t.approve("cluster/prod").await;
    stalled_on(t, "cluster/prod", "AzureRefused", "InvalidParameter").await;

    t.kill_operator();
    t.sim.clear_faults();
    t.sim.clear_requests();
    t.patch_properties("cluster/prod", "dnsPrefix: mended").await;
    t.start_operator().await;
    expect_sent(t, "prod", &["/dnsPrefix"], &["PUT cluster mended"]).await;
    t.all_ready().await;
}

#[tokio::test]
async fn an_object_that_loses_its_secret_halfway_says_how_to_let_go_and_its_successor_finishes() {
    let t = &start().await;
    let [secret, cluster] = with_service_principal("prod", "first-secret");
    t.create([secret.clone(), cluster.clone(), pool("prod", "system")]).await;
    let manifests = [secret, cluster.properties("dnsPrefix: new"), pool("prod", "system")];
    t.sim.hold("");
    t.apply(manifests.clone()).await;
    t.approve("cluster/prod").await;
    t.accepted("cluster/prod").await;
    for object in &manifests {
        t.delete(&object.reference()).await;
    }
    t.sim.release();
    assert_says(&t.stalled("cluster/prod", "SecretMissing").await, &["no Secret prod-sp", "spec.suspend to true"]);
    t.patch_spec("cluster/prod", "suspend: true").await;
    t.gone("cluster/prod").await;
    t.expect_writes(&["DELETE cluster"]).await;

    t.apply(manifests).await;
    t.all_ready().await;
    t.expect_writes(&["PUT cluster"]).await;
}
