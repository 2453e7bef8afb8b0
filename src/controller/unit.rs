//! The unit of work: an AksCluster and its members, with a way to Azure. Objects that cannot be part of one are told
//! why, and released if they are being deleted.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{Api, api::DynamicObject};
use secrecy::SecretString;

use super::{
    Context,
    cache::{Entry, Key},
    credentials::Credential,
    memory::{Memory, backoff},
    tracked::Tracked,
};
use crate::{
    api::{Action, Kind, Problem, Reason, SecretRef, State, Verdict},
    azure::Arm,
    json,
    plan::{Family, Object, Rival},
};

/// Ready survives this many failed reads in a row, so that a hiccup in Azure does not turn a fleet amber.
const ERRORS_BORNE: u32 = 4;

pub struct Unit<'a> {
    pub context: &'a Context,
    pub key: &'a Key,
    pub memory: &'a mut Memory,
    pub credential: Arc<Credential>,
    pub arm: Arc<Arm>,
    /// In the order of `family.objects`, so the cluster is first.
    pub objects: Vec<Tracked>,
    pub family: Family,
    /// The values whose hashes the plan was made with.
    pub secrets: Vec<(SecretRef, SecretString)>,
}

impl<'a> Unit<'a> {
    pub async fn gather(context: &'a Context, key: &'a Key, memory: &'a mut Memory) -> kube::Result<Option<Self>> {
        let mut objects: Vec<_> = context.cache.family(key).into_iter().map(Tracked::new).collect();
        let Some(cluster) =
            objects.first().map(|first| first.entry.clone()).filter(|first| first.kind == Kind::Cluster)
        else {
            return orphans(context, key, memory, objects).await.map(|()| None);
        };
        let (credential, arm, mut family) = match connect(context, &cluster).await {
            Ok(connected) => connected,
            Err(problem) => return blocked(context, memory, &mut objects, &problem).await.map(|()| None),
        };
        for mut member in objects.split_off(1) {
            match object(&member.entry) {
                Ok(object) => {
                    family.objects.push(object);
                    objects.push(member);
                }
                Err(problem) => {
                    member.conclude(&problem);
                    member.publish(context, false).await?;
                }
            }
        }
        Ok(Some(Self { context, key, memory, credential, arm, objects, family, secrets: Vec::new() }))
    }

    /// A digest of what a person can change to mend a failed `action` of object `index`.
    pub fn inputs(&self, index: usize, action: Action) -> String {
        // A new cluster's body holds its pools.
        let involved =
            if index == 0 && action == Action::Create { &self.objects[..] } else { &self.objects[index..=index] };
        let edits = involved.iter().map(|Tracked { entry, .. }| (entry.generation, &entry.approval, &entry.retry));
        json::digest(&(edits.collect::<Vec<_>>(), &self.family.objects[index].secrets))
    }

    /// [`Self::inputs`] for a write that Azure did not take, which another identity may mend too.
    pub fn setback_inputs(&self, index: usize, action: Action) -> String {
        format!("{} {action} {}", self.inputs(index, action), self.credential.id)
    }

    /// `text` from Azure, which can quote the request, without any secret that was sent.
    pub fn scrub(&self, text: &str) -> String {
        use secrecy::ExposeSecret;
        self.secrets
            .iter()
            .fold(text.into(), |text: String, (_, value)| text.replace(value.expose_secret(), crate::redact::MASK))
    }
}

async fn connect(context: &Context, cluster: &Entry) -> Result<(Arc<Credential>, Arc<Arm>, Family), Problem> {
    let mut family = Family::new(object(cluster)?, Vec::new()).map_err(|error| Reason::Invalid.because(error))?;
    let target = cluster.target.as_ref().expect("a family's cluster has a target");
    let credential = context.credentials.permitted(&cluster.key.namespace, target)?;
    family.objects[0].rivals =
        context.cache.rivals(cluster).iter().filter_map(|other| rival(context, other, cluster)).collect();
    Ok((credential.clone(), credential.arm(context).await?, family))
}

fn object(entry: &Entry) -> Result<Object, Problem> {
    let spec = entry.spec().map_err(|error| Reason::Invalid.because(error))?;
    let object = Object::new(&entry.key.namespace, &entry.name, spec);
    Ok(Object { approval: entry.approval.clone(), deleting: entry.deleted.is_some(), ..object })
}

/// An object that may not touch the cluster cannot keep another from doing so.
fn rival(context: &Context, other: &Entry, ours: &Entry) -> Option<Rival> {
    context.credentials.permitted(&other.key.namespace, other.target.as_ref()?).ok()?;
    let older = (other.created, &other.key.namespace, &other.name) < (ours.created, &ours.key.namespace, &ours.name);
    let manages = !other.spec().ok()?.policy.observes();
    manages.then(|| Rival { namespace: other.key.namespace.to_string(), name: other.name.clone(), older })
}

/// Members whose AksCluster this installation does not see. They never reach Azure, so nothing holds them.
async fn orphans(context: &Context, key: &Key, memory: &mut Memory, members: Vec<Tracked>) -> kube::Result<()> {
    (memory.poll_at, memory.look_at) = (None, None);
    context.rolls.release(context, key);
    // Another installation may have it, or the watch may be about to bring it.
    if members.is_empty() || cluster_object(context, key).await?.is_some() {
        return Ok(());
    }
    let Key { namespace, cluster } = key;
    for mut member in members {
        // Tools apply objects in any order, and some give up at the first one that is Stalled.
        let patience = time_until(member.entry.created + context.options.retry_delay);
        patience.into_iter().for_each(|left| memory.look_in(left));
        let reason = if patience.is_some() { Reason::Waiting } else { Reason::ClusterUnavailable };
        member.conclude(
            &reason.because(format!(
                "spec.clusterRef: there is no AksCluster {cluster} in namespace {namespace}; apply it"
            )),
        );
        member.publish(context, false).await?;
    }
    Ok(())
}

/// The AksCluster's metadata, from the API server and not the cache.
pub async fn cluster_object(context: &Context, key: &Key) -> kube::Result<Option<kube::api::ObjectMeta>> {
    let clusters =
        Api::<DynamicObject>::namespaced_with(context.kube.clone(), &key.namespace, &Kind::Cluster.api_resource());
    Ok(clusters.get_metadata_opt(&key.cluster).await?.map(|object| object.metadata))
}

pub fn time_until(at: Timestamp) -> Option<Duration> {
    at.duration_since(Timestamp::now()).try_into().ok()
}

/// Reports on a family whose cluster could not be read, and sets the next try.
pub async fn blocked(
    context: &Context,
    memory: &mut Memory,
    objects: &mut [Tracked],
    problem: &Problem,
) -> kube::Result<()> {
    let (cluster, retry_delay) = (objects[0].entry.clone(), context.options.retry_delay);
    let stalled = problem.reason.state() == State::Stalled;
    memory.poll_at = None;
    if problem.reason != Reason::Throttled {
        memory.errors += 1;
        memory.look_at = None;
        memory.look_in(backoff(if stalled { retry_delay } else { retry_delay / 30 }, memory.errors, retry_delay * 10));
    }
    if stalled {
        context.rolls.release(context, &cluster.key);
    }
    // Once a wiped status has a reason again, only this tells the next leader that the cluster may be rolling.
    objects[0].status.rolling = context.rolls.holds(&cluster.key);
    for object in objects {
        let is_member = object.entry.kind != Kind::Cluster;
        let holds = must_hold(object, stalled) && !(is_member && cluster.deleted.is_some());
        let mut problem = match is_member && stalled {
            true => Reason::ClusterUnavailable.because(format!("AksCluster {}: {}", cluster.name, problem.message)),
            false => problem.clone(),
        };
        if object.entry.deleted.is_some() {
            problem = super::report::with_release_hint(problem);
        }
        if stalled || object.current_reason().is_none() || memory.errors > ERRORS_BORNE {
            object.conclude(&problem);
        }
        object.publish(context, holds && object.entry.has_finalizer()).await?;
    }
    Ok(())
}

/// Whether an object keeps its finalizer while Azure cannot be read. Letting go of a resource needs no credential.
fn must_hold(object: &Tracked, for_good: bool) -> bool {
    let status = &object.status;
    let deletes = object.entry.spec().is_ok_and(|spec| spec.policy.deletes());
    let replacing = status.plan.as_ref().is_some_and(|plan| plan.verdict == Verdict::Replace);
    let may_exist = status.record.as_ref().is_some_and(|record| record.seen.is_some()) || status.operation.is_some();
    match object.entry.deleted {
        Some(_) if for_good => deletes && may_exist,
        _ => deletes || replacing,
    }
}
