use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, api::ApiResource};
use serde::Serialize;
use serde_json::{Value, json};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use super::{API_VERSION, GROUP, resources::*};
use crate::json::Json;

/// A kind that declares an Azure resource, and where ARM keeps that resource.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(into = "&str")]
pub enum Kind {
    #[strum(serialize = "AksCluster")]
    Cluster,
    #[strum(serialize = "AksNodePool")]
    Pool,
    #[strum(serialize = "AksMaintenanceConfiguration")]
    Maintenance,
    #[strum(serialize = "AksTrustedAccessRoleBinding")]
    TrustedAccess,
    #[strum(serialize = "AksManagedNamespace")]
    Namespace,
    #[strum(serialize = "AksExtension")]
    Extension,
}

impl Kind {
    pub const ALL: &[Kind] = Self::VARIANTS;

    /// Whether the resource has to be read on its own, not being part of the cluster's body.
    pub fn is_child(self) -> bool {
        !matches!(self, Self::Cluster | Self::Pool)
    }

    /// The URL path from the parent (the resource group, or else the cluster) to the resources of this kind.
    pub fn collection(self) -> &'static str {
        match self {
            Self::Cluster => "providers/Microsoft.ContainerService/managedClusters",
            Self::Pool => "agentPools",
            Self::Maintenance => "maintenanceConfigurations",
            Self::TrustedAccess => "trustedAccessRoleBindings",
            Self::Namespace => "managedNamespaces",
            Self::Extension => "providers/Microsoft.KubernetesConfiguration/extensions",
        }
    }

    /// The api-version of a kind that another resource provider serves.
    pub fn own_api_version(self) -> Option<&'static str> {
        (self == Self::Extension).then_some("2024-11-01")
    }

    /// The properties of an update, for a kind that Azure updates with PATCH.
    pub fn patched_properties(self) -> Option<&'static [&'static str]> {
        (self == Self::Extension).then_some(&[
            "autoUpgradeMinorVersion",
            "releaseTrain",
            "version",
            "configurationSettings",
            "configurationProtectedSettings",
        ])
    }

    /// Where the body keeps its tags, if it has any.
    pub fn tags_path(self) -> Option<&'static str> {
        match self {
            Self::Cluster | Self::Namespace => Some("tags"),
            Self::Pool => Some("properties.tags"),
            _ => None,
        }
    }

    /// Checks a name in Azure, which becomes part of a URL.
    pub fn check_name(self, name: &str) -> Result<(), String> {
        let edge = |c: char| c.is_ascii_alphanumeric();
        let made_of = |marks: &str, most: usize| {
            name.len() <= most
                && name.starts_with(edge)
                && name.ends_with(edge)
                && name.chars().all(|c| edge(c) || marks.contains(c))
        };
        let (valid, rule) = match self {
            Self::Cluster => {
                (made_of("-_", 63), "up to 63 letters, digits, - or _, with a letter or digit at each end")
            }
            Self::Pool => (
                made_of("", 12) && name.starts_with(char::is_alphabetic) && !name.contains(char::is_uppercase),
                "up to 12 lower-case letters or digits, the first a letter",
            ),
            _ => (made_of("-_.", 63), "up to 63 letters, digits or -_. with a letter or digit at each end"),
        };
        let remedy = format_args!("set it to {rule} (left out, it is metadata.name)");
        if valid { Ok(()) } else { Err(format!("spec.azureName: {name:?} is not a name that Azure takes; {remedy}")) }
    }

    /// The command that sets an annotation on an object of this kind.
    pub fn annotate_command(self, namespace: &str, name: &str, key: &str, value: &str) -> String {
        let kind = self.to_string().to_lowercase();
        format!("kubectl annotate --overwrite -n {namespace} {kind}/{name} {key}={value}")
    }

    pub fn api_resource(self) -> ApiResource {
        ApiResource {
            group: GROUP.into(),
            version: "v1alpha1".into(),
            api_version: API_VERSION.into(),
            kind: self.to_string(),
            plural: format!("{self}s").to_lowercase(),
        }
    }

    /// The kind's CustomResourceDefinition.
    pub fn crd(self) -> Value {
        let column = |name, path| json!({"name": name, "type": "string", "jsonPath": path});
        let cluster = column("Cluster", ".spec.clusterRef.name");
        let version = column("Version", ".status.kubernetesVersion");
        let (crd, own_columns) = match self {
            Self::Cluster => (AksCluster::crd(), vec![version, column("Location", ".status.location")]),
            Self::Pool => {
                let nodes = json!({"name": "Nodes", "type": "integer", "jsonPath": ".status.count"});
                let (mode, size) = (column("Mode", ".status.mode"), column("Size", ".status.vmSize"));
                (AksNodePool::crd(), vec![cluster, mode, size, nodes, version])
            }
            Self::Maintenance => (AksMaintenanceConfiguration::crd(), vec![cluster]),
            Self::TrustedAccess => (AksTrustedAccessRoleBinding::crd(), vec![cluster]),
            Self::Namespace => (AksManagedNamespace::crd(), vec![cluster]),
            Self::Extension => (AksExtension::crd(), vec![cluster]),
        };
        let columns = [
            column("Ready", r#".status.conditions[?(@.type=="Ready")].status"#),
            column("Reason", r#".status.conditions[?(@.type=="Ready")].reason"#),
            column("Plan", ".status.plan.verdict"),
            json!({"name": "Message", "type": "string", "priority": 1,
                "jsonPath": r#".status.conditions[?(@.type=="Ready")].message"#}),
            json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}),
        ];
        let mut crd = to_json(crd);
        // AksCredential stays out, or `kubectl delete aks --all` in one namespace would cut every other off.
        crd.set("spec.names.categories", json!(["aks"]));
        let served = &mut crd["spec"]["versions"][0];
        served.set("additionalPrinterColumns", own_columns.into_iter().chain(columns).collect::<Value>());
        // Until the operator has seen an object, kstatus must not take it for ready.
        served.set("schema.openAPIV3Schema.properties.status.default", json!({"observedGeneration": -1}));
        let target: &[&str] = match self {
            Self::Cluster => &["subscriptionId", "resourceGroup", "azureName"],
            _ => &["clusterRef", "azureName"],
        };
        let rules: Value = target.iter().map(|field| immutable(field)).collect();
        served.set("schema.openAPIV3Schema.properties.spec.x-kubernetes-validations", rules);
        crd
    }
}

/// A rule for `spec` itself, since a rule on the field would not see it added or removed.
fn immutable(field: &str) -> Value {
    json!({
        "rule": format!(
            "has(self.{field}) == has(oldSelf.{field}) && (!has(self.{field}) || self.{field} == oldSelf.{field})"
        ),
        "message": format!("{field} is immutable: it names the Azure resource, so use a new object for another one"),
        "fieldPath": format!(".{field}"),
    })
}

fn to_json(crd: CustomResourceDefinition) -> Value {
    serde_json::to_value(crd).expect("a CRD serialises")
}

/// Every CustomResourceDefinition of the operator.
pub fn crds() -> Vec<Value> {
    Kind::ALL.iter().map(|kind| kind.crd()).chain([to_json(super::AksCredential::crd())]).collect()
}
