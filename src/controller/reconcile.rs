//! One reconcile: observe, plan, gate, act, report. It never waits for Azure; it sets a timer and ends.

use tokio::time::Instant;

use super::{
    Context, act,
    cache::Key,
    exports, follow, gate,
    memory::Memory,
    observe::{self, Fault},
    queue::News,
    report,
    unit::{self, Unit},
};

pub async fn reconcile(context: &Context, key: &Key, memory: &mut Memory, news: News) -> kube::Result<()> {
    let must_look = news.woken || news.swept || memory.look_at.is_some_and(|at| at <= Instant::now());
    let Some(mut unit) = Unit::gather(context, key, memory).await? else { return Ok(()) };
    let polls = follow::poll(&mut unit).await;
    if !must_look && polls.all_running() {
        return Ok(());
    }
    unit.memory.look_at = None;
    let seen = match observe::observe(&mut unit, news, &polls).await {
        Ok(seen) => seen,
        Err(Fault::Kubernetes(error)) => return Err(error),
        Err(Fault::Azure(error)) => {
            error.pause().into_iter().for_each(|pause| unit.memory.look_in(pause));
            let problem = error.reason().because(format!("could not read the cluster: {}", error.message));
            return unit::blocked(context, unit.memory, &mut unit.objects, &problem).await;
        }
    };
    report::describe(&mut unit, &seen);
    let gate::Decision { permits, mut holds } = gate::decide(&mut unit, &seen).await?;
    for permit in permits {
        let index = permit.index();
        holds[index] = act::send(&mut unit, &seen, permit).await?;
    }
    exports::sync(&mut unit, &seen).await;
    report::publish(&mut unit, &seen, holds).await?;
    // Only now, or a reconcile that ended early would lose what it found in a child until the next slow sweep.
    unit.memory.children_due = seen.unread_children;
    unit.memory.errors = 0;
    Ok(())
}
