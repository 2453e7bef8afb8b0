//! One running `aks-operator run`.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::process::{Process, free_port};

pub struct Operator {
    process: Process,
    url: String,
    http: reqwest::Client,
}

impl Operator {
    /// Runs `command` with a `--listen` of its own, and waits until it is ready.
    pub async fn start(mut command: Command, log: PathBuf) -> Result<Self> {
        let address = format!("127.0.0.1:{}", free_port());
        command.arg(format!("--listen={address}"));
        let operator = Self {
            process: Process::spawn(command, log)?,
            url: format!("http://{address}"),
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?,
        };
        operator.wait_until_ready().await?;
        Ok(operator)
    }

    pub async fn wait_until_ready(&self) -> Result<()> {
        self.wait_until(async || self.fetch("/readyz").await.is_ok()).await.context("starting the operator")
    }

    /// Where it serves probes and metrics.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub async fn fetch(&self, path: &str) -> Result<String> {
        Ok(self.http.get(format!("{}{path}", self.url)).send().await?.error_for_status()?.text().await?)
    }

    pub async fn metrics(&self) -> Result<Metrics> {
        let text = self.fetch("/metrics").await?;
        let samples = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '));
        Ok(Metrics(samples.map(|(series, value)| Ok((series.to_owned(), value.parse()?))).collect::<Result<_>>()?))
    }

    pub async fn leads(&self) -> bool {
        self.metrics().await.is_ok_and(|metrics| metrics.sum("aks_operator_leader", &[]) == 1.0)
    }
}

impl Deref for Operator {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// One scrape: each series, as `name{label="value"}`, with its value.
#[derive(Debug)]
pub struct Metrics(BTreeMap<String, f64>);

impl Metrics {
    /// The sum over the series of `name` that have all of `labels`.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let matches = |series: &str| {
            series.split('{').next() == Some(name)
                && labels.iter().all(|(label, value)| series.contains(&format!("{label}=\"{value}\"")))
        };
        self.0.iter().filter(|(series, _)| matches(series)).map(|(_, value)| value).sum()
    }
}
