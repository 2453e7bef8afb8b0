//! Leader election, and several installs on one fleet.

use aks_e2e::harness::*;
use aks_e2e::sandbox::Operator;

const SHORT_LEASE: [(&str, &str); 1] = [("--lease-duration", "8s")];

async fn leader(t: &Test, flags: &[(&str, &str)]) -> Operator {
    let operator = t.spawn_operator(flags).await.unwrap();
    t.until("the lead", async || operator.leads().await).await;
    operator
}

async fn arm_requests(operator: &Operator) -> f64 {
    operator.metrics().await.unwrap().sum("aks_operator_arm_requests_total", &[])
}

#[tokio::test]
async fn a_leader_that_wakes_after_losing_its_lease_ends_without_writing() {
    let t = Test::builder().no_operator().start().await;
    let first = leader(&t, &SHORT_LEASE).await;
    let standby = t.spawn_operator(&SHORT_LEASE).await.unwrap();
    t.create(plain("prod")).await;
    assert_eq!(arm_requests(&standby).await, 0.0);

    // The standby takes over from a frozen leader, and is frozen in turn: only the old leader could make this change.
    first.signal(Signal::SIGSTOP);
    t.until("the standby to lead", async || standby.leads().await).await;
    standby.signal(Signal::SIGSTOP);
    t.patch_properties("pool/prod-user", "count: 4").await;
    first.signal(Signal::SIGCONT);
    first.ended().await.unwrap();
    assert_eq!(t.writes(), [""; 0]);

    standby.kill();
    let _next = leader(&t, &SHORT_LEASE).await;
    t.ready("pool/prod-user").await;
    assert_eq!(t.writes(), ["PUT agentPools/user"]);
}

#[tokio::test]
async fn a_leader_that_cannot_renew_its_lease_ends() {
    let t = Test::builder().no_operator().start().await;
    let operator = leader(&t, &SHORT_LEASE).await;
    t.operator_api().delete(&format!("rolebinding/{}-state", t.install.release)).await.unwrap();
    assert!(!operator.ended().await.unwrap().success());
}

#[tokio::test]
async fn a_leader_that_is_asked_to_stop_gives_up_its_lease() {
    let t = Test::builder().flag("--lease-duration", "1h").start().await;
    t.create(plain("prod")).await;
    t.sim.hold("");
    t.patch_properties("pool/prod-user", "count: 4").await;
    t.wrote("PUT agentPools/user").await;
    assert!(t.stop_operator().await.success());

    let _next = leader(&t, &[]).await;
    t.sim.release();
    t.ready("pool/prod-user").await;
    assert_eq!(t.writes(), ["PUT agentPools/user"]);
}

#[tokio::test]
async fn installs_split_a_fleet_by_label_and_pools_follow_their_cluster() {
    let t = Test::builder().no_operator().start().await;
    let labelled = |name: &str| {
        let [cluster, system, user] = plain(name);
        [cluster.with(json!({"metadata": {"labels": {"shard": name}}})), system, user]
    };
    t.apply([labelled("east"), labelled("west")].concat()).await;

    let east = leader(&t, &[("--selector", "shard=east"), ("--lease-name", "east")]).await;
    t.ready("pool/east-user").await;
    t.sweeps_of(&east, 2).await;
    assert_eq!(t.writes_to("west"), [""; 0]);
    for object in ["cluster/west", "pool/west-user"] {
        assert_eq!(t.status(object).await["conditions"], Value::Null, "{object} belongs to the other install");
    }

    let west = leader(&t, &[("--selector", "shard=west"), ("--lease-name", "west")]).await;
    t.all_ready().await;
    t.sim.clear_requests();

    // A cluster moves by its label alone, and takes its pools along.
    t.patch("cluster/east", "metadata: {labels: {shard: west}}").await;
    t.sweeps_of(&east, 2).await;
    t.patch_properties("pool/east-user", "count: 4").await;
    t.ready("pool/east-user").await;
    t.sweeps_of(&west, 2).await;
    assert_eq!(t.writes(), ["PUT agentPools/user"]);
    let clusters = async |operator: &Operator| {
        operator.metrics().await.unwrap().sum("aks_operator_objects", &[("kind", "AksCluster")])
    };
    assert_eq!((clusters(&east).await, clusters(&west).await), (0.0, 2.0));
}

#[tokio::test]
async fn a_new_management_cluster_takes_up_the_same_manifests_without_a_write() {
    let t = Test::start().await;
    let [cluster, system, user] = plain("prod");
    let manifests =
        [cluster.spec("rotate: {certificates: '2027-01'}"), system, user.spec("rotate: {nodeImage: '2027-01'}")];
    t.create(manifests.clone()).await;

    t.kill_operator();
    for object in t.api.aks_objects().await.unwrap() {
        t.remove(&object.reference()).await;
    }
    for secret in t.operator_api().list("secret").await.unwrap() {
        t.operator_api().delete(&secret.reference()).await.unwrap();
    }
    t.grant_access().await.unwrap();
    t.start_operator().await;
    t.apply(manifests).await;
    t.all_ready().await;
    t.expect_writes(&[]).await;
}
