//! Sorts manifests into the planner's families, with earlier manifests standing in for status.

use std::collections::{BTreeMap, HashMap};

use super::{
    manifests::{Key, Manifest},
    report::Entry,
    schema,
};
use crate::{
    api::{Kind, Record, Verdict},
    plan::{Family, Object, Rival},
};

/// The objects that name one AksCluster.
#[derive(Default)]
pub struct Group {
    pub family: Option<Family>,
    /// For each of the family's objects, what is wrong in its manifest.
    pub errors: Vec<Vec<String>>,
    /// The objects that the planner is not asked about.
    pub others: Vec<Entry>,
}

struct Candidate {
    manifest: Manifest,
    record: Option<Record>,
    removed: bool,
}

pub fn groups(current: Vec<Manifest>, base: Vec<Manifest>) -> Vec<Group> {
    let mut base: BTreeMap<Key, Manifest> = base.into_iter().map(|manifest| (manifest.key.clone(), manifest)).collect();
    let mut candidates: Vec<_> =
        current.into_iter().map(|manifest| Candidate::after(base.remove(&manifest.key), manifest)).collect();
    candidates.extend(base.into_values().map(Candidate::removed));
    // In a conflict the older object wins.
    candidates.sort_by_key(|candidate| candidate.record.is_none());

    let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
    let rivals = rivals(&candidates);
    for candidate in candidates {
        let Manifest { key, cluster, .. } = &candidate.manifest;
        by_cluster.entry((key.namespace.clone(), cluster.clone())).or_default().push(candidate);
    }
    by_cluster.into_values().map(|candidates| group(candidates, &rivals)).collect()
}

impl Candidate {
    fn after(before: Option<Manifest>, mut manifest: Manifest) -> Self {
        let before = before.filter(|before| before.spec.is_some());
        if let Some(before) =
            before.as_ref().filter(|before| manifest.errors.is_empty() && before.own_fields != manifest.own_fields)
        {
            let broken = schema::broken_rules(
                schema::of(Some(manifest.key.kind)),
                &manifest.own_fields,
                Some(&before.own_fields),
            );
            manifest.errors.extend(broken.iter().map(|error| format!("{}: {error}", manifest.place)));
        }
        Self { manifest, record: before.and_then(|before| before.spec).as_ref().map(Record::after), removed: false }
    }

    fn removed(manifest: Manifest) -> Self {
        let record = manifest.spec.as_ref().map(Record::after);
        Self { manifest: Manifest { errors: Vec::new(), ..manifest }, record, removed: true }
    }

    /// With no finalizer, a deleted object is gone before the operator sees it.
    fn vanishes(&self) -> bool {
        self.removed && self.manifest.spec.as_ref().is_none_or(|spec| !spec.policy.deletes())
    }

    /// Its entry, when it cannot be planned for the reason `why`.
    fn unplanned(self, why: &str) -> Entry {
        let Manifest { key, place, spec, mut errors, .. } = self.manifest;
        if !self.removed {
            errors.extend(errors.is_empty().then(|| format!("{place}: {why}")));
            return Entry { errors, ..Entry::new(key, Verdict::Invalid) };
        }
        let mut entry = Entry::new(key, Verdict::NoChange);
        match spec {
            Some(_) => entry.warnings.push("the object is removed; the resource stays in Azure, unmanaged".into()),
            None => entry.not_evaluated.push(format!("what removing it does: {place} is not valid")),
        }
        entry
    }
}

/// For each managing AksCluster, the others with the same target.
fn rivals(candidates: &[Candidate]) -> HashMap<Key, Vec<Rival>> {
    let mut by_target = HashMap::<_, Vec<&Key>>::new();
    for candidate in candidates.iter().filter(|candidate| !candidate.vanishes()) {
        let managing = candidate.manifest.spec.as_ref().filter(|spec| !spec.policy.observes());
        if let Some(id) = managing.and_then(|spec| spec.cluster_id().ok()) {
            by_target.entry(id.key()).or_default().push(&candidate.manifest.key);
        }
    }
    let mut rivals = HashMap::new();
    for keys in by_target.values().filter(|keys| keys.len() > 1) {
        for (place, key) in keys.iter().enumerate() {
            let rival = |(other, key): (usize, &&Key)| {
                let (namespace, name) = (key.namespace.clone(), key.name.clone());
                (other != place).then_some(Rival { namespace, name, older: other < place })
            };
            rivals.insert((*key).clone(), keys.iter().enumerate().filter_map(rival).collect());
        }
    }
    rivals
}

fn group(mut candidates: Vec<Candidate>, rivals: &HashMap<Key, Vec<Rival>>) -> Group {
    candidates.sort_by_key(|candidate| candidate.manifest.key.kind);
    let first = &candidates[0];
    let name = &first.manifest.cluster;
    let has_cluster = first.manifest.key.kind == Kind::Cluster && !first.vanishes();
    let usable = has_cluster && first.manifest.spec.is_some();
    let cluster_removed = first.removed;
    let why = match has_cluster && !cluster_removed {
        true => format!("spec.clusterRef: AksCluster {name} is not valid, so this cannot be planned"),
        false => {
            format!("spec.clusterRef: the manifests hold no AksCluster {name} in this namespace; give it with -f too")
        }
    };
    let (mut group, mut objects) = (Group::default(), Vec::new());
    for candidate in candidates {
        let orphaned = !usable || cluster_removed && !candidate.removed;
        if orphaned || candidate.vanishes() || candidate.manifest.spec.is_none() {
            group.others.push(candidate.unplanned(&why));
            continue;
        }
        let Candidate { manifest: Manifest { key, spec, approval, errors, .. }, record, removed } = candidate;
        let object = Object::new(&key.namespace, &key.name, spec.expect("checked above"));
        let rivals = rivals.get(&key).cloned().unwrap_or_default();
        objects.push(Object { approval, record, deleting: removed, rivals, ..object });
        group.errors.push(errors);
    }
    if usable {
        group.family =
            Some(Family::new(objects.remove(0), objects).expect("a manifest keeps its spec only with a valid id"));
    }
    group
}
