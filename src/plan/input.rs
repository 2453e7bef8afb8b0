//! Everything that the planner is told.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::{ClusterId, Failure, Kind, Operation, Record, Spec};

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// Tells this installation from others in the tag aks-operator-owner.
    #[arg(long, default_value = Self::INSTANCE)]
    pub instance: String,
    /// The AKS api-version. Other clouds get new versions late.
    #[arg(long, default_value = Self::API_VERSION, value_parser = api_version)]
    pub api_version: String,
    /// The api-version for the one change that only a preview allows: a new SSH key.
    #[arg(long, default_value = Self::PREVIEW_API_VERSION, value_parser = api_version)]
    pub preview_api_version: String,
}

impl Settings {
    const INSTANCE: &str = "default";
    const API_VERSION: &str = "2026-09-01";
    const PREVIEW_API_VERSION: &str = "2026-08-02-preview";

    pub fn api_version_of(&self, kind: Kind) -> &str {
        kind.own_api_version().unwrap_or(&self.api_version)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            instance: Self::INSTANCE.into(),
            api_version: Self::API_VERSION.into(),
            preview_api_version: Self::PREVIEW_API_VERSION.into(),
        }
    }
}

fn api_version(text: &str) -> Result<String, &'static str> {
    let date = jiff::civil::Date::strptime("%F", text.strip_suffix("-preview").unwrap_or(text));
    date.map(|_| text.into()).map_err(|_| "expected a date such as 2026-09-01, with or without -preview")
}

/// The unit of work: an AksCluster, then the objects that refer to it.
#[derive(Clone, Debug)]
pub struct Family {
    pub id: ClusterId,
    pub objects: Vec<Object>,
}

impl Family {
    /// Of two members that name one Azure resource, the earlier wins.
    pub fn new(cluster: Object, members: Vec<Object>) -> Result<Self, String> {
        Ok(Self { id: cluster.spec.cluster_id()?, objects: [cluster].into_iter().chain(members).collect() })
    }

    pub fn cluster(&self) -> &Object {
        &self.objects[0]
    }

    pub fn members(&self) -> &[Object] {
        &self.objects[1..]
    }

    /// The ARM id of the cluster's resource `name` of `kind`.
    pub fn resource_id(&self, kind: Kind, name: &str) -> String {
        match kind {
            Kind::Cluster => self.id.to_string(),
            _ => format!("{}/{}/{name}", self.id, kind.collection()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub namespace: String,
    pub name: String,
    pub spec: Spec,
    /// The value of the approval annotation.
    pub approval: Option<String>,
    pub deleting: bool,
    /// Without a record, today's `rotate` strings and secrets count as applied.
    pub record: Option<Record>,
    /// By the paths of `spec.secrets`. One that is left out is not evaluated.
    pub secrets: BTreeMap<String, Secret>,
    /// Our own write that has not ended.
    pub operation: Option<Operation>,
    pub failure: Option<Failure>,
    /// The summary of our last write that succeeded.
    pub last_success: Option<String>,
    /// And of the last that failed.
    pub last_failure: Option<String>,
    /// Other managing AksClusters with the same target.
    pub rivals: Vec<Rival>,
}

impl Object {
    /// An object as a manifest gives it, with no history.
    pub fn new(namespace: &str, name: &str, spec: Spec) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            spec,
            approval: None,
            deleting: false,
            record: None,
            secrets: BTreeMap::new(),
            operation: None,
            failure: None,
            last_success: None,
            last_failure: None,
            rivals: Vec::new(),
        }
    }
}

impl Record {
    /// The record that having applied `spec` leaves, for when earlier manifests stand in for status.
    pub fn after(spec: &Spec) -> Self {
        let mut record = Self::default();
        if !spec.policy.observes() {
            record.declared = super::diff::entry_keys(spec.kind, &super::declared(spec).body);
        }
        spec.rotate.iter().for_each(|(path, value)| record.mark(path, value));
        record
    }
}

/// What the planner may know of a secret.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Secret {
    /// `KEY:HASH`. Hashes under different keys do not compare.
    Hash(String),
    /// Why it could not be read.
    Missing(String),
}

#[derive(Clone, Debug)]
pub struct Rival {
    pub namespace: String,
    pub name: String,
    pub older: bool,
}

/// What Azure shows.
#[derive(Clone, Debug, Default)]
pub struct World {
    pub cluster: Option<Value>,
    /// The body that was saved before the cluster was deleted for replacement.
    pub saved: Option<Value>,
    /// The date in UTC, since the planner has no clock.
    pub today: Option<jiff::civil::Date>,
    /// Answers to the plan's lookups. One that stays unanswered is reported as not evaluated.
    pub answers: BTreeMap<Lookup, Result<Value, String>>,
}

impl World {
    pub fn at(now: jiff::Timestamp, cluster: Option<Value>) -> Self {
        Self { cluster, today: Some(jiff::tz::Offset::UTC.to_datetime(now).date()), ..Self::default() }
    }
}

/// A further read that a plan depends on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lookup {
    /// A child resource by name; null if it does not exist.
    Child(Kind, String),
    /// The cluster at the preview api-version.
    Preview,
    /// The cluster's upgrade profile.
    Upgrades,
    /// The Kubernetes versions of a location.
    Versions(String),
    /// The list of these VM sizes in a location, as far as it has them.
    Sizes(String, Vec<String>),
    /// The list of compute quotas in a location.
    Quota(String),
}
