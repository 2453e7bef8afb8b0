//! What the simulator remembers: requests as they came, and what they did to the fleet.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{Effect, Operation};

#[derive(Clone, Debug, Serialize)]
pub struct Request {
    pub method: String,
    /// Path and query.
    pub url: String,
    /// The status that ARM gave, even if the response was then lost.
    pub status: u16,
    /// The request's body; null if it had none.
    pub body: Value,
    pub if_match: Option<String>,
    pub if_none_match: Option<String>,
    /// The client id that the token was issued to; empty if the token was refused.
    pub principal: String,
    pub time: Timestamp,
    pub correlation_id: String,
    /// The injected fault that struck it.
    pub fault: Option<Effect>,
}

impl Request {
    pub fn path(&self) -> &str {
        self.url.split_once('?').map_or(&self.url, |(path, _)| path)
    }

    /// Anything but a read. Fetching a kubeconfig is a POST, but changes nothing.
    pub fn is_write(&self) -> bool {
        let last = self.path().rsplit('/').next().unwrap_or_default().to_lowercase();
        let fetches_credential = self.method == "POST" && last.starts_with("list");
        !matches!(self.method.as_str(), "GET" | "HEAD") && !fetches_credential
    }

    pub fn lists_clusters(&self) -> bool {
        self.path().to_lowercase().ends_with("/managedclusters")
    }

    pub fn is_poll(&self) -> bool {
        self.path().contains("/operations/")
    }
}

#[derive(Clone, Debug)]
pub struct TokenRequest {
    /// `secret`, `assertion` or `managed-identity`.
    pub grant: &'static str,
    /// Whom the token is for.
    pub scope: String,
    pub status: u16,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub time: Timestamp,
    /// The id of the cluster, pool or child, in lower case.
    pub resource: String,
    pub principal: String,
    pub kind: EventKind,
}

/// `before` and `after` are bodies of the whole cluster with its pools (of the child, for a child
/// resource). They are null where it does not exist or [`super::Config::snapshots`] is off.
#[derive(Clone, Debug)]
pub enum EventKind {
    OperationBegan {
        operation: Operation,
        before: Value,
        after: Value,
    },
    OperationEnded {
        operation: Operation,
        /// `Succeeded`, `Failed` or `Canceled`.
        status: String,
        after: Value,
        /// The nodes that really run in each pool, which after a failure is not its `count`.
        nodes: BTreeMap<String, u64>,
    },
    /// Every node of the pool was drained and reimaged.
    NodesRolled,
    /// Nodes were taken away or stopped with no drain.
    NodesRemoved {
        count: u64,
    },
    PoolDeleted {
        nodes: u64,
    },
    ClusterDeleted,
    ChildDeleted,
    /// A change that took no operation: an outside edit, the autoscaler, a maintenance configuration.
    Changed {
        before: Value,
        after: Value,
    },
}
