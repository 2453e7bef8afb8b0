//! What the simulator was asked, in a form that a test can compare.

use serde_json::Value;

use super::Test;
use crate::sim::Request;

/// A request as `PUT cluster`, `PUT agentPools/user` or `POST stop`, followed by its status if it was refused.
pub fn summary(request: &Request) -> String {
    let path = request.path();
    let target = target(path).map_or(path, |(_, under)| under);
    let refusal = if request.status < 400 { String::new() } else { format!(" {}", request.status) };
    format!("{} {target}{refusal}", request.method)
}

/// The cluster that a path names, and what it names under it, less any provider of its own.
fn target(path: &str) -> Option<(&str, &str)> {
    const CLUSTERS: &str = "/managedclusters/";
    let rest = &path[path.to_ascii_lowercase().find(CLUSTERS)? + CLUSTERS.len()..];
    let (cluster, under) = rest.split_once('/').unwrap_or((rest, "cluster"));
    Some((
        cluster,
        under.strip_prefix("providers/").and_then(|rest| rest.split_once('/')).map_or(under, |split| split.1),
    ))
}

impl Test {
    /// The [`summary`] of each write since the simulator's log was last cleared.
    pub fn writes(&self) -> Vec<String> {
        self.sim.writes().iter().map(summary).collect()
    }

    /// The writes to one cluster and to what is in it.
    pub fn write_requests_to(&self, cluster: &str) -> Vec<Request> {
        let concerns = |request: &Request| target(request.path()).is_some_and(|(name, _)| name == cluster);
        self.sim.writes().into_iter().filter(concerns).collect()
    }

    pub fn writes_to(&self, cluster: &str) -> Vec<String> {
        self.write_requests_to(cluster).iter().map(summary).collect()
    }

    /// The body of the last write with this summary.
    #[track_caller]
    pub fn body(&self, write: &str) -> Value {
        let last = self.sim.writes().into_iter().rfind(|request| summary(request) == write);
        last.unwrap_or_else(|| panic!("no {write:?} among {:?}", self.writes())).body
    }

    /// What Azure holds under this id.
    #[track_caller]
    pub fn live(&self, id: &str) -> Value {
        self.sim.get(id).unwrap_or_else(|| panic!("{id} does not exist"))
    }

    /// Waits for a write with this summary.
    pub async fn wrote(&self, write: &str) {
        self.until(write, async || self.writes().iter().any(|seen| seen == write)).await;
    }

    /// Waits for as many lines as expected, and asserts that they are these, and no more after a whole further sweep.
    pub async fn expect(&self, what: &str, lines: impl Fn() -> Vec<String>, expected: &[&str]) {
        self.until(&format!("{what} {expected:?}"), async || lines().len() >= expected.len()).await;
        self.sweeps(2).await;
        if lines() != expected {
            self.fail(&format!("expected {what} {expected:#?}, got {:#?}", lines())).await;
        }
    }

    /// Expects these to be all the writes so far. Then clears the log.
    pub async fn expect_writes(&self, expected: &[&str]) {
        self.expect("the writes", || self.writes(), expected).await;
        self.sim.clear_requests();
    }
}
