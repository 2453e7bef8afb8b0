//! `doctor`: names what an install lacks. It changes nothing.

mod access;
mod identity;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use k8s_openapi::{
    api::coordination::v1::Lease, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Api, Client};
use serde_json::Value;

use super::{
    kubernetes::{self, NOT_INSTALLED, explain},
    schema,
    terminal::{self, DIM, GREEN, RED, counted, paint, plain},
};
use crate::{
    api::{self, Kind},
    json::{self, Json},
};

#[derive(clap::Args)]
pub struct Args {
    /// Check the clusters of every namespace.
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The namespace that the operator runs in.
    #[arg(long, default_value = "aks-operator-system", value_parser = schema::namespace, value_name = "NAMESPACE")]
    operator_namespace: String,
    /// The operator's service account.
    #[arg(long, default_value = "aks-operator", value_name = "NAME")]
    service_account: String,
    /// The Lease that elects its leader.
    #[arg(long, default_value = "aks-operator", value_name = "NAME")]
    lease_name: String,
    /// The audience of its workload identity token.
    #[arg(long, default_value = "api://AzureADTokenExchange")]
    audience: String,
    #[command(flatten)]
    kubernetes: kubernetes::Args,
}

enum Finding {
    Fine(String),
    Fault(String),
    /// It could not be told from here.
    Unchecked(String),
}

impl Finding {
    fn unchecked(what: &str, error: kube::Error) -> Self {
        Self::Unchecked(format!("{what}: {}", explain(error)))
    }
}

pub async fn run(args: &Args) -> Result<()> {
    let client = args.kubernetes.connect().await?;
    let version = client.apiserver_version().await.map_err(explain)?.git_version;
    let (mut faults, mut unchecked) = (0, 0);
    let mut tell = |findings: Vec<Finding>| {
        findings.into_iter().try_for_each(|finding| {
            faults += usize::from(matches!(finding, Finding::Fault(_)));
            unchecked += usize::from(matches!(finding, Finding::Unchecked(_)));
            let (label, text) = match finding {
                Finding::Fine(text) => (paint(GREEN, "ok     "), text),
                Finding::Fault(text) => (paint(RED.bold(), "FAILED "), text),
                Finding::Unchecked(text) => (paint(DIM, "skipped"), text),
            };
            terminal::print(&format!("{label} {}\n", plain(text)))
        })
    };
    tell(vec![Finding::Fine(format!("Kubernetes {version} answers"))])?;
    let groups = client.list_api_groups().await.map_err(explain)?.groups;
    ensure!(groups.iter().any(|group| group.name == api::GROUP), "{NOT_INSTALLED}");
    tell(crds(&client).await)?;
    tell(vec![leader(&client, args).await])?;

    let own = client.default_namespace();
    let clusters = kubernetes::list(&client, Kind::Cluster, Some(own).filter(|_| !args.all_namespaces), None).await;
    let mut namespaces: BTreeSet<_> = clusters.iter().flatten().map(|cluster| cluster.key.namespace.as_str()).collect();
    namespaces.extend(namespaces.is_empty().then_some(own));
    tell(access::check(&client, args, &namespaces).await)?;
    tell(match &clusters {
        Ok(clusters) => identity::check(&client, args, clusters).await,
        Err(error) => vec![Finding::Unchecked(format!("credentials: {error:#}"))],
    })?;

    ensure!(faults == 0, "{} failed", counted(faults, "check"));
    let but =
        if unchecked > 0 { format!(", but {} could not run", counted(unchecked, "check")) } else { String::new() };
    terminal::print(&format!("No fault found{but}.\n"))
}

async fn crds(client: &Client) -> Vec<Finding> {
    const REMEDY: &str = "install this release's chart, or apply its crds folder";
    let (api, mut findings) = (Api::<CustomResourceDefinition>::all(client.clone()), Vec::new());
    for wanted in api::crds() {
        let name = wanted.text("metadata.name").unwrap_or_default();
        let found = match api.get_opt(name).await {
            Ok(found) => found.map(|crd| serde_json::json!(crd)),
            Err(error) => return vec![Finding::unchecked("the CRDs", error)],
        };
        let schema = |crd: &Value| crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
        findings.extend(match found {
            None => Some(format!("the CRD {name} is missing; {REMEDY}")),
            Some(found) => lacking_field(&schema(&wanted), &schema(&found))
                .map(|field| format!("the CRD {name} is older than this release and lacks {}; {REMEDY}", &field[1..])),
        });
    }
    match findings.is_empty() {
        true => vec![Finding::Fine("the CRDs are installed and have every field of this release".into())],
        false => findings.into_iter().map(Finding::Fault).collect(),
    }
}

/// The API server silently drops what a CRD lacks, from the operator's status too.
fn lacking_field(wanted: &Value, found: &Value) -> Option<String> {
    let named = json::entries(&wanted["properties"]).find_map(|(key, child)| match found["properties"].get(key) {
        None => Some(format!(".{key}")),
        Some(found) => lacking_field(child, found).map(|below| format!(".{key}{below}")),
    });
    named.or_else(|| {
        ["items", "additionalProperties"].iter().find_map(|key| lacking_field(wanted.get(key)?, &found[key]))
    })
}

async fn leader(client: &Client, args: &Args) -> Finding {
    let (namespace, name) = (&args.operator_namespace, &args.lease_name);
    let lease = match Api::<Lease>::namespaced(client.clone(), namespace).get_opt(name).await {
        Ok(lease) => lease.and_then(|lease| lease.spec).unwrap_or_default(),
        Err(error) => return Finding::unchecked("the operator's Lease", error),
    };
    let age = lease.renew_time.map(|renewed| jiff::Timestamp::now().duration_since(renewed.0).as_secs());
    let fresh = age.zip(lease.lease_duration_seconds).is_some_and(|(age, duration)| age <= duration.into());
    match lease.holder_identity.filter(|holder| fresh && !holder.is_empty()) {
        Some(holder) => Finding::Fine(format!("the operator runs: {holder} holds the Lease {namespace}/{name}")),
        None => Finding::Fault(format!(
            "no operator holds the Lease {namespace}/{name}; look at its pods, or give --operator-namespace and --lease-name"
        )),
    }
}
