//! Kubernetes versions: aliases, what is offered, upgrade paths and skew.

use std::fmt;

use serde_json::{Map, Value, json};

use super::{POOLS, pool_named, pools_mut};
use crate::sim::json::Json;
use crate::sim::wire::{Answer, Refusal};
use crate::sim::{Config, Offer};

const DECLARED: &str = "properties.kubernetesVersion";
const CURRENT: &str = "properties.currentKubernetesVersion";
/// How many minors a pool may lag behind the control plane.
const SKEW: u32 = 3;

/// `1.minor.patch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub minor: u32,
    patch: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "1.{}.{}", self.minor, self.patch)
    }
}

fn latest(minor: u32) -> Version {
    let patch = match minor {
        ..=30 => 15,
        31 => 13,
        32 => 11,
        33 => 7,
        34 => 4,
        _ => 2,
    };
    Version { minor, patch }
}

fn patches(minor: u32) -> impl Iterator<Item = Version> {
    (0..=latest(minor).patch).map(move |patch| Version { minor, patch })
}

/// An alias such as `1.34` stays on the first of `near` with that minor, or else takes the latest patch.
fn resolve(text: &str, near: &[Option<Version>]) -> Option<Version> {
    let rest = text.strip_prefix("1.")?;
    match rest.split_once('.') {
        Some((minor, patch)) => Some(Version { minor: minor.parse().ok()?, patch: patch.parse().ok()? }),
        None => {
            let minor = rest.parse().ok()?;
            Some(near.iter().flatten().copied().find(|version| version.minor == minor).unwrap_or(latest(minor)))
        }
    }
}

/// The version that the control plane is asked to run.
pub fn control_plane(cluster: &Value) -> Option<Version> {
    let current = resolve(cluster.text(CURRENT), &[]);
    resolve(cluster.text(DECLARED), &[current]).or(current)
}

/// The version that the control plane reports.
pub fn running(cluster: &Value) -> Option<Version> {
    resolve(cluster.text(CURRENT), &[]).or(control_plane(cluster))
}

/// The version that a pool is asked to run.
pub fn of_pool(pool: &Value, control_plane: Option<Version>) -> Option<Version> {
    let current = resolve(pool.text("currentOrchestratorVersion"), &[]);
    resolve(pool.text("orchestratorVersion"), &[current, control_plane]).or(current)
}

/// Makes the control plane, if asked, and these pools report the versions that they are to run.
pub fn arrive(cluster: &mut Value, with_control_plane: bool, pools: &[String]) {
    let version = control_plane(cluster);
    if let Some(version) = version.filter(|_| with_control_plane) {
        cluster.set(CURRENT, version.to_string());
    }
    for pool in pools_mut(cluster).filter(|pool| pools.iter().any(|name| pool.is("name", name))) {
        if let Some(version) = of_pool(pool, version) {
            pool.set("currentOrchestratorVersion", version.to_string());
        }
    }
}

fn has_long_term_support(cluster: &Value) -> bool {
    cluster.is("properties.supportPlan", "AKSLongTermSupport")
}

fn oldest_minor(long_term: bool, offer: &Offer) -> u32 {
    if long_term { offer.oldest_minor } else { offer.oldest_community_minor }
}

/// Later patches and the next minor. Long-term support may skip minors, and a cluster that is out
/// of support may jump to the oldest one in support.
fn upgrades(from: Version, long_term: bool, offer: &Offer) -> Vec<Version> {
    let oldest = oldest_minor(long_term, offer);
    let furthest = from.minor.saturating_add(if long_term { SKEW } else { 1 }).max(oldest).min(offer.newest_minor);
    (from.minor.max(oldest)..=furthest).flat_map(patches).filter(|version| *version > from).collect()
}

pub fn cluster_upgrades(cluster: &Value, offer: &Offer) -> Vec<Version> {
    running(cluster).map(|from| upgrades(from, has_long_term_support(cluster), offer)).unwrap_or_default()
}

/// The versions that a pool of this cluster may have.
pub fn for_pools(cluster: &Value, offer: &Offer) -> Vec<Version> {
    let Some(top) = running(cluster) else { return Vec::new() };
    let oldest = top.minor.saturating_sub(SKEW).max(offer.oldest_minor);
    (oldest..=top.minor.min(offer.newest_minor))
        .flat_map(patches)
        .filter(|version| *version < top)
        .chain([top])
        .collect()
}

pub fn pool_upgrades(pool: &Value, cluster: &Value, offer: &Offer) -> Vec<Version> {
    let from = of_pool(pool, running(cluster));
    for_pools(cluster, offer).into_iter().filter(|version| Some(*version) > from).collect()
}

/// The answer of `locations/{location}/kubernetesVersions`.
pub fn list(offer: &Offer) -> Value {
    let entry = |minor: u32| {
        let community = minor >= offer.oldest_community_minor;
        let next = |from: Version| {
            upgrades(from, true, offer)
                .iter()
                .rev()
                .filter(|to| to.minor <= minor + 1)
                .map(Version::to_string)
                .collect::<Value>()
        };
        let patches: Map<_, _> =
            patches(minor).map(|version| (version.to_string(), json!({"upgrades": next(version)}))).collect();
        let plans = &["KubernetesOfficial", "AKSLongTermSupport"][usize::from(!community)..];
        let mut entry =
            json!({"version": format!("1.{minor}"), "capabilities": {"supportPlan": plans}, "patchVersions": patches});
        if minor == offer.default_minor {
            entry.set("isDefault", true);
        }
        entry
    };
    json!({"values": (offer.oldest_minor..=offer.newest_minor).rev().map(entry).collect::<Value>()})
}

fn not_supported(text: &str) -> Refusal {
    Refusal::aks(
        400,
        "K8sVersionNotSupported",
        format!("Version {text} is not supported in this region under the cluster's support plan."),
    )
}

fn incompatible(pool: &Value, version: Version, top: Version) -> Refusal {
    let message = format!(
        "Node pool {} version {version} and control plane version {top} are incompatible: a pool is never newer, and at most {SKEW} minor versions older.",
        pool.text("name")
    );
    Refusal::aks(400, "NodePoolMcVersionIncompatible", message)
}

fn check_skew(pool: &Value, top: Option<Version>) -> Answer<()> {
    match (of_pool(pool, top), top) {
        (Some(version), Some(top)) if version > top || top.minor - version.minor > SKEW => {
            Err(incompatible(pool, version, top))
        }
        _ => Ok(()),
    }
}

/// Judges the control plane's version alone.
pub fn check_control_plane(before: Option<&Value>, after: &Value, offer: &Offer) -> Answer<()> {
    let text = after.text(DECLARED);
    if before.is_some_and(|before| {
        before.text(DECLARED) == text && has_long_term_support(before) <= has_long_term_support(after)
    }) {
        return Ok(());
    }
    let to = resolve(text, &[before.and_then(running)]).ok_or_else(|| not_supported(text))?;
    let long_term = has_long_term_support(after);
    let in_support = (oldest_minor(long_term, offer)..=offer.newest_minor).contains(&to.minor);
    match before.and_then(running) {
        Some(from) if from == to && (in_support || before.is_some_and(|before| !has_long_term_support(before))) => {
            Ok(())
        }
        _ if !in_support || to > latest(to.minor) => Err(not_supported(text)),
        Some(from) if !upgrades(from, long_term, offer).contains(&to) => Err(Refusal::aks(
            400,
            "OperationNotAllowed",
            format!(
                "Upgrading Kubernetes version {from} to {to} is not allowed. Downgrades and skipped minor versions are not supported."
            ),
        )),
        _ => Ok(()),
    }
}

/// Judges a pool's version against its old one and the control plane's.
pub fn check_pool(before: Option<&Value>, after: &Value, cluster: &Value, offer: &Offer) -> Answer<()> {
    let (text, top) = (after.text("orchestratorVersion"), control_plane(cluster));
    if text.is_empty() || before.is_some_and(|before| before.text("orchestratorVersion") == text) {
        return Ok(());
    }
    let (from, to) = (
        before.and_then(|before| of_pool(before, top)),
        resolve(text, &[]).and(of_pool(after, top)).ok_or_else(|| not_supported(text))?,
    );
    check_skew(after, top)?;
    match from {
        Some(from) if to < from => Err(Refusal::aks(
            400,
            "OperationNotAllowed",
            format!("Node pool version {from} cannot be downgraded to {to}."),
        )),
        _ if from == Some(to) || top == Some(to) => Ok(()),
        _ if to.minor < offer.oldest_minor || to > latest(to.minor) => Err(not_supported(text)),
        _ => Ok(()),
    }
}

/// Judges how a cluster PUT moves the control plane and the `listed` pools together.
pub fn check_upgrade(before: &Value, after: &Value, listed: &[Value], config: &Config) -> Answer<()> {
    let (from, to) = (control_plane(before), control_plane(after));
    let moved =
        |pool: &Value| pool_named(before, pool.text("name")).is_some_and(|old| of_pool(old, from) != of_pool(pool, to));
    let pools = after.items(POOLS);
    let versioned = listed.iter().filter(|pool| !pool.text("orchestratorVersion").is_empty()).count();
    let mut refused = pools.iter().any(|pool| moved(pool) && of_pool(pool, to) != to);
    if let (Some(from), Some(to)) = (from, to)
        && from != to
    {
        let on_channel = ["patch", "stable", "rapid"]
            .iter()
            .any(|channel| after.is("properties.autoUpgradeProfile.upgradeChannel", channel));
        let bound_by_channel = on_channel && (!listed.is_empty() || config.switches.channel_refuses_omitted_pools);
        let jumps = to.minor > from.minor + 1 && !has_long_term_support(after);
        let leaves_pools_behind = pools.iter().any(|pool| of_pool(pool, Some(to)) != Some(to));
        refused |=
            (versioned != 0 && versioned != listed.len()) || ((bound_by_channel || jumps) && leaves_pools_behind);
        if !refused {
            pools.iter().try_for_each(|pool| check_skew(pool, Some(to)))?;
        }
    }
    if refused {
        let message = "Using the managed cluster API, the versions of all agent pools must be specified or none, each unchanged or the same as the control plane. With an auto-upgrade channel, all must be upgraded with it.";
        return Err(Refusal::aks(400, "NotAllAgentPoolOrchestratorVersionSpecifiedAndUnchanged", message));
    }
    Ok(())
}
