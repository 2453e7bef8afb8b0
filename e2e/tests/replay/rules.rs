//! What no recording shows, held to Azure's documents; and that the check against Microsoft's schema can fail.

use aks_e2e::harness::{cluster_id, pool_id, skip};
use aks_e2e::sim::{Config, SUBSCRIPTION_ID, Sim};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

/// A simulator with the cluster "prod", whose operations end only on `finish_running`.
async fn start() -> Sim {
    let sim = Sim::start(Config::default()).await.unwrap();
    sim.create_cluster(&cluster_id("prod"), json!({})).unwrap();
    sim.hold("");
    sim
}

fn request(sim: &Sim, method: &str, id: &str) -> RequestBuilder {
    sim.http().request(method.parse().unwrap(), format!("{}{id}?api-version=2026-09-01", sim.url()))
}

fn put_pool(sim: &Sim, name: &str, properties: Value) -> RequestBuilder {
    request(sim, "PUT", &pool_id("prod", name)).json(&json!({"properties": properties}))
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn preconditions_follow_the_documented_table() {
    let sim = start().await;
    let etag = sim.get(&pool_id("prod", "system")).unwrap()["properties"]["eTag"].to_string();
    for (pool, header, value, expected) in [
        ("system", "if-match", "stale", 412),
        ("system", "if-none-match", "*", 412),
        ("system", "if-none-match", "other", 400),
        ("system", "if-match", etag.as_str(), 200),
        ("system", "if-match", etag.as_str(), 412),
        ("system", "if-match", "*", 200),
        ("absent", "if-match", "*", 412),
        ("absent", "if-none-match", "*", 201),
    ] {
        let got = status(put_pool(&sim, pool, json!({"count": 2})).header(header, value)).await;
        assert_eq!(got, expected, "{pool} with {header}: {value}");
        sim.finish_running();
    }
}

#[tokio::test]
async fn a_pool_takes_twenty_puts_and_then_says_when_to_come_back() {
    let sim = start().await;
    for attempt in 0..20 {
        let expected = if attempt == 0 { 200 } else { 409 };
        assert_eq!(status(put_pool(&sim, "system", json!({}))).await, expected);
    }
    let throttled = put_pool(&sim, "system", json!({})).send().await.unwrap();
    assert_eq!(throttled.status(), 429);
    assert!(throttled.headers().contains_key("retry-after"));
    assert_eq!(status(put_pool(&sim, "other", json!({}))).await, 201);
}

#[tokio::test]
async fn a_list_comes_a_hundred_at_a_time_and_ends_on_an_empty_page() {
    let sim = start().await;
    for number in 1..250 {
        sim.load_cluster(json!({"name": format!("c{number}")})).unwrap();
    }
    let list = format!("/subscriptions/{SUBSCRIPTION_ID}/providers/Microsoft.ContainerService/managedClusters");
    let (mut next, mut sizes) = (Some(request(&sim, "GET", &list)), Vec::new());
    while let Some(request) = next {
        let page: Value = request.send().await.unwrap().json().await.unwrap();
        sizes.push(page["value"].as_array().unwrap().len());
        next = page["nextLink"].as_str().map(|link| sim.http().get(link));
    }
    assert_eq!(sizes, [100, 100, 50, 0]);
}

#[tokio::test]
async fn a_blocked_drain_fails_a_scale_in_but_not_a_scale_out() {
    let sim = start().await;
    sim.block_drain(&pool_id("prod", "system"), true);
    for (count, state) in [(4, "Succeeded"), (1, "Failed")] {
        assert_eq!(status(put_pool(&sim, "system", json!({"count": count}))).await, 200);
        sim.finish_running();
        assert_eq!(sim.get(&pool_id("prod", "system")).unwrap()["properties"]["provisioningState"], state);
    }
}

#[tokio::test]
async fn bodies_that_break_the_schema_are_noted() {
    if !Sim::checks_schema() {
        return skip("there is no copy of Microsoft's schema");
    }
    let sim = start().await;
    status(put_pool(&sim, "good", json!({"count": 1, "mode": "User", "upgradeSettings": {"maxSurge": "1"}}))).await;
    assert_eq!(sim.schema_violations(), [""; 0]);
    let bad =
        json!({"count": "1", "osSKU": "Arch", "provisioningState": "Succeeded", "upgradeSettings": {"surge": "1"}});
    status(put_pool(&sim, "bad", bad)).await;
    let noted = sim.schema_violations();
    let noted: Vec<_> = noted.iter().map(|line| line.split_once(": properties.").unwrap().1).collect();
    let expected = [
        "count does not fit its IntegerType",
        "osSKU does not fit its UnionType",
        "provisioningState is read-only",
        "upgradeSettings.surge is not in the schema",
    ];
    assert_eq!(noted, expected);
}
