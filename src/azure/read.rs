//! The reads that the operator and the commands make.

use std::{collections::HashSet, time::Duration};

use azure_mgmt_containerservice::models::CredentialResults;
use backon::{BackoffBuilder, ExponentialBuilder};
use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::SecretSlice;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Arm, Class, Error};
use crate::{
    api::{ClusterId, Kind, KubeconfigRole},
    json::Json,
    plan::{Lookup, Settings},
};

/// One page of a list. Items stay text until someone needs them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub value: Vec<Box<RawValue>>,
    pub next_link: Option<String>,
}

/// Repeats a read through throttling and passing errors, for callers that may wait: the commands and the sweep.
pub async fn patiently<T, F: Future<Output = Result<T, Error>>>(read: impl Fn() -> F) -> Result<T, Error> {
    let mut delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(3).build();
    let mut pauses = 0..100;
    loop {
        let outcome = read().await;
        let delay = match outcome.as_ref().map_err(|error| error.class) {
            Err(Class::Throttled(pause)) => pauses.next().map(|_| pause),
            Err(Class::Unreachable | Class::Unanswered) => delays.next(),
            _ => None,
        };
        let Some(delay) = delay else { return outcome };
        tokio::time::sleep(delay).await;
    }
}

impl Arm {
    /// `url` is a path with its query, or a link that ARM returned.
    pub async fn get<T: serde::de::DeserializeOwned>(&self, url: &str) -> Result<T, Error> {
        self.read("GET", url).await?.json()
    }

    /// The resource `id`, or nothing if Azure says that it does not exist.
    pub async fn resource(&self, id: &str, api_version: &str) -> Result<Option<Value>, Error> {
        match self.get::<Value>(&format!("{id}?api-version={api_version}")).await {
            Ok(body) if body.at("properties").is_object() => Ok(Some(body)),
            Ok(_) => Err(Error::new(Class::Unanswered, "Azure's answer is not a resource")),
            Err(error) if error.class == Class::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Hands each item of a list to `each`, page by page, waiting out throttling.
    pub async fn list(&self, url: &str, each: impl FnMut(Box<RawValue>)) -> Result<(), Error> {
        follow(url, |url| async move { patiently(|| self.get(&url)).await }, each).await
    }

    /// [`Arm::list`] for the clusters of a subscription or resource group.
    pub async fn list_clusters(
        &self,
        scope: &str,
        settings: &Settings,
        each: impl FnMut(Box<RawValue>),
    ) -> Result<(), Error> {
        self.list(&format!("{scope}/{}?api-version={}", Kind::Cluster.collection(), settings.api_version), each).await
    }

    /// One cluster as a list would give it, or nothing if it does not exist. It waits out throttling.
    pub async fn cluster_text(&self, id: &ClusterId, settings: &Settings) -> Result<Option<Box<RawValue>>, Error> {
        let url = format!("{id}?api-version={}", settings.api_version);
        match patiently(|| self.get(&url)).await {
            Err(error) if error.class == Class::NotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Answers a lookup of the planner's. A refusal is an answer too; an error is worth another try.
    pub async fn look_up(
        &self,
        cluster: &ClusterId,
        lookup: &Lookup,
        settings: &Settings,
    ) -> Result<Result<Value, String>, Error> {
        let (subscription, aks) = (cluster.subscription_scope(), &settings.api_version);
        let compute = format!("{subscription}/providers/Microsoft.Compute");
        let answer = match lookup {
            Lookup::Child(kind, name) => {
                let id = format!("{cluster}/{}/{name}", kind.collection());
                self.resource(&id, settings.api_version_of(*kind)).await.map(Option::unwrap_or_default)
            }
            Lookup::Preview => self.get(&format!("{cluster}?api-version={}", settings.preview_api_version)).await,
            Lookup::Upgrades => self.get(&format!("{cluster}/upgradeProfiles/default?api-version={aks}")).await,
            Lookup::Versions(location) => {
                let place = format!("{subscription}/providers/Microsoft.ContainerService/locations/{location}");
                self.get(&format!("{place}/kubernetesVersions?api-version={aks}")).await
            }
            Lookup::Sizes(location, names) => {
                let url = format!("{compute}/skus?api-version=2021-07-01&$filter=location eq '{location}'");
                self.collect(&url, |sku| {
                    sku.is("resourceType", "virtualMachines") && names.iter().any(|name| sku.is("name", name))
                })
                .await
            }
            Lookup::Quota(location) => {
                self.collect(&format!("{compute}/locations/{location}/usages?api-version=2024-07-01"), |_| true).await
            }
        };
        match answer {
            Err(error)
                if matches!(error.class, Class::Forbidden | Class::Refused | Class::NotFound | Class::Conflict) =>
            {
                Ok(Err(error.message))
            }
            answer => answer.map(Ok),
        }
    }

    async fn collect(&self, url: &str, keep: impl Fn(&Value) -> bool) -> Result<Value, Error> {
        let mut kept = Vec::new();
        let each = |item: Box<RawValue>| kept.extend(serde_json::from_str(item.get()).ok().filter(&keep));
        follow(url, |url| async move { self.get(&url).await }, each).await?;
        Ok(Value::Array(kept))
    }

    /// The cluster's kubeconfig. With Entra ID, a user's one calls kubelogin.
    pub async fn kubeconfig(
        &self,
        cluster: &ClusterId,
        role: KubeconfigRole,
        settings: &Settings,
    ) -> Result<SecretSlice<u8>, Error> {
        let action = match role {
            KubeconfigRole::User => "listClusterUserCredential",
            KubeconfigRole::Admin => "listClusterAdminCredential",
        };
        let reply = self.read("POST", &format!("{cluster}/{action}?api-version={}", settings.api_version)).await?;
        let first = reply.json::<CredentialResults>()?.kubeconfigs.into_iter().find_map(|result| result.value);
        let decoded = first.and_then(|value| BASE64_STANDARD.decode(value).ok());
        decoded
            .map(SecretSlice::from)
            .ok_or_else(|| Error::new(Class::Unanswered, "Azure's answer holds no kubeconfig"))
    }
}

/// Follows a list's links until none is left: even an empty page may have another after it.
async fn follow<F: Future<Output = Result<Page, Error>>>(
    url: &str,
    page: impl Fn(String) -> F,
    mut each: impl FnMut(Box<RawValue>),
) -> Result<(), Error> {
    let (mut next, mut seen) = (Some(url.to_owned()), HashSet::new());
    while let Some(url) = next.filter(|url| !url.is_empty()) {
        if !seen.insert(url.clone()) {
            return Err(Error::new(Class::Unanswered, "Azure's list links back to an earlier page"));
        }
        let page = page(url).await?;
        page.value.into_iter().for_each(&mut each);
        next = page.next_link;
    }
    Ok(())
}
