//! Failed in Azure is not Ready. Our own failure is repeated a few times; anyone else's waits for approval.

use aks_e2e::sim::Failure;

use super::*;

#[tokio::test]
async fn our_own_failure_is_repeated_four_times_in_all_even_across_a_restart() {
    under_either_belief(async |t| {
        t.create(plain("prod")).await;
        t.sim.fail_next(Failure::new("/work?", "VMExtensionProvisioningError", "No route to the registry.").times(4));
        t.apply(pool("prod", "work")).await;
        let message = t.stalled("pool/prod-work", "OperationFailed").await;
        assert_says(&message, &["gave up after 4 attempts", "No route to the registry.", "aks-operator.io/retry="]);
        t.start_operator().await;
        t.expect_writes(&["PUT agentPools/work"; 4]).await;
        retry(t, "pool/prod-work").await;
        t.all_ready().await;
        t.expect_writes(&["PUT agentPools/work"]).await;
    })
    .await;
}

#[tokio::test]
async fn someone_elses_failure_is_resumed_once_for_each_approval() {
    under_either_belief(async |t| {
        t.create([plain("pool"), plain("plane")].concat()).await;
        let resume = async |cluster: &str, part: &str, id: String, write: &str| {
            let object = object(cluster, part);
            let fail = || {
                t.sim.fail_next(Failure::new(&format!("{id}?"), "UpgradeFailed", "Half done."));
                t.sim.begin_outside_operation(&id, "Upgrading").unwrap();
            };
            fail();
            assert_says(&t.stalled(&object, "ApprovalRequired").await, &["Failed -> Succeeded", "did not cause this"]);
            expect_sent(t, cluster, &[], &[]).await;
            let token = t.approve(&object).await;
            t.ready(&object).await;
            fail();
            next_token(t, &object, &token).await;
            expect_sent(t, cluster, &[], &[write]).await;
        };
        tokio::join!(
            resume("pool", "user", pool_id("pool", "user"), "PUT agentPools/user"),
            resume("plane", "cluster", cluster_id("plane"), "PUT cluster"),
        );
    })
    .await;
}

#[tokio::test]
async fn a_cancelled_write_is_planned_again_but_an_aborted_roll_waits_for_approval() {
    under_either_belief(async |t| {
        t.create([
            cluster("prod"),
            pool("prod", "system"),
            pool("prod", "user").properties("orchestratorVersion: '1.33'"),
        ])
        .await;
        t.sim.fail_next(Failure::new("/user?", "AKSOperationPreempted", "Preempted by another operation.").canceled());
        t.patch_properties("pool/prod-user", "count: 3").await;
        t.all_ready().await;
        t.expect_writes(&["PUT agentPools/user"; 2]).await;

        t.sim.fail_next(Failure::new("/user?", "Canceled", "Operation is being canceled by user").canceled());
        t.patch_properties("pool/prod-user", "orchestratorVersion: '1.34'").await;
        t.stalled("pool/prod-user", "ApprovalRequired").await;
        t.expect_writes(&["PUT agentPools/user"]).await;
        t.approve("pool/prod-user").await;
        t.all_ready().await;
        t.expect_writes(&["PUT agentPools/user"]).await;
    })
    .await;
}

#[tokio::test]
async fn a_create_that_fails_goes_on_with_the_same_cluster() {
    under_either_belief(async |t| {
        t.sim.fail_next(Failure::new("/prod?", "QuotaExceeded", "Not enough cores.").times(4));
        t.apply(plain("prod")).await;
        stalled_on(t, "cluster/prod", "OperationFailed", "Not enough cores.").await;
        assert_eq!(t.sim.writes()[0].body["tags"]["aks-operator-owner"], format!("default/{}/prod", t.namespace()));
        t.expect_writes(&["PUT cluster"; 4]).await;
        retry(t, "cluster/prod").await;
        t.all_ready().await;
        t.expect_writes(&["PUT cluster"]).await;
        assert_eq!(t.sim.cluster_ids().len(), 1);
    })
    .await;
}
