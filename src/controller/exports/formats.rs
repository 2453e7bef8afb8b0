//! What the exported objects hold.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    api::{ClusterId, Outputs},
    json::{self, Json},
};

/// Under keys that Flux takes for variables: letters, digits and underscores.
pub fn outputs(id: &ClusterId, outputs: &Outputs) -> BTreeMap<String, String> {
    let own = [
        ("ID", outputs.id.as_deref()),
        ("NAME", Some(id.name())),
        ("SUBSCRIPTION_ID", Some(id.subscription())),
        ("RESOURCE_GROUP", Some(id.resource_group())),
        ("LOCATION", outputs.location.as_deref()),
        ("FQDN", outputs.fqdn.as_deref()),
        ("OIDC_ISSUER_URL", outputs.oidc_issuer_url.as_deref()),
        ("NODE_RESOURCE_GROUP", outputs.node_resource_group.as_deref()),
    ];
    let identities = outputs.identities.iter().flat_map(|(name, identity)| {
        // Azure's spelling of an addon varies, so its case must not decide where the words break.
        let name = name.replace("controlPlane", "control_plane").replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        [("CLIENT", &identity.client_id), ("OBJECT", &identity.object_id)]
            .map(|(which, id)| (format!("{}_{which}_ID", name.to_uppercase()), id.as_deref()))
    });
    let all = own.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(identities);
    all.filter_map(|(key, value)| Some((format!("AKS_{key}"), value?.into()))).collect()
}

/// An Argo CD cluster Secret. Where the kubeconfig calls kubelogin, Argo CD signs in with its own workload identity.
pub fn argo_cd(name: &str, kubeconfig: &[u8]) -> Option<BTreeMap<&'static str, Vec<u8>>> {
    // The parser's error is dropped, because it quotes the credentials around the fault.
    let kubeconfig: Value = serde_saphyr::from_slice(kubeconfig).ok()?;
    let (cluster, user) =
        (kubeconfig.items("clusters").first()?.at("cluster"), kubeconfig.items("users").first()?.at("user"));
    let mut config = json!({
        "bearerToken": user.at("token"),
        "tlsClientConfig": {
            "caData": cluster.at("certificate-authority-data"),
            "certData": user.at("client-certificate-data"),
            "keyData": user.at("client-key-data"),
        },
    });
    if user.has("exec") || user.has("auth-provider") {
        let argument = |flag| user.items("exec.args").iter().skip_while(|argument| *argument != flag).nth(1);
        config["execProviderConfig"] = json!({
            "apiVersion": "client.authentication.k8s.io/v1beta1",
            "command": "argocd-k8s-auth",
            "args": ["azure"],
            "env": {"AAD_LOGIN_METHOD": "workloadidentity", "AAD_ENVIRONMENT_NAME": argument("--environment")},
        });
    }
    json::drop_nulls(&mut config);
    Some(
        [("name", name.into()), ("server", cluster.text("server")?.into()), ("config", config.to_string().into())]
            .into(),
    )
}
