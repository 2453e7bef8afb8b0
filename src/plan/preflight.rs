//! Checks that Azure can make what a create or a replacement needs, before anything is touched.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Lookup, draft::Draft, live, version::Version};
use crate::{api::Reason, json::Json};

/// The pools that have been made at some moment of a replacement, and those that have been deleted by then.
pub type Moment = (Vec<Value>, Vec<Value>);

/// An answer that a check needs. If Azure will not give it, an approved replacement does not begin. A create
/// has nothing to lose, and goes on.
fn answer<'a>(draft: &mut Draft<'a>, lookup: Lookup, what: &str) -> Option<&'a Value> {
    match draft.ask(lookup) {
        Some(Ok(answer)) => return Some(answer),
        Some(Err(error)) if draft.object.approval.is_some() && draft.target.live.is_some() => {
            draft.refuse(Reason::PreflightFailed, format!("could not check {what}, so nothing is replaced: {error}"));
        }
        Some(Err(error)) => draft.plan.warnings.push(format!("could not check {what}: {error}")),
        None => draft.plan.not_evaluated.push(format!("{what} in Azure")),
    }
    None
}

pub fn version(draft: &mut Draft, cluster: &Value) {
    let Some(version) = Version::of(cluster, "properties.kubernetesVersion") else { return };
    let location = live::location(cluster);
    let Some(offer) = answer(draft, Lookup::Versions(location.clone()), "the Kubernetes version") else { return };
    if let Err(why) = super::upgrade::is_offered(offer, version, cluster) {
        draft.refuse(Reason::PreflightFailed, format!("spec.properties.kubernetesVersion: in {location}, {why}"));
    }
}

pub fn capacity(draft: &mut Draft, location: &str, moments: &[Moment]) {
    let pools = moments.iter().flat_map(|(made, freed)| made.iter().chain(freed));
    let mut names: Vec<_> = pools.flat_map(live::nodes_by_size).map(|(size, _)| size.to_lowercase()).collect();
    names.sort();
    names.dedup();
    let sizes = answer(draft, Lookup::Sizes(location.into(), names), "the VM size and zones");
    let quota = answer(draft, Lookup::Quota(location.into()), "the vCPU quota");
    let Some(sizes) = sizes else { return };
    let mut errors: Vec<_> =
        moments.iter().flat_map(|(made, _)| made).flat_map(|pool| size_errors(pool, sizes, location)).collect();
    for (made, freed) in moments {
        let freed = cores(freed, sizes);
        for (name, cores) in cores(made, sizes) {
            let needed = cores.saturating_sub(freed.get(&name).copied().unwrap_or(0));
            let usage = quota.and_then(|quota| quota.items("").iter().find(|usage| usage.is("name.value", &name)));
            let left = usage
                .and_then(|usage| Some(number(usage.at("limit"))?.saturating_sub(number(usage.at("currentValue"))?)));
            if let Some(left) = left.filter(|left| *left < needed) {
                let lack = format!("needs {needed} more vCPUs of the quota {name} in {location}, and {left} are left");
                errors.push(format!("vmSize: {lack}; raise the quota"));
            }
        }
    }
    errors.sort();
    errors.dedup();
    errors.into_iter().for_each(|error| draft.refuse(Reason::PreflightFailed, format!("spec.properties.{error}")));
}

fn find<'a>(sizes: &'a Value, name: &str) -> Option<&'a Value> {
    sizes.items("").iter().find(|size| size.is("name", name))
}

fn size_errors(pool: &Value, sizes: &Value, location: &str) -> Vec<String> {
    let error = |(name, _): (String, u64)| {
        let restrictions = |size: &'_ Value, kind| {
            size.items("restrictions").iter().filter(|r| r.is("type", kind)).cloned().collect::<Vec<_>>()
        };
        let Some(size) = find(sizes, &name).filter(|size| restrictions(size, "Location").is_empty()) else {
            return Some(format!(
                "vmSize: {location} does not offer {name} to this subscription; az vm list-skus lists what it does"
            ));
        };
        let offered = |zone: &Value| {
            size.items("locationInfo").iter().any(|place| place.items("zones").contains(zone))
                && !restrictions(size, "Zone").iter().any(|barred| barred.items("restrictionInfo.zones").contains(zone))
        };
        let zone = pool.items("properties.availabilityZones").iter().find(|zone| !offered(zone))?;
        Some(format!("availabilityZones: {location} does not offer {name} in zone {zone}; leave that zone out"))
    };
    live::nodes_by_size(pool).into_iter().filter_map(error).collect()
}

/// The vCPUs of `pools`, by the name of each quota that they count against.
fn cores(pools: &[Value], sizes: &Value) -> BTreeMap<String, u64> {
    let mut cores = BTreeMap::<String, u64>::new();
    for pool in pools {
        for (name, nodes) in live::nodes_by_size(pool) {
            let Some(size) = find(sizes, &name) else { continue };
            let each =
                size.items("capabilities").iter().find(|c| c.is("name", "vCPUs")).and_then(|c| number(c.at("value")));
            let quotas = if live::is_spot(pool) {
                vec!["lowPriorityCores"]
            } else {
                ["cores"].into_iter().chain(size.text("family")).collect()
            };
            for quota in quotas {
                let sum = cores.entry(quota.into()).or_default();
                *sum = sum.saturating_add(each.unwrap_or(0).saturating_mul(nodes));
            }
        }
    }
    cores
}

/// Compute's API gives some numbers as strings.
fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}
