//! `status`: what the operator last reported, for a fleet or for one cluster.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    kubernetes::{self, Resource},
    report,
    terminal::{self, BOLD, RED, YELLOW, paint, plain, table},
};
use crate::api::{Kind, State, Verdict};

#[derive(clap::Args)]
pub struct Args {
    /// An AksCluster, to show with its pools, plan and running step. Without it, a table of all.
    name: Option<String>,
    /// Show the clusters of every namespace.
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// Show only the AksClusters with these labels.
    #[arg(short = 'l', long, value_name = "LABELS", conflicts_with = "name")]
    selector: Option<String>,
    /// How it is printed.
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    kubernetes: kubernetes::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(args: &Args) -> Result<()> {
    let client = args.kubernetes.connect().await?;
    let namespace = Some(client.default_namespace()).filter(|_| !args.all_namespaces);
    let mut families = BTreeMap::<_, Vec<Resource>>::new();
    for resource in kubernetes::list_all(&client, namespace, args.selector.as_deref()).await? {
        if args.name.as_ref().is_none_or(|name| name == resource.cluster()) {
            families.entry((resource.key.namespace.clone(), resource.cluster().to_owned())).or_default().push(resource);
        }
    }
    // Members whose cluster is missing are shown too, unless a selector is why it is missing.
    let families: Vec<_> =
        families.into_values().filter(|family| args.selector.is_none() || cluster(family).is_some()).collect();
    let place = namespace.map_or("any namespace".into(), |namespace| format!("namespace {namespace}"));
    if let Some(name) = &args.name {
        ensure!(!families.is_empty(), "there is no AksCluster {name} in {place}");
    }
    match args.output {
        Format::Json => {
            let objects: Vec<_> = families.iter().flatten().map(to_json).collect();
            terminal::print_data(format!("{:#}\n", json!({"schemaVersion": 1, "objects": objects})).as_bytes())
        }
        Format::Text if families.is_empty() => terminal::print(&format!("No AksCluster in {place}.\n")),
        Format::Text if args.name.is_some() => terminal::print(&one(&families[0])),
        Format::Text => terminal::print(&fleet(&families)),
    }
}

fn to_json(resource: &Resource) -> Value {
    json!({
        "kind": resource.key.kind,
        "namespace": resource.key.namespace,
        "name": resource.key.name,
        "cluster": resource.cluster(),
        "state": resource.state().to_string(),
        "reason": resource.reason(),
        "message": resource.ready().map(|ready| &ready.message),
        "plan": resource.status.plan,
        "runningStep": resource.status.operation.as_ref().map(|operation| &operation.summary),
    })
}

fn cluster(family: &[Resource]) -> Option<&Resource> {
    family.first().filter(|first| first.key.kind == Kind::Cluster)
}

fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn verdict(resource: &Resource) -> Option<Verdict> {
    resource.status.plan.as_ref().map(|plan| plan.verdict)
}

fn fleet(families: &[Vec<Resource>]) -> String {
    let row = |family: &Vec<Resource>| {
        // Of equals the last is taken, and that should be the cluster.
        let worst = family.iter().rev().max_by_key(|resource| resource.state()).expect("a family has an object");
        let outputs = cluster(family).map(|cluster| &cluster.status.outputs);
        let pools: Vec<_> = family.iter().filter(|resource| resource.key.kind == Kind::Pool).collect();
        let ready = pools.iter().filter(|pool| pool.state() == State::Ready).count();
        vec![
            worst.key.namespace.clone(),
            worst.cluster().into(),
            worst.state().to_string(),
            worst.reason().into(),
            cell(outputs.and_then(|outputs| outputs.kubernetes_version.as_ref())),
            cell(outputs.and_then(|outputs| outputs.location.as_ref())),
            format!("{ready}/{}", pools.len()),
            pools.iter().filter_map(|pool| pool.status.outputs.count).sum::<i64>().to_string(),
            cell(family.iter().filter_map(verdict).max()),
        ]
    };
    let head = ["NAMESPACE", "NAME", "STATE", "REASON", "VERSION", "LOCATION", "POOLS", "NODES", "PLAN"];
    let stalled = families.iter().flatten().filter(|resource| resource.state() == State::Stalled);
    table(&head, families.iter().map(row)) + &section("Stalled", stalled.map(message))
}

fn one(family: &[Resource]) -> String {
    let row = |resource: &Resource| {
        let outputs = &resource.status.outputs;
        vec![
            resource.key.kind.to_string(),
            resource.key.name.clone(),
            resource.state().to_string(),
            resource.reason().into(),
            cell(outputs.kubernetes_version.as_ref()),
            cell(outputs.mode.as_ref()),
            cell(outputs.vm_size.as_ref()),
            cell(outputs.count),
            cell(verdict(resource)),
        ]
    };
    let facts = cluster(family).into_iter().flat_map(|cluster| {
        let outputs = &cluster.status.outputs;
        let unmanaged = Some(outputs.unmanaged_pools.join(", ")).filter(|pools| !pools.is_empty());
        let facts = [
            ("Id", outputs.id.clone()),
            ("Location", outputs.location.clone()),
            ("API server", outputs.fqdn.clone()),
            ("Power", outputs.power_state.clone()),
            ("Unmanaged pools", unmanaged),
        ];
        facts.into_iter().filter_map(|(label, value)| Some(format!("{label}: {}", plain(value?))))
    });
    let running = family.iter().filter_map(|resource| resource.status.operation.as_ref()).map(|operation| {
        let (summary, since, id) = (&operation.summary, operation.started_at.0, &operation.correlation_id);
        plain(format_args!("{summary} (since {since}, correlation id {id})"))
    });
    let mut writes: Vec<_> = family.iter().flat_map(|resource| &resource.status.writes).collect();
    writes.sort_by_key(|write| write.at.0);
    let last = writes[writes.len().saturating_sub(5)..].iter();
    let plans: Vec<_> = family.iter().filter_map(Resource::plan).collect();
    let plans = plans.chunks(1).map(report::describe).collect::<String>();
    [
        table(&["KIND", "NAME", "STATE", "REASON", "VERSION", "MODE", "SIZE", "NODES", "PLAN"], family.iter().map(row)),
        section("Azure", facts),
        section("Not ready", family.iter().filter(|resource| resource.state() != State::Ready).map(message)),
        section("Running", running),
        section("Plan", plans.lines().map(String::from)),
        section(
            "Last writes",
            last.map(|write| plain(format_args!("{} {}: {}", write.at.0, write.summary, write.result))),
        ),
    ]
    .concat()
}

fn message(resource: &Resource) -> String {
    let style = if resource.state() == State::Stalled { RED } else { YELLOW };
    let unseen = "no operator has reported on this spec yet; if that lasts, run `aks-operator doctor`";
    let message = resource.ready().map_or(unseen, |ready| &ready.message);
    format!("{} {}", paint(style, format_args!("{}:", resource.key)), plain(message))
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let lines: String = lines.map(|line| format!("  {line}\n")).collect();
    if lines.is_empty() { lines } else { format!("\n{}\n{lines}", paint(BOLD, title)) }
}
