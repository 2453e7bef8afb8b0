//! Reading a Secret's key when it is needed, and the keyed hashes by which a change of its value is noticed.

use hmac::{Hmac, Mac};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, api::ObjectMeta};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use super::Context;
use crate::api::SecretRef;

const KEY_SECRET: &str = "aks-operator-hash-key";

/// The value, or what is wrong with it.
pub async fn read(
    context: &Context,
    namespace: &str,
    source: &SecretRef,
) -> kube::Result<Result<SecretString, String>> {
    let SecretRef { name, key } = source;
    let Some(secret) = Api::<Secret>::namespaced(context.kube.clone(), namespace).get_opt(name).await? else {
        return Ok(Err(format!("there is no Secret {name} in namespace {namespace}; create it")));
    };
    let value = secret.data.and_then(|mut data| data.remove(key)).ok_or("is missing").and_then(|bytes| text(&bytes.0));
    Ok(value.map_err(|fault| format!("the key {key} of Secret {name} {fault}; put the value there as UTF-8 text")))
}

/// A value from a file comes with its editor's line end, and maybe a byte order mark. Sent to Azure, those would lock
/// the cluster out and reimage its nodes to do so.
fn text(bytes: &[u8]) -> Result<SecretString, &'static str> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    match text.trim_end_matches(['\r', '\n']) {
        _ if malformed => Err("is not text"),
        "" => Err("is empty"),
        text => Ok(text.into()),
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_reads_the_same_however_its_file_was_saved() {
        let read = |bytes: &[u8]| text(bytes).map(|value| value.expose_secret().to_owned());
        for saved in [&b"p w"[..], b"p w\n", b"p w\r\n", b"\xEF\xBB\xBFp w\r\n", b"\xFF\xFEp\0 \0w\0\r\0\n\0"] {
            assert_eq!(read(saved).as_deref(), Ok("p w"));
        }
        assert_eq!(read(b"\n"), Err("is empty"));
        assert_eq!(read(b"p\xFFw"), Err("is not text"));
    }
}
