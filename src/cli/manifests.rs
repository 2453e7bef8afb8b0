//! The operator's objects among a set of manifests, each with what is wrong in it and where.

use std::{
    collections::{HashMap, hash_map::Entry},
    path::PathBuf,
};

use anyhow::Result;
use serde_json::Value;

use super::{
    input, schema,
    yaml::{self, Yaml},
};
use crate::{
    api::{API_VERSION, APPROVE_ANNOTATION, GROUP, Kind, Spec},
    catalog,
    json::{self, Json},
    plan::{declared, nearest, pool_errors},
    redact,
};

const CREDENTIAL: &str = "AksCredential";

#[derive(clap::Args)]
pub struct Sources {
    /// Manifests: files, folders, or - for standard input. Other kinds in them are passed over.
    #[arg(short = 'f', long = "filename", required = true, num_args = 1.., value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// The namespace of objects that name none.
    #[arg(short, long, default_value = "default", value_parser = schema::namespace)]
    pub namespace: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Key {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

pub struct Manifest {
    pub key: Key,
    /// `FILE:LINE`.
    pub place: String,
    /// The name of the AksCluster that this is, or belongs to.
    pub cluster: String,
    /// Nothing, if it is too broken to plan.
    pub spec: Option<Spec>,
    /// The spec less ARM's fields, which is all that the CRDs' rules look at.
    pub own_fields: Value,
    pub approval: Option<String>,
    /// Each begins with `FILE:LINE`.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub struct Manifests {
    pub objects: Vec<Manifest>,
    pub credentials: usize,
    /// Errors that belong to none of `objects`.
    pub errors: Vec<String>,
    places: HashMap<Key, String>,
}

impl Manifests {
    pub fn load(paths: &[PathBuf], namespace: &str) -> Result<Self> {
        let mut found = Self::default();
        input::read(paths, &["yaml", "yml", "json"], |file, text| {
            yaml::documents(file, text, |document| found.add(file, document, namespace))
        })?;
        Ok(found)
    }

    fn add(&mut self, file: &str, document: &Yaml, namespace: &str) {
        let (version, kind) =
            (document.text("apiVersion").unwrap_or_default(), document.text("kind").unwrap_or_default());
        let list = if kind.ends_with("List") { document.get("items") } else { Some(document) };
        if let Some(Yaml::List(items)) = list {
            return items.iter().for_each(|item| self.add(file, &item.value, namespace));
        }
        let known = kind.parse::<Kind>().ok();
        let locate = |message: String| {
            let line = document.line_of(&message).unwrap_or(document.first_line());
            format!("{file}:{line}: {}", redact::text(&message))
        };
        if known.is_none() && kind != CREDENTIAL {
            if version.split('/').next() == Some(GROUP) && !kind.ends_with("List") {
                let kinds: Vec<&str> = Kind::ALL.iter().map(Into::into).chain([CREDENTIAL]).collect();
                let hint = nearest(kind, kinds.iter().copied());
                self.errors.push(locate(format!("kind: {kind:?} is not known; {hint}use one of {}", kinds.join(", "))));
            }
            return;
        }
        let mut repeated = Vec::new();
        let mut object = document.to_json(&mut repeated);
        let repeated =
            repeated.into_iter().map(|(line, key)| format!("{file}:{line}: {key}: is given twice; keep one"));
        let mut errors = schema::errors(schema::of(known), &object);
        errors.extend((version != API_VERSION).then(|| format!("apiVersion: must be {API_VERSION}")));
        let Some(kind) = known else {
            if errors.is_empty() {
                errors = schema::broken_rules(schema::of(None), &object["spec"], None);
            }
            self.credentials += 1;
            return self.errors.extend(repeated.chain(errors.into_iter().map(locate)));
        };
        let key = Key {
            kind,
            namespace: object.text("metadata.namespace").unwrap_or(namespace).into(),
            name: object.text("metadata.name").unwrap_or_default().into(),
        };
        let place = format!("{file}:{}", document.first_line());
        match self.places.entry(key.clone()) {
            Entry::Occupied(first) if !key.name.is_empty() => {
                let (name, first, remedy) =
                    (&key.name, first.get(), "keep one, or pipe in what kustomize or helm renders");
                return self.errors.push(format!("{place}: {kind} {name} is also at {first}; {remedy}"));
            }
            entry => _ = entry.or_insert(place.clone()),
        }
        let mut manifest = Manifest::new(key, place, &mut object, errors);
        manifest.errors = repeated.chain(manifest.errors.into_iter().map(locate)).collect();
        manifest.warnings = manifest.warnings.into_iter().map(locate).collect();
        self.objects.push(manifest);
    }
}

impl Manifest {
    fn new(key: Key, place: String, object: &mut Value, schema_errors: Vec<String>) -> Self {
        let spec = object["spec"].take();
        let is_own = |(name, _): &(&String, &Value)| catalog::root(key.kind).child(name).is_none();
        let own_fields: Value =
            json::entries(&spec).filter(is_own).map(|(name, value)| (name, value.clone())).collect();
        let cluster = match key.kind {
            Kind::Cluster => &key.name,
            _ => own_fields.text("clusterRef.name").unwrap_or_default(),
        };
        let spec = Spec::parse(key.kind, &key.name, spec).and_then(|spec| match key.kind {
            Kind::Cluster => spec.cluster_id().map(|_| spec),
            _ => Ok(spec),
        });
        let (mut errors, warnings) = match &spec {
            Ok(spec) => {
                let mut declared = declared(spec);
                if key.kind == Kind::Pool && declared.errors.is_empty() {
                    // What the spec leaves out, a pool that exists may have.
                    let faults = pool_errors(&spec.azure_name, &declared.body);
                    declared.warnings.extend(faults.iter().map(|fault| format!("{fault}; a new pool is refused")));
                }
                (declared.errors, declared.warnings)
            }
            // The schema says the same with a path.
            Err(_) if !schema_errors.is_empty() => Default::default(),
            Err(error) => (vec![error.clone()], Vec::new()),
        };
        // Where both find a fault, the catalog knows the better remedy.
        let path = |error: &String| error.split(": ").next().map(String::from);
        let found: std::collections::HashSet<_> = errors.iter().map(path).collect();
        errors.extend(schema_errors.into_iter().filter(|error| !found.contains(&path(error))));
        let approval = object.at("metadata").get("annotations").and_then(|all| all.get(APPROVE_ANNOTATION)?.as_str());
        let (cluster, approval) = (cluster.into(), approval.map(String::from));
        Self { key, place, cluster, spec: spec.ok(), own_fields, approval, errors, warnings }
    }
}
