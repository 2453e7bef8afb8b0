//! When child resources and exported kubeconfigs are read. They are not in the cluster's body, so no list shows when
//! they change, and each costs a request.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;

use super::{Options, unit::Unit};
use crate::{
    api::Reason,
    plan::{Plan, Secret},
};

/// With the lists themselves, this keeps a fleet under 0.05 requests a cluster for each sweep, however many children
/// its clusters have.
const SWEEPS_PER_READ: u32 = 30;

pub fn start_if_due(unit: &mut Unit) {
    let children = unit.objects.iter().filter(|object| object.entry.kind.is_child());
    let children: BTreeSet<_> = children.map(|child| child.entry.uid.clone()).collect();
    if children.is_empty() && unit.family.cluster().spec.exports().is_none() {
        return;
    }
    let interval = interval(&unit.context.options, children.len() + unit.objects[0].entry.exports.len());
    let (memory, now) = (&mut *unit.memory, Instant::now());
    // The first one comes early by chance, which spreads a fleet's reads over the interval.
    let at = memory.slow_sweep_at.get_or_insert_with(|| now + interval.mul_f64(0.1 + 0.9 * fastrand::f64()));
    if *at <= now {
        (*at, memory.children_due, memory.exports_are_due) = (now + interval, children, true);
    }
    // A cluster that has lost children is due sooner.
    *at = (*at).min(now + interval);
    // No watch shows an exported ConfigMap being deleted, and looking at it costs Azure nothing.
    let has_config_map = unit.family.cluster().spec.exports().is_some_and(|exports| exports.config_map.is_some());
    let longest = if has_config_map { self::interval(&unit.context.options, 1) } else { interval };
    unit.context.queue.wake_by_sweep(unit.key, longest.min(*at - now));
}

fn interval(options: &Options, reads: usize) -> Duration {
    options.child_sweep_interval.unwrap_or(options.sweep_interval * SWEEPS_PER_READ * reads.max(1) as u32)
}

/// Whether this is a child and all that its status rests on is as it was, so that only the slow sweep need read it.
pub fn may_skip(unit: &Unit, plan: &Plan, index: usize) -> bool {
    let (object, planned) = (&unit.objects[index], &plan.objects[index]);
    let same_cluster =
        unit.objects[0].stored.record.as_ref().is_some_and(|record| record.seen == plan.objects[0].record.seen);
    let is_applied = |(path, secret): (&String, &Secret)| match secret {
        Secret::Hash(hash) => planned.record.has_applied(path, hash),
        Secret::Missing(_) => false,
    };
    planned.kind.is_child()
        && object.current_reason() == Some(planned.pause.unwrap_or(Reason::Synced))
        && !unit.memory.children_due.contains(&object.entry.uid)
        && same_cluster
        && unit.family.objects[index].secrets.iter().all(is_applied)
}
