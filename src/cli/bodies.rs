//! Azure's resources by id, from ARM or from saved files. A body stays text until it is used, to keep a fleet small.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::{input, terminal};
use crate::{
    api::{ClusterId, Kind},
    catalog::{self, Node},
    json::{self, Json},
};

#[derive(Default)]
pub struct Bodies {
    /// By id in lower case.
    texts: BTreeMap<String, Box<RawValue>>,
    clusters: BTreeMap<String, ClusterId>,
}

/// As much of a document as tells a resource from a list page.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a cluster, or a list of clusters")]
struct Head<'a> {
    id: Option<String>,
    #[serde(borrow)]
    value: Option<Vec<&'a RawValue>>,
    next_link: Option<String>,
}

impl Bodies {
    /// Reads ARM's bodies, list pages and arrays, and what `az` prints for them.
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        let (mut bodies, mut unfinished) = (Self::default(), false);
        input::read(paths, &["json"], |file, text| {
            ensure!(!text.trim().is_empty(), "{file}: is empty; for no clusters at all, give []");
            for document in serde_json::Deserializer::from_str(text).into_iter() {
                let document =
                    document.with_context(|| format!("{file}: is not JSON, as `az aks list -o json` prints"))?;
                unfinished = bodies.add_document(document).with_context(|| file.to_owned())?;
            }
            Ok(())
        })?;
        if unfinished {
            terminal::warn("--live ends in a page with a nextLink; clusters on later pages count as not existing");
        }
        Ok(bodies)
    }

    /// Whether the document is a page that has more after it.
    fn add_document(&mut self, document: &RawValue) -> Result<bool> {
        let (items, next_link) = match document.get() {
            array if array.starts_with('[') => (serde_json::from_str(array)?, None),
            other => match serde_json::from_str::<Head>(other)? {
                Head { value: Some(items), next_link, .. } => (items, next_link),
                _ => (vec![document], None),
            },
        };
        for item in items {
            if let Some(id) = self.add(item.to_owned())? {
                bail!("{id} is given twice; keep the newer one");
            }
        }
        Ok(next_link.is_some_and(|link| !link.is_empty()))
    }

    /// Adds a cluster or a resource under one. Gives its id if that replaced another body.
    pub fn add(&mut self, body: Box<RawValue>) -> Result<Option<String>> {
        let id = id_of(&body)?;
        let end = id.match_indices('/').nth(8).map_or(id.len(), |(index, _)| index);
        let cluster = ClusterId::parse(&id[..end]).map_err(|error| anyhow!(error))?;
        match id[end..].rsplit_once('/') {
            None => _ = self.clusters.insert(cluster.key(), cluster),
            Some((collection, _)) => {
                let holds =
                    |kind: &Kind| kind.is_child() && json::same_word(&format!("/{}", kind.collection()), collection);
                ensure!(
                    Kind::ALL.iter().any(holds),
                    "{id} is not read on its own; give the cluster's body, which lists its pools"
                );
            }
        }
        Ok(self.texts.insert(id.to_lowercase(), body).map(|_| id))
    }

    pub fn clusters(&self) -> impl Iterator<Item = &ClusterId> {
        self.clusters.values()
    }

    pub fn has(&self, cluster: &ClusterId) -> bool {
        self.clusters.contains_key(&cluster.key())
    }

    pub fn get(&self, kind: Kind, id: &str) -> Result<Option<Value>> {
        self.texts.get(&id.to_lowercase()).map(|text| parse(kind, text).with_context(|| id.to_owned())).transpose()
    }

    /// The resources of `kind` under a cluster.
    pub fn children(&self, cluster: &ClusterId, kind: Kind) -> Result<Vec<Value>> {
        let prefix = format!("{cluster}/{}/", kind.collection()).to_lowercase();
        let under = self.texts.range(prefix.clone()..).take_while(|(id, _)| id.starts_with(&prefix));
        under.map(|(id, text)| parse(kind, text).with_context(|| id.clone())).collect()
    }
}

pub fn id_of(body: &RawValue) -> Result<String> {
    serde_json::from_str::<Head>(body.get())?.id.context("a resource has no id; give whole bodies, without --query")
}

fn parse(kind: Kind, text: &RawValue) -> Result<Value> {
    let body: Value = serde_json::from_str(text.get())?;
    let body = if body["properties"].is_object() { body } else { from_az(kind, body) };
    // Against a part of a body, every declared field would look like a change.
    let is_whole = kind != Kind::Cluster || body.has("properties.provisioningState");
    ensure!(is_whole, "has no provisioningState; give whole bodies, without --query");
    Ok(body)
}

/// `az` lifts the properties to the top, prints every field that it knows, and spells names its own way.
fn from_az(kind: Kind, mut flat: Value) -> Value {
    json::drop_nulls(&mut flat);
    let root = catalog::root(kind);
    let members = std::mem::take(json::object(&mut flat)).into_iter();
    let (mut body, properties): (Map<_, _>, Map<_, _>) =
        members.partition(|(key, _)| key == "location" || known(root, key).is_some());
    body.insert("properties".into(), properties.into());
    let mut body = respell(root, body.into());
    if let Some(Value::Array(pools)) = body["properties"].get_mut("agentPoolProfiles") {
        let node = &catalog::root(Kind::Pool).children["properties"];
        pools.iter_mut().for_each(|pool| *pool = respell(node, pool.take()));
    }
    body
}

fn respell(node: &Node, value: Value) -> Value {
    match (value, &node.item) {
        (Value::Array(items), Some(item)) => items.into_iter().map(|value| respell(item, value)).collect(),
        (Value::Object(mut map), _) if !node.children.is_empty() || node.any_key.is_some() => {
            // `az` adds this beside any id.
            map.remove("resourceGroup");
            let member = |(key, value): (String, Value)| match (known(node, &key), &node.any_key) {
                (Some((name, child)), _) => (name.to_owned(), respell(child, value)),
                (None, Some(any)) => (key, respell(any, value)),
                (None, None) => (key, value),
            };
            map.into_iter().map(member).collect()
        }
        (value, _) => value,
    }
}

/// The catalog's name for `key`, as `osDiskSizeGB` for `osDiskSizeGb` and `scan-interval` for `scanInterval`.
fn known<'a>(node: &'a Node, key: &str) -> Option<(&'static str, &'a Node)> {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(u8::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase())
    }
    let loosely = || node.children.iter().find(|(name, _)| letters(name).eq(letters(key)));
    node.children.get_key_value(key).or_else(loosely).map(|(name, child)| (*name, child))
}
