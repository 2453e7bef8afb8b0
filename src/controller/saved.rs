//! The body of a cluster's successor, kept in the operator's namespace while the cluster does not exist. It is a
//! Secret because a proxy's URL can hold a password.

use std::collections::HashMap;

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api,
    api::{ListParams, ObjectMeta},
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::Context;
use crate::{json, plan::Family};

const LABEL: &str = "aks-operator.io/saved-cluster";
const DATA: &str = "cluster.json";

/// By the name of the Secret. Only the leader writes them, so they are listed once.
#[derive(Default)]
pub struct SavedBodies(OnceCell<Mutex<HashMap<String, Value>>>);

impl SavedBodies {
    pub async fn get(&self, context: &Context, family: &Family) -> kube::Result<Option<Value>> {
        Ok(self.all(context).await?.lock().get(&name(context, family)).cloned())
    }

    pub async fn put(&self, context: &Context, family: &Family, body: &Value) -> kube::Result<()> {
        let (api, name) = (api(context), name(context, family));
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                labels: Some([(LABEL.into(), "true".into())].into()),
                annotations: Some([(LABEL.into(), family.id.to_string())].into()),
                ..Default::default()
            },
            data: Some([(DATA.into(), ByteString(body.to_string().into()))].into()),
            ..Default::default()
        };
        match api.get_metadata_opt(&name).await? {
            Some(_) => api.replace(&name, &Default::default(), &secret).await?,
            None => api.create(&Default::default(), &secret).await?,
        };
        self.all(context).await?.lock().insert(name, body.clone());
        Ok(())
    }

    pub async fn remove(&self, context: &Context, family: &Family) -> kube::Result<()> {
        let (api, name) = (api(context), name(context, family));
        if api.get_metadata_opt(&name).await?.is_some() {
            api.delete(&name, &Default::default()).await?;
        }
        self.all(context).await?.lock().remove(&name);
        Ok(())
    }

    async fn all(&self, context: &Context) -> kube::Result<&Mutex<HashMap<String, Value>>> {
        let body =
            |secret: Secret| Some((secret.metadata.name?, serde_json::from_slice(&secret.data?.get(DATA)?.0).ok()?));
        let list = async || {
            let secrets = api(context).list(&ListParams::default().labels(LABEL)).await?;
            Ok(Mutex::new(secrets.into_iter().filter_map(body).collect()))
        };
        self.0.get_or_try_init(list).await
    }
}

fn api(context: &Context) -> Api<Secret> {
    Api::namespaced(context.kube.clone(), &context.options.operator_namespace)
}

/// Only the object that began a replacement can finish it.
fn name(context: &Context, family: &Family) -> String {
    let cluster = family.cluster();
    let owner = (&context.options.settings.instance, &cluster.namespace, &cluster.name, family.id.key());
    format!("aks-operator-replace-{}", json::digest(&owner))
}
