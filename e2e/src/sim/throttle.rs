//! The token buckets of ARM and, behind it, the tighter ones of AKS.

use std::collections::HashMap;
use std::time::Instant;

use super::Switches;
use super::wire::{Answer, Call, Refusal};

/// A bucket's size, and the tokens that it gains each second.
#[derive(Clone, Copy)]
struct Limit(f64, f64);

#[derive(Default)]
pub struct Buckets(HashMap<String, (f64, Instant)>);

impl Buckets {
    /// Spends the call's tokens, and gives the header that tells how many ARM has left.
    /// `path` holds the lower-case segments of a path under `/subscriptions/{id}`.
    pub fn spend(&mut self, call: &Call, path: &[&str], switches: &Switches) -> Answer<(&'static str, u64)> {
        let (header, limit) = match call.method.as_str() {
            "GET" | "HEAD" => ("x-ms-ratelimit-remaining-subscription-reads", Limit(250.0, 25.0)),
            "DELETE" => ("x-ms-ratelimit-remaining-subscription-deletes", Limit(200.0, 10.0)),
            _ => ("x-ms-ratelimit-remaining-subscription-writes", Limit(200.0, 10.0)),
        };
        let subscription = path[1];
        let left = self.take(format!("{subscription} {} {header}", call.principal), limit).map_err(|seconds| {
            let message = format!("Number of requests for subscription '{subscription}' exceeded the limit. Please try again after '{seconds}' seconds.");
            Refusal { retry_after: Some(seconds), ..Refusal::arm(429, "SubscriptionRequestsThrottled", message) }
        })?;
        if let Some((name, limit)) = aks_bucket(&call.method, path, switches) {
            self.take(format!("{subscription} {name}"), limit).map_err(throttled)?;
        }
        Ok((header, left))
    }

    /// The tokens left, or else the seconds until there is one.
    fn take(&mut self, name: String, Limit(size, refill): Limit) -> Result<u64, u64> {
        let now = Instant::now();
        let (tokens, since) = self.0.entry(name).or_insert((size, now));
        *tokens = size.min(*tokens + (now - *since).as_secs_f64() * refill);
        *since = now;
        if *tokens < 1.0 {
            return Err(((1.0 - *tokens) / refill).ceil() as u64);
        }
        *tokens -= 1.0;
        Ok(*tokens as u64)
    }
}

pub fn throttled(seconds: u64) -> Refusal {
    let message = format!("The request limit has been exceeded. Please retry after {seconds} seconds.");
    Refusal { retry_after: Some(seconds), ..Refusal::aks(429, "Throttled", message) }
}

/// Azure keeps these per region; here all regions share them, which is the stricter reading.
fn aks_bucket(method: &str, path: &[&str], switches: &Switches) -> Option<(String, Limit)> {
    let provider = path.iter().rposition(|segment| *segment == "providers")?;
    let ["microsoft.containerservice", rest @ ..] = &path[provider + 1..] else {
        return None;
    };
    let own = |limit| Some((format!("{method} {}", path.join("/")), limit));
    match (method, rest) {
        ("GET", ["managedclusters"]) if provider == 2 => own(Limit(500.0, 1.0)),
        ("GET", ["managedclusters"] | ["managedclusters", _]) => own(Limit(60.0, 1.0)),
        ("PUT", ["managedclusters", _] | ["managedclusters", _, "agentpools", _]) => own(Limit(20.0, 1.0 / 60.0)),
        ("GET", ["locations", _, "operations" | "operationresults", _]) => {
            Some(("operations".into(), Limit(200.0, 2.0)))
        }
        _ if switches.shared_other_bucket => Some(("other".into(), Limit(60.0, 1.0))),
        _ => Some((format!("{method} {}", rest.get(2).unwrap_or(&"")), Limit(60.0, 1.0))),
    }
}
