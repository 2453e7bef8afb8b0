//! From an AksCredential to a client of ARM, for those that it allows.

use std::{collections::HashMap, sync::Arc};

use kube::{ResourceExt, api::DynamicObject};
use parking_lot::RwLock;
use secrecy::ExposeSecret;
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::{Context, cache::Target};
use crate::{
    api::{CredentialSpec, Problem, Reason},
    azure::{Arm, Login},
};

#[derive(Default)]
pub struct Credentials(RwLock<HashMap<String, Arc<Credential>>>);

/// One version of an AksCredential with its Secret. A change makes a new one, so no token outlives it.
pub struct Credential {
    /// Tells this version from every other.
    pub id: uuid::Uuid,
    pub spec: Result<CredentialSpec, String>,
    name: String,
    version: (Option<String>, Option<i64>),
    arm: OnceCell<Arc<Arm>>,
}

impl Credentials {
    /// Stores an AksCredential, and returns its name if it has changed.
    pub fn put(&self, object: DynamicObject) -> Vec<String> {
        let (name, version) = (object.name_any(), (object.uid(), object.metadata.generation));
        let mut all = self.0.write();
        if all.get(&name).is_some_and(|known| known.version == version) {
            return Vec::new();
        }
        let spec = CredentialSpec::deserialize(&object.data["spec"]).map_err(|error| format!("spec: {error}"));
        all.insert(name.clone(), Credential::new(name.clone(), version, spec));
        vec![name]
    }

    pub fn remove_if(&self, gone: impl Fn(&str) -> bool) -> Vec<String> {
        self.0.write().extract_if(|name, _| gone(name)).map(|(name, _)| name).collect()
    }

    /// Drops the clients that were made from a Secret that has changed, and returns their credentials' names.
    pub fn reload(&self, changed: impl Fn(&str) -> bool) -> Vec<String> {
        let mut names = Vec::new();
        for (name, credential) in self.0.write().iter_mut() {
            let secret = credential.spec.as_ref().ok().and_then(|spec| spec.client_secret.as_ref());
            if secret.is_some_and(|secret| changed(&secret.secret_ref.name)) {
                *credential = Credential::new(name.clone(), credential.version.clone(), credential.spec.clone());
                names.push(name.clone());
            }
        }
        names
    }

    /// The only way to a credential, so the fence stands before any token is asked for.
    pub fn permitted(&self, namespace: &str, target: &Target) -> Result<Arc<Credential>, Problem> {
        let name = &target.credential;
        let credential = self.0.read().get(name).cloned().ok_or_else(|| {
            Reason::CredentialMissing
                .because(format!("spec.credentialRef: there is no AksCredential {name}; create it, or name another"))
        })?;
        let spec = credential.spec.as_ref().map_err(|error| credential.unusable(error))?;
        spec.permits(namespace, &target.id).map_err(|lack| {
            Reason::CredentialNotAllowed
                .because(format!("AksCredential {name}: {lack}; its administrator can add that"))
        })?;
        Ok(credential)
    }
}

impl Credential {
    fn new(name: String, version: (Option<String>, Option<i64>), spec: Result<CredentialSpec, String>) -> Arc<Self> {
        Arc::new(Self { id: uuid::Uuid::new_v4(), spec, name, version, arm: OnceCell::new() })
    }

    pub async fn arm(&self, context: &Context) -> Result<Arc<Arm>, Problem> {
        self.arm.get_or_try_init(|| self.connect(context)).await.cloned()
    }

    async fn connect(&self, context: &Context) -> Result<Arc<Arm>, Problem> {
        let spec = self.spec.clone().map_err(|error| self.unusable(error))?;
        let endpoints = spec.endpoints();
        let login = match (spec.workload_identity, spec.managed_identity, spec.client_secret) {
            (Some(application), None, None) => Login::WorkloadIdentity(application, None),
            (None, Some(identity), None) => Login::ManagedIdentity(identity.client_id),
            (None, None, Some(client)) => {
                let secret =
                    crate::secret::read(&context.kube, &context.options.operator_namespace, &client.secret_ref).await;
                let secret = secret.map_err(|error| {
                    Reason::Waiting
                        .because(format!("waiting to read the Secret of AksCredential {}: {error}", self.name))
                })?;
                let secret = secret.map_err(|lack| self.unusable(format!("spec.clientSecret.secretRef: {lack}")))?;
                Login::ClientSecret(client.application, secret.expose_secret().to_owned().into())
            }
            _ => return Err(self.unusable("set exactly one of workloadIdentity, managedIdentity and clientSecret")),
        };
        Arm::new(&context.http, endpoints, login).map(Arc::new).map_err(|error| self.unusable(error))
    }

    fn unusable(&self, why: impl std::fmt::Display) -> Problem {
        Reason::CredentialMissing.because(format!("AksCredential {}: {why}", self.name))
    }
}
