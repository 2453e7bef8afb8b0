//! Checks a spec on its own, and gives what it declares as one ARM body.

use std::fmt::Display;

use serde_json::{Map, Value};

use super::{body, moot, version::Version};
use crate::{
    api::{Kind, Spec, tag},
    catalog::{self, Compare, Field, Node, Rule, Type},
    json::{self, Json},
};

#[derive(Debug, Default)]
pub struct Declared {
    /// `properties` and `extraProperties` together, in the catalog's spelling, less whatever declares nothing.
    pub body: Value,
    /// Each begins with the path in the manifest, then a colon.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

pub fn declared(spec: &Spec) -> Declared {
    let mut found = Declared::default();
    let root = catalog::root(spec.kind);
    found.errors.extend(spec.kind.check_name(&spec.azure_name).err());
    for (index, window) in spec.policy.windows().iter().enumerate() {
        let error = window.next_open(jiff::Timestamp::UNIX_EPOCH).err();
        found.errors.extend(error.map(|error| format!("spec.changeWindows[{index}].{error}")));
    }
    let mut body = found.read(Some(root), &spec.body, &"spec", false).unwrap_or_else(|| Map::new().into());
    if !spec.extra_properties.is_null() {
        let extra = found.read(root.child("properties"), &spec.extra_properties, &"spec.extraProperties", true);
        let properties = json::object(&mut body).entry("properties").or_insert_with(|| Map::new().into());
        found.add_extra(properties, extra.unwrap_or_default(), "spec.extraProperties");
    }
    match spec.kind {
        Kind::Cluster => found.errors.extend(moot::mirror_conflicts(&body)),
        Kind::Pool => found.errors.extend(size_errors(&body).map(String::from)),
        _ => {}
    }
    found.warnings.extend(misspelt_addons(&body));
    found.errors.extend(body::rival_alternatives(&body));
    Declared { body, ..found }
}

/// Azure adds addons between releases, so only a name that is close to a known one is suspect.
fn misspelt_addons(body: &Value) -> impl Iterator<Item = String> {
    const KNOWN: [&str; 9] = [
        "ACCSGXDevicePlugin",
        "aciConnectorLinux",
        "azureKeyvaultSecretsProvider",
        "azurepolicy",
        "httpApplicationRouting",
        "ingressApplicationGateway",
        "kubeDashboard",
        "omsagent",
        "openServiceMesh",
    ];
    let names = json::entries(body.at("properties.addonProfiles")).map(|(name, _)| name);
    names.filter(|name| !KNOWN.iter().any(|known| json::same_word(known, name))).filter_map(|name| {
        let hint = Some(nearest(name, KNOWN.into_iter())).filter(|hint| !hint.is_empty())?;
        Some(format!("spec.properties.addonProfiles.{name}: is no known addon; {hint}it is sent as it is"))
    })
}

/// A place in the manifest. It becomes text only for a message.
type Path<'a> = &'a dyn Display;

/// Whether `extraProperties` reaches this place.
fn may_be_newer(path: Path) -> bool {
    json::is_under(&path.to_string(), "spec.properties")
}

impl Declared {
    /// `newer` admits the fields and enum values that the catalog lacks.
    fn read(&mut self, node: Option<&Node>, value: &Value, path: Path, newer: bool) -> Option<Value> {
        let Some(node) = node else { return Some(value.clone()) };
        let Some(field) = node.field else { return self.read_object(node, value, path, newer) };
        match field.rule {
            Rule::ReadOnly => self.refuse(path, format!("is not set here; remove it. {}", field.description)),
            Rule::Secret => self.refuse(path, format!("is a secret, which no manifest holds. {}", field.description)),
            Rule::Retired => {
                self.warnings.push(format!("{path} is never sent. {}", field.description));
                None
            }
            _ if field.declares_nothing(value) => None,
            _ => self.read_typed(node, field, &field.value_type, value, path, newer),
        }
    }

    fn read_object(&mut self, node: &Node, value: &Value, path: Path, newer: bool) -> Option<Value> {
        let Some(map) = value.as_object() else { return self.refuse(path, "must be an object") };
        let mut read = Value::from(Map::new());
        for (key, child) in map {
            let known = if newer { node.children.keys().find(|known| json::same_word(known, key)) } else { None };
            let (key, path) = (known.map_or(key.as_str(), |known| known), format_args!("{path}.{key}"));
            if json::entry(&read, key).is_some() {
                self.refuse(&path, "is given twice, in different letter case; keep one");
            } else if node.child(key).is_none() && !newer {
                let hint = nearest(key, node.declarable().map(|(name, _)| name));
                let remedy =
                    if may_be_newer(&path) { "a newer field goes in spec.extraProperties" } else { "remove it" };
                self.refuse(&path, format!("is not a field; {hint}{remedy}"));
            } else if let Some(child) = self.read(node.child(key), child, &path, newer) {
                read[key] = child;
            }
        }
        // An empty object declares nothing, and Azure takes some of them for a reset.
        Some(read).filter(|read| json::entries(read).next().is_some())
    }

    fn read_typed(
        &mut self,
        node: &Node,
        field: &Field,
        of: &Type,
        value: &Value,
        path: Path,
        newer: bool,
    ) -> Option<Value> {
        match (of, value) {
            (Type::String, Value::String(text)) if field.compare == Compare::Ssh && text.contains("PRIVATE KEY") => {
                self.refuse(path, "is a private key; give the public one, and treat this one as leaked")
            }
            (Type::String, Value::String(text)) => match format_error(field, text) {
                Some(error) => self.refuse(path, format!("{text:?} {error}")),
                None => Some(value.clone()),
            },
            (Type::Enum(values), Value::String(text)) => {
                let known = values.iter().find(|known| field.compare.same_text(known, text));
                if known.is_none() && !newer {
                    let (hint, all) = (nearest(text, values.iter().copied()), values.join(", "));
                    let newer = if may_be_newer(path) { ", or set a newer value in spec.extraProperties" } else { "" };
                    return self.refuse(path, format!("{text:?} is not a known value; {hint}use one of {all}{newer}"));
                }
                Some(known.map_or(text.as_str(), |known| known).into())
            }
            (Type::Integer, Value::Number(number)) if number.is_i64() => Some(value.clone()),
            (Type::Number, Value::Number(_)) | (Type::Boolean, Value::Bool(_)) => Some(value.clone()),
            (Type::Object, Value::Object(_)) => match &node.item {
                Some(item) => self.read_object(item, value, path, newer),
                None => Some(Map::new().into()),
            },
            (Type::List(of), Value::Array(items)) => {
                let read = |(index, item): (_, &Value)| {
                    let path = format_args!("{path}[{index}]");
                    // Left out instead, an item that a template failed to fill could clear the list.
                    if item == "" || item.as_object().is_some_and(Map::is_empty) {
                        return self.refuse(&path, "is empty; fill it in or remove it");
                    }
                    self.read_typed(node, field, of, item, &path, newer)
                };
                Some(items.iter().enumerate().filter_map(read).collect())
            }
            (Type::Map(of), Value::Object(map)) => {
                let mut read = Value::from(Map::new());
                for (key, child) in map {
                    let path = format_args!("{path}.{key}");
                    if field.compare == Compare::Tags && key.to_lowercase().starts_with(tag::PREFIX) {
                        self.refuse(&path, "is a tag that the operator keeps for itself; remove it");
                    } else if matches!(field.compare, Compare::Tags | Compare::Config)
                        && json::entry(&read, key).is_some()
                    {
                        self.refuse(&path, "is given twice, in different letter case; keep one");
                    } else if let Some(child) = self.read_typed(node, field, of, child, &path, newer) {
                        read[key] = child;
                    }
                }
                Some(read)
            }
            (Type::String | Type::Enum(_), _) => self.refuse(path, not_a_string(value)),
            _ => self.refuse(path, format!("must be of type {}", field.type_name)),
        }
    }

    fn add_extra(&mut self, properties: &mut Value, extra: Value, path: &str) {
        let Value::Object(extra) = extra else { return };
        for (key, value) in extra {
            let path = format!("{path}.{key}");
            let key = json::spelling(properties, &key);
            match json::object(properties).entry(key).or_insert(Value::Null) {
                place @ Value::Null => *place = value,
                place @ Value::Object(_) if value.is_object() => self.add_extra(place, value, &path),
                _ => _ = self.refuse(&path, "is also set in spec.properties; keep one of the two"),
            }
        }
    }

    fn refuse(&mut self, path: Path, why: impl Display) -> Option<Value> {
        self.errors.push(format!("{path}: {why}"));
        None
    }
}

fn format_error(field: &Field, text: &str) -> Option<&'static str> {
    let (valid, expected) = match field.compare {
        Compare::Version => (Version::parse(text).is_some(), "is not a version such as \"1.34\" or \"1.34.2\""),
        Compare::Cidr | Compare::Ordered => (catalog::range(text).is_some(), "is not an address or a CIDR range"),
        Compare::Time => (text.parse::<jiff::Timestamp>().is_ok(), "is not a time such as 2027-01-31T22:00:00Z"),
        Compare::Taints => (
            [":NoSchedule", ":PreferNoSchedule", ":NoExecute"].iter().any(|effect| text.trim().ends_with(effect)),
            "is not key=value:Effect, with NoSchedule, PreferNoSchedule or NoExecute",
        ),
        _ => return None,
    };
    (!valid && !text.is_empty()).then_some(expected)
}

/// What to say of a value that should have been a string.
pub fn not_a_string(value: &Value) -> String {
    match value {
        Value::Number(number) => format!("must be a string, but reads as the number {number}; put the value in quotes"),
        Value::Bool(flag) => format!("must be a string, but reads as the boolean {flag}; put the value in quotes"),
        _ => "must be a string; put the value in quotes".into(),
    }
}

/// "did you mean X? Otherwise ", if a name is close enough.
pub fn nearest<'a>(word: &str, names: impl Iterator<Item = &'a str>) -> String {
    let distances = names.map(|name| (strsim::damerau_levenshtein(&name.to_lowercase(), &word.to_lowercase()), name));
    let close = distances.min().filter(|(distance, _)| *distance <= 1 + word.len() / 4);
    close.map(|(_, name)| format!("did you mean {name}? Otherwise ")).unwrap_or_default()
}

const MIN_ABOVE_MAX: &str = "spec.properties.minCount: must not be above maxCount";

/// What is wrong in a pool's spec whatever Azure holds.
fn size_errors(declared: &Value) -> impl Iterator<Item = &'static str> {
    let [least, most, count] = ["minCount", "maxCount", "count"].map(|key| declared.at("properties").at(key).as_i64());
    let rules = [
        (most.is_some() && least > most, MIN_ABOVE_MAX),
        (count.is_some_and(|count| !(0..=1000).contains(&count)), "spec.properties.count: must be 0 to 1000"),
    ];
    rules.into_iter().filter_map(|(broken, error)| broken.then_some(error))
}

/// What Azure would refuse in a whole pool, whichever of its fields were declared.
pub fn pool_errors(name: &str, pool: &Value) -> Vec<&'static str> {
    let properties = pool.at("properties");
    let (system, autoscales) = (properties.is("mode", "System"), properties.flag("enableAutoScaling"));
    let (least, most) = (properties.at("minCount").as_i64(), properties.at("maxCount").as_i64());
    let count = properties.at("count").as_i64();
    let rules = [
        (autoscales && most.is_none(), "spec.properties.maxCount: autoscaling needs minCount and maxCount"),
        (autoscales && most.is_some() && least > most, MIN_ABOVE_MAX),
        (system && !autoscales && count == Some(0), "spec.properties.count: a System pool needs at least one node"),
        (system && autoscales && least < Some(1), "spec.properties.minCount: a System pool needs at least one node"),
        (system && super::live::is_spot(pool), "spec.properties.mode: a Spot pool must be a User pool"),
        (system && properties.is("osType", "Windows"), "spec.properties.mode: a Windows pool must be a User pool"),
        (system && super::live::is_stopped(pool), "spec.properties.powerState.code: a System pool cannot be stopped"),
        (
            properties.is("osType", "Windows") && name.len() > 6,
            "spec.azureName: a Windows pool's has at most 6 characters",
        ),
    ];
    rules.into_iter().filter_map(|(broken, error)| broken.then_some(error)).collect()
}
