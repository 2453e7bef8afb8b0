//! Change windows and the cap on rolling clusters. Adding nodes waits for neither.

use jiff::{Span, Timestamp, ToSpan, Zoned};

use super::*;

const ZONE: &str = "Asia/Kathmandu";
const REIMAGE: &str = "POST agentPools/user/upgradeNodeImageVersion";

/// The whole minute that is nearest to `span` from now.
fn minute_in(span: Span) -> Zoned {
    (Timestamp::now() + span).round(jiff::Unit::Minute).unwrap().in_tz(ZONE).unwrap()
}

/// A weekly window of two hours.
fn window(opens: &Zoned) -> Value {
    let (day, clock) = (opens.strftime("%A").to_string(), |time: &Zoned| time.strftime("%H:%M").to_string());
    json!({"changeWindows": [{"days": [day], "start": clock(opens), "end": clock(&(opens + 2.hours())), "timeZone": ZONE}]})
}

fn rolling(t: &Test) -> usize {
    t.sim.running().iter().filter(|operation| !operation.rolls.is_empty()).count()
}

#[tokio::test]
async fn a_closed_window_holds_disruption_and_says_until_when() {
    let t = &start().await;
    let opens = minute_in(50.hours());
    let [secret, cluster, system, win] = with_windows("prod");
    t.create([secret, cluster.spec(window(&opens)), system, win, pool("prod", "user")]).await;
    t.patch("secret/prod-windows", "stringData: {password: Second-Passw0rd-Here}").await;
    t.patch_spec("pool/prod-user", "{rotate: {nodeImage: january}, properties: {count: 4}}").await;
    t.wrote("PUT agentPools/user").await;
    t.apply(pool("prod", "more")).await;
    for held in ["cluster/prod", "pool/prod-user"] {
        assert_says(&t.reconciling(held, "OutsideChangeWindow").await, &[&opens.timestamp().to_string()]);
    }
    assert_eq!(t.status("cluster/prod").await["plan"]["verdict"], "Disruptive");
    t.ready("pool/prod-more").await;
    t.expect_writes(&["PUT agentPools/user", "PUT agentPools/more"]).await;

    t.patch_spec("cluster/prod", window(&minute_in((-1).hours()))).await;
    t.all_ready().await;
    assert_eq!(t.body("PUT cluster")["properties"]["windowsProfile"]["adminPassword"], "Second-Passw0rd-Here");
    t.expect_writes(&["PUT cluster", REIMAGE]).await;
    assert_eq!(["system", "win"].map(|pool| rolls(t, "prod", pool)), [0, 1]);
}

/// With sweeps an hour apart and no further edit, only the operator's own timer can start the write.
#[tokio::test]
async fn a_window_opens_by_the_clock() {
    let t = &builder().flag("--sweep-interval", "1h").start().await;
    t.create(plain("prod")).await;
    let opens = minute_in(45.seconds());
    t.patch_spec("pool/prod-user", window(&opens).with("rotate: {nodeImage: january}")).await;
    t.wrote(REIMAGE).await;
    let sent = t.sim.writes()[0].time;
    assert!(sent >= opens.timestamp(), "sent at {sent}, before {opens}");
    t.ready("pool/prod-user").await;
    assert_eq!(t.writes(), [REIMAGE]);
}

#[tokio::test]
async fn a_window_holds_the_start_of_a_replacement_but_not_its_rest() {
    let t = &start().await;
    t.create(plain("prod")).await;
    t.patch_spec("pool/prod-user", window(&minute_in(5.hours())).with(json!({"properties": {"vmSize": LARGE}}))).await;
    t.approve("pool/prod-user").await;
    t.reconciling("pool/prod-user", "OutsideChangeWindow").await;
    t.expect_writes(&[]).await;

    t.sim.hold("");
    t.patch_spec("pool/prod-user", window(&minute_in((-1).hours()))).await;
    t.accepted("pool/prod-user").await;
    t.patch_spec("pool/prod-user", window(&minute_in(5.hours()))).await;
    t.sim.release();
    t.all_ready().await;
    assert_eq!((t.writes().len(), property(t, &pool_id("prod", "user"), "/vmSize")), (8, json!(LARGE)));
}

#[tokio::test]
async fn a_bad_time_zone_is_named_and_opens_no_window() {
    let t = &start().await;
    t.create(plain("prod")).await;
    t.patch_spec("cluster/prod", "changeWindows: [{start: '00:00', end: '00:00', timeZone: Berlin}]").await;
    assert_says(&t.stalled("cluster/prod", "Invalid").await, &["spec.changeWindows[0].timeZone", "\"Berlin\""]);
    t.patch_properties("pool/prod-user", "count: 1").await;
    assert_says(&t.stalled("pool/prod-user", "Invalid").await, &["\"Berlin\""]);
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn one_shared_secret_rolls_three_clusters_at_a_time_even_across_a_restart() {
    let t = &Test::builder().flag("--sweep-interval", "300ms").unthrottled().start().await;
    let names = ["a", "b", "c", "d", "e"];
    let sharing = |name| {
        let [secret, cluster] = with_service_principal(name, "first-secret");
        let secret = secret.with("metadata: {name: shared}");
        [secret, cluster.spec("secrets: {servicePrincipal: {name: shared}}"), pool(name, "system")]
    };
    t.create(names.map(sharing).concat()).await;
    t.sim.hold("/resetServicePrincipalProfile");
    t.apply(secret("shared", "secret", "second-secret")).await;
    t.expect_writes(&["POST resetServicePrincipalProfile"; 3]).await;
    let is_rolling =
        |name: &&str| t.sim.running().iter().any(|operation| operation.cluster.ends_with(&format!("/{name}")));
    let (first, waiting): (Vec<_>, Vec<_>) = names.into_iter().partition(is_rolling);
    for name in first {
        t.accepted(&object(name, "cluster")).await;
    }
    assert_says(&t.reconciling(&object(waiting[0], "cluster"), "RollLimitReached").await, &["at most 3"]);

    t.start_operator().await;
    t.patch_properties(&object(waiting[0], "system"), "count: 3").await;
    t.ready(&object(waiting[0], "system")).await;
    t.expect_writes(&["PUT agentPools/system"]).await;
    assert_eq!(rolling(t), 3);

    t.sim.release();
    t.expect_writes(&["POST resetServicePrincipalProfile"; 2]).await;
    t.all_ready().await;
}

#[tokio::test]
async fn a_stalled_replacement_gives_up_its_turn_and_a_running_one_keeps_it_without_status() {
    let t = &builder().flag("--max-concurrent-rolls", "1").start().await;
    t.create([plain("stuck"), plain("next")].concat()).await;
    t.sim.block_drain(&pool_id("stuck", "user"), true);
    t.sim.hold("/stuck/");
    t.patch_properties("pool/stuck-user", json!({"vmSize": LARGE})).await;
    t.approve("pool/stuck-user").await;
    t.accepted("pool/stuck-user").await;

    t.kill_operator();
    t.wipe_status().await;
    t.patch_properties("pool/next-user", json!({"vmSize": LARGE})).await;
    t.start_operator().await;
    t.approve("pool/next-user").await;
    t.reconciling("pool/next-user", "RollLimitReached").await;
    assert_eq!(t.writes_to("next"), [""; 0]);

    t.sim.release();
    t.ready("pool/next-user").await;
    t.stalled("pool/stuck-user", "OperationFailed").await;
    assert_eq!(t.writes_to("next").len(), 8);
}

#[tokio::test]
async fn a_scale_down_that_failed_is_repeated_only_inside_a_window() {
    let t = &start().await;
    t.create(plain("prod")).await;
    t.sim.fail_next(aks_e2e::sim::Failure::new("/user?", "PodDrainFailure", "A budget forbids it.").times(4));
    t.patch_properties("pool/prod-user", "count: 1").await;
    let message = t.stalled("pool/prod-user", "OperationFailed").await;
    assert_says(&message, &["gave up after 4 attempts to update pool user: count"]);
    t.patch_spec("pool/prod-user", window(&minute_in(5.hours()))).await;
    t.reconciling("pool/prod-user", "OutsideChangeWindow").await;
    t.expect_writes(&["PUT agentPools/user"; 4]).await;

    t.patch_spec("pool/prod-user", window(&minute_in((-1).hours()))).await;
    t.all_ready().await;
    t.expect_writes(&["PUT agentPools/user"]).await;
}
