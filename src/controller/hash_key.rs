//! The keyed hashes by which a change of a Secret's value is noticed.

use hmac::{Hmac, Mac};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, api::ObjectMeta};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use super::Context;

const KEY_SECRET: &str = "aks-operator-hash-key";

/// A random key in the operator's namespace, so that a status gives no way to test guesses at a secret.
#[derive(Default)]
pub struct HashKey(OnceCell<Hmac<sha2::Sha256>>);

impl HashKey {
    /// `KEY:HASH`. The namespace goes in, so that one tenant cannot have its guesses hashed for another's secret.
    pub async fn hash(&self, context: &Context, namespace: &str, value: &SecretString) -> kube::Result<String> {
        let key = self.0.get_or_try_init(|| load_or_create(context)).await?;
        let sign = |text: &str| hex::encode(key.clone().chain_update(text).finalize().into_bytes());
        Ok(format!("{:.8}:{:.32}", sign(""), sign(&format!("{namespace}/{}", value.expose_secret()))))
    }
}

async fn load_or_create(context: &Context) -> kube::Result<Hmac<sha2::Sha256>> {
    let secrets = Api::<Secret>::namespaced(context.kube.clone(), &context.options.operator_namespace);
    let secret = match secrets.get_opt(KEY_SECRET).await? {
        Some(secret) => secret,
        None => {
            let key = [uuid::Uuid::new_v4().into_bytes(), uuid::Uuid::new_v4().into_bytes()].concat();
            let secret = Secret {
                metadata: ObjectMeta { name: Some(KEY_SECRET.into()), ..Default::default() },
                data: Some([("key".into(), ByteString(key))].into()),
                immutable: Some(true),
                ..Default::default()
            };
            secrets.create(&Default::default(), &secret).await?
        }
    };
    let key = secret.data.and_then(|mut data| data.remove("key")).unwrap_or_default();
    Ok(Hmac::new_from_slice(&key.0).expect("HMAC takes a key of any length"))
}
