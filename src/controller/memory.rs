//! What one reconcile leaves for the next. Losing it costs a few requests and nothing else.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use tokio::time::Instant;

use crate::api::Problem;

#[derive(Default)]
pub struct Memory {
    /// When to ask how the running operations are doing.
    pub poll_at: Option<Instant>,
    /// When to read the cluster and plan again, whatever those operations are doing.
    pub look_at: Option<Instant>,
    /// How many reconciles in a row have ended early on an error.
    pub errors: u32,
    /// When the child resources and the exported credentials are next read.
    pub slow_sweep_at: Option<Instant>,
    /// The uids of the children that have yet to be read.
    pub children_due: BTreeSet<String>,
    pub exports_are_due: bool,
    /// By the object's uid.
    pub setbacks: HashMap<String, Setback>,
    /// Azure's answers that status may not hold yet, by correlation id.
    pub receipts: HashMap<String, Receipt>,
}

/// A write that Azure did not take. Nothing has changed there, so it can go again for as long as it takes.
pub struct Setback {
    pub problem: Problem,
    pub count: u32,
    pub until: Instant,
    /// It is forgotten when these change.
    pub inputs: String,
}

#[derive(Clone)]
pub enum Receipt {
    /// With the URL that reports its progress.
    Accepted(Option<String>),
    Refused,
}

impl Memory {
    pub fn poll_in(&mut self, delay: Duration) {
        bring_forward(&mut self.poll_at, delay);
    }

    pub fn look_in(&mut self, delay: Duration) {
        bring_forward(&mut self.look_at, delay);
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.poll_at.into_iter().chain(self.look_at).min()
    }
}

pub fn bring_forward(timer: &mut Option<Instant>, delay: Duration) {
    let at = Instant::now() + delay;
    *timer = Some(timer.map_or(at, |set| set.min(at)));
}

/// The pause after the `count`th failure in a row: `first`, then three times as long each time.
pub fn backoff(first: Duration, count: u32, longest: Duration) -> Duration {
    first.saturating_mul(3u32.saturating_pow(count.saturating_sub(1))).min(longest.max(first))
}
