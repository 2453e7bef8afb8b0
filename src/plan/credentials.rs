//! A cluster's credentials: its service principal, Windows password, certificates, signing keys and SSH key.

use azure_mgmt_containerservice::models::ManagedClusterServicePrincipalProfile;
use serde_json::{Value, json};

use super::{
    Step, body,
    diff::Difference,
    draft::Draft,
    live::{self, CLIENT_ID},
    one_off::{self, Mark},
};
use crate::{
    api::{Action, Kind, ROTATE_CERTIFICATES, ROTATE_KEYS, SERVICE_PRINCIPAL, SecretUse, WINDOWS_PASSWORD, tag},
    catalog::{self, Effect},
    json::Json,
};

/// Azure refuses a new secret in an ordinary update. This goes first, since nothing else works with an expired one.
pub fn reset_service_principal(draft: &mut Draft, live: &Value, differences: &mut Vec<Difference>) -> Option<Step> {
    let new_id = differences.extract_if(.., |difference| difference.is_under(CLIENT_ID)).last();
    let source = draft.object.spec.secrets.get(SERVICE_PRINCIPAL);
    if source.is_none() && new_id.is_none() {
        return None;
    }
    if catalog::has_managed_identity(&body::apply(live, differences)) {
        let unused = format!("spec.{SERVICE_PRINCIPAL} has no effect: the cluster has a managed identity");
        draft.plan.warnings.extend(source.map(|_| unused));
        return None;
    }
    let effect = Effect::rolling("resetting the service principal reimages every node");
    let new_secret = one_off::secret(draft, SERVICE_PRINCIPAL, effect);
    // A reset that failed may have left either secret in Azure, even if the spec has gone back since.
    let failed = draft.object.failure.as_ref().filter(|_| live::is_failed(live)).map(|failure| failure.action);
    if new_id.is_none() && new_secret.is_none() && failed != Some(Action::ResetServicePrincipal) {
        return None;
    }
    let Some(source) = source else {
        draft.invalid(format!(
            "spec.{SERVICE_PRINCIPAL}: a new clientId needs its secret; name the Secret that holds it"
        ));
        return None;
    };
    let client_id = new_id.as_ref().map_or(live.at(CLIENT_ID), |id| &id.to).as_str().unwrap_or_default();
    let summary = format!("reset the service principal of cluster {}", draft.name());
    let step = Step {
        body: Some(json!(ManagedClusterServicePrincipalProfile::new(client_id.into()))),
        fields: new_secret.iter().map(|(path, _)| path.clone()).collect(),
        ..draft.target.post(Action::ResetServicePrincipal, "resetServicePrincipalProfile", summary)
    };
    let marks = one_off::secret_marks(draft).into_iter().filter(|(path, _)| path == SERVICE_PRINCIPAL);
    let secret = SecretUse { parent: "", ..source.clone() };
    Some(step.rolling().settling(new_id.as_slice()).marking(marks).with_secrets([&secret]))
}

pub fn windows_password(draft: &mut Draft, live: &Value) -> Option<(Mark, Effect)> {
    if !live.has("properties.windowsProfile") {
        let unused = format!("spec.{WINDOWS_PASSWORD} has no effect: the cluster has no windowsProfile");
        draft.plan.warnings.extend(draft.object.spec.secrets.get(WINDOWS_PASSWORD).map(|_| unused));
        return None;
    }
    let effect = match draft.scene.pools.iter().any(|pool| pool.is_windows()) {
        true => Effect::rolling("every Windows node is restarted"),
        false => Effect::in_place("there is no Windows node to restart"),
    };
    Some((one_off::secret(draft, WINDOWS_PASSWORD, effect.clone())?, effect))
}

pub fn rotations(draft: &mut Draft, live: &Value) -> Option<Step> {
    let certificates = Effect::rolling("every node is recreated, with up to 30 minutes of downtime");
    let keys = match [live, &draft.declared].iter().any(|body| body.flag("properties.oidcIssuerProfile.enabled")) {
        true => Effect::rolling("tokens signed with the old key stop working after 24 hours"),
        false => Effect::invalid("Azure rotates them only with an OIDC issuer; set oidcIssuerProfile.enabled too"),
    };
    let actions = [
        (ROTATE_CERTIFICATES, certificates, Action::RotateCertificates, "rotateClusterCertificates", "certificates"),
        (
            ROTATE_KEYS,
            keys,
            Action::RotateServiceAccountKeys,
            "rotateServiceAccountSigningKeys",
            "service account keys",
        ),
    ];
    let steps = actions.map(|(path, effect, action, verb, what)| {
        let mark = one_off::rotation(draft, path, effect)?;
        let step = draft.target.post(action, verb, format!("rotate the {what} of cluster {}", draft.name()));
        Some(Step { fields: vec![path.into()], ..step.rolling().marking([mark]) })
    });
    steps.into_iter().flatten().next()
}

/// Waits until every managed Linux pool has the new SSH key, then removes the tag that says they lack it.
pub fn finish_key_rollout(draft: &mut Draft, live: &Value) -> Option<Step> {
    let scene = draft.scene;
    let image = |pool: &live::Pool| pool.body.text("properties.nodeImageVersion").unwrap_or_default().to_owned();
    let key_change = live::tag(Kind::Cluster, live, tag::REIMAGE);
    let mut awaited = Vec::new();
    let left_out = &mut draft.plan.record.pools_with_old_ssh_key;
    left_out.retain(|name, old| scene.pool(name).is_some_and(|pool| image(pool) == *old));
    for pool in scene.pools.iter().filter(|pool| key_change.is_some() && !pool.is_windows()) {
        let done =
            |record: &crate::api::Record| key_change.is_some_and(|key| record.has_applied(one_off::SSH_KEY, key));
        match scene.applied_pools().find(|object| object.spec.azure_name == pool.name) {
            Some(object) if !object.record.as_ref().is_some_and(done) => awaited.push(pool.name.as_str()),
            Some(_) => _ = left_out.remove(&pool.name),
            None => _ = left_out.entry(pool.name.clone()).or_insert_with(|| image(pool)),
        }
    }
    if !left_out.is_empty() {
        let names = left_out.keys().cloned().collect::<Vec<_>>().join(", ");
        draft
            .plan
            .warnings
            .push(format!("these unmanaged pools hold the old SSH key until they are reimaged: {names}"));
    }
    key_change?;
    if !awaited.is_empty() {
        draft.wait_for(format!("the new SSH key to reach these pools: {}", awaited.join(", ")));
        return None;
    }
    let mut body = json!({"tags": live.at("tags")});
    live::unset_tag(Kind::Cluster, &mut body, tag::REIMAGE);
    let path = format!("tags.{}", tag::REIMAGE);
    draft.change(&path, key_change, Value::Null, Effect::in_place("every managed pool has the new SSH key"));
    Some(
        draft
            .target
            .tag(format!("note that the SSH key has reached the pools of cluster {}", draft.name()), body)
            .changing(&path),
    )
}
