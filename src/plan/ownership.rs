//! Whose cluster it is.

use serde_json::Value;

use super::{
    Settings,
    diff::Difference,
    draft::{Draft, MOST_TAGS},
    live,
};
use crate::{
    api::{Kind, Reason, tag},
    catalog::Effect,
    json::{self, Json},
};

pub enum Standing {
    Ours,
    /// The owner tag has to be written first.
    Claim(Difference),
    Refused,
}

/// The value of the owner tag for the object `namespace/name`.
pub fn owner(settings: &Settings, namespace: &str, name: &str) -> String {
    let owner = format!("{}/{namespace}/{name}", settings.instance);
    if owner.chars().count() > 256 { json::digest(&owner) } else { owner }
}

fn ours(draft: &Draft) -> String {
    owner(draft.scene.settings, &draft.object.namespace, &draft.object.name)
}

/// Adds the owner tag to the body of a cluster-level write, if it has none and there is room.
pub fn claim(draft: &Draft, body: &mut Value) {
    // One place stays free for the tag that spends an approval.
    let room = json::entries(body.at("tags")).count() + 1 < MOST_TAGS || draft.target.live.is_none();
    if room && live::tag(Kind::Cluster, body, tag::OWNER).is_none() {
        live::set_tag(Kind::Cluster, body, tag::OWNER, &ours(draft));
    }
}

pub fn standing(draft: &mut Draft) -> Standing {
    let object = draft.object;
    let (live, us) = (draft.target.live, ours(draft));
    let tagged = live.and_then(|live| live::tag(Kind::Cluster, live, tag::OWNER));
    if tagged == Some(&us) {
        return Standing::Ours;
    }
    if draft.observes() {
        draft
            .plan
            .warnings
            .extend(tagged.map(|other| format!("the cluster is tagged for {other}; managing it needs approval")));
        return Standing::Ours;
    }
    let owns = |rival: &&super::Rival| tagged == Some(&owner(draft.scene.settings, &rival.namespace, &rival.name));
    if let Some(rival) = object.rivals.iter().find(owns).or(object.rivals.iter().find(|rival| rival.older)) {
        let (namespace, name) = (&rival.namespace, &rival.name);
        let remedy = "delete one of the two objects, or set management: Observe on it";
        draft.refuse(Reason::Conflict, format!("AksCluster {namespace}/{name} manages the same cluster; {remedy}"));
        return Standing::Refused;
    }
    let Some(live) = live else { return Standing::Ours };
    let path = format!("tags.{}", json::spelling(live.at("tags"), tag::OWNER));
    let owned_before =
        object.record.as_ref().is_some_and(|record| record.owned && record.seen == draft.plan.record.seen);
    match tagged {
        Some(other) => {
            let effect = Effect::in_place("the cluster is tagged for another owner, who then stops writing").gated();
            Standing::Claim(Difference::new(&path, other, us, effect))
        }
        None if object.spec.adopts() => Standing::Ours,
        None if owned_before => {
            Standing::Claim(Difference::new(&path, Value::Null, us, Effect::in_place("the owner tag was removed")))
        }
        None => {
            let message =
                "spec.origin: the cluster exists and this object did not create it; set origin: Adopt to manage it";
            draft.refuse(Reason::AlreadyExists, message);
            Standing::Refused
        }
    }
}

/// Notes in the record whether this very cluster has borne our tag.
pub fn remember(draft: &mut Draft, standing: &Standing) {
    let tagged = draft.target.live.and_then(|live| live::tag(Kind::Cluster, live, tag::OWNER));
    draft.plan.record.owned = match standing {
        Standing::Ours => tagged == Some(&ours(draft)),
        Standing::Claim(difference) => !difference.effect.needs_approval,
        Standing::Refused => false,
    };
    // A cluster that was never ours has not vanished on us when it goes.
    if matches!(standing, Standing::Refused) {
        draft.plan.record.seen = None;
    }
}
