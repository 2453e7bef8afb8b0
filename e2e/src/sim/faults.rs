//! Faults that a test injects into requests and operations.

use serde::Serialize;
use serde_json::Value;

use super::Action;
use super::wire::{Call, Shape};

#[derive(Clone, Debug, Serialize)]
pub enum Effect {
    /// Answer with this error and do nothing.
    Error { status: u16, code: String, message: String, shape: Shape },
    /// Answer 429 with `Retry-After` in seconds.
    Throttle { retry_after: u64 },
    /// Carry the request out, then cut the connection.
    LoseResponse,
    /// Carry the request out, then answer with this status as a gateway that gave up would.
    ErrorAfterAccepting { status: u16 },
    /// List each cluster as it was before its last change.
    StaleList,
    /// Point `nextLink`, `Location` and `Azure-AsyncOperation` at another origin.
    ForeignLinks { origin: String },
    /// Make an outside edit (a JSON merge patch) just before the request is handled.
    EditBefore { id: String, patch: Value },
    /// Accept the write, but leave out what it says at this JSON pointer.
    IgnoreField { pointer: String },
    /// Carry the request out and hold the response back.
    Delay { millis: u64 },
}

impl Effect {
    pub fn error(status: u16, code: &str) -> Self {
        Self::Error { status, code: code.into(), message: format!("Simulated {code}."), shape: Shape::Arm }
    }
}

/// An [`Effect`] and the requests that suffer it: by default, the next one only.
#[derive(Clone, Debug)]
pub struct Fault {
    effect: Effect,
    method: Option<String>,
    url: String,
    times: u64,
    probability: Option<f64>,
    seed: u64,
}

impl Fault {
    pub fn new(effect: Effect) -> Self {
        Self { effect, method: None, url: String::new(), times: 1, probability: None, seed: 0 }
    }

    pub fn method(self, method: &str) -> Self {
        Self { method: Some(method.into()), ..self }
    }

    /// Only URLs that contain this, in any case. End it with `?` to match the end of the path.
    pub fn url(self, part: &str) -> Self {
        Self { url: part.into(), ..self }
    }

    pub fn times(self, times: u64) -> Self {
        Self { times, ..self }
    }

    pub fn always(self) -> Self {
        self.times(u64::MAX)
    }

    /// Each matching request with this chance, without end unless [`Fault::times`] follows.
    pub fn probability(self, probability: f64, seed: u64) -> Self {
        Self { probability: Some(probability), seed, ..self.always() }
    }

    fn strikes(&mut self, call: &Call, url: &str) -> bool {
        let applies = match self.effect {
            Effect::StaleList => call.path.to_lowercase().ends_with("/managedclusters"),
            _ => true,
        };
        let method_matches = self.method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case(&call.method));
        if !(applies && method_matches && contains(url, &self.url)) {
            return false;
        }
        self.probability.is_none_or(|probability| {
            let mut rng = fastrand::Rng::with_seed(self.seed);
            let hit = rng.f64() < probability;
            self.seed = rng.get_seed();
            hit
        })
    }
}

/// How the next matching long-running operation ends.
#[derive(Clone, Debug)]
pub struct Failure {
    url: String,
    pub(super) code: String,
    pub(super) message: String,
    pub(super) canceled: bool,
    action: Option<Action>,
    times: u64,
}

impl Failure {
    /// `url` is matched as in [`Fault::url`], against the request that starts the operation.
    pub fn new(url: &str, code: &str, message: &str) -> Self {
        Self { url: url.into(), code: code.into(), message: message.into(), canceled: false, action: None, times: 1 }
    }

    /// End as Canceled instead of Failed.
    pub fn canceled(self) -> Self {
        Self { canceled: true, ..self }
    }

    pub fn action(self, action: Action) -> Self {
        Self { action: Some(action), ..self }
    }

    pub fn times(self, times: u64) -> Self {
        Self { times, ..self }
    }
}

#[derive(Default)]
pub struct Faults {
    pub requests: Vec<Fault>,
    pub failures: Vec<Failure>,
    /// Pool creates that succeed with this many nodes only, by URL.
    pub shortfalls: Vec<(String, u64)>,
    pub holds: Vec<String>,
}

impl Faults {
    /// The first fault that strikes this request.
    pub fn for_request(&mut self, call: &Call, url: &str) -> Option<Effect> {
        self.requests.retain(|fault| fault.times > 0);
        let fault = self.requests.iter_mut().find_map(|fault| fault.strikes(call, url).then_some(fault))?;
        fault.times -= 1;
        Some(fault.effect.clone())
    }

    pub fn for_operation(&mut self, url: &str, action: Action) -> Option<Failure> {
        self.failures.retain(|failure| failure.times > 0);
        let failure = self
            .failures
            .iter_mut()
            .find(|failure| contains(url, &failure.url) && failure.action.is_none_or(|only| only == action))?;
        failure.times -= 1;
        Some(failure.clone())
    }

    pub fn shortfall(&mut self, url: &str) -> Option<u64> {
        let index = self.shortfalls.iter().position(|(part, _)| contains(url, part))?;
        Some(self.shortfalls.remove(index).1)
    }

    pub fn is_held(&self, url: &str) -> bool {
        self.holds.iter().any(|part| contains(url, part))
    }
}

fn contains(url: &str, part: &str) -> bool {
    url.to_lowercase().contains(&part.to_lowercase())
}
