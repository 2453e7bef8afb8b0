//! Requests, replies and ARM's three error shapes.

use serde::Serialize;
use serde_json::{Value, json};

use super::OUTSIDE_PRINCIPAL;
use super::json::guid;

pub type Answer<T = Reply> = Result<T, Refusal>;

/// One ARM request, after authentication.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub query: Vec<(String, String)>,
    pub body: Value,
    pub if_match: Option<String>,
    pub if_none_match: Option<String>,
    pub principal: String,
    pub correlation_id: String,
    /// The origin of links in the reply.
    pub origin: String,
    /// Answer a list as it was before each cluster's last change.
    pub stale: bool,
}

impl Call {
    /// A request that someone makes from the portal, say.
    pub fn outside(method: &str, id: &str, body: Value) -> Self {
        Self {
            method: method.into(),
            path: id.into(),
            body,
            principal: OUTSIDE_PRINCIPAL.into(),
            correlation_id: guid(),
            ..Self::default()
        }
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        let (_, value) = self.query.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    pub fn api_version(&self) -> &str {
        self.parameter("api-version").unwrap_or_default()
    }

    pub fn is_preview(&self) -> bool {
        self.api_version().ends_with("-preview")
    }

    /// Judges `If-Match` and `If-None-Match` against the target's eTag; `None` if it is absent.
    pub fn check_preconditions(&self, etag: Option<&str>) -> Answer<()> {
        let holds = match (self.if_match.as_deref(), self.if_none_match.as_deref()) {
            (None, None) => true,
            (None, Some("*")) => etag.is_none(),
            (Some("*"), None) => etag.is_some(),
            (Some(wanted), None) => etag == Some(wanted.trim_matches('"')),
            _ => return Err(Refusal::bad_request("If-None-Match takes only '*', and never beside If-Match.")),
        };
        if holds {
            return Ok(());
        }
        Err(Refusal::aks(412, "PreconditionFailed", "The resource's eTag does not meet the request's precondition."))
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: String::new() }
    }

    pub fn ok(body: &impl Serialize) -> Self {
        Self::empty(200).json(body)
    }

    pub fn json(mut self, body: &impl Serialize) -> Self {
        self.body = serde_json::to_string(body).expect("JSON values serialise");
        self.header("content-type", "application/json")
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Shape {
    /// `{"error": {"code", "message"}}`, from ARM's gateway.
    Arm,
    /// `{"code", "message", "details", "subcode"}`, from AKS itself.
    Aks,
    /// A web page, from a proxy on the way.
    Html,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: u16,
    pub code: String,
    pub message: String,
    pub shape: Shape,
    pub target: Option<String>,
    pub retry_after: Option<u64>,
}

impl Refusal {
    pub fn arm(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.into(), message: message.into(), shape: Shape::Arm, target: None, retry_after: None }
    }

    pub fn aks(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { shape: Shape::Aks, ..Self::arm(status, code, message) }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::aks(400, "BadRequest", message)
    }

    pub fn invalid(target: &str, why: &str) -> Self {
        let message = format!("The value of parameter {target} is invalid. Error details: {why}.");
        Self { target: Some(target.into()), ..Self::aks(400, "InvalidParameter", message) }
    }

    pub fn immutable(target: &str) -> Self {
        let message = format!("Changing property '{target}' is not allowed.");
        Self { target: Some(target.into()), ..Self::aks(400, "PropertyChangeNotAllowed", message) }
    }

    pub fn missing(id: &str) -> Self {
        Self::arm(404, "ResourceNotFound", format!("The Resource '{id}' was not found."))
    }

    pub fn no_route(call: &Call) -> Self {
        Self::arm(404, "InvalidResourceType", format!("The simulator does not serve {} {}.", call.method, call.path))
    }
}

/// Refuses `target` as invalid unless the rule holds.
pub fn require(holds: bool, target: &str, why: &str) -> Answer<()> {
    if holds { Ok(()) } else { Err(Refusal::invalid(target, why)) }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        let Refusal { status, code, message, .. } = refusal;
        let mut reply = Reply::empty(status);
        if let Some(seconds) = refusal.retry_after {
            reply = reply.header("retry-after", seconds);
        }
        match refusal.shape {
            Shape::Arm => reply.json(&json!({"error": {"code": code, "message": message}})),
            Shape::Aks => {
                let mut body = json!({"code": code, "details": null, "message": message, "subcode": ""});
                if let Some(target) = refusal.target {
                    body["target"] = target.into();
                }
                reply.json(&body)
            }
            Shape::Html => {
                reply.body = format!(
                    "<html>\r\n<head><title>{status} {code}</title></head>\r\n<body><h1>{message}</h1></body>\r\n</html>\r\n"
                );
                reply.header("content-type", "text/html")
            }
        }
    }
}

impl From<Refusal> for anyhow::Error {
    fn from(refusal: Refusal) -> Self {
        anyhow::anyhow!("{} {}: {}", refusal.status, refusal.code, refusal.message)
    }
}
