//! A pool is replaced under its own name, and nodes are added before any is taken away.

use aks_e2e::sim::{Action, Failure, Sim};
use futures::future::join_all;

use super::flow::{Flow, Upset};
use super::*;

/// The last System pool, autoscaled. The stand-ins' names are spelled out: another release must find them again.
pub const FLOW: Flow = Flow {
    name: "replace",
    manifests: |name, changed| {
        let system = pool(name, "system").properties("{count: 3, enableAutoScaling: true, minCount: 1, maxCount: 5}");
        vec![cluster(name), system.properties(json!({"vmSize": if changed { LARGE } else { SMALL }}))]
    },
    shown: &["/mode", "/count", "/minCount", "/vmSize"],
    script: &[
        "approve system",
        "PUT agentPools/sy0dc8 System 3 3 D8s_v5",
        "PUT agentPools/system User 3 D4s_v5",
        "PUT agentPools/system User 0 D4s_v5",
        "DELETE agentPools/system",
        "PUT agentPools/system System 3 1 D8s_v5",
        "PUT agentPools/sy0dc8 User 3 D8s_v5",
        "PUT agentPools/sy0dc8 User 0 D8s_v5",
        "DELETE agentPools/sy0dc8",
    ],
    after: |upset, index| match (upset, index) {
        (Upset::Reverted, 0) => Some(vec![
            "PUT agentPools/sy0dc8 User 3 D8s_v5",
            "PUT agentPools/system System 3 1 D4s_v5",
            "PUT agentPools/sy0dc8 User 0 D8s_v5",
            "DELETE agentPools/sy0dc8",
        ]),
        (Upset::Reverted, _) => Some([&FLOW.script[index + 2..], &["asks system"]].concat()),
        _ => None,
    },
    check: |t, name| {
        assert_eq!(pool_names(t, name), ["system"]);
        assert_eq!(property(t, &pool_id(name, "system"), "/vmSize"), LARGE);
        assert_eq!(property(t, &pool_id(name, "system"), "/enableAutoScaling"), true);
    },
};

const STAND_IN: &str = "us3190";
const SHOWN: &[&str] = &["/count", "/vmSize"];
const STEPS: [&str; 8] = [
    "PUT agentPools/us3190 2 D8s_v5",
    "PUT agentPools/user 2 D4s_v5",
    "PUT agentPools/user 0 D4s_v5",
    "DELETE agentPools/user",
    "PUT agentPools/user 2 D8s_v5",
    "PUT agentPools/us3190 2 D8s_v5",
    "PUT agentPools/us3190 0 D8s_v5",
    "DELETE agentPools/us3190",
];

async fn enlarge(t: &Test, pool: &str) -> String {
    t.patch_properties(pool, json!({"vmSize": LARGE})).await;
    t.approve(pool).await
}

#[tokio::test]
async fn nothing_is_sent_until_approved_and_the_plan_shows_each_step() {
    let t = &start().await;
    t.create(plain("prod")).await;
    let larger = pool("prod", "user").properties(json!({"vmSize": LARGE, "nodeLabels": {"tier": "web"}}));
    t.apply(&larger).await;
    let (message, token) =
        (t.stalled("pool/prod-user", "ApprovalRequired").await, t.approval_token("pool/prod-user").await);
    assert_says(&message, &["Standard_D4s_v5 -> Standard_D8s_v5", "pods move twice", &format!("approve={token}")]);
    t.event("pool/prod-user", "ApprovalRequired").await;
    for wrong in ["true", "*", "a00000000000"] {
        t.approve_with("pool/prod-user", wrong).await;
        t.expect_writes(&[]).await;
    }
    let warns =
        |found: &Value| found["status"]["plan"]["warnings"].to_string().contains("does not hold this plan's token");
    t.wait_for("pool/prod-user", "a warning", warns).await;

    let approved = larger.with(json!({"metadata": {"annotations": {"aks-operator.io/approve": token}}}));
    t.file("prod.yaml", [cluster("prod"), pool("prod", "system"), approved.clone()]);
    let output = t.cli(&["plan", "-f", "prod.yaml", "--namespace", t.namespace(), "-o", "json"]).await;
    let plan: Value = serde_json::from_str(&output.stdout).unwrap();
    t.apply(approved).await;
    expect_sent(t, "prod", SHOWN, &STEPS).await;
    t.all_ready().await;

    let planned = plan["objects"].as_array().unwrap().iter().flat_map(|object| object["steps"].as_array().unwrap());
    let planned: Vec<_> =
        planned.map(|step| (text(&step["method"]).to_owned(), text(&step["url"]).to_owned())).collect();
    assert_eq!(planned, t.sim.writes().into_iter().map(|write| (write.method, write.url)).collect::<Vec<_>>());
    assert_every_node_was_drained(t);

    // The token stays in Git, and approves neither the way back nor the same change again.
    t.sim.clear_requests();
    t.patch_properties("pool/prod-user", json!({"vmSize": SMALL})).await;
    next_token(t, "pool/prod-user", &token).await;
    t.sim.edit(&pool_id("prod", "user"), json!({"vmSize": SMALL}));
    t.patch_properties("pool/prod-user", json!({"vmSize": LARGE})).await;
    next_token(t, "pool/prod-user", &token).await;
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn every_kind_of_pool_keeps_the_settings_that_nobody_declared() {
    under_either_belief(async |t| {
        let spot = pool("spot", "user").properties("{scaleSetPriority: Spot, spotMaxPrice: -1}");
        let scaled = pool("scaled", "user").properties("{count: 1, enableAutoScaling: true, minCount: 0, maxCount: 9}");
        let others =
            [cluster("spot"), pool("spot", "system"), spot, cluster("scaled"), pool("scaled", "system"), scaled];
        t.create([&plain("plain")[..], &with_windows("windows"), &others].concat()).await;
        t.sim.exempt_from_schema("futureSetting");
        t.sim.autoscale(&pool_id("scaled", "user"), 7).unwrap();

        let replace = async |(cluster, name): (&str, &str)| {
            let id = pool_id(cluster, name);
            let undeclared = "{maxPods: 60, tags: {cost: a1}, nodeLabels: {from: portal}, futureSetting: {level: 3}}";
            t.sim.edit(&id, undeclared.document());
            let before = t.live(&id)["properties"].take();
            enlarge(t, &object(cluster, name)).await;
            t.ready(&object(cluster, name)).await;

            let comparable = |pool: Value| pool.with("{eTag: null, vmSize: null, tags: {aks-operator-approved: null}}");
            assert_eq!(property(t, &id, "/vmSize"), LARGE);
            assert_eq!(comparable(t.live(&id)["properties"].take()), comparable(before), "{cluster}");
        };
        join_all([("plain", "user"), ("spot", "user"), ("scaled", "user"), ("windows", "win")].map(replace)).await;

        let on_windows = STEPS.map(|step| step.replace(STAND_IN, "wi0fa0").replace("user", "win"));
        assert_eq!(sent(t, "windows", SHOWN), on_windows);
        assert_eq!(sent(t, "scaled", SHOWN), STEPS.map(|step| step.replace(" 2 ", " 7 ")));
        assert_eq!(sent(t, "spot", SHOWN), STEPS);
        assert_eq!(sent(t, "plain", SHOWN), STEPS);
        assert!(t.sim.writes().iter().all(|write| !write.url.contains("ignore-pod-disruption-budget")));
        assert_every_node_was_drained(t);
    })
    .await;
}

#[tokio::test]
async fn size_zones_and_quota_are_checked_before_anything_is_touched() {
    let t = &start().await;
    t.create(plain("prod")).await;
    t.patch_properties("pool/prod-user", json!({"vmSize": LARGE})).await;
    let token = t.approval_token("pool/prod-user").await;

    t.sim.restrict_size("Standard_E8s_v5");
    for (change, cause) in [
        ("vmSize: Standard_D9000s_v5", "vmSize: westeurope does not offer Standard_D9000s_v5"),
        ("vmSize: Standard_E8s_v5", "vmSize: westeurope does not offer Standard_E8s_v5"),
        ("{vmSize: Standard_D8s_v5, availabilityZones: ['7']}", "availabilityZones: westeurope does not offer"),
    ] {
        t.patch_properties("pool/prod-user", change).await;
        stalled_on(t, "pool/prod-user", "PreflightFailed", cause).await;
    }
    // Room for the stand-in, but not for the new pool beside it.
    let family = Sim::family_of(LARGE).unwrap();
    t.sim.set_quota(family, 32);
    t.approve_with("pool/prod-user", &token).await;
    t.patch_properties("pool/prod-user", "availabilityZones: null").await;
    stalled_on(t, "pool/prod-user", "PreflightFailed", "needs 24 more vCPUs").await;
    t.expect_writes(&[]).await;

    t.sim.set_quota(family, 40);
    expect_sent(t, "prod", SHOWN, &STEPS).await;
}

#[tokio::test]
async fn a_stand_in_that_fails_or_comes_up_short_leaves_the_old_pool_alone() {
    under_either_belief(async |t| {
        t.create([plain("mended"), plain("reverted"), plain("short")].concat()).await;
        let failing = async |cluster| {
            t.sim.fail_next(Failure::new(&pool_id(cluster, STAND_IN), "AllocationFailed", "No capacity.").times(4));
            enlarge(t, &object(cluster, "user")).await;
            let message = stalled_on(t, &object(cluster, "user"), "OperationFailed", "gave up").await;
            assert_says(&message, &["AllocationFailed", "No capacity."]);
            expect_sent(t, cluster, SHOWN, &[STEPS[0]; 4]).await;
        };
        let mended = async {
            failing("mended").await;
            retry(t, "pool/mended-user").await;
            expect_sent(t, "mended", SHOWN, &[&[STEPS[0]; 4][..], &STEPS].concat()).await;
        };
        let reverted = async {
            failing("reverted").await;
            t.patch_properties("pool/reverted-user", json!({"vmSize": SMALL})).await;
            let undone = [STEPS[6], STEPS[1], STEPS[7]];
            expect_sent(t, "reverted", SHOWN, &[&[STEPS[0]; 4][..], &undone].concat()).await;
            assert_eq!(property(t, &pool_id("reverted", "user"), "/count"), 2);
        };
        let short = async {
            t.sim.short_next(&pool_id("short", STAND_IN), 1);
            enlarge(t, "pool/short-user").await;
            expect_sent(t, "short", SHOWN, &[&STEPS[..1], &STEPS].concat()).await;
        };
        tokio::join!(mended, reverted, short);
        t.all_ready().await;
        assert_every_node_was_drained(t);
    })
    .await;
}

#[tokio::test]
async fn a_blocked_drain_deletes_nothing_and_resumes_from_azure_alone() {
    under_either_belief(async |t| {
        t.create([plain("old"), plain("standin")].concat()).await;
        let cases = [("old", "user", 2), ("standin", STAND_IN, 6)];
        let block = async |(cluster, pool, drain): (&str, &str, usize)| {
            t.sim.block_drain(&pool_id(cluster, pool), true);
            enlarge(t, &object(cluster, "user")).await;
            let message = stalled_on(t, &object(cluster, "user"), "OperationFailed", "gave up").await;
            assert_says(&message, &["PodDrainFailure", "disruption budget"]);
            expect_sent(t, cluster, SHOWN, &[&STEPS[..drain], &[STEPS[drain]; 4]].concat()).await;
            assert_eq!(pool_names(t, cluster), ["system", STAND_IN, "user"]);
        };
        join_all(cases.map(block)).await;

        t.kill_operator();
        t.wipe_status().await;
        t.sim.clear_requests();
        cases.iter().for_each(|(cluster, pool, _)| t.sim.block_drain(&pool_id(cluster, pool), false));
        t.start_operator().await;
        t.all_ready().await;
        for (cluster, _, drain) in cases {
            assert_eq!(sent(t, cluster, SHOWN), STEPS[drain..]);
        }
        assert_every_node_was_drained(t);
    })
    .await;
}

#[tokio::test]
async fn a_new_pool_that_fails_leaves_the_stand_in_serving() {
    under_either_belief(async |t| {
        t.create(plain("prod")).await;
        t.sim.fail_next(Failure::new("/user?", "AllocationFailed", "No capacity.").action(Action::Create));
        t.sim.fail_next(Failure::new("/user?", "InternalError", "Try again.").action(Action::Delete));
        enlarge(t, "pool/prod-user").await;
        expect_sent(t, "prod", SHOWN, &[&STEPS[..4], &STEPS[3..5], &STEPS[4..]].concat()).await;
        t.all_ready().await;
        assert_every_node_was_drained(t);
    })
    .await;
}

#[tokio::test]
async fn two_approved_pools_are_replaced_one_after_the_other() {
    let t = &start().await;
    t.create(plain("prod")).await;
    t.sim.hold("");
    enlarge(t, "pool/prod-user").await;
    t.accepted("pool/prod-user").await;
    enlarge(t, "pool/prod-system").await;
    t.reconciling("pool/prod-system", "Waiting").await;
    t.sim.release();
    let system = STEPS.map(|step| step.replace(STAND_IN, "sy0dc8").replace("user", "system"));
    expect_sent(t, "prod", SHOWN, &[STEPS, system.each_ref().map(String::as_str)].concat()).await;
}

#[tokio::test]
async fn an_object_that_is_deleted_while_its_replacement_is_stuck_says_how_to_let_go() {
    let t = &start().await;
    t.create(plain("prod")).await;
    t.sim.block_drain(&pool_id("prod", "user"), true);
    enlarge(t, "pool/prod-user").await;
    t.stalled("pool/prod-user", "OperationFailed").await;
    t.delete("pool/prod-user").await;
    stalled_on(t, "pool/prod-user", "OperationFailed", "spec.suspend to true").await;
    t.patch_spec("pool/prod-user", "suspend: true").await;
    t.gone("pool/prod-user").await;
    assert_eq!(pool_names(t, "prod"), ["system", STAND_IN, "user"]);

    t.sim.finish_running();
    t.sim.block_drain(&pool_id("prod", "user"), false);
    t.sim.clear_requests();
    t.apply(pool("prod", "user").properties(json!({"vmSize": LARGE}))).await;
    expect_sent(t, "prod", SHOWN, &STEPS[2..]).await;
}
