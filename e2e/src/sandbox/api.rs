//! A Kubernetes client for objects held as JSON and named as `KIND/NAME`.

use std::path::Path;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, TypeMeta};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use serde_json::{Value, json};

/// The operator's namespaced kinds.
pub const AKS_KINDS: [&str; 6] = [
    "AksCluster",
    "AksNodePool",
    "AksMaintenanceConfiguration",
    "AksTrustedAccessRoleBinding",
    "AksManagedNamespace",
    "AksExtension",
];

pub const API_VERSION: &str = "aks-operator.io/v1alpha1";

/// The other kinds that can be named, by API version.
const OTHER_KINDS: &[(&str, &[&str])] = &[
    (API_VERSION, &["AksCredential"]),
    ("v1", &["ConfigMap", "Event", "Namespace", "Secret", "Service", "ServiceAccount"]),
    ("apps/v1", &["Deployment"]),
    ("apiextensions.k8s.io/v1", &["CustomResourceDefinition"]),
    ("coordination.k8s.io/v1", &["Lease"]),
    ("rbac.authorization.k8s.io/v1", &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"]),
];

const CLUSTER_SCOPED: [&str; 5] =
    ["AksCredential", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "Namespace"];

/// The administrator's client, with a default namespace.
///
/// An object is named `KIND/NAME`. The kind ignores case, may drop its `Aks`, and `pool` stands for AksNodePool.
#[derive(Clone)]
pub struct KubeApi {
    pub client: Client,
    pub namespace: String,
}

impl KubeApi {
    pub async fn connect(kubeconfig: &Path, namespace: &str) -> Result<Self> {
        let config = Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &Default::default()).await?;
        Ok(Self { client: config.try_into()?, namespace: namespace.to_owned() })
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { client: self.client.clone(), namespace: namespace.to_owned() }
    }

    /// A server-side apply that refuses unknown fields, as kubectl does.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        let text = |pointer| {
            object.pointer(pointer).and_then(Value::as_str).with_context(|| format!("no {pointer} in {object}"))
        };
        let (kind, name) = (text("/kind")?, text("/metadata/name")?);
        let api = self.resource(text("/apiVersion")?, kind, text("/metadata/namespace").unwrap_or(&self.namespace));
        let params = PatchParams::apply("aks-sandbox").force().validation_strict();
        let applied = api.patch(name, &params, &Patch::Apply(object)).await;
        Ok(json!(applied.with_context(|| format!("applying {kind}/{name}"))?))
    }

    /// A JSON merge patch.
    pub async fn patch(&self, object: &str, patch: &Value) -> Result<Value> {
        let (api, name) = self.locate(object)?;
        // Under the applier's name, so that a later apply is the whole manifest again.
        let params = PatchParams::apply("aks-sandbox").validation_strict();
        Ok(json!(api.patch(name, &params, &Patch::Merge(patch)).await.with_context(|| format!("patching {object}"))?))
    }

    /// A JSON merge patch of `status`; null removes all of it.
    pub async fn patch_status(&self, object: &str, status: &Value) -> Result<Value> {
        let (api, name) = self.locate(object)?;
        Ok(json!(api.patch_status(name, &Default::default(), &Patch::Merge(json!({"status": status}))).await?))
    }

    pub async fn get(&self, object: &str) -> Result<Option<Value>> {
        let (api, name) = self.locate(object)?;
        Ok(api.get_opt(name).await?.map(|found| json!(found)))
    }

    pub async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        let list = self.kind(kind)?.list(&Default::default()).await?;
        // The items of a built-in kind's list do not name their kind.
        let types = TypeMeta { kind: list.types.kind.trim_end_matches("List").into(), ..list.types };
        Ok(list.items.into_iter().map(|found| json!(DynamicObject { types: Some(types.clone()), ..found })).collect())
    }

    /// Every object of the operator's kinds in the namespace.
    pub async fn aks_objects(&self) -> Result<Vec<Value>> {
        Ok(futures::future::try_join_all(AKS_KINDS.map(|kind| self.list(kind))).await?.concat())
    }

    /// Asks for the deletion and does not wait for finalizers. An object that is gone already is no error.
    pub async fn delete(&self, object: &str) -> Result<()> {
        let (api, name) = self.locate(object)?;
        match api.delete(name, &Default::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => deleted.map(drop).with_context(|| format!("deleting {object}")),
        }
    }

    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await.map(drop)
    }

    /// A token of a ServiceAccount, good for a year. No audience means the API server.
    pub async fn token(&self, service_account: &str, audiences: &[&str]) -> Result<String> {
        let request = json!({"spec": {"audiences": audiences, "expirationSeconds": 365 * 24 * 3600}});
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), &self.namespace);
        let answer: Value =
            accounts.create_subresource("token", service_account, &Default::default(), &request).await?;
        Ok(answer["status"]["token"].as_str().context("no token in the answer")?.to_owned())
    }

    /// A page of the API server's own, such as `/metrics`.
    pub async fn fetch(&self, path: &str) -> Result<String> {
        Ok(self.client.request_text(axum::http::Request::get(path).body(Vec::new())?).await?)
    }

    pub fn locate<'a>(&self, object: &'a str) -> Result<(Api<DynamicObject>, &'a str)> {
        let (kind, name) = object.split_once('/').with_context(|| format!("{object:?} is not KIND/NAME"))?;
        Ok((self.kind(kind)?, name))
    }

    pub fn kind(&self, wanted: &str) -> Result<Api<DynamicObject>> {
        let wanted = if wanted == "pool" { "AksNodePool" } else { wanted };
        let others = OTHER_KINDS.iter().flat_map(|(version, kinds)| kinds.iter().map(move |kind| (*version, *kind)));
        let (version, kind) = (AKS_KINDS.into_iter().map(|kind| (API_VERSION, kind)).chain(others))
            .find(|(_, kind)| {
                [kind, kind.trim_start_matches("Aks")].iter().any(|name| name.eq_ignore_ascii_case(wanted))
            })
            .with_context(|| format!("unknown kind {wanted:?}"))?;
        Ok(self.resource(version, kind, &self.namespace))
    }

    fn resource(&self, api_version: &str, kind: &str, namespace: &str) -> Api<DynamicObject> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        if CLUSTER_SCOPED.contains(&kind) {
            Api::all_with(self.client.clone(), &resource)
        } else {
            Api::namespaced_with(self.client.clone(), namespace, &resource)
        }
    }
}

/// The documents of a YAML stream.
pub fn documents(yaml: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}
