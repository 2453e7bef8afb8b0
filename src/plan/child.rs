//! The plan of a resource under a cluster that is not a pool. What tells the kinds apart is in the catalog and in
//! [`Kind`].

use serde_json::{Value, json};

use super::{
    Lookup, Object, ObjectPlan, Step, body,
    draft::{Draft, Outlook, Scene},
    one_off,
    step::listing,
};
use crate::{
    api::{Action, Kind, Reason},
    catalog::Effect,
    json::{self, Json},
};

const START_DATE: &str = "properties.maintenanceWindow.startDate";

pub fn plan(scene: &Scene, object: &Object, outlook: &Outlook) -> ObjectPlan {
    let (kind, name) = (object.spec.kind, &object.spec.azure_name);
    let lookup = Lookup::Child(kind, name.clone());
    let live = scene.world.answers.get(&lookup).and_then(|answer| answer.as_ref().ok()).filter(|live| !live.is_null());
    let mut draft = Draft::new(scene, object, live);
    let released = draft.lets_go(outlook) || object.deleting && !draft.may_delete();
    let answer = match scene.world.cluster {
        _ if released || kind.check_name(name).is_err() => return draft.finish_member(None, outlook),
        Some(_) => draft.ask(lookup),
        None => Some(Ok(&Value::Null)),
    };
    let next = match (answer, live) {
        (Some(Ok(_)), Some(_)) if object.deleting => {
            draft.note_deletion(format!("{kind} {name} is deleted in Azure"));
            Some(draft.target.delete(format!("delete {kind} {name}")))
        }
        (Some(Ok(_)), None) if object.deleting => None,
        (Some(Ok(_)), Some(live)) => update(&mut draft, live),
        (Some(Ok(_)), None) => Some(create(&mut draft)),
        (unread, _) => {
            // Not having been read is not being absent: the record stays as it was.
            draft.plan.record = object.record.clone().unwrap_or_default();
            draft.deletes = object.deleting;
            match unread {
                Some(Err(error)) => draft.refuse(Reason::PreflightFailed, format!("could not read it: {error}")),
                _ => {
                    draft.plan.not_evaluated.push("how it differs from Azure: a cluster's body does not hold it".into())
                }
            }
            None
        }
    };
    draft.finish_member(next, outlook)
}

fn create(draft: &mut Draft) -> Step {
    let kind = draft.target.kind;
    draft.note_creation(Effect::in_place("it does not exist yet"));
    let mut body = body::strip(kind, Value::clone(&draft.declared));
    if kind == Kind::Namespace {
        body.set("location", draft.scene.cluster().at("location").clone());
    }
    let step = draft.target.put(Action::Create, format!("create {kind} {}", draft.name()), body);
    step.changing("id").with_secrets(draft.object.spec.secrets.values())
}

fn update(draft: &mut Draft, live: &Value) -> Option<Step> {
    let (kind, name, secrets) = (draft.target.kind, draft.name(), &draft.object.spec.secrets);
    let differences = draft.compare(live);
    let new_secrets: Vec<_> =
        secrets.keys().filter_map(|path| one_off::secret(draft, path, Effect::IN_PLACE)).collect();
    let recovery = draft.recovery(live);
    if differences.is_empty() && new_secrets.is_empty() && recovery.is_none() {
        return None;
    }
    let mut body = body::updated(kind, live, &differences);
    // Azure can refuse a date that has passed, and fills in today's. One still to come holds maintenance back, and stays.
    let start = body.text(START_DATE).and_then(|date| date.parse::<jiff::civil::Date>().ok());
    if start.zip(draft.scene.world.today).is_some_and(|(start, today)| start < today) && !draft.declared.has(START_DATE)
    {
        body.unset(START_DATE);
    }
    let summary = format!("update {kind} {name} {}", listing(&differences)).trim().to_owned();
    let mut step = match kind.patched_properties() {
        Some(patched) => {
            let known =
                |key: &String| crate::catalog::root(kind).children["properties"].children.contains_key(key.as_str());
            let changed = |key: &String| differences.iter().any(|difference| difference.path.get(1) == Some(key));
            json::object(&mut body["properties"])
                .retain(|key, _| patched.contains(&key.as_str()) || !known(key) && changed(key));
            draft.target.patch(Action::Update, summary, json!({"properties": body["properties"]}))
        }
        None => draft.target.put(Action::Update, summary, body),
    };
    step.fields.extend(new_secrets.iter().map(|(path, _)| path.clone()));
    Some(step.settling(&differences).marking(new_secrets).with_secrets(secrets.values()))
}
