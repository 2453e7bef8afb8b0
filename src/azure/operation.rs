//! Long-running operations. Their URL is kept in status, so following one survives a restart.

use std::time::Duration;

use serde_json::Value;

use super::{Arm, Class, Error, error::describe};
use crate::json::Json;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// With the pause that Azure asks for before the next poll.
    Running(Option<Duration>),
    Succeeded,
    Failed(String),
    /// Someone aborted it, or a later operation pre-empted it.
    Canceled(String),
    /// Azure will not say; only the resource's own state can.
    Untold,
}

impl Progress {
    /// Reads a 2xx answer from an `Azure-AsyncOperation` or a `Location` URL. Any status but the three ends is running.
    pub fn from_reply(status: u16, retry_after: Option<Duration>, body: &[u8]) -> Self {
        let report: Value = serde_json::from_slice(body).unwrap_or_default();
        match report.text("status").map(str::to_lowercase).as_deref() {
            _ if status == 202 => Self::Running(retry_after),
            Some("succeeded") => Self::Succeeded,
            Some("failed") => Self::Failed(describe(report.at("error"))),
            Some("canceled" | "cancelled") => Self::Canceled(describe(report.at("error"))),
            Some(_) => Self::Running(retry_after),
            None if body.is_empty() || report.is_object() => Self::Succeeded,
            None => Self::Untold,
        }
    }
}

impl Arm {
    pub async fn poll(&self, url: &str) -> Result<Progress, Error> {
        match self.read("GET", url).await {
            Ok(reply) => Ok(Progress::from_reply(reply.status, reply.retry_after, &reply.body)),
            // Polling needs rights beyond the resource's, and the record of an old operation expires.
            Err(error) if matches!(error.class, Class::Forbidden | Class::NotFound) => Ok(Progress::Untold),
            // A Location URL reports the operation's failure as its own.
            Err(error) if matches!(error.status, Some(400 | 409)) && url.contains("/operationresults/") => {
                Ok(Progress::Failed(error.message))
            }
            Err(error) if matches!(error.class, Class::Refused | Class::Conflict) => Ok(Progress::Untold),
            Err(error) => Err(error),
        }
    }
}
