use std::{path::PathBuf, sync::Arc};

use azure_core::{
    cloud::CustomConfiguration,
    credentials::{Secret, TokenCredential},
    http::ClientOptions,
};
use azure_identity::{
    AzureCliCredential, ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions,
    ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential,
    WorkloadIdentityCredentialOptions,
};

use crate::api::{Application, Endpoints};

/// One way to get tokens. There is no falling back from one to another.
#[derive(Clone, Debug)]
pub enum Login {
    /// With the federated token in a file; `AZURE_FEDERATED_TOKEN_FILE` names it if this does not.
    WorkloadIdentity(Application, Option<PathBuf>),
    /// With the client id of a user-assigned identity, or else the system-assigned one.
    ManagedIdentity(Option<String>),
    ClientSecret(Application, Secret),
    AzureCli,
}

impl Login {
    pub(super) fn credential(
        &self,
        endpoints: &Endpoints,
        options: ClientOptions,
    ) -> azure_core::Result<Arc<dyn TokenCredential>> {
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = endpoints.authority_host.clone();
        let client_options = ClientOptions { cloud: Some(Arc::new(cloud.into())), ..options };
        Ok(match self.clone() {
            Self::WorkloadIdentity(Application { tenant_id, client_id }, token_file_path) => {
                WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                    credential_options: ClientAssertionCredentialOptions { client_options },
                    client_id: Some(client_id),
                    tenant_id: Some(tenant_id),
                    token_file_path,
                }))?
            }
            Self::ManagedIdentity(client_id) => {
                ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                    user_assigned_id: client_id.map(UserAssignedId::ClientId),
                    client_options,
                }))?
            }
            Self::ClientSecret(Application { tenant_id, client_id }, secret) => ClientSecretCredential::new(
                &tenant_id,
                client_id,
                secret,
                Some(ClientSecretCredentialOptions { client_options }),
            )?,
            Self::AzureCli => AzureCliCredential::new(None)?,
        })
    }
}
