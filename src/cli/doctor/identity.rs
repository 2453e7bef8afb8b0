//! Whether each AksCredential gets a token, and may do in Azure what its clusters need.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    core::v1::ServiceAccount,
};
use kube::{Api, Client, ResourceExt};
use secrecy::ExposeSecret;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Args, Finding};
use crate::{
    api::{AksCredential, ClusterId, CredentialSpec, Reason},
    azure::{Arm, Class, Http, Login},
    cli::{azure::AT_ONCE, kubernetes::Resource},
    json::Json,
};

const CLUSTERS: &str = "Microsoft.ContainerService/managedClusters";
/// What changing clusters and pools needs, beside reading them.
const TO_MANAGE: [&str; 5] = [
    "write",
    "upgradeProfiles/read",
    "agentPools/write",
    "agentPools/delete",
    "agentPools/upgradeNodeImageVersion/action",
];

pub async fn check(client: &Client, args: &Args, clusters: &[Resource]) -> Vec<Finding> {
    let credentials = match Api::<AksCredential>::all(client.clone()).list(&Default::default()).await {
        Ok(list) => list.items,
        Err(error) => return vec![Finding::unchecked("the AksCredentials", error)],
    };
    let mut users = BTreeMap::<_, Vec<_>>::new();
    for cluster in clusters {
        let name = cluster.target.credential_ref.as_ref().map_or("default", |reference| &reference.name);
        users.entry(name.to_owned()).or_default().push(cluster);
    }
    // Before the first cluster, the credentials that it could use are what there is to check.
    if clusters.is_empty() {
        let usable = credentials.iter().filter(|credential| {
            let mut allowed = credential.spec.allowed_namespaces.iter();
            args.all_namespaces || allowed.any(|namespace| namespace == "*" || namespace == client.default_namespace())
        });
        users.extend(usable.map(|credential| (credential.name_any(), Vec::new())));
    }
    let mut findings = Vec::new();
    if users.is_empty() {
        findings.push(Finding::Fault("no AksCredential allows this namespace; create one named default".into()));
    }
    for (name, clusters) in users {
        let found = match credentials.iter().find(|credential| credential.name_any() == name) {
            Some(credential) => one(client, args, &credential.spec, &clusters).await,
            None => vec![Finding::Fault(format!("it does not exist, and {} refers to it", clusters[0].key))],
        };
        findings.extend(found.into_iter().map(|mut finding| {
            let (Finding::Fine(text) | Finding::Fault(text) | Finding::Unchecked(text)) = &mut finding;
            *text = format!("AksCredential {name}: {text}");
            finding
        }));
    }
    findings
}

async fn one(client: &Client, args: &Args, credential: &CredentialSpec, clusters: &[&Resource]) -> Vec<Finding> {
    let mut findings = Vec::new();
    // Each scope to check, and whether anything in it is written.
    let mut scopes = BTreeMap::<String, bool>::new();
    for Resource { key, target, .. } in clusters {
        let id = ClusterId::new(&target.subscription_id, &target.resource_group, "any");
        match id.and_then(|id| credential.permits(&key.namespace, &id).map(|()| id)) {
            Ok(id) => *scopes.entry(id.group_scope()).or_default() |= target.management.as_deref() != Some("Observe"),
            Err(why) => findings.push(Finding::Fault(format!("{key} may not use it: {why}"))),
        }
    }
    if clusters.is_empty() {
        let named = credential.allowed_scopes.iter().filter(|scope| *scope != "/");
        scopes.extend(named.map(|scope| (scope.trim_end_matches('/').into(), true)));
    }
    // What the operator itself met counts most, and is all that can be known of a managed identity.
    let met = |cluster: &&&Resource| {
        [Reason::AuthenticationFailed, Reason::Forbidden].iter().any(|reason| cluster.reason() == reason.to_string())
    };
    findings.extend(clusters.iter().find(met).and_then(|cluster| {
        Some(Finding::Fault(format!("the operator reports for {}: {}", cluster.key, cluster.ready()?.message)))
    }));
    let (arm, _token_file) = match sign_in(client, args, credential).await {
        Ok(signed_in) => signed_in,
        Err(finding) => return findings.into_iter().chain([finding]).collect(),
    };
    if let Err(error) = arm.get::<Value>("/subscriptions?api-version=2022-12-01").await
        && (error.status.is_none() || error.class == Class::Unauthenticated)
    {
        return findings.into_iter().chain([Finding::Fault(error.message)]).collect();
    }
    findings.push(Finding::Fine("Entra ID gives it a token, and Azure accepts that".into()));
    let checks = stream::iter(&scopes).map(|(scope, writes)| permissions(&arm, scope, *writes));
    findings.extend(checks.buffered(AT_ONCE).collect::<Vec<_>>().await);
    findings
}

/// Signs in as the operator would, as far as the user's own Kubernetes rights allow.
async fn sign_in(
    client: &Client,
    args: &Args,
    credential: &CredentialSpec,
) -> Result<(Arm, Option<NamedTempFile>), Finding> {
    let namespace = &args.operator_namespace;
    let here = |error: &dyn std::fmt::Display| Finding::Unchecked(format!("signing in: {error}"));
    let (login, file) = match (&credential.client_secret, &credential.workload_identity) {
        (Some(login), _) => {
            let secret = crate::secret::read(client, namespace, &login.secret_ref).await;
            let secret = secret.map_err(|error| Finding::unchecked("signing in", error))?.map_err(Finding::Fault)?;
            (Login::ClientSecret(login.application.clone(), secret.expose_secret().to_owned().into()), None)
        }
        (None, Some(application)) => {
            let spec = TokenRequestSpec {
                audiences: vec![args.audience.clone()],
                expiration_seconds: Some(600),
                ..Default::default()
            };
            let (accounts, request) = (
                Api::<ServiceAccount>::namespaced(client.clone(), namespace),
                TokenRequest { spec, ..Default::default() },
            );
            let answer = accounts.create_token_request(&args.service_account, &Default::default(), &request).await;
            let token = answer
                .map_err(|error| Finding::unchecked("signing in", error))?
                .status
                .map(|status| status.token)
                .unwrap_or_default();
            let file = NamedTempFile::new()
                .and_then(|file| std::fs::write(&file, token).map(|()| file))
                .map_err(|error| here(&error))?;
            (Login::WorkloadIdentity(application.clone(), Some(file.path().into())), Some(file))
        }
        (None, None) => return Err(here(&"only the operator's own node can, with a managed identity")),
    };
    let http = Http::new(1.0).map_err(|error| here(&error))?;
    Ok((Arm::new(&http, credential.endpoints(), login).map_err(|error| Finding::Fault(error.message))?, file))
}

async fn permissions(arm: &Arm, scope: &str, writes: bool) -> Finding {
    let (url, mut roles) =
        (format!("{scope}/providers/Microsoft.Authorization/permissions?api-version=2022-04-01"), Vec::new());
    match arm.list(&url, |role| roles.extend(serde_json::from_str::<Value>(role.get()))).await {
        Err(error) if error.class == Class::NotFound => return Finding::Fault(format!("{scope}: {error}")),
        Err(error) => return Finding::Unchecked(format!("its permissions on {scope}: {error}")),
        Ok(()) => {}
    }
    let needed =
        ["read"].iter().chain(TO_MANAGE.iter().filter(|_| writes)).map(|action| format!("{CLUSTERS}/{action}"));
    let missing: Vec<_> = needed.filter(|action| !roles.iter().any(|role| grants(role, action))).collect();
    let (verb, role) =
        if writes { ("manage", "the role in config/azure/operator-role.json") } else { ("read", "the Reader role") };
    match missing.is_empty() {
        true => Finding::Fine(format!("it may {verb} clusters in {scope}")),
        false => Finding::Fault(format!("it lacks {} on {scope}; assign it {role} there", missing.join(", "))),
    }
}

fn grants(role: &Value, action: &str) -> bool {
    let lists = |list| {
        let patterns = role.items(list).iter().filter_map(Value::as_str);
        let as_regex = |pattern| regex::Regex::new(&format!("(?i)^{}$", regex::escape(pattern).replace(r"\*", ".*")));
        patterns.flat_map(as_regex).any(|pattern| pattern.is_match(action))
    };
    lists("actions") && !lists("notActions")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_role_grants_what_its_patterns_match_in_any_case_less_its_exceptions() {
        let write = format!("{CLUSTERS}/agentPools/write");
        assert!(grants(&json!({"actions": ["microsoft.containerservice/*"]}), &write));
        assert!(!grants(&json!({"actions": ["*/read"]}), &write));
        assert!(!grants(&json!({"actions": ["*"], "notActions": ["*/agentPools/*"]}), &write));
        assert!(!grants(&json!({"actions": [format!("{CLUSTERS}/write")]}), &write));
    }
}
