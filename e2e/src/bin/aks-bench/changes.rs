//! What changes cost: drift, one scale, five hundred, and half an hour of everything.

use std::time::{Duration, Instant};

use aks_e2e::harness::Object;
use aks_e2e::sandbox::{Operator, poll};
use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{interval, sleep};

use crate::figures::{median, percentile};
use crate::fleet::{Cluster, Pool, scalable};
use crate::stage::{NO_BUCKETS, Stage, at_once, count, is_accepted_write, next_sweep};
use crate::usage;

const SAMPLES: usize = 200;
const OTHER_SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000001";
/// ARM's bucket for a subscription's writes, and what it gains each second.
const WRITES: (f64, f64) = (200.0, 10.0);

/// The worst case: the last cluster of the list changes just after a sweep has passed it.
pub async fn drift(stage: &Stage<'_>, operator: &Operator) -> Result<()> {
    let (sim, [_, pool, _]) = (&stage.sandbox.sim, stage.clusters.last().context("no clusters")?.pools());
    next_sweep(operator).await?;
    sim.clear_requests();
    let began = Timestamp::now();
    sim.edit(&pool.id(), json!({"count": 1}));
    stage.note("drift.seconds", stage.written(pool, began, 0).await?)?;
    let first_pages = count(&sim.requests(), |request| request.lists_clusters() && !request.url.contains("skipToken"));
    stage.note("drift.sweeps", first_pages)?;
    stage.settle().await
}

/// Every request that a scale causes, up to the end of the sweep after it is Ready.
pub async fn one_scale(stage: &Stage<'_>, operator: &Operator) -> Result<()> {
    stage.sandbox.sim.clear_requests();
    stage.scale(stage.clusters[0].pools()[1]).await?;
    stage.settle().await?;
    next_sweep(operator).await?;
    sleep(Duration::from_secs(1)).await;
    stage.note(
        "scale.requests",
        count(&stage.sandbox.sim.requests(), |request| !request.lists_clusters() && !request.is_poll()),
    )
}

/// Scales the pools one after another, ten a second at most. Returns the milliseconds from each request to Kubernetes
/// until Azure had its write.
async fn latencies(stage: &Stage<'_>, pools: impl IntoIterator<Item = Pool>) -> Result<Vec<f64>> {
    let mut milliseconds = Vec::new();
    for pool in pools {
        let (pause, skipped, began) =
            (sleep(Duration::from_millis(100)), stage.sandbox.sim.request_count(), Timestamp::now());
        stage.scale(pool).await?;
        milliseconds.push(stage.written(pool, began, skipped).await? * 1000.0);
        pause.await;
    }
    Ok(milliseconds)
}

/// With no buckets, as for Terraform: first at the default sweep interval, then with one sweep chasing the other.
pub async fn latency(stage: &Stage<'_>, mut operator: Operator) -> Result<Operator> {
    stage.set_buckets(false);
    let spread = stage.clusters.iter().step_by(stage.clusters.len().div_ceil(SAMPLES));
    // A fraction of what a sweep takes. Each tick walks the fleet, so a fixed millisecond would time only that.
    let chasing = format!("--sweep-interval={}ms", stage.clusters.len().div_ceil(50));
    for (name, sweeps, pool) in [("apply", "--sweep-interval=60s", 1), ("apply_in_sweep", &chasing, 0)] {
        operator = stage.restart(operator, &[NO_BUCKETS, sweeps]).await?;
        let milliseconds = latencies(stage, spread.clone().map(|cluster| cluster.pools()[pool])).await?;
        stage.note(&format!("{name}.median"), median(milliseconds.clone()))?;
        stage.note(&format!("{name}.p99"), percentile(milliseconds, 99))?;
    }
    let operator = stage.restart(operator, &[NO_BUCKETS]).await?;
    stage.settle().await?;
    let operator = stage.restart(operator, &[]).await?;
    stage.set_buckets(true);
    Ok(operator)
}

/// Scales 500 pools at once, and times scales in another subscription before that and while the bucket is empty.
pub async fn burst(stage: &Stage<'_>) -> Result<()> {
    let (sim, size) = (&stage.sandbox.sim, stage.clusters.len());
    let pools = scalable(&stage.clusters);
    let pools = pools.get(..500).context("500 pools at once need 200 clusters or more")?;
    let others: Vec<_> = (size..size + 50).map(|number| Cluster { number, subscription: OTHER_SUBSCRIPTION }).collect();
    others.iter().try_for_each(|cluster| cluster.create(sim).map(drop))?;
    stage.apply(others.iter().flat_map(|cluster| cluster.manifests(&cluster.name()))).await?;
    stage.settle().await?;
    let in_the_other = async |pool: usize| latencies(stage, others.iter().map(|cluster| cluster.pools()[pool])).await;
    stage.note("burst.other_before", median(in_the_other(0).await?))?;
    stage.settle().await?;

    sim.clear_requests();
    let (began, clock) = (Timestamp::now(), Instant::now());
    let writes = || {
        let ours = sim.writes().into_iter().filter(|write| !write.url.contains(OTHER_SUBSCRIPTION));
        ours.filter(is_accepted_write).map(|write| write.time).collect::<Vec<_>>()
    };
    let written = async |least: usize| {
        let times = poll(Duration::from_secs(600), async || Some(writes()).filter(|times| times.len() >= least)).await;
        times.context("the pools were not all written")
    };
    at_once(pools, async |pool| stage.scale(*pool).await).await?;
    written(WRITES.0 as usize + 50).await?;
    stage.note("burst.other_during", median(in_the_other(1).await?))?;
    ensure!(writes().len() < pools.len(), "the burst ended before the other subscription was timed");
    let last = written(pools.len()).await?[pools.len() - 1];
    stage.settle().await?;
    stage.note("burst.ready_seconds", clock.elapsed().as_secs_f64())?;
    stage.note("burst.seconds", last.duration_since(began).as_secs_f64())?;
    stage.note("burst.least_seconds", (pools.len() as f64 - WRITES.0) / WRITES.1)?;
    stage.note("burst.refused", count(&sim.requests(), |request| request.status == 429))
}

/// A change each second: a scale, an outside edit to undo, an autoscaler's move, or a cluster's objects deleted and
/// made again under new names. Compares the memory of the last sixth of the time with that of the second.
pub async fn churn(stage: &Stage<'_>, operator: &Operator, minutes: u64) -> Result<()> {
    let Stage { sandbox, clusters, .. } = stage;
    let mut names: Vec<_> = clusters.iter().map(|cluster| cluster.name()).collect();
    let (mut random, mut ticks, mut samples) =
        (fastrand::Rng::with_seed(1), interval(Duration::from_secs(1)), Vec::new());
    sandbox.sim.clear_requests();
    for second in 0..minutes * 60 {
        ticks.tick().await;
        let index = random.usize(..clusters.len());
        let (cluster, name, count) = (clusters[index], &mut names[index], random.u64(2..12));
        let [system, _, batch] = cluster.pools();
        match second % 5 {
            0 | 1 => {
                let patch = json!({"spec": {"properties": {"count": count}}});
                sandbox.api.patch(&format!("pool/{name}-apps"), &patch).await?;
            }
            2 => sandbox.sim.edit(&cluster.id(), json!({"tags": {"team": format!("someone-{second}")}})),
            3 if batch.autoscales() => sandbox.sim.autoscale(&batch.id(), count)?,
            3 => sandbox.sim.edit(&system.id(), json!({"count": 1})),
            _ => {
                at_once(cluster.manifests(name), async |object| sandbox.api.delete(&object.reference()).await).await?;
                // The owner tag names the old object, and would make the new one wait for approval.
                sandbox.sim.edit(&cluster.id(), json!({"tags": {"aks-operator-owner": null}}));
                *name = format!("{}-{second}", cluster.name());
                stage.apply(cluster.manifests(name)).await?;
            }
        }
        samples.push(usage::anonymous(operator.pid())?);
    }
    let sixths: Vec<_> = samples.chunks(samples.len() / 6).map(|sixth| median(sixth.iter().copied())).collect();
    eprintln!("MiB in each sixth of the churn: {sixths:.1?}");
    stage.note("churn.minutes", minutes as f64)?;
    stage.note("churn.writes", count(&sandbox.sim.requests(), is_accepted_write))?;
    stage.note("churn.early", sixths[1])?;
    stage.note("churn.late", sixths[5])
}
