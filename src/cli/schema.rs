//! The CRDs' own rules, applied without an API server.

use std::{collections::BTreeMap, sync::OnceLock};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use parking_lot::Mutex;
use regex::Regex;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::{
    api::{self, Kind},
    json::{self, Json},
    plan::nearest,
};

/// The schema of a whole manifest; with no kind, of an AksCredential.
pub fn of(kind: Option<Kind>) -> &'static Value {
    static SCHEMAS: [OnceLock<Value>; Kind::ALL.len() + 1] = [const { OnceLock::new() }; _];
    SCHEMAS[kind.map_or(Kind::ALL.len(), |kind| kind as usize)].get_or_init(|| {
        let mut crd = kind.map_or_else(|| json!(<api::AksCredential as kube::CustomResourceExt>::crd()), Kind::crd);
        let mut schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
        // A CRD leaves these to the API server. A status is ignored when it is applied.
        for key in ["apiVersion", "kind", "status"] {
            schema["properties"][key] = json!({});
        }
        schema["properties"]["metadata"] = metadata();
        schema["required"] = json!(["metadata", "spec"]);
        schema
    })
}

fn metadata() -> Value {
    const LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    let inline = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let mut schema = inline.into_generator().into_root_schema_for::<ObjectMeta>().to_value();
    schema["required"] = json!(["name"]);
    schema["properties"]["name"] =
        json!({"type": "string", "maxLength": 253, "pattern": format!(r"^{LABEL}(\.{LABEL})*$")});
    schema["properties"]["namespace"] = json!({"type": "string", "maxLength": 63, "pattern": format!("^({LABEL})?$")});
    schema
}

/// Parses a `--namespace`.
pub fn namespace(text: &str) -> Result<String, String> {
    let mut errors = Vec::new();
    check(&metadata()["properties"]["namespace"], &text.into(), &mut "namespace".into(), &mut errors);
    errors.extend(text.is_empty().then(|| "it is empty".into()));
    errors.pop().map_or(Ok(text.into()), Err)
}

/// What the API server would refuse in `manifest`, CEL rules aside. Each error begins with its path.
pub fn errors(schema: &'static Value, manifest: &Value) -> Vec<String> {
    let mut errors = Vec::new();
    check(schema, manifest, &mut String::new(), &mut errors);
    errors
}

/// What the CEL rules on `spec` refuse, given what the object's spec was before.
pub fn broken_rules(schema: &Value, spec: &Value, before: Option<&Value>) -> Vec<String> {
    let outcome = kube::core::cel::Validator::new().validate(&schema["properties"]["spec"], spec, before);
    let errors = outcome.err().map(|errors| errors.into_vec()).unwrap_or_default();
    errors.into_iter().map(|error| format!("spec: {}", error.message)).collect()
}

fn check(schema: &Value, value: &Value, path: &mut String, errors: &mut Vec<String>) {
    if let Some(fault) = fault(schema, value) {
        return errors.push(format!("{}: {fault}", path.trim_start_matches('.')));
    }
    let mut below = |step: std::fmt::Arguments, visit: &mut dyn FnMut(&mut String, &mut Vec<String>)| {
        let length = path.len();
        std::fmt::Write::write_fmt(path, step).expect("a string takes any text");
        visit(path, errors);
        path.truncate(length);
    };
    let refuse =
        |why: String| move |path: &mut String, errors: &mut Vec<String>| errors.push(format!("{}: {why}", &path[1..]));
    for (index, item) in value.items("").iter().enumerate().filter(|(_, item)| !item.is_null()) {
        below(format_args!("[{index}]"), &mut |path, errors| check(&schema["items"], item, path, errors));
    }
    let known = &schema["properties"];
    for (key, child) in json::entries(value) {
        match known.get(key).or(schema.get("additionalProperties")) {
            Some(schema) => below(format_args!(".{key}"), &mut |path, errors| check(schema, child, path, errors)),
            None if known.is_null() => {}
            None => {
                let hint = nearest(key, json::entries(known).map(|(name, _)| name.as_str()));
                below(format_args!(".{key}"), &mut refuse(format!("is not a field; {hint}remove it")));
            }
        }
    }
    let required = schema["required"].items("").iter().filter_map(Value::as_str);
    for key in required.filter(|key| value.get(key).is_none()) {
        below(format_args!(".{key}"), &mut refuse("is missing".into()));
    }
}

/// What is wrong with `value` itself.
fn fault(schema: &Value, value: &Value) -> Option<String> {
    let expected = schema["type"].as_str()?;
    let (fits, size, unit) = match value {
        Value::Null => (true, 0, ""),
        Value::Bool(_) => (expected == "boolean", 0, ""),
        Value::Number(number) => (expected == "number" || expected == "integer" && !number.is_f64(), 0, ""),
        Value::String(text) => (expected == "string", text.chars().count(), "Length"),
        Value::Array(items) => (expected == "array", items.len(), "Items"),
        Value::Object(_) => (expected == "object", 0, ""),
    };
    if !fits {
        return Some(if expected == "string" {
            crate::plan::not_a_string(value)
        } else {
            format!("must be of type {expected}")
        });
    }
    let (least, most, unit) = match unit {
        "Length" => (&schema["minLength"], &schema["maxLength"], "characters"),
        "Items" => (&schema["minItems"], &schema["maxItems"], "items"),
        _ => return None,
    };
    if let Some(least) = least.as_u64().filter(|least| *least > size as u64) {
        return Some(format!("must have {least} or more {unit}"));
    }
    if let Some(most) = most.as_u64().filter(|most| *most < size as u64) {
        return Some(format!("must have {most} or fewer {unit}"));
    }
    let text = value.as_str()?;
    let allowed: Vec<_> = schema["enum"].items("").iter().filter_map(Value::as_str).collect();
    if !allowed.is_empty() && !allowed.contains(&text) {
        let hint = nearest(text, allowed.iter().copied());
        return Some(format!("{text:?} is not a known value; {hint}use one of {}", allowed.join(", ")));
    }
    let pattern = schema["pattern"].as_str().filter(|pattern| !matches(pattern, text))?;
    Some(format!("{text:?} does not match {pattern}"))
}

fn matches(pattern: &str, text: &str) -> bool {
    static COMPILED: Mutex<BTreeMap<String, Regex>> = Mutex::new(BTreeMap::new());
    let compile = || Regex::new(pattern).expect("the CRDs' patterns compile");
    COMPILED.lock().entry(pattern.into()).or_insert_with(compile).is_match(text)
}
