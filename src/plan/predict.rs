//! What Azure will show after a step, closely enough to plan the step after it.

use serde_json::Value;

use super::{
    Family, Lookup, Method, Plan, Pool, Step, World,
    live::{self, POOLS},
    version::{self, Version},
};
use crate::{
    api::{Action, Kind, name_in},
    json::{self, Json},
};

const STATE: &str = "properties.provisioningState";

/// Lets every running operation succeed.
pub fn settle(plan: &Plan, family: &mut Family, world: &mut World) {
    remember(plan, family);
    for object in &mut family.objects {
        let marks = object.operation.take().map(|operation| operation.marks).unwrap_or_default();
        marks.iter().for_each(|(path, value)| object.record.get_or_insert_default().mark(path, value));
    }
    let settle = |body: &mut Value| {
        let state = live::state(body).to_owned();
        if live::is_busy(body) {
            succeed(body);
        }
        if let Some(code) =
            [("Starting", "Running"), ("Stopping", "Stopped")].iter().find(|(running, _)| *running == state)
        {
            body.set("properties.powerState.code", code.1);
        }
        state != "Deleting"
    };
    world.cluster.take_if(|cluster| !settle(cluster));
    edit_pools(world, |pools| pools.retain_mut(|pool| settle(&mut pool.body)));
    for (lookup, answer) in &mut world.answers {
        if let (Lookup::Child(..), Ok(child @ Value::Object(_))) = (lookup, answer)
            && !settle(child)
        {
            *child = Value::Null;
        }
    }
}

pub fn remember(plan: &Plan, family: &mut Family) {
    for (object, planned) in family.objects.iter_mut().zip(&plan.objects) {
        object.record = Some(planned.record.clone());
    }
}

/// Lets the step of the family's object `index` succeed.
pub fn apply(step: &Step, index: usize, family: &mut Family, world: &mut World) {
    let object = &mut family.objects[index];
    object.failure = None;
    step.marks.iter().for_each(|(path, value)| object.record.get_or_insert_default().mark(path, value));
    let name = name_in(&step.resource);
    match object.spec.kind {
        Kind::Cluster => {
            world.saved = step.saves.clone().or(world.saved.take()).filter(|_| step.method == Method::Delete);
            world.cluster = written(step, world.cluster.take());
            if step.action == Action::Create || step.body.as_ref().is_some_and(|body| body.has(POOLS)) {
                edit_pools(world, |pools| pools.iter_mut().for_each(|pool| succeed(&mut pool.body)));
            }
            for member in &mut family.objects[1..] {
                let spec = &mut member.spec;
                if step.action == Action::Create && spec.kind.is_child() {
                    world.answers.insert(Lookup::Child(spec.kind, spec.azure_name.clone()), Ok(Value::Null));
                }
                // How a started cluster's pools come back is not known, so that is not compared.
                if step.action == Action::Start {
                    super::body::unset(&mut spec.body, "properties", &["count", "powerState"]);
                }
            }
        }
        Kind::Pool => edit_pools(world, |pools| {
            let before = pools.iter().position(|pool| pool.name == name).map(|index| pools.remove(index).body);
            pools.extend(written(step, before).map(|body| Pool { name: name.into(), body }));
        }),
        kind => {
            let lookup = Lookup::Child(kind, name.into());
            let before = world.answers.remove(&lookup).and_then(Result::ok);
            world.answers.insert(lookup, Ok(written(step, before).unwrap_or_default()));
        }
    }
}

fn written(step: &Step, before: Option<Value>) -> Option<Value> {
    let mut after = before.unwrap_or_default();
    let sent = step.body.as_ref().unwrap_or(&Value::Null);
    match step.action {
        Action::Delete if step.method == Method::Delete => return None,
        Action::Start if step.method == Method::Post => after.set("properties.powerState.code", "Running"),
        Action::Stop if step.method == Method::Post => after.set("properties.powerState.code", "Stopped"),
        Action::ResetServicePrincipal if step.method == Method::Post => {
            after.set("properties.servicePrincipalProfile", sent.clone())
        }
        _ => {
            json::entries(sent)
                .filter(|(key, _)| *key != "properties")
                .for_each(|(key, value)| after.set(key, value.clone()));
            let properties = json::object(json::object(&mut after).entry("properties").or_insert(Value::Null));
            properties.extend(json::entries(sent.at("properties")).map(|(key, value)| (key.clone(), value.clone())));
            properties.remove("virtualMachineNodesStatus");
        }
    }
    succeed(&mut after);
    Some(after)
}

fn succeed(body: &mut Value) {
    body.set(STATE, "Succeeded");
    for (asked, running) in version::PATHS {
        if let Some(asked) =
            Version::of(body, asked).filter(|asked| Version::of(body, running).is_none_or(|at| asked.is_above(at)))
        {
            body.set(running, asked.to_string());
        }
    }
}

fn edit_pools(world: &mut World, edit: impl FnOnce(&mut Vec<Pool>)) {
    if let Some(cluster) = &mut world.cluster {
        let mut pools = live::pools(cluster);
        edit(&mut pools);
        cluster.set(POOLS, pools.iter().map(Pool::profile).collect::<Value>());
    }
}
