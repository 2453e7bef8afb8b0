//! What status shows of an Azure resource.

use serde_json::Value;

use crate::{
    api::{Identity, Kind, Outputs},
    json::{self, Json},
    plan::{self, ObjectPlan},
};

pub fn of(planned: &ObjectPlan, live: &Value) -> Outputs {
    let properties = live.at("properties");
    let first = |paths: &[&str]| paths.iter().find_map(|path| properties.text(path)).map(String::from);
    let common = Outputs {
        id: Some(planned.id.clone()),
        provisioning_state: first(&["provisioningState"]),
        power_state: first(&["powerState.code"]),
        ..Outputs::default()
    };
    match planned.kind {
        Kind::Cluster => Outputs {
            location: live.text("location").map(String::from),
            kubernetes_version: first(&["currentKubernetesVersion", "kubernetesVersion"]),
            fqdn: first(&["fqdn", "privateFQDN"]),
            oidc_issuer_url: first(&["oidcIssuerProfile.issuerURL"]),
            node_resource_group: first(&["nodeResourceGroup"]),
            identities: identities(live).collect(),
            ..common
        },
        Kind::Pool => Outputs {
            kubernetes_version: first(&["currentOrchestratorVersion", "orchestratorVersion"]),
            count: plan::node_count(live).try_into().ok(),
            mode: first(&["mode"]),
            vm_size: first(&["vmSize"]),
            node_image_version: first(&["nodeImageVersion"]),
            ..common
        },
        _ => common,
    }
}

fn identities(cluster: &Value) -> impl Iterator<Item = (String, Identity)> {
    let assigned = json::entries(cluster.at("identity.userAssignedIdentities")).next();
    let own = [
        ("controlPlane", assigned.map_or(cluster.at("identity"), |(_, identity)| identity)),
        ("kubelet", cluster.at("properties.identityProfile.kubeletidentity")),
        ("webAppRouting", cluster.at("properties.ingressProfile.webAppRouting.identity")),
    ];
    let addons = json::entries(cluster.at("properties.addonProfiles"))
        .map(|(name, addon)| (name.as_str(), addon.at("identity")));
    own.into_iter().chain(addons).filter_map(|(name, identity)| {
        let id = |key| identity.text(key).map(String::from);
        let identity = Identity { client_id: id("clientId"), object_id: id("objectId").or(id("principalId")) };
        (identity != Identity::default()).then(|| (name.into(), identity))
    })
}
