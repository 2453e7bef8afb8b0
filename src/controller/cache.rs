//! The watched objects, by cluster. Spec and status stay JSON text: that is a fraction of the memory of parsed objects,
//! and one that does not parse troubles only its own reconcile.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{APPROVE_ANNOTATION, ClusterId, FINALIZER, Kind, RETRY_ANNOTATION, Reason, Spec, Status},
    json::Json,
};

/// Names an AksCluster, which need not exist, and so the objects that refer to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub namespace: Arc<str>,
    pub cluster: Arc<str>,
}

pub struct Entry {
    pub kind: Kind,
    pub key: Key,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub created: Timestamp,
    pub deleted: Option<Timestamp>,
    pub finalizers: Vec<String>,
    pub approval: Option<String>,
    pub retry: Option<String>,
    /// The Secrets that it reads.
    pub secrets: Vec<String>,
    /// The Secrets that it exports.
    pub exports: Vec<String>,
    /// Of an AksCluster that names a valid one.
    pub target: Option<Box<Target>>,
    pub summary: Summary,
    spec: Box<str>,
    status: Box<str>,
}

#[derive(Clone)]
pub struct Target {
    pub id: ClusterId,
    pub credential: String,
}

/// What is needed of every status without parsing it again.
pub struct Summary {
    /// Nothing until the operator has reported on the object.
    pub reason: Option<Reason>,
    pub drifted: bool,
    pub rolls: bool,
    pub operation_began: Option<Timestamp>,
}

impl Entry {
    pub fn new(kind: Kind, object: DynamicObject) -> Self {
        let name = object.name_any();
        let annotation = |key| object.annotations().get(key).cloned();
        let (approval, retry) = (annotation(APPROVE_ANNOTATION), annotation(RETRY_ANNOTATION));
        let DynamicObject { metadata, mut data, .. } = object;
        let (spec, status) = (data["spec"].take(), data["status"].take());
        let cluster = spec.text("clusterRef.name").filter(|_| kind != Kind::Cluster).unwrap_or(&name).into();
        let spec_text = spec.to_string().into();
        let spec = Spec::parse(kind, &name, spec).ok();
        let target = spec.as_ref().and_then(|spec| {
            Some(Box::new(Target {
                id: spec.cluster_id().ok()?,
                credential: spec.options.as_ref()?.credential().into(),
            }))
        });
        let secrets = spec.iter().flat_map(|spec| spec.secrets.values());
        let exports = spec.iter().filter_map(Spec::exports).flat_map(|all| all.kubeconfig.iter().chain(&all.argo_cd));
        Self {
            kind,
            key: Key { namespace: metadata.namespace.unwrap_or_default().into(), cluster },
            name,
            uid: metadata.uid.unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            created: metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            deleted: metadata.deletion_timestamp.map(|time| time.0),
            finalizers: metadata.finalizers.unwrap_or_default(),
            approval,
            retry,
            secrets: secrets.map(|secret| secret.source.name.clone()).collect(),
            exports: exports.map(|secret| secret.name.clone()).collect(),
            target,
            summary: Summary::of(&Status::deserialize(&status).unwrap_or_default()),
            spec: spec_text,
            status: status.to_string().into(),
        }
    }

    pub fn spec(&self) -> Result<Spec, String> {
        let spec: Value = serde_json::from_str(&self.spec).map_err(|error| format!("spec: {error}"))?;
        Spec::parse(self.kind, &self.name, spec)
    }

    /// A status that does not parse is as good as none: without a record, nothing runs twice.
    pub fn status(&self) -> Status {
        serde_json::from_str(&self.status).unwrap_or_default()
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == FINALIZER)
    }

    /// Whether someone other than the operator has changed something that a reconcile depends on.
    fn is_news_after(&self, old: &Self) -> bool {
        (self.generation, self.deleted, &self.approval, &self.retry)
            != (old.generation, old.deleted, &old.approval, &old.retry)
            || old.has_finalizer() && !self.has_finalizer()
            || old.summary.reason.is_some() && self.summary.reason.is_none()
    }

    fn is_older_than(&self, other: &Self) -> bool {
        let version = |entry: &Self| entry.resource_version.parse::<u128>().ok();
        version(self).zip(version(other)).is_some_and(|(this, other)| this < other)
    }
}

impl Summary {
    fn of(status: &Status) -> Self {
        let operation = status.operation.as_ref();
        Self {
            reason: status.reason(),
            drifted: status.condition("Drifted").is_some(),
            rolls: status.rolling || operation.is_some_and(|operation| operation.rolls),
            operation_began: operation.map(|operation| operation.started_at.0),
        }
    }
}

/// Where a version of an object comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Always believed, since restoring etcd turns versions back.
    List,
    Watch,
    /// The answer to our own write, which the watch may not have reached yet.
    Write,
}

#[derive(Default)]
pub struct Cache(RwLock<Index>);

#[derive(Default)]
struct Index {
    families: HashMap<Key, Vec<Arc<Entry>>>,
    /// The AksClusters that name each Azure cluster.
    claims: HashMap<String, Vec<Key>>,
}

impl Cache {
    /// Stores an object, and returns the families to wake.
    pub fn put(&self, entry: Arc<Entry>, source: Source) -> Vec<Key> {
        let mut index = self.0.write();
        let known =
            index.families.get_mut(&entry.key).and_then(|family| family.iter_mut().find(|old| old.uid == entry.uid));
        match known {
            Some(old) if source != Source::List && entry.is_older_than(old) => Vec::new(),
            Some(old) => {
                let old = std::mem::replace(old, entry.clone());
                if entry.is_news_after(&old) { index.concerned(&entry) } else { Vec::new() }
            }
            None if source == Source::Write => Vec::new(),
            None => {
                // A list can show an object made anew without having shown the old one go.
                index.remove(&entry.key, |old| old.kind == entry.kind && old.name == entry.name);
                if let Some(target) = &entry.target {
                    index.claims.entry(target.id.key()).or_default().push(entry.key.clone());
                }
                index.families.entry(entry.key.clone()).or_default().push(entry.clone());
                index.concerned(&entry)
            }
        }
    }

    /// Whether the cache holds another outcome for this object, as it does after a write whose answer was lost.
    pub fn reports_otherwise(&self, entry: &Entry) -> bool {
        let differs = |old: &Arc<Entry>| old.uid == entry.uid && old.summary.reason != entry.summary.reason;
        self.0.read().families.get(&entry.key).is_some_and(|family| family.iter().any(differs))
    }

    /// Removes an object, and returns the families to wake.
    pub fn remove(&self, entry: &Entry) -> Vec<Key> {
        let mut index = self.0.write();
        index.remove(&entry.key, |old| old.uid == entry.uid);
        index.concerned(entry)
    }

    /// The objects of `kind` in `namespace`, or in all, that a new list did not show.
    pub fn missing_from(&self, listed: &HashSet<String>, kind: Kind, namespace: Option<&str>) -> Vec<Arc<Entry>> {
        let in_scope = |entry: &Entry| entry.kind == kind && namespace.is_none_or(|name| *entry.key.namespace == *name);
        let index = self.0.read();
        index
            .families
            .values()
            .flatten()
            .filter(|entry| in_scope(entry) && !listed.contains(&entry.uid))
            .cloned()
            .collect()
    }

    /// The AksCluster first, if there is one, and then its members from the oldest.
    pub fn family(&self, key: &Key) -> Vec<Arc<Entry>> {
        let mut family = self.0.read().families.get(key).cloned().unwrap_or_default();
        family.sort_by(|a, b| (a.kind, a.created, &a.name).cmp(&(b.kind, b.created, &b.name)));
        family
    }

    pub fn cluster(&self, key: &Key) -> Option<Arc<Entry>> {
        self.0.read().families.get(key)?.iter().find(|entry| entry.kind == Kind::Cluster).cloned()
    }

    /// The other AksClusters with the target of `cluster`.
    pub fn rivals(&self, cluster: &Entry) -> Vec<Arc<Entry>> {
        let keys = self.0.read().concerned(cluster);
        keys.iter().filter(|key| **key != cluster.key).filter_map(|key| self.cluster(key)).collect()
    }

    pub fn each_family(&self, mut visit: impl FnMut(&Key, &[Arc<Entry>])) {
        self.0.read().families.iter().for_each(|(key, entries)| visit(key, entries));
    }

    /// The families with an object that passes `test`.
    pub fn families_with(&self, test: impl Fn(&Entry) -> bool) -> Vec<Key> {
        let index = self.0.read();
        let passing = index.families.iter().filter(|(_, entries)| entries.iter().any(|entry| test(entry)));
        passing.map(|(key, _)| key.clone()).collect()
    }
}

impl Index {
    fn concerned(&self, entry: &Entry) -> Vec<Key> {
        let claims = entry.target.as_ref().and_then(|target| self.claims.get(&target.id.key()));
        claims.into_iter().flatten().filter(|key| **key != entry.key).chain([&entry.key]).cloned().collect()
    }

    fn remove(&mut self, key: &Key, which: impl Fn(&Entry) -> bool) {
        let Some(family) = self.families.get_mut(key) else { return };
        for gone in family.extract_if(.., |entry| which(entry)) {
            let Some(id) = gone.target.as_ref().map(|target| target.id.key()) else { continue };
            let others: Vec<_> = self.claims.remove(&id).into_iter().flatten().filter(|other| other != key).collect();
            if !others.is_empty() {
                self.claims.insert(id, others);
            }
        }
        if family.is_empty() {
            self.families.remove(key);
        }
    }
}
