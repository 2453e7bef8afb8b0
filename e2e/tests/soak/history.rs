//! What was done to Kubernetes and to the operator, and when.

use std::collections::BTreeMap;

use aks_e2e::harness::Value;
use jiff::Timestamp;

#[derive(Default)]
pub struct History {
    /// By the id of the Azure resource that the object declares.
    pub objects: BTreeMap<String, Story>,
    /// Each moment at which a write's answer may have been lost on our side: a replica or the API server died.
    pub crashes: Vec<Timestamp>,
}

/// One object's past.
#[derive(Default)]
pub struct Story {
    /// `KIND/NAME`.
    pub reference: String,
    pub versions: Vec<Version>,
    pub approvals: Vec<Approval>,
    /// When it had lost its status, to a wipe or by being made anew.
    pub wipes: Vec<Timestamp>,
    /// The values that its service principal's Secret has had.
    pub secrets: Vec<String>,
}

/// An edit, which took effect at some moment between `sent` and `stored`.
pub struct Version {
    pub spec: Value,
    /// The object was asked to go, with this spec.
    pub deleted: bool,
    pub sent: Timestamp,
    pub stored: Timestamp,
}

/// A token that a user copied from status, with the changes that were shown beside it.
#[derive(Debug)]
pub struct Approval {
    pub token: String,
    /// The new values, by path as a plan spells it.
    pub changes: BTreeMap<String, String>,
    pub sent: Timestamp,
}

impl Story {
    pub fn latest(&self) -> &Version {
        self.versions.last().expect("a story begins with a version")
    }

    /// The versions that may have been the stored one at some moment from `from` to `to`.
    pub fn during(&self, from: Timestamp, to: Timestamp) -> &[Version] {
        let first = self.versions.partition_point(|version| version.stored < from).saturating_sub(1);
        &self.until(to)[first..]
    }

    pub fn until(&self, to: Timestamp) -> &[Version] {
        &self.versions[..self.versions.partition_point(|version| version.sent <= to)]
    }
}

impl Version {
    pub fn deletes(&self) -> bool {
        self.deleted && self.spec["deletionPolicy"] == "Delete"
    }
}
