//! Manifests to start from, and ways to read and change JSON in a line.

use serde_json::{Value, json};

use crate::sandbox::{API_VERSION, documents};
use crate::sim;

pub const RESOURCE_GROUP: &str = "rg";
pub const PRINCIPAL_ID: &str = "33333333-3333-3333-3333-333333333333";

/// Anything that holds YAML or JSON documents.
pub trait Yaml {
    fn documents(self) -> Vec<Value>;

    #[track_caller]
    fn document(self) -> Value
    where
        Self: Sized,
    {
        let [only] = self.documents().try_into().expect("exactly one document");
        only
    }
}

impl Yaml for &str {
    #[track_caller]
    fn documents(self) -> Vec<Value> {
        documents(self).unwrap_or_else(|error| panic!("{error} in:\n{self}"))
    }
}

impl Yaml for String {
    fn documents(self) -> Vec<Value> {
        self.as_str().documents()
    }
}

impl Yaml for Value {
    fn documents(self) -> Vec<Value> {
        vec![self]
    }
}

impl Yaml for &Value {
    fn documents(self) -> Vec<Value> {
        vec![self.clone()]
    }
}

impl Yaml for Vec<Value> {
    fn documents(self) -> Vec<Value> {
        self
    }
}

impl<const N: usize> Yaml for [Value; N] {
    fn documents(self) -> Vec<Value> {
        self.into()
    }
}

/// Changes and reads a Kubernetes object.
pub trait Object: Sized {
    /// Applies a JSON merge patch: maps merge, null removes, anything else replaces.
    fn with(self, patch: impl Yaml) -> Self;

    fn spec(self, patch: impl Yaml) -> Self {
        self.with(json!({"spec": patch.document()}))
    }

    fn properties(self, patch: impl Yaml) -> Self {
        self.spec(json!({"properties": patch.document()}))
    }

    /// `KIND/NAME`.
    fn reference(&self) -> String;

    /// The condition of this type, if it speaks of the object's current generation.
    fn condition(&self, kind: &str) -> Option<&Value>;

    /// Whether that condition is True.
    fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition["status"] == "True")
    }
}

impl Object for Value {
    fn with(mut self, patch: impl Yaml) -> Self {
        json_patch::merge(&mut self, &patch.document());
        self
    }

    fn reference(&self) -> String {
        format!("{}/{}", text(&self["kind"]), text(&self["metadata"]["name"]))
    }

    fn condition(&self, kind: &str) -> Option<&Value> {
        let found = self["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)?;
        (found["observedGeneration"] == self["metadata"]["generation"]).then_some(found)
    }
}

/// A JSON string's text; empty for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The ARM id of `cluster(name)`.
pub fn cluster_id(name: &str) -> String {
    sim::cluster_id(RESOURCE_GROUP, name)
}

/// The ARM id of `pool(cluster, name)`.
pub fn pool_id(cluster: &str, name: &str) -> String {
    format!("{}/agentPools/{name}", cluster_id(cluster))
}

/// The least AksCluster that can be created.
pub fn cluster(name: &str) -> Value {
    json!({
        "apiVersion": API_VERSION,
        "kind": "AksCluster",
        "metadata": {"name": name},
        "spec": {
            "subscriptionId": sim::SUBSCRIPTION_ID,
            "resourceGroup": RESOURCE_GROUP,
            "location": "westeurope",
            "identity": {"type": "SystemAssigned"},
            "properties": {"dnsPrefix": name},
        },
    })
}

/// An object of one of the kinds under a cluster, named `CLUSTER-NAME`, with no properties.
pub fn child(kind: &str, cluster: &str, name: &str) -> Value {
    json!({
        "apiVersion": API_VERSION,
        "kind": kind,
        "metadata": {"name": format!("{cluster}-{}", name.to_lowercase())},
        "spec": {"clusterRef": {"name": cluster}, "azureName": name},
    })
}

/// An AksNodePool `CLUSTER-NAME` of two Standard_D4s_v5 nodes: a System pool if `name` is "system", else a User pool.
pub fn pool(cluster: &str, name: &str) -> Value {
    let mode = if name == "system" { "System" } else { "User" };
    child("AksNodePool", cluster, name).properties(json!({"mode": mode, "vmSize": "Standard_D4s_v5", "count": 2}))
}

/// A cluster with the pools "system" and "user".
pub fn plain(name: &str) -> [Value; 3] {
    [cluster(name), pool(name, "system"), pool(name, "user")]
}

/// The part of a cluster's spec that signs it in as [`PRINCIPAL_ID`], with this key of a Secret.
pub fn service_principal(secret: &str, key: &str) -> Value {
    json!({
        "identity": null,
        "secrets": {"servicePrincipal": {"name": secret, "key": key}},
        "properties": {"servicePrincipalProfile": {"clientId": PRINCIPAL_ID}},
    })
}

/// The part of a cluster's properties that gives its nodes this key.
pub fn ssh_key(key: &str) -> Value {
    json!({"linuxProfile": {"adminUsername": "azureuser", "ssh": {"publicKeys": [{"keyData": key}]}}})
}

pub fn secret(name: &str, key: &str, value: &str) -> Value {
    use base64::prelude::{BASE64_STANDARD, Engine};
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {key: BASE64_STANDARD.encode(value)}})
}
