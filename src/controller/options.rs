use std::{net::SocketAddr, time::Duration};

use crate::plan::Settings;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The namespace of the lease, the AksCredentials' Secrets and the operator's own Secrets.
    #[arg(long, env = "POD_NAMESPACE", value_name = "NAMESPACE")]
    pub operator_namespace: String,
    /// A namespace to watch; repeat it for more. Without it, all are watched.
    #[arg(long = "watch-namespace", value_name = "NAMESPACE", value_delimiter = ',')]
    pub watch_namespaces: Vec<String>,
    /// Manage only the AksClusters with these labels. Pools and other members follow their cluster.
    #[arg(long, value_name = "LABELS")]
    pub selector: Option<String>,
    #[command(flatten)]
    pub settings: Settings,
    /// The Lease that elects the leader. Installations that split a fleet each need their own.
    #[arg(long, default_value = "aks-operator", value_name = "NAME")]
    pub lease_name: String,
    /// How long a standby waits for a leader that has gone silent; at least 2s.
    #[arg(long, default_value = "15s", value_parser = duration, value_name = "DURATION")]
    pub lease_duration: Duration,
    /// The address of /healthz, /readyz and /metrics.
    #[arg(long, default_value = "0.0.0.0:8080", value_name = "ADDRESS")]
    pub listen: SocketAddr,
    /// How log lines are written.
    #[arg(long, default_value = "json", value_name = "FORMAT")]
    pub log_format: LogFormat,
    /// The operator's own log level: error, warn, info, debug or trace. Libraries log warnings at most.
    #[arg(long, default_value = "info", value_name = "LEVEL")]
    pub log_level: tracing::Level,
    /// How often each subscription's clusters are listed to find drift.
    #[arg(long, default_value = "60s", value_parser = duration, value_name = "DURATION")]
    pub sweep_interval: Duration,
    /// How often a cluster's child resources and exported kubeconfigs are read again. Without it, every 30 sweeps for
    /// each that the cluster has.
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    pub child_sweep_interval: Option<Duration>,
    /// How often a running operation is polled.
    #[arg(long, default_value = "10s", value_parser = duration, value_name = "DURATION")]
    pub poll_interval: Duration,
    /// The pause before a failed write is repeated. It triples each time, for four tries in all.
    #[arg(long, default_value = "30s", value_parser = duration, value_name = "DURATION")]
    pub retry_delay: Duration,
    /// How many clusters may roll or replace nodes at once.
    #[arg(long, default_value = "3", value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_concurrent_rolls: u32,
    /// The share of Azure's request allowance to use, such as 0.5 for each of two installations.
    #[arg(long, default_value = "1", value_parser = factor, value_name = "FACTOR")]
    pub rate_limit_factor: f64,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<jiff::SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    let sensible = Duration::from_millis(1)..=Duration::from_secs(365 * 24 * 3600);
    parsed.filter(|duration| sensible.contains(duration)).ok_or("expected a duration such as 500ms, 30s or 1h")
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|factor| (0.01..=1e6).contains(factor)).ok_or("expected a number from 0.01 up")
}
