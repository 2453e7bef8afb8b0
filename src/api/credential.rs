use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ClusterId, SecretRef};

/// The identity, and who may use it for what.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, KubeSchema)]
#[kube(group = "aks-operator.io", version = "v1alpha1", kind = "AksCredential", shortname = "akscred")]
#[kube(doc = "An Azure identity, and the namespaces and Azure scopes that may use it.")]
#[kube(printcolumn = r#"{"name": "Namespaces", "type": "string", "jsonPath": ".spec.allowedNamespaces"}"#)]
#[kube(printcolumn = r#"{"name": "Scopes", "type": "string", "jsonPath": ".spec.allowedScopes"}"#)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[x_kube(validation = Rule::new("[has(self.workloadIdentity), has(self.managedIdentity), has(self.clientSecret)].exists_one(set, set)")
    .message("set exactly one of workloadIdentity, managedIdentity and clientSecret"))]
#[x_kube(validation = Rule::new("!(has(self.cloud) && has(self.endpoints))").message("set cloud or endpoints, not both"))]
#[serde(rename_all = "camelCase")]
pub struct CredentialSpec {
    /// Signs in with the operator's own service account token, through a federated credential.
    pub workload_identity: Option<Application>,
    /// Signs in as a managed identity of the node that the operator runs on.
    pub managed_identity: Option<ManagedIdentity>,
    /// Signs in with an application's secret.
    pub client_secret: Option<ClientSecret>,
    /// Public is the default.
    pub cloud: Option<Cloud>,
    /// The addresses of any other cloud.
    pub endpoints: Option<Endpoints>,
    /// The namespaces whose objects may use this identity; "*" allows all.
    pub allowed_namespaces: Vec<String>,
    /// Where they may use it: /subscriptions/ID, /subscriptions/ID/resourceGroups/NAME, or / for everywhere.
    #[schemars(inner(regex(pattern = "^/([sS]ubscriptions/[^/]+(/resource[gG]roups/[^/]+)?/?)?$")))]
    pub allowed_scopes: Vec<String>,
    /// Lets those namespaces export a cluster's admin credentials.
    pub allow_admin_kubeconfig: Option<bool>,
}

impl CredentialSpec {
    pub fn endpoints(&self) -> Endpoints {
        self.endpoints.clone().unwrap_or_else(|| self.cloud.unwrap_or_default().endpoints())
    }

    /// Whether an object in `namespace` may use this identity on `cluster`; if not, what is missing.
    pub fn permits(&self, namespace: &str, cluster: &ClusterId) -> Result<(), String> {
        if !self.allowed_namespaces.iter().any(|allowed| allowed == "*" || allowed == namespace) {
            return Err(format!("spec.allowedNamespaces does not list {namespace}"));
        }
        let id = cluster.key();
        let covers = |scope: &String| {
            scope.starts_with('/') && id.starts_with(&format!("{}/", scope.to_lowercase().trim_end_matches('/')))
        };
        if !self.allowed_scopes.iter().any(covers) {
            return Err(format!("spec.allowedScopes does not cover {}", cluster.group_scope()));
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Application {
    /// The Entra tenant.
    pub tenant_id: String,
    /// The client id of the application or managed identity.
    pub client_id: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManagedIdentity {
    /// The client id of a user-assigned identity; the system-assigned one if left out.
    pub client_id: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientSecret {
    #[serde(flatten)]
    pub application: Application,
    /// A Secret in the operator's own namespace. A new value is used at once.
    pub secret_ref: SecretRef,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Cloud {
    #[default]
    Public,
    USGovernment,
    China,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Endpoints {
    /// Azure Resource Manager's address.
    #[schemars(regex(pattern = "^https://"))]
    pub resource_manager: String,
    /// Entra ID's address.
    #[schemars(regex(pattern = "^https://"))]
    pub authority_host: String,
    /// Whom tokens are asked for; resourceManager if left out.
    pub audience: Option<String>,
}

impl Cloud {
    pub fn endpoints(self) -> Endpoints {
        let (resource_manager, authority_host, audience) = match self {
            Self::Public => ("https://management.azure.com", "https://login.microsoftonline.com", None),
            Self::USGovernment => (
                "https://management.usgovcloudapi.net",
                "https://login.microsoftonline.us",
                Some("https://management.core.usgovcloudapi.net".into()),
            ),
            Self::China => ("https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn", None),
        };
        Endpoints { resource_manager: resource_manager.into(), authority_host: authority_host.into(), audience }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_scope_covers_whole_path_segments_in_any_case() {
        let subscription = "00000000-0000-0000-0000-000000000000";
        let permits = |namespace, scope: &str| {
            let spec = json!({"allowedNamespaces": ["team"], "allowedScopes": [scope.replace("ID", subscription)]});
            let cluster = ClusterId::new(subscription, "rg-prod", "prod").unwrap();
            CredentialSpec::deserialize(spec).unwrap().permits(namespace, &cluster).is_ok()
        };
        assert!(permits("team", "/"));
        assert!(permits("team", "/subscriptions/ID"));
        assert!(permits("team", "/subscriptions/ID/resourcegroups/RG-PROD/"));
        assert!(!permits("team", "/subscriptions/ID/resourceGroups/rg"));
        assert!(!permits("team", ""));
        assert!(!permits("other", "/"));
    }
}
