//! The management cluster, reached as kubectl reaches it.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{
    Api, Client, Config,
    api::ListParams,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::Deserialize;

use super::{manifests::Key, report::Entry, schema};
use crate::api::{Kind, NameRef, State, Status};

const PAGE: u32 = 500;
pub const NOT_INSTALLED: &str =
    "the operator's CRDs are not installed here; check the kube context, or see docs/install.md";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The namespace; the context's if left out.
    #[arg(short, long, value_parser = schema::namespace)]
    namespace: Option<String>,
    /// The kubeconfig file; $KUBECONFIG or ~/.kube/config if left out.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context.
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The user to impersonate.
    #[arg(long = "as", value_name = "USER")]
    impersonate: Option<String>,
    /// A group to impersonate; repeat it for more.
    #[arg(long = "as-group", value_name = "GROUP", requires = "impersonate")]
    groups: Vec<String>,
}

impl Args {
    pub async fn connect(&self) -> Result<Client> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await.context("found no kubeconfig; give --kubeconfig")?,
        };
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        config.read_timeout = Some(Duration::from_secs(60));
        if self.impersonate.is_some() {
            config.auth_info.impersonate = self.impersonate.clone();
            config.auth_info.impersonate_groups = Some(self.groups.clone());
        }
        Ok(Client::try_from(config)?)
    }
}

/// The little of a spec that the commands need, so that a fleet is small and one malformed object fails nothing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Target {
    cluster_ref: Option<NameRef>,
    pub credential_ref: Option<NameRef>,
    pub subscription_id: String,
    pub resource_group: String,
    pub management: Option<String>,
}

type Stored = kube::core::Object<Target, Status>;

/// One of our objects in the management cluster.
pub struct Resource {
    pub key: Key,
    pub target: Target,
    pub status: Status,
    /// The operator has reported on this generation.
    pub is_current: bool,
}

pub fn api(client: &Client, kind: Kind, namespace: Option<&str>) -> Api<Stored> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &kind.api_resource()),
        None => Api::all_with(client.clone(), &kind.api_resource()),
    }
}

/// The objects of `kind` in a namespace, or in all.
pub async fn list(client: &Client, kind: Kind, namespace: Option<&str>, labels: Option<&str>) -> Result<Vec<Resource>> {
    let api = api(client, kind, namespace);
    let mut params = ListParams { label_selector: labels.map(String::from), ..ListParams::default().limit(PAGE) };
    let mut found = Vec::new();
    loop {
        let page = match api.list(&params).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Err(anyhow!(NOT_INSTALLED)),
            page => page.map_err(explain),
        };
        let page = page.with_context(|| format!("listing {kind}s"))?;
        found.extend(page.items.into_iter().map(|stored| Resource::new(kind, stored)));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(found);
        }
    }
}

/// The objects of every kind, clusters first. `labels` selects among the clusters.
pub async fn list_all(client: &Client, namespace: Option<&str>, labels: Option<&str>) -> Result<Vec<Resource>> {
    let lists = Kind::ALL.iter().map(|kind| list(client, *kind, namespace, labels.filter(|_| *kind == Kind::Cluster)));
    Ok(futures::future::try_join_all(lists).await?.into_iter().flatten().collect())
}

pub fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => {
            let cause = anyhow!(other).root_cause().to_string();
            anyhow!("no answer from the Kubernetes API server: {cause}")
        }
    }
}

impl Resource {
    fn new(kind: Kind, stored: Stored) -> Self {
        let (metadata, status) = (stored.metadata, stored.status.unwrap_or_default());
        Self {
            is_current: metadata.generation == Some(status.observed_generation),
            key: Key {
                kind,
                namespace: metadata.namespace.unwrap_or_default(),
                name: metadata.name.unwrap_or_default(),
            },
            target: stored.spec,
            status,
        }
    }

    /// The name of the AksCluster that this is, or belongs to.
    pub fn cluster(&self) -> &str {
        self.target.cluster_ref.as_ref().map_or(&self.key.name, |reference| &reference.name)
    }

    pub fn ready(&self) -> Option<&Condition> {
        self.status.condition("Ready").filter(|_| self.is_current)
    }

    pub fn state(&self) -> State {
        let holds = |state: State| self.status.condition(state.into()).is_some_and(|found| found.status == "True");
        [State::Stalled, State::Ready]
            .into_iter()
            .find(|state| self.is_current && holds(*state))
            .unwrap_or(State::Reconciling)
    }

    pub fn reason(&self) -> &str {
        self.ready().map_or("NotSeenYet", |ready| &ready.reason)
    }

    pub fn plan(&self) -> Option<Entry> {
        self.status.plan.as_ref().map(|plan| Entry::published(self.key.clone(), plan))
    }
}
