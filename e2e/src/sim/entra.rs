//! Entra ID: tokens, who may do what, and the discovery documents that real clients ask for.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::json::guid;
use super::wire::{Answer, Call, Refusal, Reply};
use super::{CLIENT_ID, CLIENT_SECRET, IDENTITY_HEADER, TENANT_ID, TEST_PRINCIPAL, TokenRequest};

pub const TEST_TOKEN: &str = "simulated-arm-token";
pub const IDENTITY_PATH: &str = "/msi/token";
const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);
const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// A principal's role. Those without one are contributors everywhere.
#[derive(Clone, Debug)]
pub enum Access {
    Reader,
    /// Contributor at and below these scopes, with no access elsewhere.
    Scopes(Vec<String>),
}

pub struct Entra {
    pub secrets: HashMap<String, String>,
    /// The only federated assertion that is accepted; any, if there is none.
    pub assertion: Option<String>,
    /// Each token's client id and expiry.
    pub tokens: HashMap<String, (String, Timestamp)>,
    pub access: HashMap<String, Access>,
    pub denied: Vec<String>,
    pub requests: Vec<TokenRequest>,
}

impl Default for Entra {
    fn default() -> Self {
        Self {
            secrets: [(CLIENT_ID.into(), CLIENT_SECRET.into())].into(),
            assertion: None,
            tokens: HashMap::new(),
            access: HashMap::new(),
            denied: Vec::new(),
            requests: Vec::new(),
        }
    }
}

impl Entra {
    /// The client credentials grant, with a secret or a federated assertion.
    pub fn token(&mut self, tenant: &str, form: &HashMap<String, String>) -> Reply {
        let field = |name: &str| form.get(name).map_or("", String::as_str);
        let (client, assertion) = (field("client_id"), field("client_assertion"));
        let grant = if assertion.is_empty() { "secret" } else { "assertion" };
        let assertion_fits = field("client_assertion_type") == ASSERTION_TYPE
            && self.assertion.as_ref().is_none_or(|only| only == assertion);
        let reply = match (grant, self.secrets.get(client)) {
            _ if tenant != TENANT_ID => oauth_error(400, "invalid_request", 90002, "Tenant not found."),
            _ if field("grant_type") != "client_credentials" => {
                oauth_error(400, "unsupported_grant_type", 70003, "The grant type is not supported.")
            }
            ("assertion", _) if !assertion_fits => {
                oauth_error(401, "invalid_client", 700211, "No matching federated identity record found.")
            }
            ("secret", None) => {
                oauth_error(400, "unauthorized_client", 700016, "The application was not found in the directory.")
            }
            ("secret", Some(secret)) if secret != field("client_secret") => {
                oauth_error(401, "invalid_client", 7000215, "Invalid client secret provided.")
            }
            _ => {
                let (token, _) = self.issue(client);
                let seconds = TOKEN_LIFETIME.as_secs();
                Reply::ok(
                    &json!({"token_type": "Bearer", "access_token": token, "expires_in": seconds, "ext_expires_in": seconds}),
                )
            }
        };
        self.requests.push(TokenRequest { grant, scope: field("scope").into(), status: reply.status });
        reply
    }

    /// A managed identity's token, as App Service hands it out.
    pub fn identity_token(&mut self, call: &Call, header: Option<&str>) -> Reply {
        let client = call.parameter("client_id").unwrap_or(CLIENT_ID);
        let resource = call.parameter("resource").unwrap_or_default();
        let reply = if header == Some(IDENTITY_HEADER) {
            let (token, expiry) = self.issue(client);
            let expires_on = expiry.as_second().to_string();
            Reply::ok(
                &json!({"token_type": "Bearer", "access_token": token, "expires_on": expires_on, "resource": resource, "client_id": client}),
            )
        } else {
            Reply::empty(401).json(&json!({"statusCode": 401, "message": "X-IDENTITY-HEADER is missing or wrong."}))
        };
        self.requests.push(TokenRequest { grant: "managed-identity", scope: resource.into(), status: reply.status });
        reply
    }

    /// An unsigned JWT: Terraform reads its claims.
    fn issue(&mut self, client: &str) -> (String, Timestamp) {
        let expiry = Timestamp::now() + TOKEN_LIFETIME;
        let claims =
            json!({"appid": client, "oid": client, "tid": TENANT_ID, "exp": expiry.as_second(), "uti": guid()});
        let parts = [json!({"typ": "JWT", "alg": "none"}), claims, json!("unsigned")];
        let token = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        self.tokens.insert(token.clone(), (client.into(), expiry));
        (token, expiry)
    }

    /// The principal behind an `Authorization` header.
    pub fn authenticate(&self, header: Option<&str>) -> Answer<String> {
        let Some(token) = header.and_then(|header| header.strip_prefix("Bearer ")) else {
            return Err(Refusal::arm(
                401,
                "AuthenticationFailed",
                "Authentication failed. The 'Authorization' header is missing.",
            ));
        };
        match self.tokens.get(token) {
            Some((client, expiry)) if *expiry > Timestamp::now() => Ok(client.clone()),
            Some(_) => Err(Refusal::arm(401, "ExpiredAuthenticationToken", "The access token has expired.")),
            None if token == TEST_TOKEN => Ok(TEST_PRINCIPAL.into()),
            None => Err(Refusal::arm(401, "InvalidAuthenticationToken", "The access token is invalid.")),
        }
    }

    /// The pattern of actions that a principal may take at a path, if any.
    fn actions(&self, principal: &str, path: &str) -> Option<&'static str> {
        let path = format!("{}/", path.to_lowercase());
        let covers = |scope: &String| path.starts_with(&format!("{}/", scope.trim_end_matches('/').to_lowercase()));
        match self.access.get(principal) {
            _ if principal == TEST_PRINCIPAL => Some("*"),
            _ if self.denied.iter().any(covers) => None,
            Some(Access::Reader) => Some("*/read"),
            Some(Access::Scopes(scopes)) => scopes.iter().any(covers).then_some("*"),
            None => Some("*"),
        }
    }

    pub fn authorize(&self, call: &Call) -> Answer<()> {
        match self.actions(&call.principal, &call.path) {
            Some("*") => Ok(()),
            Some(_) if matches!(call.method.as_str(), "GET" | "HEAD") => Ok(()),
            _ => Err(forbidden(call)),
        }
    }

    /// The answer of `Microsoft.Authorization/permissions`.
    pub fn permissions(&self, call: &Call) -> Reply {
        let role = self.actions(&call.principal, &call.path).map(|actions| {
            let excepted: &[&str] = if actions == "*" {
                &["Microsoft.Authorization/*/Delete", "Microsoft.Authorization/*/Write"]
            } else {
                &[]
            };
            json!({"actions": [actions], "notActions": excepted, "dataActions": [], "notDataActions": []})
        });
        Reply::ok(&json!({"value": role.as_slice()}))
    }
}

pub fn forbidden(call: &Call) -> Refusal {
    let verb = match call.method.as_str() {
        "GET" | "HEAD" => "read",
        "DELETE" => "delete",
        "POST" => "action",
        _ => "write",
    };
    let Call { principal, path, .. } = call;
    let message = format!(
        "The client '{principal}' with object id '{principal}' does not have authorization to perform action '{verb}' over scope '{path}' or the scope is invalid."
    );
    Refusal::arm(403, "AuthorizationFailed", message)
}

fn oauth_error(status: u16, error: &str, code: u32, text: &str) -> Reply {
    Reply::empty(status)
        .json(&json!({"error": error, "error_description": format!("AADSTS{code}: {text}"), "error_codes": [code]}))
}

pub fn openid_configuration(origin: &str, tenant: &str) -> Value {
    json!({
        "issuer": format!("{origin}/{tenant}/v2.0"),
        "token_endpoint": format!("{origin}/{tenant}/oauth2/v2.0/token"),
        "authorization_endpoint": format!("{origin}/{tenant}/oauth2/v2.0/authorize"),
    })
}

/// The cloud's description of itself. Every endpoint in it is the simulator.
pub fn cloud_metadata(origin: &str) -> Value {
    json!({
        "name": "Simulator",
        "resourceManager": origin,
        "microsoftGraphResourceId": origin,
        "authentication": {"loginEndpoint": origin, "audiences": [origin], "tenant": "common", "identityProvider": "AAD"},
        "suffixes": {"storage": "storage.invalid", "keyVaultDns": "vault.invalid"},
    })
}
