//! The catalog against itself, against Microsoft's schema, and against the research that it was built from.

use std::{collections::BTreeMap, fs};

use aks_operator::{
    api::{Kind, Reason, Verdict},
    catalog::{self, Absent, Field, Rule, Type},
    json::{self, Json},
};
use serde_json::{Value, json};

use crate::{fixture::*, properties, research};

/// Rows that the schema of 2026-05-01 lacks, by the start of their paths.
const NEWER: &[&str] = &[
    "properties.enableFIPS",
    "properties.networkProfile.natGatewayProfile.sku",
    "properties.networkProfile.natGatewayProfile.managedOutboundIPProfile.countIPv6",
    "properties.networkProfile.natGatewayProfile.outboundIPPrefixes",
    "properties.networkProfile.natGatewayProfile.outboundIPs",
    "properties.securityProfile.kubernetesResourceObjectEncryptionProfile",
    "properties.azureMonitorProfile.containerInsights",
    "properties.azureMonitorProfile.appMonitoring.openTelemetryMetrics",
    "properties.azureMonitorProfile.appMonitoring.openTelemetryLogsAndTraces",
    "properties.gpuProfile.nvidia",
    "properties.networkProfile.dranet",
];

fn is_sent(field: &&Field) -> bool {
    !matches!(field.rule, Rule::ReadOnly | Rule::Retired)
}

fn find(kind: Kind, path: &str) -> Option<&'static Field> {
    catalog::fields(kind).find(|field| field.path == path)
}

#[test]
fn every_row_is_whole_and_there_only_once() {
    for field in Kind::ALL.iter().flat_map(|kind| catalog::fields(*kind)) {
        let path = field.path;
        assert!(std::ptr::eq(find(field.kind, path).unwrap(), field), "{path} is there twice");
        assert!(field.description.ends_with('.'), "{path}");
        assert_eq!(field.value_type == Type::Any, field.rule == Rule::ReadOnly, "{path}");
        if let Absent::Is(default) = &field.absent {
            let fits = match &field.value_type {
                Type::Enum(values) => values.iter().any(|value| default == value),
                Type::String => default.is_string(),
                Type::Boolean => default.is_boolean(),
                Type::List(_) => default.is_array(),
                _ => default.is_number(),
            };
            assert!(fits, "{path}: {default}");
        }
        // The diff judges a list as a whole, so an item's own rule would never be asked.
        if let Some((list, _)) = path.split_once("[]").filter(|_| is_sent(&field)) {
            assert_eq!(find(field.kind, list).unwrap().rule, field.rule, "{path}");
        }
    }
}

/// Bicep's types: a list in which types refer to each other by index.
struct Schema(Value);

impl Schema {
    fn follow(&self, reference: &Value) -> &Value {
        &self.0[reference["$ref"].as_str().unwrap()[2..].parse::<usize>().unwrap()]
    }

    fn body(&self, kind: Kind) -> Option<&Value> {
        let is_kind = |of: &&Value| {
            let collection = kind.collection().rsplit('/').next().unwrap();
            of["$type"] == "ResourceType" && of["name"].as_str().unwrap().contains(&format!("/{collection}@"))
        };
        self.0.items("").iter().find(is_kind).map(|resource| self.follow(&resource["body"]))
    }

    /// Every path below `of`, with its type and whether it can be written.
    fn paths<'a>(&'a self, of: &'a Value, path: &str, found: &mut BTreeMap<String, (&'a Value, bool)>) {
        let any_key = of.get("additionalProperties").map(|value| ("*", value, true));
        let members = json::entries(&of["properties"])
            .map(|(key, member)| (key.as_str(), &member["type"], member["flags"].as_u64().unwrap() & 2 == 0));
        for (key, reference, writable) in members.chain(any_key) {
            let (path, member) = (format!("{path}.{key}").trim_start_matches('.').to_owned(), self.follow(reference));
            found.insert(path.clone(), (member, writable));
            match member.get("itemType") {
                _ if !writable => {}
                Some(item) => self.paths(self.follow(item), &format!("{path}[]"), found),
                None => self.paths(member, &path, found),
            }
        }
    }

    fn fits(&self, ours: &Type, theirs: &Value) -> bool {
        match (ours, theirs["$type"].as_str().unwrap()) {
            (Type::String, "StringType" | "AnyType")
            | (Type::Boolean, "BooleanType")
            | (Type::Object, "ObjectType") => true,
            // Bicep has no fractions.
            (Type::Integer | Type::Number, "IntegerType") => true,
            (Type::List(item), "ArrayType") => self.fits(item, self.follow(&theirs["itemType"])),
            (Type::Map(value), "ObjectType") => self.fits(value, self.follow(&theirs["additionalProperties"])),
            (Type::Enum(values), "UnionType") => {
                let mut listed = theirs.items("elements").iter().filter_map(|value| self.follow(value).text("value"));
                listed.all(|value| values.contains(&value))
            }
            _ => false,
        }
    }
}

#[test]
fn paths_and_types_are_those_of_microsofts_schema() {
    let Some(file) = research::find("corpus/schema/bicep-types-2026-05-01.json") else {
        return;
    };
    let schema = Schema(serde_json::from_slice(&fs::read(file).unwrap()).unwrap());
    let (mut faults, mut newer, mut checked) = (Vec::new(), Vec::new(), 0);
    // Extensions belong to another resource provider, which this schema does not describe.
    for kind in Kind::ALL.iter().copied().filter(|kind| *kind != Kind::Extension) {
        let mut theirs = BTreeMap::new();
        schema.paths(schema.body(kind).unwrap(), "", &mut theirs);
        for field in catalog::fields(kind).filter(is_sent) {
            match theirs.get(field.path) {
                Some((of, true)) if schema.fits(&field.value_type, of) => checked += 1,
                Some(other) => faults.push(format!("{kind} {} is {other:?}", field.path)),
                None => newer.push(field.path),
            }
        }
        let covers = |field: &Field, path: &str| match field.value_type {
            Type::Any | Type::Map(_) => json::is_under(&path.replace("[]", ""), &field.path.replace("[]", "")),
            _ => field.path == path,
        };
        let leaves = theirs.iter().filter(|(_, (of, writable))| *writable && of["$type"] != "ObjectType");
        for (path, _) in leaves.filter(|(path, _)| !catalog::fields(kind).any(|field| covers(field, path))) {
            // A managed namespace is where its cluster is.
            faults.extend((path != "location").then(|| format!("{kind} {path} has no row")));
        }
    }
    let unlisted = newer.iter().filter(|path| !NEWER.iter().any(|start| json::is_under(path, start)));
    faults.extend(unlisted.map(|path| format!("{path} is not in the schema")));
    let stale = NEWER.iter().filter(|start| !newer.iter().any(|path| json::is_under(path, start)));
    faults.extend(stale.map(|start| format!("{start} is not newer")));
    assert!(faults.is_empty(), "{faults:#?}");
    println!("{checked} rows match the schema, {} are newer", newer.len());
}

#[test]
fn every_researched_field_has_a_row_of_its_type_and_class() {
    let Some(file) = research::find("azure/fields.tsv") else { return };
    let (mut faults, mut writable) = (Vec::new(), 0);
    for row in fs::read_to_string(file).unwrap().lines().skip(1) {
        let [kind, path, of, class, ..] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let kind = if kind == "pool" { Kind::Pool } else { Kind::Cluster };
        let above = |field: &&Field| {
            !matches!(field.value_type, Type::List(_))
                && json::is_under(&path.replace("[]", ""), &field.path.replace("[]", ""))
        };
        let Some(field) = find(kind, path).or_else(|| catalog::fields(kind).find(above)) else {
            faults.push(format!("{path} has no row"));
            continue;
        };
        let fits = match (class, field.rule) {
            // The values of this map are emptied as a whole.
            ("read-only", rule) => rule == Rule::ReadOnly || field.path == "identity.userAssignedIdentities",
            // Declared elsewhere: with spec.powerState, and as AksNodePools.
            (_, Rule::ReadOnly) => ["properties.powerState", POOLS].contains(&field.path),
            ("write-only", rule) => rule == Rule::Secret,
            ("replace", rule) => matches!(rule, Rule::Replace | Rule::LinuxAdmin),
            ("unknown", rule) => matches!(rule, Rule::Unknown | Rule::CreateOnly),
            ("in-place", rule) => {
                matches!(rule, Rule::InPlace | Rule::Count | Rule::MaxCount | Rule::Taints | Rule::MachineSizes)
            }
            // It follows keyVaultNetworkAccess, which has the rule.
            (_, Rule::InPlace) => path.ends_with(".keyVaultResourceId"),
            // The sources disagree, and the safer reading is taken.
            (_, Rule::Replace) => path == "properties.gpuProfile.driver",
            _ => true,
        };
        writable += usize::from(class != "read-only");
        let same_type = field.rule == Rule::ReadOnly
            || class == "read-only"
            || field.type_name == of.replace("datetime", "string").replace("base64", "string");
        faults.extend(
            (!fits || !same_type).then(|| format!("{path} is {of} {class}, not {} {:?}", field.type_name, field.rule)),
        );
    }
    assert!(faults.is_empty(), "{faults:#?}");
    println!("{writable} writable rows are covered");
}

#[test]
fn every_recorded_cluster_is_adopted_without_a_write_and_can_be_edited_and_replaced() {
    let Some(folder) = research::find("corpus/clusters") else { return };
    let mut adopted = 0;
    for (file, text) in research::recordings(&folder) {
        let mut f = Fixture::empty();
        f.cluster(json!({"origin": "Adopt"})).world.cluster = Some(text.parse().unwrap());
        f.pool_names().iter().for_each(|name| _ = f.pool(&format!("pool-{name}"), json!({"azureName": name})));
        let pools = f.azure().items(POOLS).iter().map(|pool| &pool["provisioningState"]);
        if pools.chain([f.azure().at("properties.provisioningState")]).any(|state| state != "Succeeded") {
            continue;
        }
        assert_eq!(f.verdict(), Verdict::NoChange, "{file}");
        f.amend(CLUSTER, properties!("addonProfiles": {"new": {"enabled": true}}));
        assert_eq!((f.verdict(), f.settle().len()), (Verdict::InPlace, 1), "{file}");
        // Only a secret that Azure never returns may stand in the way of making it again.
        let plan = f.amend(CLUSTER, properties!("dnsPrefix": "another")).of(CLUSTER);
        let mut obstacles = plan.problems.iter().filter(|problem| problem.reason != Reason::PreflightFailed);
        assert_eq!(obstacles.find(|problem| !problem.message.starts_with("spec.secrets.")), None, "{file}");
        adopted += 1;
    }
    assert!(adopted > 150, "{adopted}");
    println!("{adopted} recorded clusters");
}
