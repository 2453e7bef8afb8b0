//! What counts as a difference between what is declared and what is live.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::{Change, body, moot};
use crate::{
    api::{Impact, Kind, tag},
    catalog::{self, Absent, Compare, Edit, Effect, Field, Node, Rule, Type, taint_key},
    json::{self, Json},
};

/// The keys of tags, labels and taints, by the path of their field.
pub type EntryKeys = BTreeMap<String, BTreeSet<String>>;

#[derive(Clone, Debug)]
pub struct Difference {
    /// In the live body's spelling.
    pub path: Vec<String>,
    pub from: Value,
    /// Null removes.
    pub to: Value,
    /// Nothing, for a field that is newer than the catalog.
    pub field: Option<&'static Field>,
    pub effect: Effect,
}

impl Difference {
    pub fn new(path: &str, from: impl Into<Value>, to: impl Into<Value>, effect: Effect) -> Self {
        Self { path: split(path), from: from.into(), to: to.into(), field: None, effect }
    }

    pub fn name(&self) -> String {
        self.path.join(".")
    }

    /// Whether this is the catalog's field `path`, or one below it.
    pub fn is_under(&self, path: &str) -> bool {
        self.field.is_some_and(|field| json::is_under(field.path, path))
    }

    pub fn replaces(&self) -> bool {
        self.effect.impact == Impact::Replace
    }

    pub fn change(&self) -> Change {
        Change::new(self.name(), self.from.clone(), self.to.clone(), self.effect.clone())
    }
}

#[derive(Default)]
pub struct Diff {
    pub differences: Vec<Difference>,
    pub warnings: Vec<String>,
}

/// `remembered` holds the entries that earlier specs declared.
pub fn diff(kind: Kind, declared: &Value, live: &Value, remembered: &EntryKeys) -> Diff {
    let mut found = Diff::default();
    let mut raw = Vec::new();
    walk(Some(catalog::root(kind)), declared, live, &mut Vec::new(), &mut raw);
    let none = BTreeSet::new();
    for field in catalog::remembered_fields(kind) {
        let (declared, earlier) = (declared.at(field.path), remembered.get(field.path).unwrap_or(&none));
        if declared.is_null() && earlier.is_empty() {
            continue;
        }
        let live = live.at(field.path);
        raw.extend(match field.compare {
            Compare::Taints => taints(field, declared, live, earlier),
            _ => map_entries(field, declared, live, earlier),
        });
        let is_ours = |key: &str| field.compare == Compare::Tags && key.starts_with(tag::PREFIX);
        let of_others = |key: String| !earlier.contains(&key) && !moot::is_reserved_entry(&key) && !is_ours(&key);
        if !declared.is_null() && keys(field, declared).next().is_none() && keys(field, live).any(of_others) {
            let path = field.path;
            found
                .warnings
                .push(format!("the empty {path} has no effect: only entries that a spec declared are removed"));
        }
    }
    if raw.is_empty() {
        return found;
    }
    if kind == Kind::Cluster {
        raw.extend(moot::mirrored(&raw, declared, live));
    }
    let wanted = body::wanted(live, &raw);
    for difference in raw {
        let Difference { from, to, field, .. } = &difference;
        let effect = match field {
            Some(field) => field.rule.judge(&Edit { from: field.effective(from), to, live, wanted: &wanted }),
            None => Some(Effect::UNKNOWN),
        };
        let Some(effect) = effect else { continue };
        let difference = Difference { effect, ..difference };
        match moot::why(&difference, live, &wanted) {
            Some(why) => found.warnings.push(format!("{} has no effect: {why}", difference.name())),
            None => found.differences.push(difference),
        }
    }
    // A new resource that is needed anyway gets every declared value.
    if !found.differences.iter().any(|difference| difference.replaces() && !moot::is_unreported(difference)) {
        let why = "Azure does not report it for this resource, so it cannot be compared";
        let unreported = found.differences.extract_if(.., |difference| moot::is_unreported(difference));
        found.warnings.extend(unreported.map(|difference| format!("{} has no effect: {why}", difference.name())));
    }
    found
}

/// The entries of `body` in the fields whose entries are remembered.
pub fn entry_keys(kind: Kind, body: &Value) -> EntryKeys {
    let entries = |field: &Field| {
        let keys: BTreeSet<_> = keys(field, body.at(field.path)).collect();
        (!keys.is_empty()).then(|| (field.path.to_owned(), keys))
    };
    catalog::remembered_fields(kind).filter_map(entries).collect()
}

/// Forgets the entries that `live` no longer has. If one comes back, someone else made it.
pub fn keep_present(kind: Kind, remembered: &mut EntryKeys, live: &Value) {
    remembered.retain(|path, earlier| {
        let Some(field) = catalog::remembered_fields(kind).find(|field| field.path == path) else { return false };
        let present: Vec<_> = keys(field, live.at(path)).collect();
        earlier.retain(|key| present.contains(key));
        !earlier.is_empty()
    });
}

fn keys<'a>(field: &'a Field, value: &'a Value) -> impl Iterator<Item = String> + 'a {
    let taints = value.items("").iter().filter_map(Value::as_str).map(taint_key);
    taints.chain(json::entries(value).map(|(key, _)| entry_key(field, key)))
}

fn entry_key(field: &Field, key: &str) -> String {
    if matches!(field.compare, Compare::Tags | Compare::Config) { key.to_lowercase() } else { key.into() }
}

fn split(path: &str) -> Vec<String> {
    path.split('.').map(String::from).collect()
}

fn unjudged(path: Vec<String>, from: &Value, to: Value, field: Option<&'static Field>) -> Difference {
    Difference { path, from: from.clone(), to, field, effect: Effect::UNKNOWN }
}

fn walk<'a>(
    node: Option<&'static Node>,
    declared: &'a Value,
    live: &'a Value,
    path: &mut Vec<&'a String>,
    out: &mut Vec<Difference>,
) {
    match node.and_then(|node| node.field) {
        None if declared.is_object() => {
            for (key, child) in json::entries(declared) {
                let (spelling, live) = json::entry(live, key).unwrap_or((key, &Value::Null));
                path.push(spelling);
                walk(node.and_then(|node| node.child(key)), child, live, path, out);
                path.pop();
            }
        }
        Some(field) if field.compare.is_remembered() || matches!(field.rule, Rule::Version | Rule::CreateOnly) => {}
        Some(field @ Field { value_type: Type::Map(of), .. }) if **of == Type::String => {
            let below = |entry: Difference| {
                let path = path.iter().copied().chain(entry.path.last()).cloned().collect();
                Difference { path, ..entry }
            };
            out.extend(map_entries(field, declared, live, &BTreeSet::new()).into_iter().map(below));
        }
        _ if same(node, declared, live) => {}
        field => {
            let path = path.iter().copied().cloned().collect();
            out.push(unjudged(path, live, keeping_live_items(node, declared, live), field));
        }
    }
}

fn map_entries(field: &'static Field, declared: &Value, live: &Value, earlier: &BTreeSet<String>) -> Vec<Difference> {
    let by_key = |map| json::entries(map).map(|entry| (entry_key(field, entry.0), entry)).collect::<BTreeMap<_, _>>();
    let (declared, live) = (by_key(declared), by_key(live));
    let difference =
        |key: &String, from, to| unjudged([split(field.path), vec![key.clone()]].concat(), from, to, Some(field));
    let set = declared.iter().filter_map(|(id, (key, value))| match live.get(id) {
        Some((_, current)) if field.compare.same_scalar(value, current) => None,
        Some((key, current)) => Some(difference(key, current, (*value).clone())),
        None if moot::is_reserved_entry(key) => None,
        None => Some(difference(key, &Value::Null, (*value).clone())),
    });
    let dropped = earlier.iter().filter(|id| !declared.contains_key(*id) && !moot::is_reserved_entry(id));
    set.chain(dropped.filter_map(|id| live.get(id)).map(|(key, current)| difference(key, current, Value::Null)))
        .collect()
}

fn taints(field: &'static Field, declared: &Value, live: &Value, earlier: &BTreeSet<String>) -> Vec<Difference> {
    let key = |taint: &Value| taint_key(taint.as_str().unwrap_or_default());
    let listed = |taints: &[Value], taint: &Value| taints.iter().any(|other| field.compare.same_scalar(other, taint));
    let (declared, current) = (declared.items(""), live.items(""));
    let stays = |taint: &&Value| {
        let ours = earlier.contains(&key(taint)) || declared.iter().any(|other| key(other) == key(taint));
        !ours || listed(declared, taint) || moot::is_reserved_entry(&key(taint))
    };
    let added = declared.iter().filter(|taint| !listed(current, taint) && !moot::is_reserved_entry(&key(taint)));
    let wanted: Vec<_> = current.iter().filter(stays).chain(added).cloned().collect();
    if wanted == current { Vec::new() } else { vec![unjudged(split(field.path), live, wanted.into(), Some(field))] }
}

/// Whether `live` meets `declared`. Of a field that the catalog lacks, letter case and order are taken not to count:
/// Azure rewrites both, and a false difference there could roll nodes.
fn same(node: Option<&Node>, declared: &Value, live: &Value) -> bool {
    let field = node.and_then(|node| node.field);
    let compare = field.map_or(&Compare::Fold, |field| &field.compare);
    let live = field.map_or(live, |field| field.effective(live));
    if declared == live {
        return true;
    }
    let (wanted, current) = (declared.items(""), live.items(""));
    match declared {
        Value::Array(_) if *compare == Compare::Ordered => {
            wanted.len() == current.len() && wanted.iter().zip(current).all(|(a, b)| compare.same_scalar(a, b))
        }
        Value::Array(_) => {
            wanted.iter().all(|item| is_off(node, item) || current.iter().any(|other| same_item(node, item, other)))
                && current.iter().all(|other| {
                    is_off(node, other)
                        || compare.tolerates(other)
                        || wanted.iter().any(|item| same_item(node, item, other))
                })
        }
        Value::Object(map) if *compare == Compare::Ids => {
            map.len() == json::entries(live).count() && map.keys().all(|id| json::entry(live, id).is_some())
        }
        Value::Object(map) if field.is_some() => *map == live.as_object().cloned().unwrap_or_default(),
        Value::Object(map) => map.iter().all(|(key, child)| {
            let current = json::entry(live, key).map_or(&Value::Null, |(_, current)| current);
            same(node.and_then(|node| node.child(key)), child, current)
        }),
        _ if live.is_null() => json::is_blank(declared) && field.is_none_or(|field| field.absent == Absent::Blank),
        _ => compare.same_scalar(declared, live),
    }
}

fn same_item(list: Option<&Node>, declared: &Value, live: &Value) -> bool {
    match list.and_then(|list| list.field) {
        Some(field) if !declared.is_object() => field.compare.same_scalar(declared, live),
        _ => same(list.and_then(|list| list.item.as_deref()), declared, live),
    }
}

/// An item that is switched off, such as a mesh gateway, equals one that is not listed.
fn is_off(list: Option<&Node>, item: &Value) -> bool {
    list.and_then(|list| list.item.as_ref()).is_some_and(|node| node.children.contains_key("enabled"))
        && !item.flag("enabled")
}

/// The declared list, with Azure's spelling of the items that did not change and its own members of those that did.
fn keeping_live_items(node: Option<&Node>, declared: &Value, live: &Value) -> Value {
    let Value::Array(items) = declared else { return declared.clone() };
    let keys = match node.and_then(|node| node.field).map(|field| &field.compare) {
        Some(Compare::Keyed(keys)) => keys.as_slice(),
        _ => &[],
    };
    let keep = |item: &Value| {
        let identity: Map<_, _> =
            keys.iter().filter_map(|key| Some((key.to_string(), item.get(key)?.clone()))).collect();
        let is_twin = |other: &&Value| !identity.is_empty() && same_item(node, &identity.clone().into(), other);
        if let Some(unchanged) = live.items("").iter().find(|other| same_item(node, item, other)) {
            return unchanged.clone();
        }
        let mut merged = live.items("").iter().find(is_twin).cloned().unwrap_or_default();
        json::merge(&mut merged, item);
        merged
    };
    items.iter().map(keep).collect()
}
