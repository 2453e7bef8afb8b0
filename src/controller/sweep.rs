//! Finds drift with one list for each subscription and credential, and wakes only the clusters that have changed.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{task::JoinSet, time::MissedTickBehavior};
use tracing::warn;

use super::{Context, cache::Key, credentials::Credential};
use crate::{
    api::{ClusterId, Reason, State},
    azure::{Arm, Class, Error},
    metrics::METRICS,
};

/// A version of a credential, and a subscription.
type GroupId = (uuid::Uuid, String);

struct Group {
    credential: Arc<Credential>,
    /// Those that the sweep has yet to find, by [`ClusterId::key`].
    clusters: HashMap<String, (ClusterId, Vec<Key>)>,
}

#[derive(Default)]
struct Progress {
    running: bool,
    /// When the last sweep began that Azure answered, even if with a refusal.
    answered: Option<Timestamp>,
}

/// Each group goes at its own pace: one that is throttled skips turns and delays no other.
pub async fn run(context: &Arc<Context>) -> ! {
    // The watches may have asked for a sweep already, and a tick at once would make a second.
    context.sweep_now.notify_one();
    let interval = context.options.sweep_interval;
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + interval, interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut tasks, mut progress) = (JoinSet::new(), HashMap::<GroupId, Progress>::new());
    let started = Timestamp::now();
    loop {
        let ended = tokio::select! {
            _ = ticks.tick() => None,
            () = context.sweep_now.notified() => None,
            Some(Ok(ended)) = tasks.join_next() => Some(ended),
        };
        let now = Timestamp::now();
        if let Some((id, answered)) = ended {
            progress
                .entry(id)
                .and_modify(|last| *last = Progress { running: false, answered: Option::or(answered, last.answered) });
        } else {
            context.http.throttle.tidy();
            let groups = groups(context);
            progress.retain(|id, _| groups.contains_key(id));
            for (id, group) in groups {
                let progress = progress.entry(id.clone()).or_default();
                if !std::mem::replace(&mut progress.running, true) {
                    let (context, is_first) = (context.clone(), progress.answered.is_none());
                    tasks.spawn(async move { (id, group.sweep(&context, is_first).await.then_some(now)) });
                }
            }
        }
        let oldest = progress.values().map(|group| group.answered.unwrap_or(started)).min().unwrap_or(now);
        METRICS.last_sweep.set(METRICS.last_sweep.get().max(oldest.as_duration().as_secs_f64()));
    }
}

/// Sorts the families into groups. One that has no way to Azure is woken once, to say so.
fn groups(context: &Context) -> HashMap<GroupId, Group> {
    let mut groups = HashMap::new();
    context.cache.each_family(|key, entries| {
        let Some(target) = entries.iter().find_map(|entry| entry.target.as_ref()) else {
            return context.queue.swept(key, hash("no target"), None);
        };
        match context.credentials.permitted(&key.namespace, target) {
            Ok(credential) => {
                let group = groups.entry((credential.id, target.id.subscription().to_lowercase()));
                let group = group.or_insert_with(|| Group { credential, clusters: HashMap::new() });
                group
                    .clusters
                    .entry(target.id.key())
                    .or_insert_with(|| (target.id.clone(), Vec::new()))
                    .1
                    .push(key.clone());
            }
            Err(problem) => context.queue.swept(key, hash(problem.message), None),
        }
    });
    groups
}

impl Group {
    /// Returns whether Azure answered.
    async fn sweep(mut self, context: &Context, is_first: bool) -> bool {
        let outcome = match self.credential.arm(context).await {
            Ok(arm) => self.find(context, &arm).await.map_err(|error| error.problem()),
            Err(problem) => Err(problem),
        };
        let reason = outcome.err().map_or(Reason::NotFound, |problem| {
            warn!(reason = %problem.reason, error = problem.message, clusters = self.clusters.len(), "a sweep failed");
            problem.reason
        });
        let answered = reason.state() == State::Stalled;
        // While Azure is down, a GET for each cluster would not help it. A new leader has to resume its work, though.
        for key in self.clusters.values().flat_map(|(_, keys)| keys).filter(|_| answered || is_first) {
            context.queue.swept(key, hash(reason.to_string()), None);
        }
        answered
    }

    /// Reads as widely as the credential's roles allow: the subscription, else resource groups, else clusters.
    async fn find(&mut self, context: &Context, arm: &Arm) -> Result<(), Error> {
        let settings = &context.options.settings;
        let scopes: [fn(&ClusterId) -> String; 2] = [ClusterId::subscription_scope, ClusterId::group_scope];
        let mut listed = BTreeSet::new();
        for scope_of in scopes {
            let unlisted = self.clusters.values().map(|(id, _)| id).filter(|id| !is_under(&listed, id));
            for scope in unlisted.map(|id| scope_of(id).to_lowercase()).collect::<BTreeSet<_>>() {
                match arm.list_clusters(&scope, settings, |item| self.found(context, &item)).await {
                    Err(error) if error.class == Class::Forbidden => continue,
                    Err(error) if error.class != Class::NotFound => return Err(error),
                    _ => listed.insert(scope),
                };
            }
        }
        let unlisted: Vec<_> =
            self.clusters.values().map(|(id, _)| id.clone()).filter(|id| !is_under(&listed, id)).collect();
        for id in unlisted {
            match arm.cluster_text(&id, settings).await {
                Ok(body) => body.iter().for_each(|body| self.found(context, body)),
                Err(error) if error.class == Class::Forbidden => {
                    self.report(context, &id.key(), hash("forbidden"), None)
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn found(&mut self, context: &Context, body: &RawValue) {
        #[derive(Deserialize)]
        struct Resource {
            id: String,
        }
        if let Ok(Resource { id }) = serde_json::from_str(body.get()) {
            self.report(context, &id.to_lowercase(), hash(body.get()), Some(body));
        }
    }

    fn report(&mut self, context: &Context, id: &str, listing: u64, body: Option<&RawValue>) {
        for key in self.clusters.remove(id).into_iter().flat_map(|(_, keys)| keys) {
            context.queue.swept(&key, listing, body);
        }
    }
}

fn is_under(scopes: &BTreeSet<String>, id: &ClusterId) -> bool {
    [id.subscription_scope(), id.group_scope()].iter().any(|scope| scopes.contains(&scope.to_lowercase()))
}

fn hash(text: impl AsRef<str>) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.as_ref().hash(&mut hasher);
    hasher.finish()
}
