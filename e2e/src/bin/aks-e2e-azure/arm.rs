//! A small ARM client of its own, so that what it learns of Azure does not rest on the operator's.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use aks_e2e::harness::text;
use anyhow::{Context, Result, bail, ensure};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::Options;

const GROUPS_API_VERSION: &str = "2021-04-01";
const LONGEST_WAIT: Duration = Duration::from_secs(2 * 3600);
const TOKEN_REUSE: Duration = Duration::from_secs(600);

pub struct Arm {
    pub options: Options,
    http: reqwest::Client,
    token: Mutex<Option<(String, Instant)>>,
    /// Runs before each pause. A test ends the simulator's operations here.
    pub before_pause: Box<dyn Fn()>,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Reply {
    pub fn accepted(self) -> Result<Self> {
        ensure!(self.status < 300, "HTTP {} {}", self.status, self.body);
        Ok(self)
    }

    /// Whether the request was refused with this status. Any other error is no answer to the question.
    pub fn refused(self, status: u16) -> Result<bool> {
        if self.status == status { Ok(true) } else { self.accepted().map(|_| false) }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

impl Arm {
    pub fn new(options: Options, http: reqwest::Client) -> Self {
        Self { options, http, token: Mutex::default(), before_pause: Box::new(|| ()) }
    }

    async fn token(&self) -> Result<String> {
        if let Some((token, _)) = self.token.lock().unwrap().as_ref().filter(|(_, got)| got.elapsed() < TOKEN_REUSE) {
            return Ok(token.clone());
        }
        let Options { authority_host, tenant_id, client_id, client_secret, arm_url, .. } = &self.options;
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("grant_type", "client_credentials"), ("client_id", client_id)])
            .extend_pairs([("client_secret", client_secret), ("scope", &format!("{arm_url}/.default"))])
            .finish();
        let request = self.http.post(format!("{authority_host}/{tenant_id}/oauth2/v2.0/token"));
        let request = request.header("content-type", "application/x-www-form-urlencoded").body(form);
        let answer: Value = request.send().await?.json().await?;
        let token = answer["access_token"].as_str();
        let token = token.with_context(|| format!("no token: {}", text(&answer["error_description"])))?;
        *self.token.lock().unwrap() = Some((token.to_owned(), Instant::now()));
        Ok(token.to_owned())
    }

    fn request(&self, method: &str, path: &str, body: &Value) -> reqwest::RequestBuilder {
        let version = if path.contains("/providers/") { &self.options.api_version } else { GROUPS_API_VERSION };
        let request = self.http.request(
            method.parse().expect("a method"),
            format!("{}{path}?api-version={version}", self.options.arm_url),
        );
        match (method, body) {
            ("POST", Value::Null) => request.header("content-length", 0),
            (_, Value::Null) => request,
            _ => request.json(body),
        }
    }

    /// Sends a request, and again for as long as it is throttled.
    async fn send(&self, request: reqwest::RequestBuilder) -> Result<Reply> {
        loop {
            let attempt = request.try_clone().context("the request is malformed")?;
            let response = attempt.bearer_auth(self.token().await?).send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let reply = Reply { status, headers, body: response.json().await.unwrap_or_default() };
            if status != 429 {
                return Ok(reply);
            }
            let seconds = reply.header("retry-after").and_then(|seconds| seconds.parse().ok());
            tokio::time::sleep(Duration::from_secs(seconds.unwrap_or(20))).await;
        }
    }

    pub async fn call(&self, method: &str, path: &str, body: Value) -> Result<Reply> {
        self.send(self.request(method, path, &body)).await
    }

    /// Follows a link that ARM returned. The token goes to no other origin.
    pub async fn follow(&self, link: &str) -> Result<Reply> {
        ensure!(
            url::Url::parse(link)?.origin().ascii_serialization() == self.options.arm_url,
            "a foreign link: {link}"
        );
        self.send(self.http.get(link)).await
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.call("GET", path, Value::Null).await?.accepted()?.body)
    }

    /// Reads `path` until the reply is as wanted. Errors of Azure's own do not end the wait.
    pub async fn wait_for(&self, path: &str, wanted: impl Fn(&Reply) -> bool) -> Result<Value> {
        let start = Instant::now();
        loop {
            (self.before_pause)();
            tokio::time::sleep(Duration::from_millis(self.options.poll_millis)).await;
            match self.call("GET", path, Value::Null).await {
                Ok(reply) if wanted(&reply) => return Ok(reply.body),
                Ok(reply) if (400..500).contains(&reply.status) => {
                    bail!("HTTP {} {}", reply.status, reply.body)
                }
                _ => ensure!(start.elapsed() < LONGEST_WAIT, "gave up waiting for {path}"),
            }
        }
    }

    /// The cluster, once nothing runs on it or its pools.
    pub async fn settle(&self, cluster: &str) -> Result<Value> {
        self.wait_for(cluster, |reply| reply.status == 200 && !is_busy(&reply.body)).await
    }
}

pub fn pools(cluster: &Value) -> &[Value] {
    cluster["properties"]["agentPoolProfiles"].as_array().map_or(&[], Vec::as_slice)
}

pub fn is_busy(cluster: &Value) -> bool {
    let mut parts = pools(cluster).iter().chain([&cluster["properties"]]);
    parts.any(|part| !matches!(text(&part["provisioningState"]), "Succeeded" | "Failed" | "Canceled"))
}
