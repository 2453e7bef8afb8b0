//! Each kind's `spec` as people write it. Doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ChangeWindow, Kind, Status};
use crate::catalog;

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "aks-operator.io", version = "v1alpha1", kind = "AksCluster", namespaced, status = "Status")]
#[kube(shortname = "aksc", doc = "An AKS cluster. Whatever is left out belongs to Azure. Its pools are AksNodePools.")]
#[serde(rename_all = "camelCase")]
#[schemars(description = "The cluster as it should be.", transform = catalog::fields_of(Kind::Cluster))]
pub struct ClusterSpec {
    #[serde(flatten)]
    pub options: ClusterOptions,
    #[serde(flatten)]
    pub common: Common,
    /// Credentials, as references to Secrets in this namespace. A changed value is applied once.
    pub secrets: Option<ClusterSecrets>,
    /// Each action runs once for every string not seen before, such as a date.
    pub rotate: Option<ClusterRotations>,
}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "aks-operator.io", version = "v1alpha1", kind = "AksNodePool", namespaced, status = "Status")]
#[kube(shortname = "aksnp", doc = "A node pool of an AksCluster. Whatever is left out belongs to Azure.")]
#[kube(scale(spec_replicas_path = ".spec.properties.count", status_replicas_path = ".status.count"))]
#[serde(rename_all = "camelCase")]
#[schemars(description = "The pool as it should be.", transform = catalog::fields_of(Kind::Pool))]
pub struct PoolSpec {
    #[serde(flatten)]
    pub member: Member,
    /// The action runs once for every string not seen before, such as a date.
    pub rotate: Option<PoolRotations>,
    /// When this pool is deleted or replaced, skip the drain and ask Azure to ignore PodDisruptionBudgets.
    pub ignore_pod_disruption_budgets: Option<bool>,
}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "aks-operator.io", version = "v1alpha1", kind = "AksMaintenanceConfiguration", namespaced)]
#[kube(status = "Status", shortname = "aksmc")]
#[kube(doc = "When Azure may maintain an AksCluster. Its azureName is default, aksManagedAutoUpgradeSchedule or \
              aksManagedNodeOSUpgradeSchedule.")]
#[schemars(description = "The schedule as it should be.", transform = catalog::fields_of(Kind::Maintenance))]
pub struct MaintenanceSpec {
    #[serde(flatten)]
    pub member: Member,
}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "aks-operator.io", version = "v1alpha1", kind = "AksTrustedAccessRoleBinding", namespaced)]
#[kube(status = "Status", shortname = "akstarb", doc = "Another Azure service's access to an AksCluster.")]
#[schemars(description = "The binding as it should be.", transform = catalog::fields_of(Kind::TrustedAccess))]
pub struct TrustedAccessSpec {
    #[serde(flatten)]
    pub member: Member,
}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "aks-operator.io", version = "v1alpha1", kind = "AksManagedNamespace", namespaced)]
#[kube(status = "Status", shortname = "aksns", doc = "A namespace that Azure keeps in an AksCluster.")]
#[schemars(description = "The namespace as it should be.", transform = catalog::fields_of(Kind::Namespace))]
pub struct NamespaceSpec {
    #[serde(flatten)]
    pub member: Member,
}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "aks-operator.io", version = "v1alpha1", kind = "AksExtension", namespaced)]
#[kube(status = "Status", shortname = "aksext", doc = "A cluster extension of an AksCluster, such as Flux or Dapr.")]
#[schemars(description = "The extension as it should be.", transform = catalog::fields_of(Kind::Extension))]
pub struct ExtensionSpec {
    #[serde(flatten)]
    pub member: Member,
    /// Secret settings, as references to Secrets in this namespace. A changed value is applied once.
    pub secrets: Option<ExtensionSecrets>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterOptions {
    /// The Azure subscription. Immutable.
    #[schemars(length(max = 36), regex(pattern = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"))]
    pub subscription_id: String,
    /// The resource group, which must exist. Immutable.
    #[schemars(length(min = 1, max = 90))]
    pub resource_group: String,
    /// The AksCredential to act with; the one named default if left out.
    pub credential_ref: Option<NameRef>,
    /// Create, the default, refuses a cluster that this object did not make. Adopt refuses one that does not exist.
    pub origin: Option<Origin>,
    /// Starts or stops the cluster. Left out, the operator does neither.
    pub power_state: Option<PowerState>,
    /// Objects to keep in this namespace with the cluster's outputs.
    pub exports: Option<Exports>,
}

impl ClusterOptions {
    pub fn credential(&self) -> &str {
        self.credential_ref.as_ref().map_or("default", |reference| &reference.name)
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    /// The AksCluster in this namespace that this belongs to. Immutable.
    pub cluster_ref: NameRef,
    #[serde(flatten)]
    pub common: Common,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Common {
    /// The name in Azure; metadata.name if left out. Immutable.
    #[schemars(length(min = 1, max = 63))]
    pub azure_name: Option<String>,
    #[serde(flatten)]
    pub policy: Policy,
    /// Fields and values newer than this release, merged into properties. A change to an unknown field is Disruptive.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(schema_with = "free_form")]
    pub extra_properties: Value,
}

/// How far the operator may go. Apart from `deletion_policy`, a cluster's limits hold for its members too.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// Manage, the default, applies changes. Observe only reads, and publishes the plan.
    pub management: Option<Management>,
    /// What deleting this object does to the Azure resource. Keep is the default.
    pub deletion_policy: Option<DeletionPolicy>,
    /// Stops all writes to Azure.
    pub suspend: Option<bool>,
    /// Disruptive makes every change that drains or reimages nodes wait for approval, as replacements always do.
    pub require_approval_for: Option<ApprovalLevel>,
    /// When Disruptive and Replace work may start; at any time if left out. A pool's own windows replace its cluster's.
    #[schemars(length(max = 32))]
    pub change_windows: Option<Vec<ChangeWindow>>,
}

impl Policy {
    pub fn observes(&self) -> bool {
        self.management == Some(Management::Observe)
    }

    pub fn deletes(&self) -> bool {
        self.deletion_policy == Some(DeletionPolicy::Delete) && !self.observes()
    }

    pub fn gates_disruption(&self) -> bool {
        self.require_approval_for == Some(ApprovalLevel::Disruptive)
    }

    pub fn windows(&self) -> &[ChangeWindow] {
        self.change_windows.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Origin {
    Create,
    Adopt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Management {
    Manage,
    Observe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum DeletionPolicy {
    Keep,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ApprovalLevel {
    Replace,
    Disruptive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum PowerState {
    Running,
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct NameRef {
    /// The object's name.
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,
    /// The key in the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

const OBJECT_NAME: &str = "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSecrets {
    /// The secret of properties.servicePrincipalProfile.clientId. A new value reimages every node.
    pub service_principal: Option<SecretRef>,
    /// The password of properties.windowsProfile.adminUsername. A new value restarts the Windows nodes.
    pub windows_admin_password: Option<SecretRef>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExtensionSecrets {
    /// The extension's configurationProtectedSettings, by name.
    pub protected_settings: Option<BTreeMap<String, SecretRef>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRotations {
    /// Rotates the cluster's certificates. Every node is recreated, with up to 30 minutes of downtime.
    #[schemars(length(max = 128))]
    pub certificates: Option<String>,
    /// Rotates the keys that sign service account tokens. It needs the OIDC issuer. The old key stays valid for 24 hours.
    #[schemars(length(max = 128))]
    pub service_account_keys: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolRotations {
    /// Reimages the nodes with the latest node image.
    #[schemars(length(max = 128))]
    pub node_image: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Exports {
    /// A ConfigMap with the id, FQDN, OIDC issuer, node resource group and identities, for Flux to substitute.
    pub config_map: Option<NameRef>,
    /// A Secret with a kubeconfig under the key value, as Flux and Cluster API read it.
    pub kubeconfig: Option<CredentialExport>,
    /// An Argo CD cluster Secret.
    pub argo_cd: Option<CredentialExport>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct CredentialExport {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,
    /// User is the default. Admin needs an AksCredential with allowAdminKubeconfig.
    pub role: Option<KubeconfigRole>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum KubeconfigRole {
    User,
    Admin,
}

fn free_form(_: &mut SchemaGenerator) -> Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
