use std::time::Duration;

use serde_json::Value;

use crate::{
    api::{Problem, Reason},
    json::Json,
    redact,
};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub class: Class,
    /// The HTTP status, if Azure answered.
    pub status: Option<u16>,
    pub message: String,
}

/// What a caller can do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Come back after this long. The request was not carried out.
    Throttled(Duration),
    /// The resource does not exist.
    NotFound,
    /// The resource is busy or has changed: read and plan again.
    Conflict,
    Unauthenticated,
    Forbidden,
    /// The same request would fail again.
    Refused,
    /// The request never left.
    Unreachable,
    /// There was no usable answer. A write may have been carried out all the same.
    Unanswered,
}

/// For a 429 that names no time.
const DEFAULT_PAUSE: Duration = Duration::from_secs(20);

impl Error {
    pub(super) fn new(class: Class, message: impl Into<String>) -> Self {
        Self { class, status: None, message: message.into() }
    }

    /// Reads any of the three shapes: ARM's `{error: {..}}`, AKS's bare `{code, message}`, and a gateway's HTML.
    pub fn from_reply(status: u16, retry_after: Option<Duration>, body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let error = if body.at("error").is_object() { body.at("error") } else { &body };
        let (code, detail) = (error.text("code").unwrap_or_default(), describe(error));
        let mentions = |words: &str| detail.to_lowercase().contains(words);
        let class = match status {
            429 => Class::Throttled(retry_after.unwrap_or(DEFAULT_PAUSE)),
            401 => Class::Unauthenticated,
            403 => Class::Forbidden,
            // A proxy's 404, or one for the subscription, does not prove that a cluster is gone.
            404 if code.ends_with("NotFound") && code != "SubscriptionNotFound" => Class::NotFound,
            409 if mentions("quota") => Class::Refused,
            409 | 412 => Class::Conflict,
            400 if code == "OperationNotAllowed" && mentions("in progress") => Class::Conflict,
            408 | 500.. => Class::Unanswered,
            _ => Class::Refused,
        };
        Self { class, status: Some(status), message: format!("HTTP {status} {detail}").trim().into() }
    }

    /// How long to wait, if the request was throttled.
    pub fn pause(&self) -> Option<Duration> {
        if let Class::Throttled(pause) = self.class { Some(pause) } else { None }
    }

    pub fn problem(&self) -> Problem {
        self.reason().because(&self.message)
    }

    pub fn reason(&self) -> Reason {
        match self.class {
            Class::Throttled(_) => Reason::Throttled,
            Class::Conflict => Reason::AzureBusy,
            Class::Unauthenticated => Reason::AuthenticationFailed,
            Class::Forbidden => Reason::Forbidden,
            Class::NotFound | Class::Refused => Reason::AzureRefused,
            Class::Unreachable | Class::Unanswered => Reason::AzureUnavailable,
        }
    }
}

/// An error's code and message, then those of its details, where a failed drain names its node and pod.
pub fn describe(error: &Value) -> String {
    let own =
        [error.text("code"), error.text("subcode"), error.text("message")].into_iter().flatten().collect::<Vec<_>>();
    let parts = [own.join(": ")].into_iter().chain(error.items("details").iter().map(describe));
    redact::text(&parts.collect::<Vec<_>>().join(" "))
}
