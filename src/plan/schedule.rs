//! Which of a family's next steps may run side by side.

use super::{ObjectPlan, Plan, Step};
use crate::api::{Action, Impact};

/// The objects whose next step can be sent now, of those that `allowed` lets through.
///
/// A cluster operation runs alone. Members run side by side, but only one of them rolls nodes at a time.
pub fn runnable(plan: &Plan, allowed: impl Fn(usize) -> bool) -> Vec<usize> {
    let objects = &plan.objects;
    let step = |index: usize| objects[index].next.as_ref().filter(|_| objects[index].busy.is_none() && allowed(index));
    if objects[0].busy.is_some() {
        return Vec::new();
    }
    let members = 1..objects.len();
    let members_busy = !plan.busy_pools.is_empty() || objects[1..].iter().any(|member| member.busy.is_some());
    let is_rolling = |member: &ObjectPlan| member.underway || member.rolling;
    let roller = members.clone().find(|index| is_rolling(&objects[*index]));

    // A member cannot finish without a working service principal, nor while it waits for the cluster's replacement.
    let unblocks = |step: &Step| step.action == Action::ResetServicePrincipal || step.impact == Impact::Replace;
    let cluster = step(0).filter(|step| !step.rolls || roller.is_none() || unblocks(step));
    if cluster.is_some_and(|step| step.action != Action::Stop) {
        let growing: Vec<_> = members.filter(|index| step(*index).is_some_and(|step| step.grows)).collect();
        return if growing.is_empty() && !members_busy { vec![0] } else { growing };
    }

    let (mut rolls, mut picked): (Vec<_>, Vec<_>) =
        members.filter(|index| step(*index).is_some()).partition(|index| step(*index).is_some_and(|step| step.rolls));
    // Whoever has begun goes on. Two that have both begun, after a restore, take turns.
    let another_runs = plan.upgrading || objects[1..].iter().any(|member| is_rolling(member) && member.busy.is_some());
    rolls.retain(|index| !another_runs && (roller.is_none() || objects[*index].underway));
    picked.extend(rolls.into_iter().min_by_key(|index| !objects[*index].is_system));
    if picked.is_empty() && !members_busy && cluster.is_some() { vec![0] } else { picked }
}
