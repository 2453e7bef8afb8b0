//! Holds the simulator to recorded Azure traffic: each recorded write is sent to it, from the recorded state.
//!
//! `cargo test --test replay -- --nocapture` prints the figures. `AKS_TRANSITIONS` names another folder of recordings.

mod compare;
mod rules;

use std::path::PathBuf;
use std::time::Duration;

use aks_e2e::harness::{skip, text};
use aks_e2e::sim::{self, Config, Offer, Sim};
use serde_json::{Value, json};

use crate::compare::Tally;

/// Earlier recordings show an Azure with other defaults, so they are reported and not judged.
const JUDGED_FROM: &str = "2025";
/// Azure ignored a change to this field once, and then took the same request from the same state.
const AZURE_WAVERED: (&str, usize) = ("/properties/addonProfiles/omsagent/config/enableRetinaNetworkFlags", 1);
const ASYNC_HEADERS: [&str; 2] = ["azure-asyncoperation", "location"];

#[tokio::test]
async fn the_simulator_answers_as_azure_did() {
    let own = std::env::var_os("AKS_TRANSITIONS").map(PathBuf::from);
    let Some(dir) = own.or_else(|| Some(sim::corpus_dir()?.join("transitions"))) else {
        return skip("there is no corpus of recordings");
    };
    let (mut recent, mut older) = (Tally::default(), Tally::default());
    for entry in std::fs::read_dir(dir).unwrap() {
        let path = entry.unwrap().path();
        let recording: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let tally = if text(&recording["source"]["recorded"]) >= JUDGED_FROM { &mut recent } else { &mut older };
        replay(&path.file_stem().unwrap().to_string_lossy(), &recording, tally).await;
    }
    println!("Recorded before {JUDGED_FROM}\n{older}\nRecorded since {JUDGED_FROM}\n{recent}");
    assert!(recent.requested.all > 0, "no recording was judged");
    assert_eq!(recent.answers.missed(), [], "statuses or headers differ");
    let unexplained: Vec<_> = recent.requested.missed().into_iter().filter(|miss| *miss != AZURE_WAVERED).collect();
    assert_eq!(unexplained, [], "fields that a request set differ");
    assert!(recent.returned.percent() >= 95.0, "too few of Azure's fields are returned");
}

async fn replay(name: &str, recording: &Value, tally: &mut Tally) {
    let (request, real) = (&recording["request"], &recording["response"]);
    let url = url::Url::parse(text(&request["url"])).unwrap();
    let query = url.query().unwrap();
    let id = match text(&request["method"]) {
        "POST" => url.path().rsplit_once('/').unwrap().0,
        _ => url.path(),
    };
    // Recordings span years, so no version is out of support and no preview is retired.
    let offer = Offer {
        oldest_minor: 0,
        oldest_community_minor: 0,
        oldest_preview_api_version: String::new(),
        ..Offer::default()
    };
    let sim = Sim::start(Config { offer, operation_time: Duration::from_secs(3600), ..Config::default() });
    let sim = sim.await.unwrap();
    arrange(&sim, id, recording);

    let http = sim.http();
    let mut call =
        http.request(text(&request["method"]).parse().unwrap(), format!("{}{}?{query}", sim.url(), url.path()));
    if !request["body"].is_null() {
        call = call.json(&request["body"]);
    }
    let response = call.send().await.unwrap();
    let status = response.status();
    let headers = ASYNC_HEADERS.map(|header| response.headers().contains_key(header));
    let body: Value = response.json().await.unwrap_or_default();
    let real_headers = ASYNC_HEADERS.map(|header| real["headers"][header].is_string());
    let agrees = real["status"] == status.as_u16() && headers == real_headers;
    tally.answers.note(agrees, &format!("{} {}", recording["resource"], recording["operation"]), || {
        format!("{name}: {status} {headers:?} {}, not {} {real_headers:?}", body["message"], real["status"])
    });

    sim.finish_running();
    if !recording["after"].is_null() {
        let settled = http.get(format!("{}{id}?{query}", sim.url())).send().await.unwrap().json().await.unwrap();
        tally.add_bodies(name, &request["body"], &recording["after"], &settled);
    }
}

/// Sets up what was there before the request. It never looks at what Azure made of the request.
fn arrange(sim: &Sim, id: &str, recording: &Value) {
    let (before, operation) = (&recording["before"], text(&recording["operation"]));
    let segments: Vec<_> = id.split('/').collect();
    let (cluster_id, name) = (segments[..9].join("/"), segments[segments.len() - 1]);
    let asked = &recording["request"]["body"]["properties"]["orchestratorVersion"];
    match (text(&recording["resource"]), operation) {
        ("cluster", "create") => {}
        ("cluster", _) if !before.is_null() => drop(sim.load_cluster(before.clone()).unwrap()),
        ("cluster", _) => drop(sim.create_cluster(id, json!({})).unwrap()),
        // A recording does not hold the cluster around a pool or child, so it gets a bare one.
        (resource, _) => {
            let versions = [asked, &before["properties"]["currentOrchestratorVersion"]].map(text);
            let version = versions.into_iter().find(|version| !version.is_empty()).unwrap_or("1.34");
            let mut pools = vec![json!({"name": "first", "mode": "System"})];
            if resource == "pool" && operation != "create" {
                pools.push(before["properties"].clone());
                pools[1]["name"] = name.into();
            }
            let properties = json!({"kubernetesVersion": version, "agentPoolProfiles": pools});
            sim.load_cluster(json!({"id": cluster_id, "properties": properties})).unwrap();
            if resource != "pool" && !before.is_null() {
                sim.put(id, before.clone()).unwrap();
            }
        }
    }
    match operation {
        "start" => sim.edit(id, json!({"properties": {"powerState": {"code": "Stopped"}}})),
        "abort" if before.is_null() => sim.begin_outside_operation(id, "Updating").unwrap(),
        _ => {}
    }
}
