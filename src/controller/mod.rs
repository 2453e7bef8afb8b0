//! The controller. Watches fill a cache, a sweep lists Azure, and both wake the reconcile of a cluster with its members.

mod act;
mod cache;
mod credentials;
mod exports;
mod follow;
mod gate;
mod hash_key;
mod leader;
mod memory;
mod observe;
mod options;
mod outputs;
mod queue;
mod reconcile;
mod report;
mod rolls;
mod saved;
mod serve;
mod slow_sweep;
mod sweep;
mod tracked;
mod unit;
mod watch;

use std::sync::{Arc, atomic::AtomicBool};

use anyhow::Context as _;
pub use options::Options;
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::azure::Http;

/// The log target of the record of writes, which no log level turns off.
const AUDIT: &str = "aks_operator::audit";

/// What every task shares.
struct Context {
    options: Options,
    kube: kube::Client,
    http: Http,
    cache: cache::Cache,
    credentials: credentials::Credentials,
    queue: queue::Queue,
    rolls: rolls::Rolls,
    hash_key: hash_key::HashKey,
    saved: saved::SavedBodies,
    lease: leader::Lease,
    sweep_now: tokio::sync::Notify,
    /// Every watch has delivered its first list.
    synced: AtomicBool,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    start_logging(&options);
    // The work is waiting, so more threads would only cost memory. The second keeps the lease while one plans.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.block_on(operate(options))
}

async fn operate(options: Options) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (queue, mut worker) = queue::new();
    let context = Arc::new(Context {
        kube: kube::Client::try_default().await.context("connecting to Kubernetes")?,
        http: Http::new(options.rate_limit_factor)?,
        cache: Default::default(),
        credentials: Default::default(),
        queue,
        rolls: Default::default(),
        hash_key: Default::default(),
        saved: Default::default(),
        lease: Default::default(),
        sweep_now: Default::default(),
        synced: Default::default(),
        options,
    });
    serve::start(&context).await?;
    let mut election = None;
    let work = async {
        watch::start(&context).await;
        let election = election.insert(leader::Election::enter(&context).await?);
        election.won(&context).await?;
        info!(version = env!("CARGO_PKG_VERSION"), "leading");
        context.rolls.restore(&context.cache);
        context.queue.open();
        tokio::select! {
            lost = election.lost(&context) => Err(lost),
            never = sweep::run(&context) => never,
            never = worker.run(&context) => never,
        }
    };
    tokio::select! {
        failed = work => return failed,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    info!("shutting down");
    worker.finish().await;
    if let Some(election) = election {
        election.resign().await;
    }
    Ok(())
}

/// Libraries stay at warnings, since their debug output can hold request bodies.
fn start_logging(options: &Options) {
    let level = options.log_level;
    let filter = Targets::new().with_default(level.min(tracing::Level::WARN)).with_target("aks_operator", level);
    let filter = filter.with_target(AUDIT, tracing::Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(std::io::stderr);
    let lines = match options.log_format {
        options::LogFormat::Json => lines.json().flatten_event(true).boxed(),
        options::LogFormat::Text => lines.boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
}
