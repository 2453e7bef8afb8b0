//! One write to ARM.

use std::collections::BTreeMap;

use azure_mgmt_containerservice::models::TagsObject;
use serde_json::Value;

use super::{Settings, diff::Difference, live};
use crate::{
    api::{Action, Impact, Kind, SecretUse},
    json::{self, Json},
    redact,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Method {
    Put,
    Patch,
    Post,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Precondition {
    None,
    /// `If-None-Match: *`
    Absent,
    /// `If-Match`
    Match(String),
}

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    pub method: Method,
    /// The id of the resource that is written, which may be a stand-in.
    pub resource: String,
    /// The path and query.
    pub url: String,
    /// Secrets stand in it as the mask. It is what gets sent; people see [`Step::shown_body`].
    pub body: Option<Value>,
    pub precondition: Precondition,
    pub summary: String,
    pub impact: Impact,
    /// It reimages or replaces nodes, which one pool of a cluster and a few clusters of a fleet may do at a time.
    pub rolls: bool,
    /// It only makes room for more nodes, and so waits for nothing.
    pub grows: bool,
    /// The changes that it applies.
    pub fields: Vec<String>,
    /// Paths of the resource that show at once whether the write arrived.
    pub evidence: Vec<String>,
    /// What the record gains when it succeeds.
    pub marks: BTreeMap<String, String>,
    pub secrets: Vec<SecretUse>,
    /// How many nodes it drains, reimages or stops, by pool.
    pub disrupts: BTreeMap<String, u64>,
    /// The body of the cluster's successor, to be saved before this is sent.
    pub saves: Option<Value>,
    /// Its place among all steps of the plan, from 1.
    pub order: usize,
}

impl Step {
    pub fn shown_body(&self) -> Option<Value> {
        self.body.as_ref().map(redact::value)
    }

    pub(super) fn disruptive(self) -> Self {
        Self { impact: self.impact.max(Impact::Disruptive), ..self }
    }

    pub(super) fn rolling(self) -> Self {
        Self { rolls: true, ..self.disruptive() }
    }

    /// Notes the differences that the body settles.
    pub(super) fn settling(mut self, differences: &[Difference]) -> Self {
        for difference in differences {
            self.impact = self.impact.max(difference.effect.impact);
            self.rolls |= difference.effect.rolls;
            self.fields.push(difference.name());
            // A tag's key may hold a dot, so the map as a whole is the evidence.
            let whole_map = difference.field.filter(|field| field.compare.is_remembered());
            self.evidence.push(whole_map.map_or_else(|| difference.name(), |field| field.path.into()));
        }
        self
    }

    pub(super) fn shown_by(mut self, path: &str) -> Self {
        self.evidence.push(path.into());
        self
    }

    pub(super) fn changing(mut self, path: &str) -> Self {
        self.fields.push(path.into());
        self.shown_by(path)
    }

    pub(super) fn marking(mut self, marks: impl IntoIterator<Item = (String, String)>) -> Self {
        self.marks.extend(marks);
        self
    }

    pub(super) fn with_secrets<'a>(mut self, secrets: impl IntoIterator<Item = &'a SecretUse>) -> Self {
        for secret in secrets {
            secret.put(self.body.get_or_insert_default(), redact::MASK);
            self.secrets.push(secret.clone());
        }
        self
    }
}

impl SecretUse {
    pub fn put(&self, body: &mut Value, value: &str) {
        let mut parent = body.at(self.parent).clone();
        json::object(&mut parent).insert(self.key.clone(), value.into());
        body.set(self.parent, parent);
    }
}

/// A resource that steps can be aimed at.
#[derive(Clone)]
pub(super) struct Target<'a> {
    pub kind: Kind,
    pub id: String,
    pub live: Option<&'a Value>,
    pub settings: &'a Settings,
}

impl Target<'_> {
    /// With no eTag to match, `*` still keeps an update from making the resource anew.
    pub fn put(&self, action: Action, summary: String, body: Value) -> Step {
        let precondition = match self.live {
            Some(_) if self.kind.is_child() => self.unchanged(),
            Some(live) => Precondition::Match(live::etag(live).unwrap_or("*").into()),
            None if self.kind.is_child() => Precondition::None,
            None => Precondition::Absent,
        };
        Step { body: Some(body), precondition, ..self.step(action, Method::Put, "", summary) }
    }

    pub fn patch(&self, action: Action, summary: String, body: Value) -> Step {
        Step { body: Some(body), precondition: self.unchanged(), ..self.step(action, Method::Patch, "", summary) }
    }

    /// Sets the tags to those of `body`, and nothing else. Only a cluster has a PATCH for that.
    pub fn tag(&self, summary: String, body: Value) -> Step {
        if self.kind != Kind::Cluster {
            return self.put(Action::Tag, summary, body);
        }
        let tags = TagsObject { tags: Some(json::object(&mut body.at("tags").clone()).clone().into()) };
        self.patch(Action::Tag, summary, serde_json::json!(tags))
    }

    pub fn post(&self, action: Action, verb: &str, summary: String) -> Step {
        self.step(action, Method::Post, &format!("/{verb}"), summary)
    }

    pub fn delete(&self, summary: String) -> Step {
        let step = self.step(Action::Delete, Method::Delete, "", summary);
        Step { precondition: self.unchanged(), ..step.disruptive() }
    }

    fn unchanged(&self) -> Precondition {
        self.live.and_then(live::etag).map_or(Precondition::None, |etag| Precondition::Match(etag.into()))
    }

    fn step(&self, action: Action, method: Method, suffix: &str, summary: String) -> Step {
        Step {
            action,
            method,
            resource: self.id.clone(),
            url: format!("{}{suffix}?api-version={}", self.id, self.settings.api_version_of(self.kind)),
            body: None,
            precondition: Precondition::None,
            summary,
            impact: Impact::InPlace,
            rolls: false,
            grows: false,
            fields: Vec::new(),
            evidence: Vec::new(),
            marks: BTreeMap::new(),
            secrets: Vec::new(),
            disrupts: BTreeMap::new(),
            saves: None,
            order: 0,
        }
    }
}

/// The names of `differences`, for a step's summary.
pub(super) fn listing(differences: &[Difference]) -> String {
    let names: Vec<_> = differences.iter().map(|difference| difference.name().replacen("properties.", "", 1)).collect();
    redact::shorten(&names.join(", "), 200)
}
