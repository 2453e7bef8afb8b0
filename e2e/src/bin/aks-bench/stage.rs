//! A fleet of one size in a sandbox of its own, and the means to drive and watch an operator there.

use std::time::Duration;

use aks_e2e::harness::Object;
use aks_e2e::sandbox::{AKS_KINDS, Operator, Sandbox, poll};
use aks_e2e::sim::{self, Request};
use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::api::ListParams;
use serde_json::{Value, json};

use crate::figures::Figures;
use crate::fleet::{self, Cluster, Pool};

/// How many requests to Kubernetes the benchmark has in flight.
const AT_ONCE: usize = 8;
const PATIENCE: Duration = Duration::from_secs(3600);
/// Lifts the operator's own copy of the buckets, for when the simulator's are off.
pub const NO_BUCKETS: &str = "--rate-limit-factor=1000000";

pub struct Stage<'a> {
    pub sandbox: Sandbox,
    pub clusters: Vec<Cluster>,
    figures: &'a Figures,
}

impl<'a> Stage<'a> {
    /// The clusters exist in Azure; Kubernetes does not know of them yet.
    pub async fn new(size: usize, figures: &'a Figures) -> Result<Self> {
        let config = sim::Config { snapshots: false, retry_after: Some(1), ..Default::default() };
        let stage = Self { sandbox: Sandbox::temporary(config).await?, clusters: fleet::clusters(size), figures };
        let bytes: usize =
            stage.clusters.iter().map(|cluster| cluster.create(&stage.sandbox.sim)).sum::<Result<_>>()?;
        stage.note("body.bytes", bytes as f64 / size as f64)?;
        Ok(stage)
    }

    pub fn note(&self, name: &str, value: f64) -> Result<()> {
        self.figures.note(name, self.clusters.len(), value)
    }

    pub fn set_buckets(&self, on: bool) {
        self.sandbox.sim.configure(|config| config.throttle = on);
    }

    pub async fn apply(&self, manifests: impl IntoIterator<Item = Value>) -> Result<()> {
        at_once(manifests, async |manifest| self.sandbox.api.apply(&manifest).await.map(drop)).await
    }

    /// Starts an operator as the chart does: with its default timings, unless `flags` change them.
    pub async fn operator(&self, flags: &[&str]) -> Result<Operator> {
        let mut command = self.sandbox.operator_command()?;
        command.arg("run").args(flags).env("POD_NAMESPACE", &self.sandbox.install.operator_namespace);
        self.sandbox.spawn(command).await
    }

    /// Stops an operator as the kubelet does, and returns its successor once that has looked at every cluster.
    pub async fn restart(&self, old: Operator, flags: &[&str]) -> Result<Operator> {
        old.stop().await?;
        let operator = self.operator(flags).await?;
        self.has_seen_all(&operator).await?;
        Ok(operator)
    }

    pub async fn has_seen_all(&self, operator: &Operator) -> Result<()> {
        until(operator, "aks_operator_reconciles_total", &[], self.clusters.len() as f64).await.map(drop)
    }

    /// Waits until the operator counts `objects` as Ready.
    pub async fn ready(&self, operator: &Operator, objects: usize) -> Result<()> {
        until(operator, "aks_operator_objects", &[("state", "Ready")], objects as f64).await.map(drop)
    }

    /// Asks the API server, and not the operator, whether every object is Ready at its present generation.
    pub async fn is_all_ready(&self) -> Result<bool> {
        for kind in AKS_KINDS {
            let (api, mut page) = (self.sandbox.api.kind(kind)?, Some(ListParams::default().limit(500)));
            while let Some(params) = page {
                let list = api.list(&params).await?;
                let is_settled = |object: Value| {
                    object.is("Ready") && (object["spec"]["exports"].is_null() || object.is("Exported"))
                };
                if !list.iter().all(|object| is_settled(json!(object))) {
                    return Ok(false);
                }
                page = list.metadata.continue_.filter(|next| !next.is_empty()).map(|next| params.continue_token(&next));
            }
        }
        Ok(true)
    }

    /// Waits for [`Self::is_all_ready`]. It asks seldom, since that is dear.
    pub async fn settle(&self) -> Result<()> {
        for _ in 0..PATIENCE.as_secs() / 5 {
            if self.is_all_ready().await? {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
        anyhow::bail!("the fleet did not become Ready")
    }

    /// The writes that the API server has taken from anyone, leases aside.
    pub async fn kubernetes_writes(&self) -> Result<f64> {
        let text = self.sandbox.api.fetch("/metrics").await?;
        let is_write = |line: &&str| {
            line.starts_with("apiserver_request_total{")
                && !line.contains(r#"resource="leases""#)
                && !["GET", "LIST", "WATCH"].iter().any(|verb| line.contains(&format!(r#"verb="{verb}""#)))
        };
        let counts =
            text.lines().filter(is_write).map(|line| line.rsplit(' ').next().unwrap_or_default().parse::<f64>());
        let writes = counts.sum::<Result<f64, _>>()?;
        ensure!(writes > 0.0, "the API server's metrics show no write at all");
        Ok(writes)
    }

    /// Asks for one node more than Azure has.
    pub async fn scale(&self, pool: Pool) -> Result<()> {
        let live = self.sandbox.sim.get(&pool.id()).context("the pool is gone")?;
        let count = live["properties"]["count"].as_u64().context("the pool has no count")? + 1;
        let patch = json!({"spec": {"properties": {"count": count}}});
        self.sandbox.api.patch(&format!("pool/{}", pool.object_name()), &patch).await.map(drop)
    }

    /// The seconds from `since` until Azure took a write to `pool`, among its requests after the first `skipped`.
    pub async fn written(&self, pool: Pool, since: Timestamp, skipped: usize) -> Result<f64> {
        let id = pool.id();
        let is_it = |request: &Request| is_accepted_write(request) && request.path().eq_ignore_ascii_case(&id);
        let write = poll(PATIENCE, async || self.sandbox.sim.requests_since(skipped).into_iter().find(is_it)).await;
        Ok(write.with_context(|| format!("{id} was not written"))?.time.duration_since(since).as_secs_f64())
    }
}

pub async fn at_once<T>(items: impl IntoIterator<Item = T>, each: impl AsyncFn(T) -> Result<()>) -> Result<()> {
    stream::iter(items).map(|item| each(item)).buffer_unordered(AT_ONCE).try_collect().await
}

/// Waits until a metric of the operator's has reached `least`, and returns it.
async fn until(operator: &Operator, metric: &str, labels: &[(&str, &str)], least: f64) -> Result<f64> {
    let reached = async || match operator.metrics().await {
        Ok(metrics) => Some(metrics.sum(metric, labels)).filter(|value| *value >= least).map(Ok),
        Err(error) => Some(Err(error)),
    };
    let outcome = poll(PATIENCE, reached).await.with_context(|| format!("{metric} stayed below {least}")).flatten();
    outcome.with_context(|| operator.log_tail(20))
}

/// Waits for the end of a sweep that begins after now, and returns when it began, in seconds.
pub async fn next_sweep(operator: &Operator) -> Result<f64> {
    until(operator, "aks_operator_last_sweep_timestamp_seconds", &[], Timestamp::now().as_duration().as_secs_f64())
        .await
}

pub fn is_accepted_write(request: &Request) -> bool {
    request.is_write() && request.status < 300
}

pub fn count(requests: &[Request], test: impl Fn(&Request) -> bool) -> f64 {
    requests.iter().filter(|request| test(request)).count() as f64
}
