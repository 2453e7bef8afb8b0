//! The mistakes of a first manifest. Each is named, and nothing is sent.

use aks_e2e::harness::*;

#[tokio::test]
async fn a_new_cluster_names_what_it_lacks_and_is_made_once_that_is_mended() {
    let t = Test::start().await;
    let system = pool("prod", "system");
    t.apply([cluster("prod"), system.clone().properties("count: 0")]).await;
    assert!(t.stalled("cluster/prod", "Blocked").await.ends_with("AksNodePool prod-system is Invalid"));

    t.patch_spec("cluster/prod", "identity: null").await;
    t.apply(system).await;
    assert!(t.stalled("cluster/prod", "Invalid").await.contains("spec.identity: a new cluster needs one"));

    t.patch_spec("cluster/prod", "{identity: {type: SystemAssigned}, properties: {kubernetesVersion: '1.99'}}").await;
    assert!(t.stalled("cluster/prod", "PreflightFailed").await.contains("Azure does not offer 1.99; it offers 1."));
    t.expect_writes(&[]).await;

    t.patch_properties("cluster/prod", "kubernetesVersion: null").await;
    t.all_ready().await;
    t.expect_writes(&["PUT cluster"]).await;
}

#[tokio::test]
async fn deleting_all_of_a_namespace_by_category_leaves_the_shared_credential() {
    let t = Test::start().await;
    t.create(plain("prod")).await;
    assert!(t.run("kubectl", &["delete", "aks", "--all"]).await.stdout.contains("prod-user"));
    t.gone("cluster/prod").await;
    t.get(&format!("AksCredential/{}", t.install.credential)).await;
}
