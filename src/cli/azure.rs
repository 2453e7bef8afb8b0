//! Reading Azure as whoever runs the command. The Reader role is enough.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    rc::Rc,
};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, value::RawValue};
use tokio::sync::OnceCell;

use super::{
    bodies::{Bodies, id_of},
    terminal,
};
use crate::{
    api::{Application, Cloud, ClusterId, Endpoints, Kind},
    azure::{self, Arm, Class, Http, Login, patiently},
    plan::{Lookup, Settings},
};

/// How many requests are in flight at once.
pub const AT_ONCE: usize = 16;
/// Up to this many clusters of a subscription are read one by one, since its list may be many pages long.
const FEW: usize = 2;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Read saved JSON instead of Azure: ARM's bodies or list pages, or what `az aks show` and `az aks list` print.
    #[arg(long, value_name = "FILE")]
    pub live: Vec<PathBuf>,
    /// Public, USGovernment or China.
    #[arg(long, env = "AKS_OPERATOR_CLOUD", default_value = "Public", value_parser = cloud)]
    cloud: Cloud,
    /// Azure Resource Manager's address in any other cloud.
    #[arg(long, env = "AKS_OPERATOR_ARM_URL", value_name = "URL")]
    arm_url: Option<String>,
    #[command(flatten)]
    pub settings: Settings,
}

fn cloud(text: &str) -> Result<Cloud, &'static str> {
    text.parse().map_err(|_| "expected Public, USGovernment or China")
}

type Answer = Result<Value, String>;
type SharedAnswer = Rc<OnceCell<Answer>>;

pub struct Azure {
    arm: Arm,
    settings: Settings,
    /// What holds for a whole subscription is asked once.
    shared: RefCell<BTreeMap<(String, Lookup), SharedAnswer>>,
}

impl Azure {
    /// Nothing, if saved bodies stand in for Azure.
    pub fn connect(args: &Args) -> Result<Option<Self>> {
        if !args.live.is_empty() {
            return Ok(None);
        }
        let mut endpoints = args.cloud.endpoints();
        if let Some(url) = args.arm_url.clone().filter(|url| !url.is_empty()) {
            endpoints = Endpoints { resource_manager: url, audience: None, ..endpoints };
        }
        endpoints.authority_host = variable("AZURE_AUTHORITY_HOST").unwrap_or(endpoints.authority_host);
        let arm = Arm::new(&Http::new(1.0)?, endpoints, login()?).map_err(explain)?;
        Ok(Some(Self { arm, settings: args.settings.clone(), shared: RefCell::default() }))
    }

    /// The clusters in `scopes`, which are subscriptions or resource groups, and those of `ids` that exist.
    pub async fn clusters(&self, scopes: &[String], ids: &[ClusterId]) -> Result<Bodies> {
        let (bodies, progress) = (RefCell::new(Bodies::default()), terminal::progress("Clusters read"));
        let list = async |scope: &str, wanted: Option<&HashSet<String>>| {
            let mut added = Ok(());
            let each = |body: Box<RawValue>| {
                progress.inc(1);
                let passed_over =
                    wanted.is_some_and(|ids| id_of(&body).is_ok_and(|id| !ids.contains(&id.to_lowercase())));
                if !passed_over && let Err(error) = bodies.borrow_mut().add(body) {
                    added = Err(error);
                }
            };
            (self.arm.list_clusters(scope, &self.settings, each).await, added)
        };
        each_at_once(scopes, async |scope| {
            let (listed, added) = list(scope, None).await;
            listed.map_err(explain).with_context(|| format!("listing the clusters of {scope}")).and(added)
        })
        .await?;

        // The widest list that is allowed goes first; whatever it leaves unread falls to the next way.
        let wanted = ids.iter().map(ClusterId::key).collect();
        let unread = || ids.iter().filter(|id| !bodies.borrow().has(id)).collect::<Vec<_>>();
        let listed = RefCell::new(HashSet::new());
        for scope_of in [ClusterId::subscription_scope, ClusterId::group_scope] {
            let mut counts = BTreeMap::<_, usize>::new();
            for id in
                unread().into_iter().filter(|id| !listed.borrow().contains(&id.subscription_scope().to_lowercase()))
            {
                *counts.entry(scope_of(id).to_lowercase()).or_default() += 1;
            }
            each_at_once(counts.into_iter().filter(|(_, count)| *count > FEW), async |(scope, _)| {
                let (outcome, added) = list(&scope, Some(&wanted)).await;
                match outcome {
                    Ok(()) => _ = listed.borrow_mut().insert(scope),
                    Err(error) if matches!(error.class, Class::Forbidden | Class::NotFound) => {}
                    Err(error) => return Err(explain(error).context(format!("listing the clusters of {scope}"))),
                }
                added
            })
            .await?;
        }
        // A list may lag, and leaves out what the identity may not see. Only a GET proves that a cluster is not there.
        each_at_once(unread(), async |id| {
            let body = self.arm.cluster_text(id, &self.settings).await.map_err(explain);
            if let Some(body) = body.with_context(|| format!("reading {id}"))? {
                bodies.borrow_mut().add(body)?;
            }
            progress.inc(1);
            Ok(())
        })
        .await?;
        Ok(bodies.into_inner())
    }

    pub async fn look_up(&self, cluster: &ClusterId, lookup: &Lookup) -> Result<Answer> {
        let ask = || patiently(|| self.arm.look_up(cluster, lookup, &self.settings));
        let answer = match lookup {
            Lookup::Versions(_) | Lookup::Sizes(..) | Lookup::Quota(_) => {
                let key = (cluster.subscription().to_lowercase(), lookup.clone());
                let cell = self.shared.borrow_mut().entry(key).or_default().clone();
                cell.get_or_try_init(ask).await.cloned()
            }
            _ => ask().await,
        };
        answer.map_err(explain).with_context(|| format!("reading more about {cluster}"))
    }

    /// The resources of `kind` under a cluster, or why Azure refuses to list them.
    pub async fn children(&self, cluster: &ClusterId, kind: Kind) -> Result<Result<Vec<Value>, String>> {
        let url = format!("{cluster}/{}?api-version={}", kind.collection(), self.settings.api_version_of(kind));
        let mut items = Vec::new();
        match self.arm.list(&url, |item| items.push(serde_json::from_str(item.get()))).await {
            Ok(()) => Ok(Ok(items.into_iter().collect::<Result<_, _>>()?)),
            Err(error) if matches!(error.status, Some(400 | 403 | 404 | 409)) => Ok(Err(error.message)),
            Err(error) => Err(explain(error).context(format!("listing {cluster}/{}", kind.collection()))),
        }
    }
}

async fn each_at_once<T>(items: impl IntoIterator<Item = T>, each: impl AsyncFn(T) -> Result<()>) -> Result<()> {
    stream::iter(items).map(|item| each(item)).buffer_unordered(AT_ONCE).try_collect().await
}

/// A CI system sets the variable of a missing secret to nothing.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn login() -> Result<Login> {
    let application = |because: &str| {
        let need = |name| variable(name).with_context(|| format!("{because} is set, so {name} must be too"));
        anyhow::Ok(Application { tenant_id: need("AZURE_TENANT_ID")?, client_id: need("AZURE_CLIENT_ID")? })
    };
    const SECRET: &str = "AZURE_CLIENT_SECRET";
    const TOKEN_FILE: &str = "AZURE_FEDERATED_TOKEN_FILE";
    Ok(match (variable(SECRET), variable(TOKEN_FILE)) {
        (Some(_), Some(_)) => bail!("both {SECRET} and {TOKEN_FILE} are set; unset one"),
        (Some(secret), None) => Login::ClientSecret(application(SECRET)?, secret.into()),
        (None, Some(file)) => Login::WorkloadIdentity(application(TOKEN_FILE)?, Some(file.into())),
        (None, None) => Login::AzureCli,
    })
}

fn explain(error: azure::Error) -> anyhow::Error {
    let remedy = match error.class {
        Class::Unauthenticated => {
            " (run `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET or \
             AZURE_FEDERATED_TOKEN_FILE; --live needs no sign-in)"
        }
        Class::Forbidden => " (the Reader role on the resource group is enough)",
        _ => "",
    };
    anyhow::anyhow!("{error}{remedy}")
}
