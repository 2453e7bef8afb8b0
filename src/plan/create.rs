//! Making a cluster or a pool that does not exist.

use serde_json::Value;

use super::{
    Object, Pool, Step, body,
    draft::{Draft, Scene},
    live::{self, CLIENT_ID, POOLS},
    moot, ownership, preflight, validate,
    version::Version,
};
use crate::{
    api::{Action, Kind, Reason, SERVICE_PRINCIPAL},
    catalog::Effect,
    json::{self, Json},
};

pub fn cluster(draft: &mut Draft) -> Option<Step> {
    if draft.plan.record.seen.is_some() {
        draft.note_creation(Effect::in_place("the cluster was there and has vanished; a new one starts empty").gated());
    } else if draft.object.spec.adopts() {
        let id = &draft.target.id;
        draft.refuse(
            Reason::NotFound,
            format!("spec.origin: there is no cluster {id} to adopt; check the name, or set origin: Create"),
        );
        return None;
    } else {
        draft.note_creation(Effect::in_place("the cluster does not exist yet"));
    }
    if !draft.declared.has("location") {
        draft.invalid("spec.location: a new cluster needs a region, such as westeurope");
    }
    let version = Version::of(&draft.declared, "properties.kubernetesVersion");
    let declared = valid_pools(draft.scene);
    // Pools get the control plane's version at creation, so one that asks for another is added afterwards.
    let pools: Vec<_> = declared
        .filter(|pool| {
            pool.is_system()
                || Version::of(&pool.body, "properties.orchestratorVersion").is_none_or(|own| Some(own) == version)
        })
        .collect();
    let mut body = body::strip(Kind::Cluster, Value::clone(&draft.declared));
    if !pools.iter().any(Pool::is_system) && !has_hosted_system_pool(&body) {
        refuse_without_system_pool(draft);
    }
    if !pools.is_empty() {
        body.set(POOLS, profiles(pools));
    }
    if !crate::catalog::has_managed_identity(&body) && !draft.declared.has(CLIENT_ID) {
        draft.invalid("spec.identity: a new cluster needs one, such as {type: SystemAssigned}, or a service principal");
    }
    if body.has("location") {
        preflight::version(draft, &body);
    }
    Some(cluster_step(draft, body, draft.declared.at(CLIENT_ID).clone()))
}

/// A System pool that is missing may be about to be applied. One that is Invalid needs a person.
fn refuse_without_system_pool(draft: &mut Draft) {
    let scene = draft.scene;
    let lack = format!("a new cluster needs a valid AksNodePool with clusterRef {} and mode System", draft.object.name);
    match scene.applied_pools().find(|object| valid_pool(scene, object).is_none()) {
        Some(object) => draft.refuse(Reason::Blocked, format!("{lack}; AksNodePool {} is Invalid", object.name)),
        None => draft.refuse(Reason::Waiting, lack),
    }
}

/// The PUT that makes the cluster `body`, with our tag and the spec's secrets.
pub fn cluster_step(draft: &mut Draft, mut body: Value, client_id: Value) -> Step {
    let secrets = &draft.object.spec.secrets;
    let signs_in = client_id.is_string() && !client_id.is("", "msi") && !crate::catalog::has_managed_identity(&body);
    if signs_in {
        body.set(CLIENT_ID, client_id);
        if !secrets.contains_key(SERVICE_PRINCIPAL) {
            draft.invalid(format!(
                "spec.{SERVICE_PRINCIPAL}: creating the cluster needs the service principal's secret"
            ));
        }
    }
    ownership::claim(draft, &mut body);
    let used: Vec<_> = secrets.values().filter(|secret| body.has(secret.parent)).collect();
    let absent = draft.scene.target(Kind::Cluster, draft.name(), None);
    absent.put(Action::Create, format!("create cluster {}", draft.name()), body).changing("id").with_secrets(used)
}

pub fn has_hosted_system_pool(cluster: &Value) -> bool {
    match cluster.at("properties.hostedSystemProfile.enabled").as_bool() {
        Some(enabled) => enabled,
        None => cluster.is("sku.name", "Automatic"),
    }
}

/// New pools as their objects declare them, less those whose own plans will call them Invalid.
pub fn valid_pools(scene: &Scene) -> impl Iterator<Item = Pool> {
    scene.applied_pools().filter_map(|object| valid_pool(scene, object))
}

fn valid_pool(scene: &Scene, object: &Object) -> Option<Pool> {
    let declared = scene.declared(object);
    let pool = Pool { name: object.spec.azure_name.clone(), body: pool_body(declared.body.clone()) };
    (declared.errors.is_empty() && validate::pool_errors(&pool.name, &pool.body).is_empty()).then_some(pool)
}

/// `body` as the request for a new pool.
pub fn pool_body(body: Value) -> Value {
    let mut body = body::strip(Kind::Pool, body);
    body.unset("properties.powerState");
    if !live::is_spot(&body) {
        body::unset(&mut body, "properties", &["scaleSetEvictionPolicy", "spotMaxPrice"]);
    }
    if live::autoscales(&body) {
        let bound = |path| body.count(&format!("properties.{path}"));
        let count = bound("count").max(bound("minCount")).min(bound("maxCount"));
        body.set("properties.count", count);
    }
    // AKS adds its own label and taint to a Spot pool.
    if let Some(labels) = body.at_mut("properties.nodeLabels") {
        json::object(labels).retain(|key, _| !moot::is_reserved_entry(key));
    }
    if let Some(Value::Array(taints)) = body.at_mut("properties.nodeTaints") {
        taints.retain(|taint| !taint.as_str().is_some_and(moot::is_reserved_entry));
    }
    body
}

/// Pools as `agentPoolProfiles` in a write. The first must be a System pool.
pub fn profiles(pools: impl IntoIterator<Item = Pool>) -> Value {
    let mut pools: Vec<_> = pools.into_iter().collect();
    pools.sort_by_key(|pool| !pool.is_system());
    pools.into_iter().map(|pool| Pool { body: body::strip(Kind::Pool, pool.body), ..pool }.profile()).collect()
}
