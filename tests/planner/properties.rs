//! Rules that hold for any manifest and any body, tried with seeded random ones made from the whole catalog.

use std::collections::{BTreeMap, BTreeSet};

use aks_operator::{
    api::{Action, Impact, Kind, Verdict},
    catalog::{self, Compare, Field, Node, Rule, Type},
    json::{self, Json},
    plan::{self, Lookup, Method, Settings},
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::fixture::*;

/// Rounds for each row of the catalog. `PLANNER_ROUNDS` asks for a longer run.
fn rounds() -> u64 {
    std::env::var("PLANNER_ROUNDS").map_or(2, |rounds| rounds.parse().unwrap())
}

/// The rows that a manifest may set, lists counting as one.
fn rows(kind: Kind) -> Vec<&'static Field> {
    let declarable =
        |field: &&Field| !matches!(field.rule, Rule::ReadOnly | Rule::Secret) && !field.path.contains("[]");
    catalog::fields(kind).filter(declarable).collect()
}

fn each_row(mut check: impl FnMut(&'static Field, &mut Rng)) {
    for (index, field) in Kind::ALL.iter().flat_map(|kind| rows(*kind)).enumerate() {
        (0..rounds()).for_each(|round| check(field, &mut Rng::with_seed(round << 16 | index as u64)));
    }
}

fn name(kind: Kind) -> &'static str {
    if kind == Kind::Cluster { CLUSTER } else { "work" }
}

fn node(field: &Field) -> &'static Node {
    field.path.split('.').fold(catalog::root(field.kind), |node, key| node.child(key).unwrap())
}

fn sample(field: &Field, of: &Type, node: &Node, rng: &mut Rng) -> Value {
    let n = rng.u8(1..4);
    match of {
        Type::Boolean => rng.bool().into(),
        Type::Integer => rng.u8(1..9).into(),
        Type::Number => (f64::from(n) / 8.0).into(),
        Type::Enum(values) => (*rng.choice(values).unwrap()).into(),
        Type::String => match field.compare {
            Compare::Version => format!("1.3{}", n),
            Compare::Cidr | Compare::Ordered => format!("10.0.0.0/1{n}"),
            Compare::Time => format!("2027-0{n}-01T00:00:00Z"),
            Compare::Taints => format!("key{n}=value:{}", ["NoSchedule", "NoExecute"][rng.usize(..2)]),
            Compare::Ssh => format!("ssh-rsa KEY{n}"),
            _ if field.path.ends_with("availabilityZones") => n.to_string(),
            _ => format!("word{n}"),
        }
        .into(),
        Type::List(item) => {
            let mut items: Vec<_> = (0..rng.usize(..3)).map(|_| sample(field, item, node, rng)).collect();
            let keys = if let Compare::Keyed(keys) = &field.compare { keys.as_slice() } else { &[""] };
            items.dedup_by_key(|item| item.at(keys[0]).clone());
            items.into()
        }
        Type::Map(value) => (0..n).map(|_| (format!("key.{}", rng.u8(..4)), sample(field, value, node, rng))).collect(),
        Type::Object | Type::Any => node.item.as_deref().map_or(json!({}), |item| members(item, rng)),
    }
}

fn members(node: &Node, rng: &mut Rng) -> Value {
    let member = |(key, node): (&str, &Node)| match node.field {
        Some(field) => (key.to_owned(), sample(field, &field.value_type, node, rng)),
        None => (key.to_owned(), members(node, rng)),
    };
    node.declarable().map(member).collect()
}

fn fill(body: &mut Value, field: &Field, rng: &mut Rng) {
    body.set(&field.path.replace('*', "entry"), sample(field, &field.value_type, node(field), rng));
}

/// A live resource with a random part of the catalog and some unknown fields, and a spec of `field` and a few more.
fn situation(field: &Field, rng: &mut Rng) -> Fixture {
    let (kind, mut f) = (field.kind, Fixture::new());
    if kind.is_child() {
        f.forget("work");
    }
    let (mut live, mut declared) = (f.load(kind, name(kind)).unwrap_or(json!({})), json!({}));
    let (rows, parent) = (rows(kind), field.path.rsplit_once('.').map_or("properties", |(parent, _)| parent));
    let near = |other: &Field| parent != "properties" && other.path.starts_with(parent);
    for other in rows.iter().filter(|other| other.rule != Rule::Version) {
        if rng.u8(..10) < if near(other) || other.path == field.path { 6 } else { 1 } {
            let owner = live.at("tags.aks-operator-owner").clone();
            fill(&mut live, other, rng);
            owner.as_str().into_iter().for_each(|owner| live.set("tags.aks-operator-owner", owner));
        }
    }
    live.set("properties.future", json!({"list": [{"id": 1}], "eTag": "not Azure's own"}));
    if !parent.contains('*') && parent != "properties" {
        live.set(&format!("{parent}.future"), 1);
    }
    (0..rng.usize(..3)).for_each(|_| fill(&mut declared, rows[rng.usize(..rows.len())], rng));
    fill(&mut declared, field, rng);
    f.store(kind, name(kind), Some(live)).declare(kind, name(kind), declared);
    f
}

fn context(f: &Fixture, kind: Kind) -> String {
    let spec = &f.objects.iter().find(|object| object.name == name(kind)).unwrap().spec;
    format!("declared {}\nlive {}", spec.body, f.load(kind, name(kind)).unwrap_or_default())
}

#[test]
fn applying_a_plan_leaves_no_change_and_takes_the_steps_and_the_impact_that_it_showed() {
    let mut verdicts = BTreeMap::<Verdict, usize>::new();
    each_row(|field, rng| {
        let (mut f, name) = (situation(field, rng), name(field.kind));
        let context = context(&f, field.kind);
        let mut plan = f.of(name);
        *verdicts.entry(plan.verdict).or_default() += 1;
        if matches!(plan.verdict, Verdict::Invalid | Verdict::NeedsApproval | Verdict::NoChange) {
            assert!(plan.next.is_none() && plan.steps.is_empty(), "{context}");
            if plan.verdict != Verdict::NeedsApproval {
                return;
            }
            f.approve(name);
            plan = f.of(name);
        }
        let foreseen = f.steps();
        assert_eq!(f.settle(), foreseen, "{context}");
        assert_eq!(f.verdict(), Verdict::NoChange, "{context}\n{:#?}", f.of(name));
        let worst = plan.changes.iter().map(|change| change.effect.impact).max().unwrap();
        for step in &f.sent {
            assert!(step.impact <= worst && (!step.rolls || worst > Impact::InPlace), "{context}\n{step:#?}");
            assert!(step.method != Method::Delete || plan.approval_token.is_some(), "{context}");
        }
    });
    println!("verdicts: {verdicts:?}");
    assert!(verdicts.len() == 5 && verdicts[&Verdict::InPlace] > verdicts[&Verdict::Invalid], "{verdicts:?}");
}

/// The paths at which two bodies differ, down to a list or a single value.
fn differing(a: &Value, b: &Value, path: &str, found: &mut Vec<String>) {
    if a.is_object() || b.is_object() {
        let keys: BTreeSet<_> = json::entries(a).chain(json::entries(b)).map(|(key, _)| key).collect();
        keys.into_iter()
            .for_each(|key| differing(&a[key], &b[key], format!("{path}.{key}").trim_start_matches('.'), found));
    } else if a != b {
        found.push(path.into());
    }
}

/// A value that a write may leave out or switch off, and the change that allows it; none if Azure never takes it.
const GIVES_WAY: &[(&str, &str)] = &[
    ("properties.servicePrincipalProfile", ""),
    ("properties.minCount", ""),
    ("properties.maxCount", ""),
    ("properties.networkProfile.loadBalancerProfile.managedOutboundIPs", ""),
    ("properties.networkProfile.loadBalancerProfile.outboundIPPrefixes", ""),
    ("properties.networkProfile.loadBalancerProfile.outboundIPs", ""),
    ("properties.networkProfile.loadBalancerProfile", "properties.networkProfile.outboundType"),
    ("properties.networkProfile.natGatewayProfile", "properties.networkProfile.outboundType"),
    ("properties.networkProfile.advancedNetworking", "properties.networkProfile.advancedNetworking.enabled"),
    ("properties.virtualMachinesProfile.scale", "properties.virtualMachinesProfile.scale"),
    ("properties.maintenanceWindow.schedule", "properties.maintenanceWindow.schedule"),
    ("properties.maintenanceWindow", "properties.timeInWeek"),
    ("properties.timeInWeek", "properties.maintenanceWindow"),
    ("properties.identityProfile", "properties.identityProfile"),
    ("properties.securityProfile.azureKeyVaultKms", "properties.securityProfile.azureKeyVaultKms.enabled"),
    (
        "properties.securityProfile.defender.logAnalyticsWorkspaceResourceId",
        "properties.securityProfile.defender.securityMonitoring",
    ),
    ("properties.apiServerAccessProfile", "properties.apiServerAccessProfile.enablePrivateCluster"),
    ("properties.windowsProfile.gmsaProfile", "properties.windowsProfile.gmsaProfile.enabled"),
    ("properties.aadProfile", "properties.aadProfile.managed"),
    ("properties.creationData", "properties.orchestratorVersion"),
    ("properties.version", "properties.autoUpgradeMinorVersion"),
];

#[test]
fn a_body_differs_from_the_live_one_only_on_planned_and_stripped_paths() {
    let mut bodies = 0;
    each_row(|field, rng| {
        let (kind, f) = (field.kind, situation(field, rng));
        let Some(step) =
            f.of(name(kind)).next.filter(|step| matches!(step.action, Action::Update | Action::Tag | Action::Upgrade))
        else {
            return;
        };
        let (live, mut body) = (f.load(kind, name(kind)).unwrap(), step.body.unwrap());
        if step.method == Method::Patch {
            let patch = std::mem::replace(&mut body, live.clone());
            let (part, at) = if kind == Kind::Cluster { (&patch, "") } else { (&patch["properties"], "properties.") };
            json::entries(part).for_each(|(key, value)| body.set(&format!("{at}{key}"), value.clone()));
        }
        let planned = |above: &str| step.fields.iter().any(|field| json::is_under(field, above));
        let mut found = Vec::new();
        differing(&live, &body, "", &mut found);
        for path in found {
            let unwritable =
                |row: &Field| matches!(row.rule, Rule::ReadOnly | Rule::Retired) && json::is_under(&path, row.path);
            let gives_way =
                |(above, change): &(&str, &str)| json::is_under(&path, above) && (change.is_empty() || planned(change));
            let allowed = step.fields.iter().any(|field| json::is_under(&path, field))
                || path == "tags.aks-operator-reimage"
                || json::is_blank(body.at(&path))
                    && (catalog::fields(kind).any(unwritable) || GIVES_WAY.iter().any(gives_way));
            assert!(allowed, "{path} was not planned\n{}\nsent {body}", context(&f, kind));
        }
        bodies += 1;
    });
    println!("{bodies} bodies");
    assert!(bodies > 100 * rounds());
}

/// `value` as Azure might return it: in other letter case and order, wherever the catalog says that they do not count.
fn respell(value: &Value, node: &Node, rng: &mut Rng) -> Value {
    let compare = node.field.map(|field| &field.compare);
    let shout = |text: &str, rng: &mut Rng| {
        text.chars().map(|c| if rng.bool() { c.to_ascii_uppercase() } else { c }).collect::<String>()
    };
    match value {
        Value::String(text)
            if matches!(compare, Some(Compare::Fold | Compare::Location | Compare::Sku | Compare::Proxy)) =>
        {
            shout(text, rng).into()
        }
        Value::Array(items) => {
            let mut items: Vec<_> =
                items.iter().map(|item| respell(item, node.item.as_deref().unwrap_or(node), rng)).collect();
            if compare != Some(&Compare::Ordered) {
                items.reverse();
            }
            items.into()
        }
        Value::Object(map) => {
            let any_case =
                node.any_key.is_some() || matches!(compare, Some(Compare::Tags | Compare::Config | Compare::Ids));
            let entry = |(key, value): (&String, &Value)| {
                let value = node.child(key).map_or_else(|| value.clone(), |child| respell(value, child, rng));
                (if any_case { shout(key, rng) } else { key.clone() }, value)
            };
            map.iter().map(entry).collect()
        }
        other => other.clone(),
    }
}

#[test]
fn letter_case_and_order_never_matter_where_the_catalog_says_so() {
    let mut respelled = 0;
    each_row(|field, rng| {
        let (kind, name, mut f) = (field.kind, name(field.kind), situation(field, rng));
        let judge = |f: &Fixture| {
            let plan = f.of(name);
            let changes: BTreeSet<_> =
                plan.changes.iter().map(|change| (change.path.to_lowercase(), change.effect.impact)).collect();
            (plan.verdict, changes)
        };
        // Once as it differs, and once with the declared values in place.
        for _ in 0..2 {
            let (expected, mut live) = (judge(&f), f.load(kind, name).unwrap());
            let other = respell(&live, catalog::root(kind), rng);
            respelled += u64::from(other != live);
            assert_eq!(judge(f.store(kind, name, Some(other))), expected, "{}", context(&f, kind));
            json::merge(&mut live, &f.object(name).spec.body);
            f.store(kind, name, Some(live));
        }
    });
    println!("{respelled} respelled bodies");
    assert!(respelled > 400 * rounds());
}

fn junk(rng: &mut Rng, depth: u8) -> Value {
    let words =
        ["", "é", "Failed", "Deleting", "Stopped", "System", "VirtualMachines", "1.999", "1.0.0", "*", "a.b", "://@"];
    match rng.u8(..if depth == 0 { 6 } else { 8 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.choice([json!(0), json!(-1), json!(u64::MAX), json!(i64::MIN), json!(0.5)]).unwrap(),
        3..6 => rng.choice(words).unwrap().into(),
        6 => (0..rng.usize(..3)).map(|_| junk(rng, depth - 1)).collect(),
        _ => (0..rng.usize(..3))
            .map(|_| (rng.choice(["name", "count", "size", "enabled", ""]).unwrap(), junk(rng, depth - 1)))
            .collect(),
    }
}

fn corrupt(value: &mut Value, one_in: u8, rng: &mut Rng) {
    match value {
        _ if rng.u8(..one_in) == 0 => *value = junk(rng, 2),
        Value::Object(map) => map.values_mut().for_each(|value| corrupt(value, one_in, rng)),
        Value::Array(items) => items.iter_mut().for_each(|value| corrupt(value, one_in, rng)),
        _ => {}
    }
}

#[test]
fn arbitrary_json_from_azure_or_a_manifest_never_panics_and_never_deletes() {
    let mut plans = 0;
    each_row(|field, rng| {
        let (kind, mut f) = (field.kind, situation(field, rng));
        f.world.answers.insert(Lookup::Upgrades, Ok(upgrades("1.32.4", &["1.33.4"])));
        f.world.answers.insert(Lookup::Versions("westeurope".into()), Ok(versions(0)));
        f.world.answers.insert(Lookup::Quota("westeurope".into()), Ok(quota(8)));
        let one_in = rng.u8(3..30);
        let answers = f.world.answers.values_mut().flatten();
        answers.chain(&mut f.world.cluster).for_each(|body| corrupt(body, one_in, rng));
        if rng.u8(..4) == 0 {
            corrupt(&mut f.object(name(kind)).spec.body, 4, rng);
        }
        f.amend(CLUSTER, json!({"origin": "Adopt"}));
        for approved in [false, true] {
            let mut plan = plan::plan(&f.family(), &f.world, &Settings::default());
            let steps: Vec<_> = plan.objects.iter().flat_map(|object| &object.steps).collect();
            assert!(approved || steps.iter().all(|step| step.method != Method::Delete), "{plan:#?}");
            assert!(steps.len() < 40, "{}\n{:#?}", f.azure(), steps.last());
            plans += 1;
            f.world.answers.extend(plan.lookups().into_iter().map(|lookup| (lookup, Ok(junk(rng, 2)))));
            for (object, planned) in f.objects.iter_mut().zip(&mut plan.objects) {
                object.approval = planned.approval_token.take();
            }
        }
    });
    println!("{plans} plans");
}
