//! Reading one key of a Secret.

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use secrecy::SecretString;

use crate::api::SecretRef;

/// The value, or what is wrong with it.
pub async fn read(client: &Client, namespace: &str, source: &SecretRef) -> kube::Result<Result<SecretString, String>> {
    let SecretRef { name, key } = source;
    let Some(secret) = Api::<Secret>::namespaced(client.clone(), namespace).get_opt(name).await? else {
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

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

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
