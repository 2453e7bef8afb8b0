//! Azure loses only what `deletionPolicy: Delete` gives up, and a finalizer always says how to release it.

use aks_e2e::sandbox::CREDENTIAL_SECRET;

use super::flow::{Flow, Upset};
use super::*;

const SHOWN: &[&str] = &["/count", "/enableAutoScaling"];
const RELEASE: &str = "set spec.deletionPolicy to Keep";

/// To revert a deletion is to release the object and apply it again.
pub const FLOW: Flow = Flow {
    name: "delete",
    manifests: |name, changed| {
        let user = deletable(pool(name, "user")).properties("{enableAutoScaling: true, minCount: 2, maxCount: 5}");
        [cluster(name), pool(name, "system")].into_iter().chain((!changed).then_some(user)).collect()
    },
    shown: SHOWN,
    script: &["PUT agentPools/user 2 false", "PUT agentPools/user 0 false", "DELETE agentPools/user"],
    after: |upset, _| (upset == Upset::Reverted).then(|| vec!["PUT agentPools/user 2 true"]),
    check: |t, name| assert_eq!(pool_names(t, name), ["system"]),
};

fn deletable(object: Value) -> Value {
    object.spec("deletionPolicy: Delete")
}

async fn delete_all(t: &Test, objects: &[Value]) {
    for object in objects {
        t.delete(&object.reference()).await;
    }
}

async fn all_gone(t: &Test) {
    t.until("every object to go", async || t.api.aks_objects().await.unwrap().is_empty()).await;
}

#[tokio::test]
async fn by_default_objects_come_and_go_and_azure_hears_nothing() {
    let t = &start().await;
    t.create(plain("prod")).await;
    assert!(t.api.aks_objects().await.unwrap().iter().all(|object| object["metadata"]["finalizers"].is_null()));
    // The last System pool's object goes first, as it may when a fleet moves to another management cluster.
    t.delete("pool/prod-system").await;
    t.wait_for("cluster/prod", "an unmanaged pool", |found| found["status"]["unmanagedPools"] == json!(["system"]))
        .await;
    delete_all(t, &[cluster("prod"), pool("prod", "user")]).await;
    all_gone(t).await;
    t.apply(plain("prod")).await;
    t.all_ready().await;
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn deleting_a_namespace_ends_and_takes_only_the_clusters_that_ask_for_it() {
    let t = &builder().private().extra_namespace("team").start().await;
    let team = t.api.in_namespace(&format!("{}-team", t.namespace()));
    let [kept, system, user] = plain("kept");
    let objects = [[kept, deletable(system), deletable(user)], plain("doomed").map(deletable)].concat();
    for object in t.localized(objects) {
        team.apply(&object).await.unwrap();
    }
    t.until("all to be Ready", async || team.aks_objects().await.unwrap().iter().all(|object| object.is("Ready")))
        .await;
    t.sim.clear_requests();

    let deletion = t.run("kubectl", &["delete", "namespace", &team.namespace, "--timeout=240s"]).await;
    assert_eq!(deletion.code, 0, "{}", deletion.stderr);
    assert_eq!((t.writes_to("kept"), t.writes_to("doomed")), (vec![], vec!["DELETE cluster".to_owned()]));
}

#[tokio::test]
async fn pools_are_never_deleted_along_with_their_clusters_object() {
    under_either_belief(async |t| {
        let [kept, system, user] = plain("kept");
        let objects = [deletable(user), deletable(system), kept];
        let mut doomed = plain("doomed").map(deletable);
        doomed.reverse();
        t.create([objects.clone(), doomed.clone()].concat()).await;
        delete_all(t, &[objects, doomed].concat()).await;
        all_gone(t).await;
        assert_eq!(t.writes_to("doomed"), ["DELETE cluster"]);
        t.expect_writes(&["DELETE cluster"]).await;
        assert_eq!(pool_names(t, "kept"), ["system", "user"]);
    })
    .await;
}

#[tokio::test]
async fn a_blocked_drain_keeps_the_pool_unless_its_spec_waives_the_budgets() {
    under_either_belief(async |t| {
        let names = ["mended", "waived", "released"];
        t.create(names.iter().flat_map(|name| (FLOW.manifests)(name, false)).collect::<Vec<_>>()).await;
        let blocked = [&FLOW.script[..1], &[FLOW.script[1]; 4]].concat();
        let block = async |name: &str| {
            t.sim.block_drain(&pool_id(name, "user"), true);
            t.delete(&object(name, "user")).await;
            let message = stalled_on(t, &object(name, "user"), "OperationFailed", "gave up").await;
            assert_says(&message, &["disruption budget", RELEASE]);
            expect_sent(t, name, SHOWN, &blocked).await;
        };
        futures::future::join_all(names.map(block)).await;
        t.sim.clear_requests();

        t.sim.block_drain(&pool_id("mended", "user"), false);
        retry(t, "pool/mended-user").await;
        t.patch_spec("pool/released-user", "deletionPolicy: Keep").await;
        t.gone("pool/mended-user").await;
        t.gone("pool/released-user").await;
        assert_eq!(sent(t, "mended", SHOWN), FLOW.script[1..]);
        assert_eq!(sent(t, "released", SHOWN), [""; 0]);
        assert_every_node_was_drained(t);

        t.patch_spec("pool/waived-user", "ignorePodDisruptionBudgets: true").await;
        t.gone("pool/waived-user").await;
        assert_eq!(sent(t, "waived", SHOWN), FLOW.script[2..]);
        assert!(t.write_requests_to("waived")[0].url.ends_with("&ignore-pod-disruption-budget=true"));
    })
    .await;
}

#[tokio::test]
async fn the_last_system_pool_goes_only_after_another_is_ready() {
    let t = &start().await;
    t.create([cluster("prod"), deletable(pool("prod", "system"))]).await;
    t.delete("pool/prod-system").await;
    assert_says(&t.stalled("pool/prod-system", "DeletionBlocked").await, &["last System pool", RELEASE]);
    t.expect_writes(&[]).await;
    t.apply(pool("prod", "next").properties("mode: System")).await;
    t.gone("pool/prod-system").await;
    let steps = [
        "PUT agentPools/next System 2",
        "PUT agentPools/system User 2",
        "PUT agentPools/system User 0",
        "DELETE agentPools/system",
    ];
    expect_sent(t, "prod", &["/mode", "/count"], &steps).await;
}

#[tokio::test]
async fn without_a_credential_only_a_real_deletion_waits_and_it_says_how_to_let_go() {
    let t = &start().await;
    let objects = [&plain("kept")[..], &plain("doomed").map(deletable)].concat();
    t.create(objects.clone()).await;
    t.sim.deny(&cluster_id("never"));
    t.apply(deletable(cluster("never"))).await;
    t.stalled("cluster/never", "Forbidden").await;
    t.remove("cluster/never").await;

    t.operator_api().delete(&format!("secret/{}", CREDENTIAL_SECRET.0)).await.unwrap();
    t.stalled("cluster/doomed", "CredentialMissing").await;
    delete_all(t, &objects).await;
    stalled_on(t, "cluster/doomed", "CredentialMissing", RELEASE).await;
    t.until("the rest to go", async || t.api.aks_objects().await.unwrap().len() == 1).await;
    t.patch_spec("cluster/doomed", "deletionPolicy: Keep").await;
    all_gone(t).await;
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn a_cluster_is_deleted_even_if_its_secret_went_first() {
    let t = &start().await;
    let [secret, cluster] = with_service_principal("prod", "first-secret");
    let objects = [secret, deletable(cluster), pool("prod", "system")];
    t.create(objects.clone()).await;
    t.sim.fail_next(aks_e2e::sim::Failure::new("/prod?", "ScopeLocked", "The node resource group is locked.").times(4));
    delete_all(t, &objects).await;
    assert_says(&t.stalled("cluster/prod", "OperationFailed").await, &["is locked", RELEASE]);
    retry(t, "cluster/prod").await;
    all_gone(t).await;
    t.expect_writes(&["DELETE cluster"; 5]).await;
}

#[tokio::test]
async fn pools_that_deallocate_are_stopped_or_hold_virtual_machines_are_deleted_too() {
    under_either_belief(async |t| {
        let machines = json!({
            "type": "VirtualMachines", "vmSize": null, "count": null,
            "virtualMachinesProfile": {"scale": {"manual": [{"size": SMALL, "count": 2}]}},
        });
        let kinds = [("parks", json!({"scaleDownMode": "Deallocate"})), ("stopped", json!({})), ("machines", machines)];
        let manifests = |(name, kind): (&str, Value)| {
            [cluster(name), pool(name, "system"), deletable(pool(name, "user")).properties(kind)]
        };
        t.create(kinds.map(manifests).concat()).await;
        t.patch_properties("pool/stopped-user", "powerState: {code: Stopped}").await;
        t.ready("pool/stopped-user").await;
        t.sim.clear_requests();
        let deleted = async |name: &str, shown: &[&str], steps: &[&str]| {
            t.remove(&object(name, "user")).await;
            expect_sent(t, name, shown, &[steps, &["DELETE agentPools/user"]].concat()).await;
        };
        tokio::join!(
            deleted(
                "parks",
                &["/scaleDownMode", "/count"],
                &["PUT agentPools/user Delete 2", "PUT agentPools/user Delete 0"]
            ),
            deleted("stopped", &["/powerState/code"], &["PUT agentPools/user Stopped"]),
            deleted(
                "machines",
                &["/virtualMachinesProfile/scale/manual/0/count"],
                &["PUT agentPools/user 2", "PUT agentPools/user 0"]
            ),
        );
    })
    .await;
}
