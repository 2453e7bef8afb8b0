//! The commands against traffic recorded from real Azure, where that lies beside the repository.
//!
//! `AKS_TRANSITIONS` names another folder of recorded writes.

use std::{collections::BTreeMap, path::PathBuf};

use aks_operator::{
    api::{API_VERSION, ClusterId, Kind},
    catalog::{self, Node, Rule, Type},
    json::{self, Json},
    plan,
};
use serde_json::{Map, Value, json};

use crate::{
    research::{self, tell},
    support::{Folder, SUBSCRIPTION},
};

/// The files of a folder, by name. Each has a subscription of its own, so that one run takes them all.
fn recordings(folder: &str) -> Option<Vec<(String, Value)>> {
    let other = std::env::var_os("AKS_TRANSITIONS").filter(|_| folder == "transitions");
    let folder = other.map(PathBuf::from).or_else(|| research::find(&format!("corpus/{folder}")))?;
    let read = |(index, (name, text)): (usize, (String, String))| {
        let own = format!("/subscriptions/{}{index:012}", &SUBSCRIPTION[..24]);
        (name, text.replace(&format!("/subscriptions/{SUBSCRIPTION}"), &own).parse().unwrap())
    };
    Some(research::recordings(&folder).into_iter().enumerate().map(read).collect())
}

/// What is wrong, and the cause if that makes it an exception.
type Fault = (String, Option<&'static str>);

/// Counts recordings by outcome. A fault is explained by its kind, never by its file.
#[derive(Default)]
struct Tally {
    passed: usize,
    exceptions: BTreeMap<&'static str, Vec<String>>,
    faults: Vec<String>,
}

impl Tally {
    fn add(&mut self, file: &str, faults: Vec<Fault>) {
        self.passed += usize::from(faults.is_empty());
        for (fault, cause) in faults {
            let Some(cause) = cause else {
                self.faults.push(format!("{file}: {fault}"));
                continue;
            };
            let files = self.exceptions.entry(cause).or_default();
            files.extend((files.last().is_none_or(|last| last != file)).then(|| file.to_owned()));
        }
    }

    fn finish(self, what: &str, of: usize) {
        let exceptions =
            self.exceptions.iter().map(|(cause, files)| format!("\n  {}: {cause} ({})", files.len(), files.join(", ")));
        tell(&format!("corpus: {} of {of} {what}{}", self.passed, String::from_iter(exceptions)));
        assert!(self.faults.is_empty(), "{} faults:\n{}", self.faults.len(), self.faults.join("\n"));
        assert!(of > 0, "no recording was judged");
        assert!(self.passed * 10 >= of * 8, "the exceptions explain too much");
    }
}

fn is_settled(body: &Value) -> bool {
    let ended = |body: &Value| !plan::is_busy(body) && !plan::is_failed(body);
    body.is_object() && ended(body) && plan::pools(body).iter().all(|pool| ended(&pool.body))
}

#[test]
fn every_settled_cluster_imports_and_plans_no_change() {
    let (Some(clusters), Some(transitions)) = (recordings("clusters"), recordings("transitions")) else { return };
    let after = transitions.into_iter().filter(|(_, recording)| recording["resource"] == "cluster");
    let after = after.map(|(file, mut recording)| (file, recording["after"].take())).collect();
    for (what, mut bodies) in [("settled clusters", clusters), ("clusters read after a write", after)] {
        bodies.retain(|(_, body)| is_settled(body));
        let folder = Folder::new();
        folder.write("live.json", Value::from_iter(bodies.iter().map(|(_, body)| body.clone())).to_string());
        let imported = folder.run("import --live live.json").exits(0);
        let planned = folder.pipe(&imported.stdout, "plan -f - --live live.json -o json").json();
        let documents = imported.documents();
        let mut tally = Tally::default();
        for (file, body) in &bodies {
            let id = ClusterId::parse(body.text("id").unwrap()).unwrap();
            let cluster = documents.iter().find(|found| found["spec"]["subscriptionId"] == id.subscription()).unwrap();
            let name = &cluster["metadata"]["name"];
            let members = documents.iter().filter(|found| found["spec"]["clusterRef"]["name"] == *name);
            let names: Vec<_> = members.map(|member| &member["metadata"]["name"]).chain([name]).collect();
            let objects: Vec<_> =
                planned.items("objects").iter().filter(|object| names.contains(&&object["name"])).collect();
            assert_eq!(objects.len(), 1 + plan::pools(body).len(), "{file}");
            let noisy =
                objects.iter().filter(|object| object["verdict"] != "NoChange" || object["warnings"] != json!([]));
            tally.add(
                file,
                noisy
                    .map(|object| (format!("{} {} {}", object["errors"], object["changes"], object["warnings"]), None))
                    .collect(),
            );
        }
        tally.finish(&format!("{what} import and plan NoChange, with no warning"), bodies.len());
    }
}

/// One recorded PUT. Its objects are in the namespace `namespace`.
struct Case {
    file: String,
    namespace: String,
    kind: Kind,
    recording: Value,
}

fn cases(operation: &str) -> Option<Vec<Case>> {
    let cases = recordings("transitions")?.into_iter().enumerate().filter_map(|(index, (file, recording))| {
        let kind = match recording.text("resource")? {
            "cluster" => Kind::Cluster,
            "pool" => Kind::Pool,
            "maintenance" => Kind::Maintenance,
            _ => Kind::TrustedAccess,
        };
        let wanted = recording["operation"] == operation && is_settled(&recording["after"]);
        wanted.then(|| Case { file, namespace: format!("case-{index}"), kind, recording })
    });
    Some(cases.collect())
}

impl Case {
    /// The cluster's id, and the resource's own name.
    fn target(&self) -> (ClusterId, &str) {
        let segments: Vec<_> = self.recording["after"].text("id").unwrap().split('/').collect();
        (ClusterId::parse(&segments[..9].join("/")).unwrap(), segments[segments.len() - 1])
    }

    /// What `--live` needs to show `body`. A recording of a member holds no cluster, so it gets a bare one.
    fn live(&self, body: &Value) -> Vec<Value> {
        let (id, name) = self.target();
        let mut pools = vec![json!({"name": "bystander", "mode": "System", "count": 1})];
        if self.kind == Kind::Pool {
            pools.push(body["properties"].clone());
            pools[1]["name"] = name.into();
        }
        let after = self.recording.at("after.properties");
        let version = after.text("currentOrchestratorVersion").or(after.text("orchestratorVersion"));
        let cluster = json!({"id": id.to_string(), "properties": {"provisioningState": "Succeeded",
            "kubernetesVersion": version, "agentPoolProfiles": pools}});
        match self.kind {
            Kind::Cluster => vec![body.clone()],
            Kind::Pool => vec![cluster],
            _ => vec![cluster, body.clone()],
        }
    }

    /// The resources in `body`, each with its object's name.
    fn parts(&self, body: &Value) -> Vec<(Kind, String, Value)> {
        let pools = plan::pools(body).into_iter().map(|pool| (Kind::Pool, pool.name, pool.body));
        let name = if self.kind == Kind::Cluster { "the-cluster" } else { self.target().1 };
        [(self.kind, name.to_lowercase(), body.clone())].into_iter().chain(pools).collect()
    }

    /// `body` as manifests: all of it, but for what no manifest may hold.
    fn manifests(&self, body: &Value) -> Vec<Value> {
        let (id, own_name) = self.target();
        let mut parts = self.parts(body);
        parts.extend((self.kind != Kind::Cluster).then(|| (Kind::Cluster, "the-cluster".into(), json!({}))));
        let manifest = |(kind, name, mut body): (Kind, String, Value)| {
            json::drop_nulls(&mut body);
            let (mut spec, newer) = sort(catalog::root(kind), &body);
            spec.set("extraProperties", newer["properties"].clone());
            let target = match kind {
                Kind::Cluster => json!({"subscriptionId": id.subscription(), "resourceGroup": id.resource_group(),
                    "azureName": id.name(), "origin": "Adopt"}),
                Kind::Pool => json!({"clusterRef": {"name": "the-cluster"}}),
                _ => json!({"clusterRef": {"name": "the-cluster"}, "azureName": own_name}),
            };
            json::merge(&mut spec, &target);
            json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name, "namespace": self.namespace}, "spec": spec})
        };
        parts.into_iter().map(manifest).collect()
    }

    fn request(&self) -> &Value {
        &self.recording["request"]["body"]
    }

    fn is_preview(&self) -> bool {
        self.recording.text("request.url").unwrap().ends_with("-preview")
    }

    fn objects<'a>(&self, planned: &'a Value) -> impl Iterator<Item = &'a Value> {
        planned.items("objects").iter().filter(|object| object["namespace"] == self.namespace)
    }
}

/// Splits a body into what the catalog has and what is newer, less what is read-only or secret.
fn sort(node: &Node, value: &Value) -> (Value, Value) {
    if let Some(field) = node.field {
        let is_newer = matches!(&field.value_type, Type::Enum(known)
            if value != "" && !known.iter().any(|known| field.compare.same_scalar(&(*known).into(), value)));
        return match (&node.item, value) {
            _ if matches!(field.rule, Rule::ReadOnly | Rule::Secret) => (Value::Null, Value::Null),
            (Some(item), Value::Array(items)) => (items.iter().map(|value| sort(item, value).0).collect(), Value::Null),
            _ if is_newer => (Value::Null, value.clone()),
            _ => (value.clone(), Value::Null),
        };
    }
    let (mut known, mut newer) = (Map::new(), Map::new());
    for (key, child) in json::entries(value) {
        let key = node.children.keys().find(|name| json::same_word(name, key)).map_or(key.as_str(), |name| name);
        let (ours, extra) = node.child(key).map_or((Value::Null, child.clone()), |node| sort(node, child));
        known.insert(key.into(), ours);
        newer.insert(key.into(), extra);
    }
    (known.into(), newer.into())
}

/// One run of `plan` for all cases: their requests against the bodies under `live`, which are also the base.
fn plan_all(cases: &[Case], live: &str, with_base: bool) -> Value {
    let all = |of: &dyn Fn(&Case) -> Vec<Value>| Value::from_iter(cases.iter().flat_map(of)).to_string();
    let folder = Folder::new();
    folder.write("m.json", all(&|case| case.manifests(case.request())));
    folder.write("base.json", all(&|case| if with_base { case.manifests(&case.recording[live]) } else { Vec::new() }));
    folder.write("live.json", all(&|case| case.live(&case.recording[live])));
    folder.run("plan -f m.json --base base.json --live live.json -o json").json()
}

/// The changes that are wrong, or else the errors, which would only repeat them.
fn objections(case: &Case, object: &Value, is_wrong: fn(&&Value) -> bool) -> Vec<Fault> {
    let changes = object.items("changes").iter().filter(is_wrong);
    let changes: Vec<_> = changes.map(|change| (change.to_string(), excuse(case, change))).collect();
    let errors = object.items("errors").iter().map(|error| {
        let reshaped = error.to_string().contains("scale.autoscale: must be of type list");
        (error.to_string(), reshaped.then_some("a preview took one autoscale profile, where the GA API takes a list"))
    });
    if changes.is_empty() { errors.collect() } else { changes }
}

#[test]
fn every_create_request_plans_no_change_against_what_azure_made_of_it() {
    let Some(cases) = cases("create") else { return };
    let (planned, mut tally) = (plan_all(&cases, "after", false), Tally::default());
    for case in &cases {
        assert!(case.objects(&planned).count() > 0, "{}", case.file);
        tally.add(&case.file, case.objects(&planned).flat_map(|object| objections(case, object, |_| true)).collect());
    }
    tally.finish("create requests plan NoChange against what Azure returned", cases.len());
}

#[test]
fn every_update_that_azure_made_in_place_is_planned_in_place_and_written_alike() {
    let Some(cases) = cases("update") else { return };
    let planned = plan_all(&cases, "before", true);
    for (preview, version) in [(false, "a GA"), (true, "a preview")] {
        let (mut tally, mut compared) = (Tally::default(), 0);
        let cases: Vec<_> = cases.iter().filter(|case| case.is_preview() == preview).collect();
        for case in &cases {
            let faults = case.objects(&planned).flat_map(|object| update_faults(case, object, &mut compared));
            tally.add(&case.file, faults.collect());
        }
        assert!(compared >= cases.len() / 2);
        let what = format!("updates at {version} api-version plan in place, and agree on {compared} changed fields");
        tally.finish(&what, cases.len());
    }
}

fn update_faults(case: &Case, object: &Value, compared: &mut usize) -> Vec<Fault> {
    let changes = object.items("changes");
    let mut faults = objections(case, object, |change| change["impact"] == "Replace" || change["impact"] == "Invalid");
    let part = |body| case.parts(body).into_iter().find(|(_, name, _)| object["name"] == *name).map(|(.., body)| body);
    let recorded = (part(&case.recording["before"]), part(case.request()), part(&case.recording["after"]));
    let (true, (Some(before), Some(request), Some(after))) = (faults.is_empty(), recorded) else { return faults };

    let steps = object.items(if object.has("stepsOnceApproved") { "stepsOnceApproved" } else { "steps" });
    let mut ours = before.clone();
    for step in steps.iter().filter(|step| step["method"] != "POST") {
        match step["method"].as_str() {
            Some("PATCH") => ours["tags"] = step["body"]["tags"].clone(),
            _ => ours = step["body"].clone(),
        }
    }
    ours.unset("tags.aks-operator-owner");
    // Both ways: what we change must end as Azure has it, and what the request changed in Azure we must change too.
    let mut paths: Vec<String> = changes.iter().map(|change| change.text("path").unwrap().into()).collect();
    let declared = case.manifests(case.request()).into_iter().find(|found| found["metadata"]["name"] == object["name"]);
    let declared = declared.map(|mut manifest| manifest["spec"].take()).unwrap_or_default();
    let is_declared =
        |path: &String| declared.has(path) || declared.has(&path.replacen("properties", "extraProperties", 1));
    let applied =
        |path: &String| !agrees(request.at(path), before.at(path)) && agrees(request.at(path), after.at(path));
    paths.extend(leaves(&request, "").into_iter().filter(is_declared).filter(applied));
    paths.sort();
    paths.dedup();
    for path in paths {
        *compared += 1;
        if !agrees(ours.at(&path), after.at(&path)) {
            let change =
                json!({"path": path, "before": before.at(&path), "to": ours.at(&path), "from": after.at(&path)});
            faults.push((format!("{change} {}", object["warnings"]), excuse(case, &change)));
        }
    }
    faults
}

fn leaves(value: &Value, path: &str) -> Vec<String> {
    match value {
        Value::Object(map) => {
            map.iter().flat_map(|(key, child)| leaves(child, format!("{path}.{key}").trim_start_matches('.'))).collect()
        }
        _ => vec![path.into()],
    }
}

/// Whether Azure holds what was sent. It shares no rule with the planner's comparison.
fn agrees(sent: &Value, held: &Value) -> bool {
    match (sent, held) {
        _ if json::is_blank(sent) && json::is_blank(held) => true,
        (Value::String(sent), Value::String(held)) => {
            let instants = sent.parse::<jiff::Timestamp>().ok().zip(held.parse().ok());
            // Paid is the old api-versions' name of the tier Standard.
            sent.trim().eq_ignore_ascii_case(held.trim())
                || instants.is_some_and(|(sent, held)| sent == held)
                || (sent, held) == (&"Standard".into(), &"Paid".into())
        }
        (Value::Number(sent), Value::Number(held)) => sent.as_f64() == held.as_f64(),
        (Value::Array(sent), Value::Array(held)) => {
            sent.len() == held.len() && sent.iter().all(|item| held.iter().any(|other| agrees(item, other)))
        }
        (Value::Object(sent), Value::Object(_)) => {
            sent.iter().all(|(key, child)| agrees(child, json::entry(held, key).map_or(&Value::Null, |(_, held)| held)))
        }
        _ => sent == held,
    }
}

/// Why a recording cannot agree. `from` is what Azure holds, and `to` what was asked for.
fn excuse(case: &Case, change: &Value) -> Option<&'static str> {
    let (path, after) = (change.text("path")?, &case.recording["after"]);
    let is_patch_of = |patch: &Value, minor: &Value| {
        patch.as_str().zip(minor.as_str()).is_some_and(|(patch, minor)| patch.starts_with(&format!("{minor}.")))
    };
    let causes = [
        (
            path.ends_with("sshAccess") && after.is("sku.name", "Automatic") && change["from"] == "Disabled",
            "the Automatic SKU turned SSH off against the request",
        ),
        (
            after.is("properties.mode", "Machines"),
            "Azure ignored the type and count of a pool in the preview mode Machines",
        ),
        (
            path.ends_with("Version")
                && is_patch_of(&change["from"], &change["to"])
                && change["before"] == change["to"],
            "the request named the patch that was already running, which needs no write",
        ),
        (
            path == "properties.type" && change["from"] == "AvailabilitySet",
            "availability sets migrate only as a whole cluster, which the plan leaves to az aks update",
        ),
        (
            path.ends_with("enableRetinaNetworkFlags") && change["from"] == change["before"],
            "Azure accepted the change of an addon setting and ignored it",
        ),
        (change["to"] == json!([""]), "the request cleared a preview list by sending one empty item"),
        (
            case.recording.is("before.sku.name", "Basic")
                && after.is("sku.name", "Base")
                && change["to"] == change["before"],
            "the cluster was read at an older api-version than it was written at, which shows fewer defaults",
        ),
    ];
    causes.into_iter().find_map(|(applies, cause)| applies.then_some(cause))
}
