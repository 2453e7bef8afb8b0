//! The plan of a cluster that exists. Its steps come in a fixed order: start, service principal, recovery, fields,
//! version, rotations, stop.

use serde_json::Value;

use super::{
    Lookup, ObjectPlan, Rival, Step, body, create, credentials,
    diff::Difference,
    draft::{Draft, Outlook, Recovery, Scene},
    live::{self, POOLS},
    ownership::{self, Standing},
    rebuild,
    step::listing,
    upgrade,
};
use crate::{
    api::{Action, Impact, Kind, PowerState, Reason, Verdict, WINDOWS_PASSWORD, tag},
    catalog::Effect,
    json::{self, Json},
};

pub fn plan(scene: &Scene) -> (ObjectPlan, Outlook) {
    let object = scene.family.cluster();
    let mut draft = Draft::new(scene, object, scene.world.cluster.as_ref());
    let mut outlook = Outlook::default();
    let standing = ownership::standing(&mut draft);
    ownership::remember(&mut draft, &standing);
    let foreign = match &standing {
        Standing::Ours => false,
        Standing::Claim(claim) => claim.effect.needs_approval,
        Standing::Refused => true,
    };
    draft.plan.underway = !foreign && rebuild::is_underway(&draft);
    let next = match (draft.target.live, standing) {
        (_, Standing::Refused) => None,
        (Some(_), _) if object.deleting && draft.may_delete() && !foreign => delete(&mut draft),
        _ if object.deleting && (draft.may_delete() || !draft.plan.underway) => None,
        _ if draft.plan.underway => rebuild::resume(&mut draft),
        (None, _) => create::cluster(&mut draft),
        (Some(live), Standing::Ours) => update(&mut draft, live, None, &mut outlook),
        (Some(live), Standing::Claim(claim)) => update(&mut draft, live, Some(claim), &mut outlook),
    };
    let mut plan = draft.finish(next);
    plan.holds_finalizer &= !foreign;
    let replaces = plan.changes.iter().any(|change| change.effect.impact == Impact::Replace);
    outlook.replacing = plan.underway || plan.verdict == Verdict::Replace;
    outlook.hands_off = foreign || object.deleting;
    outlook.hold = match () {
        _ if object.deleting => Some("its AksCluster, which is being deleted"),
        _ if foreign => Some("its AksCluster to own the cluster"),
        _ if replaces => Some("the cluster's replacement"),
        _ if scene.world.cluster.is_none() => Some("the cluster to be created"),
        _ => None,
    }
    .map(String::from);
    (plan, outlook)
}

fn delete(draft: &mut Draft) -> Option<Step> {
    draft.note_deletion(rebuild::LOSS);
    draft.plan.disrupts = every_pool(draft, |_| true);
    // Renaming the object in Git adds one and prunes the other, and must not cost the cluster.
    if let Some(Rival { namespace, name, .. }) = draft.object.rivals.first() {
        let message = format!("AksCluster {namespace}/{name} declares the same cluster; delete that object too");
        draft.refuse(Reason::DeletionBlocked, message);
        return None;
    }
    Some(draft.target.delete(format!("delete cluster {}", draft.name())))
}

/// Notes every change, and gives the step that comes first.
fn update(draft: &mut Draft, live: &Value, claim: Option<Difference>, outlook: &mut Outlook) -> Option<Step> {
    let mut differences = draft.compare(live);
    draft.plan.changes.extend(claim.iter().map(Difference::change));
    differences.extend(claim);
    let (start, stop) = power(draft, live);
    let next = if differences.iter().any(Difference::replaces) {
        rebuild::begin(draft, live, &differences)
    } else {
        let reset = credentials::reset_service_principal(draft, live, &mut differences);
        let recovery = draft.recovery(live);
        let upgrade = upgrade::control_plane(draft, live, &differences, outlook);
        let rotation = credentials::rotations(draft, live);
        // A failed upgrade or rotation is repeated as itself; anything else is cured by sending the cluster again.
        let repeats = |step: &&Step| recovery.is_some_and(|recovery| recovery.action == step.action);
        // Azure may show the version that it failed to reach, which must not pass for leave to take the next.
        let failed_hop = upgrade.iter().filter(|hop| draft.object.last_failure.as_ref() == Some(&hop.summary));
        let repeated = failed_hop.chain(&rotation).chain(&start).chain(&stop).find(repeats).cloned();
        let fields = fields(draft, live, &differences, recovery);
        let key_rollout = credentials::finish_key_rollout(draft, live);
        reset.or(repeated).or(fields).or(upgrade).or(rotation).or(key_rollout)
    };
    let next = next.map(|step| put_if_patch_kept_tags(draft, live, step));
    note_disrupted_pools(draft, outlook);
    if !live::is_stopped(live) {
        return next.or(stop.filter(|_| draft.plan.waits_for.is_none()));
    }
    if start.is_none() {
        draft.plan.pause = draft.plan.pause.or(Some(Reason::Stopped));
    }
    start
}

/// That a PATCH removes the tags which it leaves out is unconfirmed. A PUT does, so it follows one that did not.
fn put_if_patch_kept_tags(draft: &Draft, live: &Value, step: Step) -> Step {
    let repeats = step.action == Action::Tag && draft.object.last_success.as_ref() == Some(&step.summary);
    let Some(tags) = step.body.as_ref().map(|body| body.at("tags")).filter(|_| repeats) else { return step };
    if json::entries(live.at("tags")).all(|(key, _)| json::entry(tags, key).is_some()) {
        return step;
    }
    let mut body = body::strip(Kind::Cluster, live.clone());
    body.set("tags", tags.clone());
    let Step { method, body, precondition, .. } = draft.target.put(step.action, String::new(), body);
    Step { method, body, precondition, ..step }
}

fn power(draft: &mut Draft, live: &Value) -> (Option<Step>, Option<Step>) {
    let name = draft.name();
    let step = |draft: &Draft, action, verb: &str| {
        let step = draft.target.post(action, verb, format!("{verb} cluster {name}"));
        Step {
            fields: vec!["powerState".into()],
            ..step.shown_by("properties.powerState").shown_by("properties.provisioningState")
        }
    };
    match (draft.object.spec.power_state(), live::is_stopped(live)) {
        (Some(PowerState::Running), true) => {
            draft.change("powerState", "Stopped", "Running", Effect::in_place("the API server's address may change"));
            (Some(step(draft, Action::Start, "start")), None)
        }
        (Some(PowerState::Stopped), false) => {
            let effect = match live.is("properties.nodeProvisioningProfile.mode", "Auto") {
                true => Effect::invalid("Azure cannot stop a cluster with node auto-provisioning"),
                false => Effect::disruptive("the control plane and every node are stopped"),
            };
            draft.change("powerState", "Running", "Stopped", effect);
            (None, Some(step(draft, Action::Stop, "stop").disruptive()))
        }
        _ => (None, None),
    }
}

/// The PUT, or for tags alone the PATCH, that settles the cluster's own fields.
fn fields(draft: &mut Draft, live: &Value, differences: &[Difference], recovery: Option<Recovery>) -> Option<Step> {
    let password = credentials::windows_password(draft, live);
    if differences.is_empty() && password.is_none() && recovery.is_none() {
        return None;
    }
    // Azure takes the move to overlay and the one to Cilium only one after the other.
    let to_overlay =
        differences.iter().any(|difference| difference.is_under("properties.networkProfile.networkPluginMode"));
    let needs_cilium = |difference: &Difference| {
        difference.to == "cilium" || difference.is_under("properties.networkProfile.advancedNetworking")
    };
    let now: Vec<_> =
        differences.iter().filter(|difference| !(to_overlay && needs_cilium(difference))).cloned().collect();
    let new_key = now.iter().any(|difference| difference.field.is_some_and(|field| field.needs_preview));
    let base = if new_key { preview_base(draft, live, &now)? } else { live };
    let mut body = body::updated(Kind::Cluster, base, &now);
    ownership::claim(draft, &mut body);
    if new_key {
        let key_change =
            json::digest(&(body.at("properties.linuxProfile"), live.at("properties.linuxProfile"), live::etag(live)));
        live::set_tag(Kind::Cluster, &mut body, tag::REIMAGE, &key_change);
    }
    let name = draft.name();
    let what = [listing(&now), password.iter().map(|_| "the Windows password").collect()].join(" ");
    let summary = format!("update cluster {name}: {}", what.trim());
    let mut step = match recovery {
        Some(recovery @ Recovery { action, rolls, .. }) => {
            // Only a write that lists the pools makes Azure go on with those that failed along with the cluster.
            if (rolls || action == Action::Create) && draft.scene.pools.iter().any(|pool| live::is_failed(&pool.body)) {
                body.set(POOLS, create::profiles(draft.scene.pools.iter().cloned()));
            }
            recovery.resumed_by(draft.target.put(action, format!("send cluster {name} again"), body).shown_by("eTag"))
        }
        None if password.is_none() && now.iter().all(|difference| difference.path[0] == "tags") => {
            draft.target.tag(summary, body)
        }
        None => draft.target.put(Action::Update, summary, body),
    }
    .settling(&now);
    if new_key {
        step.url = format!("{}?api-version={}", step.resource, draft.scene.settings.preview_api_version);
    }
    if let Some((mark, effect)) = password {
        step.fields.push(WINDOWS_PASSWORD.into());
        step = if effect.rolls { step.rolling() } else { step };
        step = step.marking([mark]).with_secrets(draft.object.spec.secrets.get(WINDOWS_PASSWORD));
    }
    Some(step)
}

/// A write at the preview api-version starts from a read at that version, or it would reset the preview's fields.
fn preview_base<'a: 'b, 'b>(draft: &mut Draft<'a>, live: &'b Value, differences: &[Difference]) -> Option<&'b Value> {
    if !body::apply(live, differences).has("properties.linuxProfile.adminUsername") {
        draft.invalid("spec.properties.linuxProfile.adminUsername: the first SSH key needs a user name");
    }
    match draft.ask(Lookup::Preview) {
        Some(Err(error)) => {
            draft.refuse(
                Reason::PreflightFailed,
                format!("a new SSH key needs --preview-api-version, which failed: {error}"),
            );
            None
        }
        answer => Some(answer.and_then(Result::ok).unwrap_or(live)),
    }
}

fn note_disrupted_pools(draft: &mut Draft, outlook: &Outlook) {
    let reaches = |pool: &live::Pool| {
        draft.plan.changes.iter().any(|change| match change.path.as_str() {
            "powerState" => change.to == "Stopped",
            _ if !change.effect.rolls => false,
            "properties.kubernetesVersion" => outlook.upgrade.is_some_and(|hop| hop.with_pools),
            path if path == WINDOWS_PASSWORD || path.contains(".windowsProfile.gmsaProfile.") => pool.is_windows(),
            path if path.contains(".linuxProfile.") && change.effect.impact != Impact::Replace => {
                !pool.is_windows() && draft.scene.is_managed(pool)
            }
            _ => true,
        })
    };
    draft.plan.disrupts = every_pool(draft, reaches);
}

fn every_pool(draft: &Draft, which: impl Fn(&live::Pool) -> bool) -> std::collections::BTreeMap<String, u64> {
    draft.scene.pools.iter().filter(|pool| which(pool)).map(|pool| (pool.name.clone(), pool.nodes())).collect()
}
