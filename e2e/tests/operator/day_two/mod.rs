//! Life after creation: replacement, upgrades, credentials, power, recovery, deletion and the brakes.

mod approvals;
mod brakes;
mod cluster_replacement;
mod credentials;
mod deletion;
mod flow;
mod pool_replacement;
mod power;
mod recovery;
mod upgrades;

use aks_e2e::harness::*;
use aks_e2e::sim::{EventKind, Request, Switches};

const SMALL: &str = "Standard_D4s_v5";
const LARGE: &str = "Standard_D8s_v5";

fn builder() -> Builder {
    let timings = [("--sweep-interval", "300ms"), ("--poll-interval", "100ms"), ("--retry-delay", "100ms")];
    let builder = Test::builder().unthrottled().flag("--max-concurrent-rolls", "100");
    timings.into_iter().fold(builder, |builder, (flag, value)| builder.flag(flag, value))
}

async fn start() -> Test {
    builder().start().await
}

/// Every unconfirmed belief about Azure, the other way round.
fn contrary(builder: Builder) -> Builder {
    builder.sim(|config| config.switches = Switches::opposite())
}

/// Runs a test under both settings of the simulator's switches.
async fn under_either_belief(test: impl AsyncFn(&Test)) {
    let run = async |builder: Builder| test(&builder.start().await).await;
    tokio::join!(run(builder()), run(contrary(builder())));
}

/// The object of a cluster's pool, or of the cluster itself for "cluster".
fn object(cluster: &str, part: &str) -> String {
    if part == "cluster" { format!("cluster/{cluster}") } else { format!("pool/{cluster}-{part}") }
}

/// Each write to a cluster, followed by those of the `shown` properties that its body has.
fn sent(t: &Test, cluster: &str, shown: &[&str]) -> Vec<String> {
    let describe = |write: &Request| {
        let values = shown.iter().filter_map(|path| write.body.get("properties").unwrap_or(&write.body).pointer(path));
        let words = values.map(|value| value.as_str().map_or_else(|| value.to_string(), String::from));
        [summary(write)].into_iter().chain(words).collect::<Vec<_>>().join(" ").replace("Standard_", "")
    };
    t.write_requests_to(cluster).iter().map(describe).collect()
}

/// Asserts that these are all the writes to a cluster, and still are after a whole further sweep.
async fn expect_sent(t: &Test, cluster: &str, shown: &[&str], expected: &[&str]) {
    t.expect(&format!("the writes to {cluster}"), || sent(t, cluster, shown), expected).await;
}

/// A property of a resource in Azure.
fn property(t: &Test, id: &str, path: &str) -> Value {
    t.live(id)["properties"].pointer(path).cloned().unwrap_or_default()
}

fn pool_names(t: &Test, cluster: &str) -> Vec<String> {
    let pools = property(t, &cluster_id(cluster), "/agentPoolProfiles");
    let mut names: Vec<_> = pools.as_array().unwrap().iter().map(|pool| text(&pool["name"]).to_owned()).collect();
    names.sort();
    names
}

/// How often Azure has reimaged a pool's nodes.
fn rolls(t: &Test, cluster: &str, pool: &str) -> usize {
    let id = pool_id(cluster, pool).to_lowercase();
    t.sim.events().iter().filter(|event| event.resource == id && matches!(event.kind, EventKind::NodesRolled)).count()
}

#[track_caller]
fn assert_every_node_was_drained(t: &Test) {
    let undrained =
        |kind: &EventKind| matches!(kind, EventKind::NodesRemoved { .. } | EventKind::PoolDeleted { nodes: 1.. });
    let lost: Vec<_> = t.sim.events().into_iter().filter(|event| undrained(&event.kind)).collect();
    assert!(lost.is_empty(), "{lost:?}");
}

async fn assert_no_saved_body(t: &Test) {
    let secrets = t.operator_api().list("Secret").await.unwrap();
    assert!(!secrets.iter().any(|secret| secret.reference().contains("replace")), "a saved body is left");
}

/// Waits until the object is Stalled with a message that holds `part`, and returns the message.
async fn stalled_on(t: &Test, object: &str, reason: &str, part: &str) -> String {
    let message = |found: &Value| {
        let stalled = found.condition("Stalled").filter(|stalled| stalled["reason"] == reason)?;
        Some(text(&stalled["message"]).to_owned()).filter(|message| message.contains(part))
    };
    let found = t.wait_for(object, &format!("{reason}: {part}"), |found| message(found).is_some()).await;
    message(&found).unwrap()
}

/// Waits for a token other than `spent`.
async fn next_token(t: &Test, object: &str, spent: &str) -> String {
    t.eventually("a new token", async || Some(t.approval_token(object).await).filter(|token| token != spent)).await
}

async fn retry(t: &Test, object: &str) {
    t.patch(object, "metadata: {annotations: {aks-operator.io/retry: again}}").await;
}

/// A cluster that signs in with a service principal, and the Secret `NAME-sp`.
fn with_service_principal(name: &str, password: &str) -> [Value; 2] {
    let source = format!("{name}-sp");
    [secret(&source, "secret", password), cluster(name).spec(service_principal(&source, "secret"))]
}

/// A cluster with the pools "system" and "win", and the Secret `NAME-windows`.
fn with_windows(name: &str) -> [Value; 4] {
    let source = format!("{name}-windows");
    let cluster = cluster(name)
        .spec(json!({"secrets": {"windowsAdminPassword": {"name": source, "key": "password"}}}))
        .properties("{windowsProfile: {adminUsername: winadmin}, networkProfile: {networkPlugin: azure}}");
    let win = pool(name, "win").properties("osType: Windows");
    [secret(&source, "password", "First-Passw0rd-Here"), cluster, pool(name, "system"), win]
}
