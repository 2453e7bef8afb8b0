//! Checks write bodies against Microsoft's published Bicep types, where the corpus has them.

use std::sync::LazyLock;

use serde_json::Value;

use super::json::{Json, key_like, members};
use super::wire::Call;
use super::world::{Address, Target, World};

const VERSION: &str = "2026-05-01";
const REQUIRED: u64 = 1;
const READ_ONLY: u64 = 2;

/// Fields of later api-versions than the schema's.
const NEWER: &[&str] = &[
    "enableFIPS",
    "networkProfile.natGatewayProfile.sku",
    "networkProfile.natGatewayProfile.managedOutboundIPProfile.countIPv6",
    "networkProfile.natGatewayProfile.outboundIPPrefixes",
    "networkProfile.natGatewayProfile.outboundIPs",
    "securityProfile.kubernetesResourceObjectEncryptionProfile",
    "azureMonitorProfile.containerInsights",
    "azureMonitorProfile.appMonitoring.openTelemetryMetrics",
    "azureMonitorProfile.appMonitoring.openTelemetryLogsAndTraces",
    "networkProfile.dranet",
    "gpuProfile.nvidia",
];

static TYPES: LazyLock<Option<Vec<Value>>> = LazyLock::new(|| {
    let path = super::corpus_dir()?.join(format!("schema/bicep-types-{VERSION}.json"));
    Some(serde_json::from_slice(&std::fs::read(path).ok()?).expect("the schema is a JSON list"))
});

pub fn available() -> bool {
    TYPES.is_some()
}

impl World {
    pub fn check_schema(&mut self, call: &Call) {
        if call.body.is_null() {
            return;
        }
        let (Some(types), Some((at, action))) = (TYPES.as_deref(), Address::parse(&call.path)) else {
            return;
        };
        let kind = match &at.target {
            Target::Cluster => String::new(),
            Target::Pool(_) => "/agentPools".into(),
            Target::Child(kind, _) => format!("/{}", kind.path()),
        };
        let resource = format!("Microsoft.ContainerService/managedClusters{kind}@{VERSION}");
        let root = match action.as_str() {
            "" => types.iter().find(|node| node.is("name", &resource)).map(|node| resolve(types, &node["body"])),
            "resetserviceprincipalprofile" => {
                types.iter().find(|node| node.is("name", "ManagedClusterServicePrincipalProfile"))
            }
            _ => None,
        };
        let Some(root) = root else { return };
        let mut check = Check { types, partial: call.method == "PATCH", found: Vec::new() };
        check.value(root, &call.body, &self.show(call, &at).unwrap_or_default(), "");
        let exempt = |path: &str| {
            NEWER.iter().any(|newer| format!("{path}.").contains(&format!(".{newer}.")))
                || self.schema_exemptions.iter().any(|part| path.contains(part))
        };
        let found: Vec<_> = check
            .found
            .into_iter()
            .filter(|(path, _)| !exempt(path))
            .map(|(path, why)| format!("{} {}: {} {why}", call.method, call.path, path.trim_start_matches('.')))
            .collect();
        self.violations.extend(found);
    }
}

fn resolve<'a>(types: &'a [Value], reference: &Value) -> &'a Value {
    let index: usize = reference.text("$ref").trim_start_matches("#/").parse().expect("references are indices");
    &types[index]
}

struct Check<'a> {
    types: &'a [Value],
    /// A PATCH need not hold the required fields.
    partial: bool,
    found: Vec<(String, String)>,
}

impl Check<'_> {
    fn value(&mut self, node: &Value, sent: &Value, live: &Value, path: &str) {
        // What merely echoes the live resource is Azure's own doing.
        if sent.is_null() || sent == live {
            return;
        }
        let fits = match (node.text("$type"), sent) {
            ("ObjectType", Value::Object(_)) => return self.object(node, sent, live, path),
            ("ArrayType", Value::Array(items)) => {
                let live = live.as_array().map_or(&[][..], Vec::as_slice);
                for (index, item) in items.iter().enumerate() {
                    let echoed =
                        live.iter().find(|old| *old == item || (item.has("name") && old["name"] == item["name"]));
                    self.value(
                        resolve(self.types, &node["itemType"]),
                        item,
                        echoed.or(live.get(index)).unwrap_or(&Value::Null),
                        path,
                    );
                }
                return;
            }
            ("UnionType", Value::String(text)) => {
                node.items("elements").iter().any(|element| resolve(self.types, element).is("value", text))
            }
            // Bicep has no type for fractions, and calls `spotMaxPrice` an integer.
            ("IntegerType", Value::Number(_)) if path.ends_with(".spotMaxPrice") => true,
            ("IntegerType", Value::Number(number)) => number.as_i64().is_some_and(|n| {
                node["minValue"].as_i64().is_none_or(|min| n >= min)
                    && node["maxValue"].as_i64().is_none_or(|max| n <= max)
            }),
            ("AnyType", _)
            | ("StringType" | "StringLiteralType", Value::String(_))
            | ("BooleanType", Value::Bool(_)) => true,
            _ => false,
        };
        if !fits {
            self.found.push((path.into(), format!("does not fit its {}", node.text("$type"))));
        }
    }

    fn object(&mut self, node: &Value, sent: &Value, live: &Value, path: &str) {
        for (key, value) in members(sent).filter(|(key, value)| !value.is_null() && **value != live[key]) {
            let (declared, path) = (&node["properties"][key], format!("{path}.{key}"));
            let live = key_like(live, key).map_or(&Value::Null, |key| &live[key]);
            match declared.get("type").or(node.get("additionalProperties")) {
                // eTags and states go stale between a read and a write, and Azure ignores them.
                Some(_) if declared.number("flags").unwrap_or_default() & READ_ONLY != 0 => {
                    if live.is_null() {
                        self.found.push((path, "is read-only".into()));
                    }
                }
                Some(reference) => self.value(resolve(self.types, reference), value, live, &path),
                None => self.found.push((path, "is not in the schema".into())),
            }
        }
        for (key, declared) in members(&node["properties"]) {
            // A resource's name is in its URL. A sparse resource may have lacked the field before.
            let excused =
                self.partial || (path.is_empty() && key == "name") || (!live.is_null() && live[key].is_null());
            if declared.number("flags").unwrap_or_default() & REQUIRED != 0 && sent[key].is_null() && !excused {
                self.found.push((format!("{path}.{key}"), "is required".into()));
            }
        }
    }
}
