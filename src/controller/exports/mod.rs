//! Keeps the ConfigMap and Secrets that `spec.exports` asks for. An object that the AksCluster does not own is never
//! written or deleted, and a failure here shows only in the condition Exported.

mod formats;

use std::collections::BTreeSet;

use anyhow::{Context as _, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{
    api::core::v1::{ConfigMap, Secret},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject},
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{observe::Seen, unit::Unit};
use crate::{
    api::{API_VERSION, CredentialExport, Exports, KubeconfigRole, ROTATE_CERTIFICATES},
    azure,
    json::{self, Json},
    plan,
};

/// On an exported Secret: a digest of what its content depends on, so that a restart asks Azure for nothing.
const SOURCE_ANNOTATION: &str = "aks-operator.io/source";
const ARGO_CD_LABEL: &str = "argocd.argoproj.io/secret-type";

#[derive(Clone, Copy)]
enum Export<'a> {
    Outputs(&'a str),
    Kubeconfig(&'a CredentialExport),
    ArgoCd(&'a CredentialExport),
}

impl Export<'_> {
    fn all(exports: &Exports) -> impl Iterator<Item = Export<'_>> {
        let outputs = exports.config_map.iter().map(|target| Export::Outputs(&target.name));
        outputs
            .chain(exports.kubeconfig.iter().map(Export::Kubeconfig))
            .chain(exports.argo_cd.iter().map(Export::ArgoCd))
    }

    /// As `status.exported` lists it.
    fn reference(self) -> String {
        match self {
            Self::Outputs(name) => format!("ConfigMap/{name}"),
            Self::Kubeconfig(secret) | Self::ArgoCd(secret) => format!("Secret/{}", secret.name),
        }
    }
}

pub async fn sync(unit: &mut Unit<'_>, seen: &Seen) {
    let exports = unit.family.cluster().spec.exports().cloned().unwrap_or_default();
    let wanted: BTreeSet<_> = Export::all(&exports).map(Export::reference).collect();
    let mut failures = Vec::new();
    for dropped in unit.objects[0].status.exported.clone().difference(&wanted) {
        match remove(unit, dropped).await {
            Ok(()) => _ = unit.objects[0].status.exported.remove(dropped),
            Err(error) => failures.push((dropped.clone(), error)),
        }
    }
    // A cluster that another object manages, or that is not the one this object asked for, is not exported.
    let planned = &seen.plan.objects[0];
    let cluster =
        seen.world.cluster.as_ref().filter(|_| planned.record.seen.is_some() && !unit.family.cluster().deleting);
    if wanted.is_empty() && failures.is_empty() {
        return unit.objects[0].set_condition("Exported", None);
    }
    let Some(cluster) = cluster.filter(|cluster| !plan::is_busy(cluster)) else {
        // The operation may be a rotation of the certificates.
        unit.memory.exports_are_due = true;
        return;
    };
    let mut written = BTreeSet::new();
    for export in Export::all(&exports) {
        let outcome = match written.insert(export.reference()) {
            true => write(unit, cluster, export).await,
            false => Err(anyhow::anyhow!("kubeconfig and argoCd name the same Secret; give each its own")),
        };
        failures.extend(outcome.err().map(|error| (export.reference(), error)));
    }
    unit.objects[0].status.exported.extend(written);
    conclude(unit, seen, &wanted, &failures);
}

fn conclude(unit: &mut Unit, seen: &Seen, wanted: &BTreeSet<String>, failures: &[(String, anyhow::Error)]) {
    let pause = |error: &anyhow::Error| error.downcast_ref::<azure::Error>()?.pause();
    let retry = unit.context.options.retry_delay * 4;
    failures.iter().for_each(|(_, error)| seen.read_again_in(unit, pause(error).unwrap_or(retry)));
    unit.memory.exports_are_due &= !failures.is_empty();
    let messages: Vec<_> = failures
        .iter()
        .filter(|(_, error)| pause(error).is_none())
        .map(|(what, error)| format!("{what}: {error}"))
        .collect();
    if failures.is_empty() {
        let names = Vec::from_iter(wanted.iter().map(String::as_str)).join(", ");
        unit.objects[0].set_condition("Exported", Some((true, "Exported", &names)));
    } else if !messages.is_empty() {
        unit.objects[0].set_condition("Exported", Some((false, "ExportFailed", &messages.join("; "))));
    }
}

async fn write(unit: &Unit<'_>, cluster: &Value, export: Export<'_>) -> anyhow::Result<()> {
    let reference = export.reference();
    let (api, resource, name) = locate(unit, &reference);
    let existing = api.get_opt(name).await?;
    ensure!(
        existing.as_ref().is_none_or(|object| is_ours(unit, object)),
        "it exists and is not this AksCluster's; delete it, or choose another name"
    );
    let mut object = existing.clone().unwrap_or_else(|| DynamicObject::new(name, &resource).data(json!({})));
    object.metadata.owner_references.get_or_insert_with(|| vec![owner(unit)]);
    let status = &unit.objects[0].status;
    object.data["data"] = match export {
        Export::Outputs(_) => json!(formats::outputs(&unit.family.id, &status.outputs)),
        Export::Kubeconfig(secret) | Export::ArgoCd(secret) => {
            let role = secret.role.unwrap_or(KubeconfigRole::User);
            if let Err(refusal) = check_role(unit, cluster, role) {
                remove(unit, &reference).await?;
                return Err(refusal);
            }
            let is_for_argo = matches!(export, Export::ArgoCd(_));
            let rotations = status.record.as_ref().and_then(|record| record.applied.get(ROTATE_CERTIFICATES));
            let sign_in = ["resourceUID", "aadProfile.managed", "disableLocalAccounts"]
                .map(|key| cluster.at("properties").at(key));
            let source =
                |data: &Value| json::digest(&(is_for_argo, role, &status.outputs.fqdn, rotations, sign_in, data));
            if !unit.memory.exports_are_due
                && object.annotations().get(SOURCE_ANNOTATION) == Some(&source(&object.data["data"]))
            {
                return Ok(());
            }
            let kubeconfig = unit.arm.kubeconfig(&unit.family.id, role, &unit.context.options.settings).await?;
            let content = match is_for_argo {
                true => formats::argo_cd(&unit.key.cluster, kubeconfig.expose_secret())
                    .context("Azure's kubeconfig names no server")?,
                false => [("value", kubeconfig.expose_secret().to_vec())].into(),
            };
            let data = content.into_iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value))).collect();
            object.annotations_mut().insert(SOURCE_ANNOTATION.into(), source(&data));
            if is_for_argo {
                object.labels_mut().insert(ARGO_CD_LABEL.into(), "cluster".into());
            }
            data
        }
    };
    match existing {
        None => _ = api.create(&Default::default(), &object).await?,
        Some(existing) if existing != object => _ = api.replace(name, &Default::default(), &object).await?,
        Some(_) => {}
    }
    Ok(())
}

fn check_role(unit: &Unit, cluster: &Value, role: KubeconfigRole) -> anyhow::Result<()> {
    let allowed = unit.credential.spec.as_ref().is_ok_and(|spec| spec.allow_admin_kubeconfig == Some(true));
    match role {
        KubeconfigRole::Admin if !allowed => {
            bail!("role Admin needs an AksCredential with allowAdminKubeconfig; or use role User")
        }
        KubeconfigRole::Admin if cluster.flag("properties.disableLocalAccounts") => {
            bail!("the cluster has local accounts disabled, so it has no admin credentials; use role User")
        }
        _ => Ok(()),
    }
}

async fn remove(unit: &Unit<'_>, reference: &str) -> anyhow::Result<()> {
    let (api, _, name) = locate(unit, reference);
    if api.get_opt(name).await?.is_some_and(|object| is_ours(unit, &object)) {
        api.delete(name, &Default::default()).await?;
    }
    Ok(())
}

fn locate<'a>(unit: &Unit, reference: &'a str) -> (Api<DynamicObject>, ApiResource, &'a str) {
    let (kind, name) = reference.split_once('/').unwrap_or_default();
    let resource =
        if kind == "Secret" { ApiResource::erase::<Secret>(&()) } else { ApiResource::erase::<ConfigMap>(&()) };
    (Api::namespaced_with(unit.context.kube.clone(), &unit.key.namespace, &resource), resource, name)
}

fn owner(unit: &Unit) -> OwnerReference {
    let entry = &unit.objects[0].entry;
    OwnerReference {
        api_version: API_VERSION.into(),
        kind: entry.kind.to_string(),
        name: entry.name.clone(),
        uid: entry.uid.clone(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}

fn is_ours(unit: &Unit, object: &DynamicObject) -> bool {
    object.owner_references().iter().any(|owner| owner.uid == unit.objects[0].entry.uid)
}
