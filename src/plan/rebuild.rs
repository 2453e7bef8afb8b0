//! Replacing a cluster: check that its successor can be made, save that body, delete, create.

use serde_json::Value;

use super::{
    Pool, Step, body, create,
    diff::{self, Difference},
    draft::Draft,
    live::{self, CLIENT_ID, POOLS},
    preflight, replace, validate,
    version::Version,
};
use crate::{
    api::{Action, Impact, Kind, WINDOWS_PASSWORD, tag},
    catalog,
    json::{self, Json},
};

pub const LOSS: &str = "the cluster is deleted, and with it its workloads, the disks and IP addresses in its node \
                        resource group, the identities that Azure made for it, its OIDC issuer, and any extension or \
                        other child resource that no object declares";
const NETWORK: &str = "properties.networkProfile";

/// Whether the old cluster's deletion has begun. From then on the replacement is finished, whatever the spec says.
pub fn is_underway(draft: &Draft) -> bool {
    let Some(saved) = &draft.scene.world.saved else { return false };
    let Some(live) = draft.target.live else { return true };
    let object = draft.object;
    let failed = object.failure.as_ref().filter(|failure| failure.left_at.is_some());
    let deleting = [object.operation.as_ref().map(|operation| operation.action), failed.map(|failure| failure.action)];
    let token = |body| live::tag(Kind::Cluster, body, tag::APPROVED);
    token(live) != token(saved) && (live::state(live) == "Deleting" || deleting.contains(&Some(Action::Delete)))
}

/// The deletion that opens an approved replacement.
pub fn begin(draft: &mut Draft, live: &Value, differences: &[Difference]) -> Option<Step> {
    draft.plan.losses.push(LOSS.into());
    let successor = successor(draft, live, differences);
    let create = create_step(draft, successor.clone());
    let body = create.body.unwrap_or_default();
    let made = live::pools(&body).into_iter().map(|pool| pool.body).collect::<Vec<_>>();
    let same_place = live::location(live) == live::location(&body);
    let freed = draft.scene.pools.iter().filter(|_| same_place).map(|pool| pool.body.clone()).collect();
    preflight::version(draft, &body);
    preflight::capacity(draft, &live::location(&body), &[(made, freed)]);
    Some(Step { saves: Some(successor), ..delete_step(draft) })
}

/// The rest of a replacement that has begun. Edits made meanwhile go into the new cluster, so that a create which
/// Azure refuses can be mended.
pub fn resume(draft: &mut Draft) -> Option<Step> {
    draft.note_replacement_underway("cluster");
    if draft.target.live.is_some() {
        return Some(delete_step(draft));
    }
    let saved = draft.scene.world.saved.as_ref()?;
    let successor = successor(draft, saved, &draft.differences_from(saved).differences);
    Some(Step { impact: Impact::Replace, rolls: true, ..create_step(draft, successor) })
}

fn delete_step(draft: &Draft) -> Step {
    let step = draft.target.delete(format!("delete cluster {} to replace it", draft.name()));
    Step { impact: Impact::Replace, rolls: true, ..step }
}

fn create_step(draft: &mut Draft, mut successor: Value) -> Step {
    let client_id = successor.unset("properties.servicePrincipalProfile").unwrap_or_default()["clientId"].clone();
    create::cluster_step(draft, successor, client_id)
}

/// The old cluster with the changes, less what Azure made for it.
fn successor(draft: &mut Draft, old: &Value, differences: &[Difference]) -> Value {
    let mut body = body::updated(Kind::Cluster, old, differences);
    let client_id = body::apply(old, differences).at(CLIENT_ID).clone();
    if client_id.is_string() && !catalog::has_managed_identity(&body) {
        body.set(CLIENT_ID, client_id);
    }
    live::unset_tag(Kind::Cluster, &mut body, tag::REIMAGE);
    let declared = Version::of(&draft.declared, "properties.kubernetesVersion");
    let running = Version::of_cluster(old);
    match (declared, running) {
        (Some(declared), running) if running.is_none_or(|running| !running.is_above(declared)) => {
            body.set("properties.kubernetesVersion", declared.to_string());
        }
        (_, Some(running)) => body.set("properties.kubernetesVersion", running.alias().to_string()),
        (_, None) => {}
    }
    let pools = successor_pools(draft, old);
    if !pools.iter().any(Pool::is_system) && !create::has_hosted_system_pool(&body) {
        draft.invalid("the new cluster would have no System pool");
    }
    if !draft.object.spec.secrets.contains_key(WINDOWS_PASSWORD) {
        if pools.iter().any(Pool::is_windows) || draft.declared.has("properties.windowsProfile.adminUsername") {
            draft.invalid(format!("spec.{WINDOWS_PASSWORD}: the new cluster needs the Windows password"));
        }
        body.unset("properties.windowsProfile");
    }
    if !pools.is_empty() {
        body.set(POOLS, create::profiles(pools));
    }
    drop_generated(draft, old, &mut body);
    fit_network(draft, differences, &mut body);
    body
}

/// Every pool, managed or not, with what its object declares; then the declared ones that do not exist yet.
fn successor_pools(draft: &mut Draft, old: &Value) -> Vec<Pool> {
    let scene = draft.scene;
    let mut pools = live::pools(old);
    if pools.iter().any(|pool| pool.stands_in_for().is_some()) {
        draft.invalid("a pool is being replaced; put the cluster's change back until that has finished");
    }
    for pool in &mut pools {
        let object = scene.applied_pools().find(|object| object.spec.azure_name == pool.name);
        let declared = object.map_or(&Value::Null, |object| scene.asked_by(object));
        let differences = diff::diff(Kind::Pool, declared, &pool.body, &Default::default()).differences;
        pool.body = replace::successor(&pool.body, &differences, declared);
        // The first pools get the control plane's version.
        body::unset(&mut pool.body, "properties", &["orchestratorVersion", "creationData"]);
        for error in validate::pool_errors(&pool.name, &pool.body) {
            draft.invalid(format!("pool {} could not be made again: {error}", pool.name));
        }
    }
    let added = create::valid_pools(scene).filter(Pool::is_system);
    pools.extend(added.filter(|new| !pools.iter().any(|pool| pool.name == new.name)).collect::<Vec<_>>());
    pools
}

/// What lives in the node resource group is deleted with the old cluster.
fn drop_generated(draft: &mut Draft, old: &Value, body: &mut Value) {
    let Some(group) = old.text("properties.nodeResourceGroup").map(str::to_lowercase) else { return };
    if live::has_default_node_group(&draft.scene.family.id, old) && !draft.declared.has("properties.nodeResourceGroup")
    {
        body.unset("properties.nodeResourceGroup");
    }
    let inside = |value: &Value| value.to_string().to_lowercase().contains(&format!("/resourcegroups/{group}/"));
    for path in ["properties.identityProfile", "properties.bootstrapProfile.containerRegistryId"] {
        if inside(body.at(path)) && !draft.declared.has(path) {
            body.unset(path);
        }
    }
    let addons = body.at_mut("properties.addonProfiles").and_then(Value::as_object_mut);
    for config in addons.into_iter().flatten().filter_map(|(_, addon)| addon.at_mut("config")?.as_object_mut()) {
        config.retain(|key, value| !(key.starts_with("effective") && inside(value)));
    }
    let parts = json::entries(body.at("properties")).chain(json::entries(body).filter(|(key, _)| *key == "identity"));
    for (key, _) in parts.filter(|(_, value)| inside(value)) {
        draft.invalid(format!(
            "{key}: refers to a resource in {group}, which is deleted with the cluster; move it out first"
        ));
    }
}

/// Drops the undeclared network settings that only fit the old network.
fn fit_network(draft: &mut Draft, differences: &[Difference], body: &mut Value) {
    let changed =
        |member: &str| differences.iter().any(|difference| difference.is_under(&format!("{NETWORK}.{member}")));
    let mut outdated = Vec::new();
    if changed("networkPlugin") && !body.at(NETWORK).is("networkPlugin", "azure") {
        outdated.extend([
            "networkPluginMode",
            "networkMode",
            "networkDataplane",
            "networkPolicy",
            "advancedNetworking",
        ]);
    }
    if changed("networkDataplane") || changed("networkPolicy") && !body.at(NETWORK).is("networkPolicy", "cilium") {
        let cilium = |member: &&str| body.at(NETWORK).is(member, "cilium");
        outdated.extend(["networkDataplane", "networkPolicy"].into_iter().filter(cilium).chain(["advancedNetworking"]));
    }
    if body.at(NETWORK).is("networkPlugin", "azure") && !body.at(NETWORK).is("networkPluginMode", "overlay") {
        outdated.extend(["podCidr", "podCidrs"]);
    }
    outdated.retain(|member| !draft.declared.at(NETWORK).has(member));
    body::unset(body, NETWORK, &outdated);
    let range = |member| body.at(NETWORK).text(member).and_then(catalog::range);
    if range("serviceCidr").zip(range("dnsServiceIP")).is_some_and(|(services, dns)| !services.contains(&dns)) {
        draft.invalid(format!("spec.{NETWORK}.dnsServiceIP: must lie inside serviceCidr; set both"));
    }
}
