//! Metrics and the audit log.

use std::fs;

use aks_e2e::harness::*;
use aks_e2e::sim::{Effect, Fault};

async fn metric_is(t: &Test, name: &str, labels: &[(&str, &str)], check: impl Fn(f64) -> bool) {
    let name = format!("aks_operator_{name}");
    t.until(&format!("{name} {labels:?}"), async || check(t.metrics().await.sum(&name, labels))).await;
}

/// The names of the operator's metrics that a text mentions.
fn metrics_in(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    words.filter(|word| word.starts_with("aks_operator_")).collect()
}

#[tokio::test]
async fn metrics_follow_what_happens_and_name_no_object() {
    let t = Test::start().await;
    t.create([plain("alpha"), plain("omega")].concat()).await;
    metric_is(&t, "objects", &[("kind", "AksNodePool"), ("state", "Ready")], |pools| pools == 4.0).await;
    metric_is(&t, "reconciles_total", &[("result", "ok")], |count| count > 0.0).await;

    t.patch_properties("pool/alpha-user", "vmSize: Standard_D8s_v5").await;
    metric_is(&t, "objects", &[("state", "Stalled"), ("reason", "ApprovalRequired")], |count| count == 1.0).await;

    t.patch_spec("pool/omega-user", "{management: Observe, properties: {count: 7}}").await;
    metric_is(&t, "drifted_objects", &[("kind", "AksNodePool")], |count| count == 1.0).await;

    t.sim.inject(Fault::new(Effect::Throttle { retry_after: 1 }).method("PUT"));
    t.sim.hold("");
    t.approve("pool/alpha-user").await;
    metric_is(&t, "arm_throttled_total", &[("source", "azure")], |count| count == 1.0).await;
    metric_is(&t, "arm_requests_total", &[("method", "PUT"), ("code", "429")], |count| count == 1.0).await;
    metric_is(&t, "rolling_clusters", &[], |count| count == 1.0).await;
    metric_is(&t, "oldest_operation_age_seconds", &[], |age| age >= 1.0).await;

    t.sim.release();
    t.patch_properties("pool/omega-user", "count: 2").await;
    t.all_ready().await;
    for gauge in ["rolling_clusters", "oldest_operation_age_seconds", "drifted_objects"] {
        metric_is(&t, gauge, &[], |value| value == 0.0).await;
    }
    metric_is(&t, "objects", &[("state", "Stalled")], |count| count == 0.0).await;

    let served = t.operator().fetch("/metrics").await.unwrap();
    for name in ["alpha", "omega", t.namespace(), aks_e2e::sim::SUBSCRIPTION_ID] {
        assert!(!served.contains(name), "{name} in {served}");
    }
    for file in ["charts/aks-operator/files/alerts.yaml", "charts/aks-operator/files/dashboard.json"] {
        let queries = fs::read_to_string(repository(file)).unwrap();
        assert!(!metrics_in(&queries).is_empty());
        for name in metrics_in(&queries) {
            assert!(metrics_in(&served).contains(&name), "{file} asks for {name}");
        }
    }
}

#[tokio::test]
async fn each_write_has_one_audit_line_and_one_for_its_end_at_any_log_level() {
    let t = Test::builder().flag("--log-level", "error").start().await;
    t.apply(plain("prod")).await;
    t.all_ready().await;
    t.sim.inject(Fault::new(Effect::error(409, "OperationNotAllowed")).method("PUT"));
    t.patch_properties("pool/prod-user", "count: 3").await;
    t.ready("pool/prod-user").await;
    t.patch_properties("pool/prod-user", "vmSize: Standard_D8s_v5").await;
    let token = t.approve("pool/prod-user").await;
    t.ready("pool/prod-user").await;

    let logs = t.logs();
    assert_eq!(logs.len(), t.operator().log().lines().count(), "every line is JSON");
    let audit = |message: &str| -> Vec<_> {
        logs.iter().filter(|line| line["target"] == "aks_operator::audit" && line["message"] == message).collect()
    };
    let (sent, lines) = (t.sim.writes(), audit("write"));
    let of_requests = sent.iter().map(|sent| json!([sent.method, sent.path(), sent.correlation_id, sent.status]));
    let of_lines =
        lines.iter().map(|line| json!(["method", "resource", "correlation_id", "status"].map(|key| &line[key])));
    assert_eq!(of_lines.collect::<Vec<_>>(), of_requests.collect::<Vec<_>>());

    let about = |line: &Value| {
        json!(["kind", "namespace", "name", "generation", "fields", "approval", "result"].map(|key| &line[key]))
    };
    let pool = |generation: u32, fields: &str, approval: Option<&str>, result: &str| {
        json!(["AksNodePool", t.namespace(), "prod-user", generation, fields, approval, result])
    };
    let refused = sent.iter().position(|sent| sent.status == 409).unwrap();
    assert_eq!(about(lines[refused]), pool(2, "properties.count", None, "Refused"));
    assert_eq!(about(lines[refused + 1]), pool(2, "properties.count", None, "Accepted"));
    assert_eq!(about(lines[refused + 2]), pool(3, "properties.vmSize", Some(&token), "Accepted"));

    let accepted = lines.iter().filter(|line| line["result"] == "Accepted");
    let ends = audit("operation ended").into_iter().map(|line| json!([line["correlation_id"], line["result"]]));
    assert_eq!(
        ends.collect::<Vec<_>>(),
        accepted.map(|line| json!([line["correlation_id"], "Succeeded"])).collect::<Vec<_>>()
    );
}
