//! Probes and metrics.

use std::sync::{Arc, atomic::Ordering};

use anyhow::Context as _;
use axum::{Router, extract::State, http::StatusCode, response::IntoResponse, routing::get};
use jiff::Timestamp;

use super::Context;
use crate::metrics::METRICS;

pub async fn start(context: &Arc<Context>) -> anyhow::Result<()> {
    let address = context.options.listen;
    let listener = tokio::net::TcpListener::bind(address).await.with_context(|| format!("listening on {address}"))?;
    let routes = Router::new()
        .route("/healthz", get(async || "ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(context.clone());
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

async fn ready(State(context): State<Arc<Context>>) -> impl IntoResponse {
    match context.synced.load(Ordering::Relaxed) {
        true => (StatusCode::OK, "ok"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "the first lists from Kubernetes have not arrived; see the log"),
    }
}

async fn metrics(State(context): State<Arc<Context>>) -> impl IntoResponse {
    // Two scrapes at once would each count into the other's gauges.
    static COUNTING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _alone = COUNTING.lock();
    // A standby leaves the objects out, so that sums over replicas are right.
    if context.lease.is_held() {
        count_objects(&context);
    }
    ([("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")], METRICS.encode())
}

fn count_objects(context: &Context) {
    METRICS.objects.clear();
    METRICS.drifted_objects.clear();
    let now = Timestamp::now();
    let mut oldest = now;
    context.cache.each_family(|_, entries| {
        let may_be_anothers = context.options.selector.is_some() && entries.iter().all(|entry| entry.target.is_none());
        for entry in entries.iter().filter(|_| !may_be_anothers) {
            let (kind, summary) = (("kind", entry.kind.into()), &entry.summary);
            if let Some(reason) = summary.reason {
                METRICS
                    .objects
                    .get_or_create(&[kind, ("state", reason.state().into()), ("reason", reason.into())])
                    .inc();
            }
            METRICS.drifted_objects.get_or_create(&[kind]).inc_by(summary.drifted.into());
            oldest = oldest.min(summary.operation_began.unwrap_or(now));
        }
    });
    METRICS.oldest_operation_age.set(now.duration_since(oldest).as_secs());
}
