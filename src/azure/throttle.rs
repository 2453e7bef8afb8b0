//! Azure's token buckets, mirrored so that the operator stays inside them. One set serves all credentials.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    time::{Duration, Instant},
};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};
use parking_lot::Mutex;

use super::{Class, Error};
use crate::metrics::METRICS;

/// Clocks and networks jitter, so a little of each bucket is left unused.
const MARGIN: f64 = 0.97;

/// Proof that a request has its tokens.
pub struct Admitted(());

pub struct Throttle {
    reads: Bucket,
    writes: Bucket,
    deletes: Bucket,
    list_subscription: Bucket,
    list_group: Bucket,
    get_cluster: Bucket,
    put: Bucket,
    poll: Bucket,
    other: Bucket,
    /// The part of `other` that the slow sweep may use, which leaves the rest for deletions, actions and upgrades.
    slow_sweep: Bucket,
}

struct Bucket {
    limiter: DefaultKeyedRateLimiter<String>,
    period: Duration,
    /// When the last caller that was turned away is due back. Each gets a later turn, so they do not return at once.
    last_turn: Mutex<HashMap<String, Instant>>,
}

impl Throttle {
    /// Uses the share `factor` of each bucket.
    pub fn new(factor: f64) -> Self {
        let bucket = |size: f64, per_second: f64| {
            let period = Duration::from_secs_f64(1.0 / (per_second * factor * MARGIN)).max(Duration::from_nanos(1));
            let burst = NonZeroU32::new((size * factor * MARGIN) as u32).unwrap_or(NonZeroU32::MIN);
            let quota = Quota::with_period(period).expect("the period is not zero").allow_burst(burst);
            Bucket { limiter: RateLimiter::keyed(quota), period, last_turn: Mutex::default() }
        };
        Self {
            reads: bucket(250.0, 25.0),
            writes: bucket(200.0, 10.0),
            deletes: bucket(200.0, 10.0),
            list_subscription: bucket(500.0, 1.0),
            list_group: bucket(60.0, 1.0),
            get_cluster: bucket(60.0, 1.0),
            put: bucket(20.0, 1.0 / 60.0),
            poll: bucket(200.0, 2.0),
            other: bucket(60.0, 1.0),
            slow_sweep: bucket(50.0, 0.8),
        }
    }

    /// Takes the request's tokens. ARM's own buckets refill many times a second, so those are awaited; an empty
    /// bucket of AKS's is an error that says when to come back.
    pub(super) async fn admit(&self, method: &str, path: &str) -> Result<Admitted, Error> {
        let path = path.to_lowercase();
        let subscription = subscription(&path);
        let under_aks = path.split_once("/providers/microsoft.containerservice/");
        if let Some((scope, rest)) = under_aks.filter(|(_, rest)| !rest.contains("/providers/")) {
            let segments: Vec<_> = rest.split('/').collect();
            let is_swept = match (method, &segments[..]) {
                ("GET", ["managedclusters", _, collection, _]) => *collection != "upgradeprofiles",
                ("POST", [.., action]) => action.starts_with("listcluster"),
                _ => false,
            };
            if is_swept {
                self.slow_sweep.take(subscription.into())?;
            }
            let (bucket, key) = match (method, &segments[..]) {
                ("GET", ["managedclusters"]) if scope.contains("/resourcegroups/") => (&self.list_group, scope),
                ("GET", ["managedclusters"]) => (&self.list_subscription, subscription),
                ("GET", ["managedclusters", _]) => (&self.get_cluster, path.as_str()),
                ("PUT", ["managedclusters", _] | ["managedclusters", _, "agentpools", _]) => (&self.put, path.as_str()),
                ("GET", ["locations", _, "operations" | "operationresults", _]) => (&self.poll, subscription),
                _ => (&self.other, subscription),
            };
            bucket.take(key.into())?;
        }
        let general = match method {
            "GET" => &self.reads,
            "DELETE" => &self.deletes,
            _ => &self.writes,
        };
        general.limiter.until_key_ready(&subscription.into()).await;
        Ok(Admitted(()))
    }

    /// Forgets the resources whose buckets are full again.
    pub fn tidy(&self) {
        for bucket in [&self.list_group, &self.get_cluster, &self.put] {
            bucket.limiter.retain_recent();
            bucket.last_turn.lock().retain(|_, turn| *turn > Instant::now());
        }
    }
}

impl Bucket {
    fn take(&self, key: String) -> Result<(), Error> {
        let Err(empty) = self.limiter.check_key(&key) else { return Ok(()) };
        METRICS.arm_throttled.get_or_create(&[("source", "operator")]).inc();
        let now = Instant::now();
        let refilled = now + empty.wait_time_from(self.limiter.clock().now());
        let mut turns = self.last_turn.lock();
        let turn = turns.entry(key).and_modify(|last| *last = refilled.max(*last + self.period)).or_insert(refilled);
        // Not everyone who is turned away comes back for that token, so the queue must not grow without end.
        *turn = (*turn).min(refilled + Duration::from_secs(120));
        Err(Error::new(Class::Throttled(*turn - now), "waiting for Azure's request allowance to refill"))
    }
}

/// The subscription in an ARM path.
pub(super) fn subscription(path: &str) -> &str {
    path.split('/').nth(2).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn reads_of_children_leave_room_for_a_deletion() {
        let throttle = Throttle::new(1.0);
        let cluster = "/subscriptions/s/resourceGroups/g/providers/Microsoft.ContainerService/managedClusters/c";
        while throttle.admit("GET", &format!("{cluster}/managedNamespaces/web")).await.is_ok() {}
        assert!(throttle.admit("DELETE", &format!("{cluster}/agentPools/user")).await.is_ok());
    }
}
