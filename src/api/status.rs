//! The `status` that every kind shares. Users' clusters store it, so later releases must read it whole.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

/// What the operator last saw and did.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation that the conditions describe; -1 until the operator has seen the object.
    #[serde(default = "unobserved")]
    pub observed_generation: i64,
    /// Ready, Reconciling and Stalled as kstatus reads them; also Drifted and Exported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// What differs from Azure, and what will be done about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanStatus>,
    /// The write that is under way. It is recorded before it is sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    /// The last operation, if it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The last few writes, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<Write>,
    /// What the operator remembers because Azure cannot show it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<Record>,
    /// The cluster holds one of the places under --max-concurrent-rolls.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rolling: bool,
    /// The objects that spec.exports has named, so that one which it drops is deleted.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub exported: BTreeSet<String>,
    #[serde(flatten)]
    pub outputs: Outputs,
}

fn unobserved() -> i64 {
    -1
}

impl Status {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == name)
    }

    pub fn reason(&self) -> Option<super::Reason> {
        self.condition("Ready")?.reason.parse().ok()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outputs {
    /// The Azure resource id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The state of Azure's last operation on the resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisioning_state: Option<String>,
    /// Running or Stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub power_state: Option<String>,
    /// The Azure region.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// The version that the control plane or the pool runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    /// The API server's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fqdn: Option<String>,
    /// The issuer of the cluster's service account tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oidc_issuer_url: Option<String>,
    /// The resource group of the nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_resource_group: Option<String>,
    /// Managed identities, by use: controlPlane, kubelet, or an addon's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub identities: BTreeMap<String, Identity>,
    /// Pools that no AksNodePool declares. They are left alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmanaged_pools: Vec<String>,
    /// The pool's nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<i64>,
    /// The pool's mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    /// The pool's virtual machine size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_size: Option<String>,
    /// The pool's node image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_image_version: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// The id to sign in with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    /// The id to assign roles to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlanStatus {
    /// The worst of what the plan does.
    pub verdict: Verdict,
    /// The value of the annotation aks-operator.io/approve that approves this plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_token: Option<String>,
    /// The fields that differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<ChangeStatus>,
    /// The writes that remain, in order. While approval is lacking, those that it would lead to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
    /// How many nodes are drained, reimaged or stopped, by pool.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub disrupts: BTreeMap<String, i64>,
    /// What a replacement or deletion loses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<String>,
    /// Edits that have no effect, and other things worth knowing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ChangeStatus {
    /// The field.
    pub path: String,
    /// Its value in Azure.
    pub from: String,
    /// The value that it will have.
    pub to: String,
    /// What changing it does.
    pub impact: Impact,
    /// Why it does that.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Deserialize, Serialize, JsonSchema)]
pub enum Impact {
    InPlace,
    Disruptive,
    Replace,
    Invalid,
}

// Mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Deserialize, Serialize, JsonSchema)]
pub enum Verdict {
    NoChange,
    InPlace,
    Disruptive,
    NeedsApproval,
    Replace,
    Delete,
    Invalid,
}

impl From<Impact> for Verdict {
    fn from(impact: Impact) -> Self {
        match impact {
            Impact::InPlace => Self::InPlace,
            Impact::Disruptive => Self::Disruptive,
            Impact::Replace => Self::Replace,
            Impact::Invalid => Self::Invalid,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Deserialize, Serialize, JsonSchema)]
pub enum Action {
    Create,
    Update,
    Tag,
    Upgrade,
    Resume,
    Start,
    Stop,
    ResetServicePrincipal,
    RotateCertificates,
    RotateServiceAccountKeys,
    Reimage,
    Retire,
    Drain,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    /// What kind of write it is.
    pub action: Action,
    /// The write, in words.
    pub summary: String,
    /// The id of the Azure resource that is written.
    pub resource: String,
    /// The fields that it changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
    /// The generation that it applies.
    pub generation: i64,
    /// When it was recorded.
    pub started_at: Time,
    /// Identifies the request in Azure's activity log.
    pub correlation_id: String,
    /// Azure has accepted the request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub accepted: bool,
    /// Where Azure reports its progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// It may evict pods.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disrupts: bool,
    /// It rolls or replaces nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rolls: bool,
    /// What record.applied gains when it succeeds.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub marks: BTreeMap<String, String>,
    /// The resource before the write, by path: a later difference shows whether an unanswered write arrived.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub before: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// What kind of write failed.
    pub action: Action,
    /// Azure's error.
    pub message: String,
    /// The resource's eTag after the operator's own operation failed on it. Any later failure is someone else's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_at: Option<String>,
    /// The write may evict pods.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disrupts: bool,
    /// The write rolls or replaces nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rolls: bool,
    /// How often it has failed in a row.
    pub attempts: i32,
    /// When it last failed.
    pub at: Time,
    /// A digest of the spec, annotations and Secrets that it failed with. When they change, attempts start again.
    pub inputs: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Write {
    /// When it ended.
    pub at: Time,
    /// The write, in words.
    pub summary: String,
    /// The fields that it changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
    /// The generation that it applied.
    pub generation: i64,
    /// Identifies the request in Azure's activity log.
    pub correlation_id: String,
    /// How it ended.
    pub result: WriteResult,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Deserialize, Serialize, JsonSchema)]
pub enum WriteResult {
    Succeeded,
    Failed,
    Refused,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The resource has been seen in Azure. For a cluster, this is its resourceUID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen: Option<String>,
    /// That cluster bore this object's owner tag, which is put back if it is removed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owned: bool,
    /// The keys of tags, labels and taints that a spec declared, by field. Only these are ever removed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub declared: BTreeMap<String, BTreeSet<String>>,
    /// The rotate strings that have run, and keyed hashes of the secrets that Azure holds.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub applied: BTreeMap<String, Vec<String>>,
    /// One-off actions that may or may not have run. Sending one again needs approval.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unsure: BTreeMap<String, String>,
    /// The last approval token that was spent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<String>,
    /// The approval that is being carried out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
    /// Pools that were not managed when the SSH key changed, with the node image that still holds the old key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pools_with_old_ssh_key: BTreeMap<String, String>,
}

impl Record {
    pub fn has_applied(&self, path: &str, value: &str) -> bool {
        self.applied.get(path).is_some_and(|values| values.iter().any(|applied| applied == value))
    }

    /// Notes a one-off action as done. Old `rotate` strings are kept, so that a Git revert repeats nothing.
    pub fn mark(&mut self, path: &str, value: &str) {
        self.unsure.remove(path);
        if !self.has_applied(path, value) {
            let values = self.applied.entry(path.into()).or_default();
            values.retain(|_| path.starts_with("rotate."));
            values.push(value.into());
        }
    }

    /// Notes a one-off action that may or may not have run. An approval that it was sent under is used up.
    pub fn doubt(&mut self, path: &str, value: &str) {
        self.unsure.insert(path.into(), value.into());
        self.grant = None;
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Grant {
    /// The token that was given.
    pub token: String,
    /// Digests of the approved changes that remain.
    pub changes: BTreeSet<String>,
}
