//! The controls under `/_sim`, for scripts and people. They need no token.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::json::{Json, merge_patch};
use super::wire::{Answer, Call, Refusal, Reply};
use super::world::World;

pub fn handle(world: &mut World, control: &str, call: Call) -> Reply {
    let answer = match call.method.as_str() {
        "GET" => read(world, control, &call),
        "POST" => change(world, control, &call),
        _ => Err(Refusal::no_route(&call)),
    };
    answer.unwrap_or_else(Reply::from)
}

fn read(world: &World, control: &str, call: &Call) -> Answer {
    Ok(match control {
        "clusters" => Reply::ok(&world.clusters.values().map(|cluster| &cluster.body).collect::<Vec<_>>()),
        "requests" => Reply::ok(&world.requests),
        "tokens" => Reply::ok(&world.entra.requests),
        "events" => Reply::ok(&world.events),
        "violations" => Reply::ok(&world.violations),
        "config" => Reply::ok(&world.config),
        _ => return Err(Refusal::no_route(call)),
    })
}

fn change(world: &mut World, control: &str, call: &Call) -> Answer {
    let (body, id) = (&call.body, call.body.text("id"));
    match control {
        "clusters" => return Ok(Reply::empty(201).json(&json!({"id": world.load(body.clone())?}))),
        "edit" => world.edit(id, &body["patch"])?,
        "autoscale" => world.autoscale(id, parse(&body["count"])?)?,
        "operations" => world.outside_operation(id, body["state"].as_str().unwrap_or("Updating"))?,
        "delete" => world.outside_delete(id)?,
        "hold" => world.faults.holds.push(body.text("url").into()),
        "release" => world.faults.holds.clear(),
        "faults" => world.faults.requests.push(parse(body)?),
        "failures" => world.faults.failures.push(parse(body)?),
        "clear-faults" => world.clear_faults(),
        "clear-requests" => world.requests.clear(),
        "config" => {
            let mut config = json!(world.config);
            merge_patch(&mut config, body);
            world.config = parse(&config)?;
        }
        _ => return Err(Refusal::no_route(call)),
    }
    Ok(Reply::empty(204))
}

fn parse<T: DeserializeOwned>(body: &Value) -> Answer<T> {
    T::deserialize(body).map_err(|error| Refusal::bad_request(error.to_string()))
}
