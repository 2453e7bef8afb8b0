//! What a fleet costs while nothing changes: starting, resting, restarting, and among other people's Secrets.

use std::time::{Duration, Instant};

use aks_e2e::harness::secret;
use aks_e2e::sandbox::Operator;
use aks_e2e::sim::Request;
use anyhow::{Result, ensure};

use crate::stage::{NO_BUCKETS, Stage, count, next_sweep};
use crate::usage;

/// From starting the process to every object Ready, where no object has a status yet.
pub async fn cold_start(stage: &Stage<'_>, name: &str, objects: usize) -> Result<Operator> {
    stage.sandbox.sim.clear_requests();
    let clock = Instant::now();
    let operator = stage.operator(&[]).await?;
    stage.ready(&operator, objects).await?;
    let (seconds, cpu) = (clock.elapsed().as_secs_f64(), usage::cpu(operator.pid())?);
    stage.settle().await?;
    let requests = stage.sandbox.sim.requests();
    ensure!(count(&requests, Request::is_write) == 0.0, "the manifests do not match the fleet");
    stage.note(&format!("{name}.seconds"), seconds)?;
    stage.note(&format!("{name}.cpu"), cpu)?;
    stage.note(&format!("{name}.other_than_lists"), count(&requests, |request| !request.lists_clusters()))?;
    stage.note(&format!("{name}.peak"), usage::peak(operator.pid())?)?;
    Ok(operator)
}

/// Two whole sweeps, a restart, and a failover from a leader that is killed.
pub async fn rest(stage: &Stage<'_>, operator: Operator) -> Result<Operator> {
    let sim = &stage.sandbox.sim;
    let kubernetes_writes = stage.kubernetes_writes().await?;
    sim.clear_requests();
    let began = next_sweep(&operator).await?;
    let (skipped, cpu) = (sim.request_count(), usage::cpu(operator.pid())?);
    // Waiting for a sweep scrapes the metrics, which costs the operator more than the sweep does.
    tokio::time::sleep(Duration::from_secs(60)).await;
    stage.note("rest.millicores", (usage::cpu(operator.pid())? - cpu) / 60.0 * 1000.0)?;
    let seconds = next_sweep(&operator).await? - began;
    let each_minute = (sim.request_count() - skipped) as f64 / seconds * 60.0;
    stage.note("rest.requests", each_minute / stage.clusters.len() as f64)?;
    let mut peak = usage::peak(operator.pid())?;

    let clock = Instant::now();
    let leader = stage.restart(operator, &[]).await?;
    stage.note("restart.seconds", clock.elapsed().as_secs_f64())?;
    let standby = stage.operator(&[]).await?;
    peak = peak.max(usage::peak(leader.pid())?);
    leader.kill();
    stage.has_seen_all(&standby).await?;
    next_sweep(&standby).await?;
    stage.note("rest.arm_writes", sim.writes().len() as f64)?;
    stage.note("rest.kubernetes_writes", stage.kubernetes_writes().await? - kubernetes_writes)?;
    stage.note("rest.peak", peak.max(usage::peak(standby.pid())?))?;
    Ok(standby)
}

/// The peak of an operator that starts without the Secrets, and of those that see them made and start among them.
pub async fn secrets(stage: &Stage<'_>, operator: Operator) -> Result<Operator> {
    let operator = stage.restart(operator, &[]).await?;
    stage.note("secrets.peak_without", usage::peak(operator.pid())?)?;
    let value = "x".repeat(2048);
    stage.apply((0..10_000).map(|number| secret(&format!("unrelated-{number}"), "value", &value))).await?;
    let peak = usage::peak(operator.pid())?;
    let operator = stage.restart(operator, &[]).await?;
    stage.note("secrets.peak_with", peak.max(usage::peak(operator.pid())?))?;
    Ok(operator)
}

/// The fleet with child resources and exports. Those are read again every 90 sweeps, so its rest runs at sixty times
/// the speed: a sweep each second, and no buckets.
pub async fn furnished(stage: &Stage<'_>) -> Result<()> {
    let sim = &stage.sandbox.sim;
    let manifests = stage.clusters.iter().map(|cluster| cluster.furnish(sim)).collect::<Result<Vec<_>>>()?.concat();
    let objects = manifests.len();
    stage.apply(manifests).await?;
    let operator = cold_start(stage, "children", objects).await?;
    let reads_cluster = |request: &Request| request.path().rsplit('/').nth(1) == Some("managedClusters");
    stage.note("children.cluster_reads", count(&sim.requests(), reads_cluster))?;
    stage.note("children.refused", count(&sim.requests(), |request| request.status == 429))?;

    let kubernetes_writes = stage.kubernetes_writes().await?;
    sim.clear_requests();
    stage.set_buckets(false);
    let operator = stage.restart(operator, &[NO_BUCKETS, "--sweep-interval=1s"]).await?;
    // The reads of the restart are over by then, and any 90 sweeps after it hold one whole round of them.
    tokio::time::sleep(Duration::from_secs(20)).await;
    let (began, skipped) = (next_sweep(&operator).await?, sim.request_count());
    tokio::time::sleep(Duration::from_millis(89_500)).await;
    let minutes = next_sweep(&operator).await? - began;
    stage.note("children.requests", (sim.request_count() - skipped) as f64 / minutes / stage.clusters.len() as f64)?;
    stage.note("children.arm_writes", sim.writes().len() as f64)?;
    stage.note("children.kubernetes_writes", stage.kubernetes_writes().await? - kubernetes_writes)
}
