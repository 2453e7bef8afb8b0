use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use azure_core::{
    Bytes,
    error::ErrorKind,
    http::{
        ClientOptions, Context, Method, Pipeline, PipelineSendOptions, Request, RetryOptions, Transport,
        headers::{AUTHORIZATION, HeaderName},
        policies::auth::BearerTokenAuthorizationPolicy,
    },
};
use parking_lot::Mutex;
use serde_json::Value;
use url::Url;

use super::{Admitted, Class, Error, Login, Throttle, throttle};
use crate::{api::Endpoints, metrics::METRICS, plan::Precondition};

const CORRELATION_ID: &str = "x-ms-correlation-request-id";
/// A longer Retry-After is taken for a mistake.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// The connections and token buckets that all credentials share.
#[derive(Clone)]
pub struct Http {
    transport: Transport,
    pub throttle: Arc<Throttle>,
}

impl Http {
    pub fn new(rate_limit_factor: f64) -> Result<Self, reqwest::Error> {
        let client = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(60))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .build()?;
        Ok(Self { transport: Transport::new(Arc::new(client)), throttle: Arc::new(Throttle::new(rate_limit_factor)) })
    }
}

/// ARM, as one identity sees it.
pub struct Arm {
    http: Http,
    endpoints: Endpoints,
    origin: Url,
    login: Login,
    pipeline: Mutex<Pipeline>,
    /// Until when a 429 has paused each subscription.
    pauses: Mutex<HashMap<String, Instant>>,
}

/// An answer that is not an error.
pub struct Reply {
    pub status: u16,
    pub body: Bytes,
    /// Where a long-running operation reports its progress.
    pub operation: Option<String>,
    pub retry_after: Option<Duration>,
    pub correlation_id: Option<String>,
}

impl Reply {
    pub fn json<'a, T: serde::Deserialize<'a>>(&'a self) -> Result<T, Error> {
        // Only the position: the parser's own message can quote the body, which may hold credentials.
        let unreadable =
            |error: serde_json::Error| format!("Azure's answer is not the JSON expected, at column {}", error.column());
        serde_json::from_slice(&self.body).map_err(|error| Error::new(Class::Unanswered, unreadable(error)))
    }
}

impl Arm {
    pub fn new(http: &Http, endpoints: Endpoints, login: Login) -> Result<Self, Error> {
        let origin = Url::parse(&endpoints.resource_manager).ok().filter(|url| url.scheme() == "https");
        let origin = origin.ok_or_else(|| Error::new(Class::Refused, "ARM's address must be an https URL"))?;
        let pipeline = Mutex::new(pipeline(http, &endpoints, &login)?);
        Ok(Self { http: http.clone(), endpoints, origin, login, pipeline, pauses: Mutex::default() })
    }

    /// Sends a request that changes nothing: a GET, or a POST that lists credentials.
    pub(super) async fn read(&self, method: &str, url: &str) -> Result<Reply, Error> {
        let admitted = self.admit(method, url).await?;
        self.send(admitted, self.request(method, url)?).await
    }

    /// Takes the tokens for a request, so that nothing is recorded for a write that cannot leave yet.
    pub async fn admit(&self, method: &str, url: &str) -> Result<Admitted, Error> {
        let url = self.resolve(url)?;
        let paused = self.pauses.lock().get(&throttle::subscription(url.path()).to_lowercase()).copied();
        match paused.and_then(|until| until.checked_duration_since(Instant::now())) {
            Some(left) => Err(Error::new(Class::Throttled(left), "Azure answered 429 and asked for a pause")),
            None => self.http.throttle.admit(method, url.path()).await,
        }
    }

    /// Sends a write, once.
    pub async fn write(
        &self,
        admitted: Admitted,
        step: &crate::plan::Step,
        body: Option<&Value>,
        correlation_id: &str,
    ) -> Result<Reply, Error> {
        let mut request = self.request(step.method.into(), &step.url)?;
        request.insert_header(CORRELATION_ID, correlation_id.to_owned());
        match &step.precondition {
            Precondition::None => {}
            Precondition::Absent => request.insert_header("if-none-match", "*"),
            Precondition::Match(etag) if etag == "*" => request.insert_header("if-match", "*"),
            Precondition::Match(etag) => request.insert_header("if-match", format!("\"{}\"", etag.trim_matches('"'))),
        }
        if let Some(body) = body {
            request.insert_header("content-type", "application/json");
            request.set_body(body.to_string());
        }
        self.send(admitted, request).await
    }

    /// A path, or a link that ARM returned. The token goes to ARM's own origin and nowhere else.
    fn resolve(&self, url: &str) -> Result<Url, Error> {
        let resolved = self.origin.join(url).ok().filter(|resolved| resolved.origin() == self.origin.origin());
        resolved
            .ok_or_else(|| Error::new(Class::Refused, "Azure returned a link to another origin, which is not followed"))
    }

    fn request(&self, method: &str, url: &str) -> Result<Request, Error> {
        let method: Method =
            method.parse().map_err(|_| Error::new(Class::Refused, format!("{method} is no HTTP method")))?;
        Ok(Request::new(self.resolve(url)?, method))
    }

    async fn send(&self, _: Admitted, mut request: Request) -> Result<Reply, Error> {
        // ARM answers 411 to a POST that does not say that it is empty.
        if request.method() == Method::Post && request.body().is_empty() == Some(true) {
            request.insert_header("content-length", "0");
        }
        match self.attempt(request.clone()).await {
            // A token can be revoked before it expires. Nothing was carried out, so even a write may go again.
            Err(error) if error.status == Some(401) => {
                *self.pipeline.lock() = pipeline(&self.http, &self.endpoints, &self.login)?;
                self.attempt(request).await
            }
            outcome => outcome,
        }
    }

    async fn attempt(&self, mut request: Request) -> Result<Reply, Error> {
        let pipeline = self.pipeline.lock().clone();
        let options = PipelineSendOptions { skip_checks: true, ..Default::default() };
        let outcome = pipeline.send(&Context::new(), &mut request, Some(options)).await;
        let status = outcome.as_ref().map_or(0, |response| response.status().into());
        let labels = [("method", request.method().to_string()), ("code", status.to_string())];
        METRICS.arm_requests.get_or_create(&labels).inc();
        let had_token = request.headers().get_optional_str(&AUTHORIZATION).is_some();
        let (_, headers, body) = outcome.map_err(|error| unanswered(&error, had_token))?.deconstruct();
        let header = |name| headers.get_optional_string(&HeaderName::from_static(name));
        let retry_after = header("retry-after").and_then(|seconds| seconds.trim().parse().ok());
        let retry_after = retry_after.map(|seconds| Duration::from_secs(seconds).min(LONGEST_PAUSE));
        if (200..300).contains(&status) {
            let operation =
                header("azure-asyncoperation").or(header("location")).filter(|link| self.resolve(link).is_ok());
            return Ok(Reply {
                status,
                body: body.into(),
                operation,
                retry_after,
                correlation_id: header(CORRELATION_ID),
            });
        }
        let error = Error::from_reply(status, retry_after, &body);
        if let Class::Throttled(pause) = error.class {
            METRICS.arm_throttled.get_or_create(&[("source", "azure")]).inc();
            self.pauses
                .lock()
                .insert(throttle::subscription(request.url().path()).to_lowercase(), Instant::now() + pause);
        }
        Err(error)
    }
}

/// The SDK's own retries are off: they would repeat a PUT or POST, and sleep for as long as Retry-After says.
fn pipeline(http: &Http, endpoints: &Endpoints, login: &Login) -> Result<Pipeline, Error> {
    let options =
        ClientOptions { retry: RetryOptions::none(), transport: Some(http.transport.clone()), ..Default::default() };
    let credential = login.credential(endpoints, options.clone()).map_err(|error| unanswered(&error, false))?;
    let audience = endpoints.audience.as_ref().unwrap_or(&endpoints.resource_manager).trim_end_matches('/');
    let bearer = Arc::new(BearerTokenAuthorizationPolicy::new(credential, [format!("{audience}/.default")]));
    Ok(Pipeline::new(
        Some(env!("CARGO_PKG_NAME")),
        Some(env!("CARGO_PKG_VERSION")),
        options,
        vec![],
        vec![bearer],
        None,
    ))
}

fn unanswered(error: &azure_core::Error, had_token: bool) -> Error {
    let passing = matches!(error.kind(), ErrorKind::Connection | ErrorKind::Io)
        || error.http_status().is_some_and(|status| u16::from(status) == 429 || u16::from(status) >= 500);
    let (class, what) = match error.kind() {
        ErrorKind::Connection if had_token => (Class::Unreachable, "could not connect to Azure"),
        _ if had_token => (Class::Unanswered, "no answer from Azure"),
        _ if passing => (Class::Unreachable, "could not get a token"),
        _ => (Class::Unauthenticated, "could not get a token"),
    };
    let root = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source()).last();
    // Entra ends each message with a trace id and a time, which would make every status look new.
    let cause = root.map(ToString::to_string).unwrap_or_default();
    Error::new(class, format!("{what}: {}", cause.split("Trace ID").next().unwrap_or_default().trim()))
}
