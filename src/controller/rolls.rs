//! The cap on clusters that roll or replace nodes at once.

use std::collections::{HashSet, VecDeque};

use parking_lot::Mutex;

use super::{
    Context,
    cache::{Cache, Key},
};
use crate::metrics::METRICS;

#[derive(Default)]
pub struct Rolls(Mutex<Places>);

#[derive(Default)]
struct Places {
    holders: HashSet<Key>,
    waiting: VecDeque<Key>,
}

impl Rolls {
    /// Gives back the places that status shows. A cluster with no status may be rolling too, so it counts until it has
    /// been read.
    pub fn restore(&self, cache: &Cache) {
        let may_roll = cache.families_with(|entry| entry.summary.rolls || entry.summary.reason.is_none());
        self.0.lock().holders.extend(may_roll.into_iter().filter(|key| cache.cluster(key).is_some()));
    }

    pub fn holds(&self, key: &Key) -> bool {
        self.0.lock().holders.contains(key)
    }

    /// Takes a place, or else joins the line for one. A cluster in the middle of a replacement keeps the one it has.
    pub fn take(&self, context: &Context, key: &Key, underway: bool) -> bool {
        let mut places = self.0.lock();
        let holds = places.holders.contains(key);
        let others = places.holders.len() - usize::from(holds);
        let granted = others < context.options.max_concurrent_rolls as usize || holds && underway;
        if granted {
            places.holders.insert(key.clone());
            places.waiting.retain(|waiting| waiting != key);
            METRICS.rolling_clusters.set(places.holders.len() as i64);
        } else if !places.waiting.contains(key) {
            places.waiting.push_back(key.clone());
        }
        granted
    }

    /// Also for a cluster that holds no place: it may have been woken for one that it no longer needs.
    pub fn release(&self, context: &Context, key: &Key) {
        let mut places = self.0.lock();
        places.holders.remove(key);
        METRICS.rolling_clusters.set(places.holders.len() as i64);
        let free = (context.options.max_concurrent_rolls as usize).saturating_sub(places.holders.len());
        let next = free.min(places.waiting.len());
        places.waiting.drain(..next).for_each(|key| context.queue.wake(key));
    }
}
