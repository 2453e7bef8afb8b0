//! Kubernetes upgrades: the control plane one minor at a time, then each pool in a single roll where the skew allows.

use serde_json::Value;

use super::{
    Change, Lookup, Pool, Step, body, create,
    diff::Difference,
    draft::{Draft, Outlook, Scene},
    live::{self, POOLS},
    ownership,
    version::Version,
};
use crate::{
    api::{Action, Kind, Reason},
    catalog::Effect,
    json::{self, Json},
};

const CLUSTER_VERSION: &str = "properties.kubernetesVersion";
pub const POOL_VERSION: &str = "properties.orchestratorVersion";
/// How many minors a pool may be behind its control plane.
const SKEW: u64 = 3;

/// The control plane's next move.
#[derive(Clone, Copy)]
pub struct Hop {
    to: Version,
    /// Azure moves the control plane only together with every pool.
    pub with_pools: bool,
}

pub fn control_plane(draft: &mut Draft, live: &Value, others: &[Difference], outlook: &mut Outlook) -> Option<Step> {
    let (goal, running) = (Version::of(&draft.declared, CLUSTER_VERSION)?, Version::of_cluster(live)?);
    if !is_ahead(draft, CLUSTER_VERSION, goal, running) {
        return None;
    }
    let wanted = body::apply(live, others);
    let to = next_version(draft, &wanted, running, goal);
    let channel = wanted.text("properties.autoUpgradeProfile.upgradeChannel").unwrap_or_default().to_lowercase();
    let leaps_without_lts = to.minor > running.minor + 1 && !is_lts(&wanted);
    let hop = Hop { to, with_pools: ["patch", "stable", "rapid"].contains(&channel.as_str()) || leaps_without_lts };
    outlook.upgrade = Some(hop);
    let effect = if hop.with_pools {
        Effect::rolling("Azure upgrades this cluster only as a whole, so every pool is rolled with each minor")
    } else if [live, &wanted].iter().any(|cluster| cluster.is("properties.nodeProvisioningProfile.mode", "Auto")) {
        Effect::rolling("auto-provisioned nodes follow the control plane, and are replaced")
    } else {
        Effect::in_place("only the control plane is upgraded")
    };
    let rolls = effect.rolls;
    draft.change(CLUSTER_VERSION, running.to_string(), goal.to_string(), effect.one_way());
    draft.scene.pools.iter().for_each(|pool| check_pool(draft, pool, hop, goal));

    let scene = draft.scene;
    let lags = |pool: &&Pool| !hop.with_pools && Version::of_pool(&pool.body).is_some_and(|version| lags(version, to));
    let repeats = live::is_failed(live);
    if let Some(wait) = blocker(scene, "").filter(|_| !repeats) {
        draft.wait_for(wait);
        return None;
    }
    if let Some(pool) = scene.pools.iter().find(lags) {
        draft.wait_for(format!("pool {} to be upgraded, which may be only {SKEW} minors behind", pool.name));
        return None;
    }
    let mut body = body::strip(Kind::Cluster, live.clone());
    body.set(CLUSTER_VERSION, to.to_string());
    ownership::claim(draft, &mut body);
    if hop.with_pools {
        let moved = |pool: &Pool| Pool { name: pool.name.clone(), body: at_version(pool.body.clone(), to) };
        body.set(POOLS, create::profiles(scene.pools.iter().map(moved)));
    }
    let what = if hop.with_pools { "every pool and the control plane" } else { "the control plane" };
    let step = draft.target.put(Action::Upgrade, format!("upgrade {what} of cluster {} to {to}", draft.name()), body);
    Some(if rolls { step.rolling() } else { step }.changing(CLUSTER_VERSION))
}

/// Whether `goal` is yet to be reached. Azure upgrades on its own and cannot go back, so a higher version is no change.
fn is_ahead(draft: &mut Draft, path: &str, goal: Version, running: Version) -> bool {
    if running.is_above(goal) {
        draft
            .plan
            .warnings
            .push(format!("{path} {goal} has no effect: {running} is running, and Azure cannot go back"));
    }
    goal.is_above(running)
}

fn lags(pool: Version, control_plane: Version) -> bool {
    pool.minor + SKEW < control_plane.minor
}

fn is_lts(cluster: &Value) -> bool {
    cluster.is("properties.supportPlan", "AKSLongTermSupport")
}

/// An upgrade or a round of reimages stops at the first failure, and does not run beside a replacement.
pub fn blocker(scene: &Scene, except: &str) -> Option<String> {
    if live::is_failed(scene.cluster()) {
        return Some("the cluster, which has failed, to recover".into());
    }
    scene.pools.iter().filter(|pool| pool.name != except).find_map(|pool| match pool.stands_in_for() {
        _ if live::is_failed(&pool.body) => Some(format!("pool {}, which has failed, to recover", pool.name)),
        Some(replaced) => Some(format!("the replacement of pool {replaced}")),
        None => None,
    })
}

/// Whether the versions of a location hold `version` under the cluster's support plan.
pub fn is_offered(offer: &Value, version: Version, cluster: &Value) -> Result<(), String> {
    let minors = offer.items("values");
    let Some(minor) = minors.iter().find(|minor| Version::of(minor, "version") == Some(version.alias())) else {
        let mut all: Vec<_> = minors.iter().filter_map(|minor| Version::of(minor, "version")).collect();
        all.sort();
        let all: Vec<_> = all.iter().map(Version::to_string).collect();
        return Err(format!("Azure does not offer {version}; it offers {}", all.join(", ")));
    };
    let patches: Vec<_> = json::entries(minor.at("patchVersions")).map(|(patch, _)| patch.as_str()).collect();
    if version.patch.is_some() && !patches.contains(&version.to_string().as_str()) {
        return Err(format!("Azure does not offer {version}; it offers {}", patches.join(", ")));
    }
    let plans = minor.items("capabilities.supportPlan");
    if !is_lts(cluster) && !plans.is_empty() && !plans.contains(&"KubernetesOfficial".into()) {
        return Err(format!("{version} needs supportPlan AKSLongTermSupport and the Premium tier"));
    }
    Ok(())
}

/// The next version on the way to `goal`. An impossible way is refused now, before its first step.
fn next_version(draft: &mut Draft, wanted: &Value, running: Version, goal: Version) -> Version {
    let step_to = |minor: Version| if minor.minor >= goal.minor { goal } else { minor.alias() };
    let refuse = |draft: &mut Draft, why: String| draft.invalid(format!("spec.{CLUSTER_VERSION}: {why}"));
    let (profile, offer) = match (draft.ask(Lookup::Upgrades), draft.ask(Lookup::Versions(live::location(wanted)))) {
        (Some(Ok(profile)), Some(Ok(offer))) => (profile.at("properties.controlPlaneProfile"), offer),
        (Some(Err(error)), _) | (_, Some(Err(error))) => {
            draft.refuse(Reason::PreflightFailed, format!("could not read which upgrades Azure offers: {error}"));
            return step_to(running.next_minor());
        }
        _ => {
            draft.plan.not_evaluated.push(format!("whether Azure offers the way to {goal}"));
            return step_to(running.next_minor());
        }
    };
    if let Err(why) = is_offered(offer, goal, wanted) {
        refuse(draft, why);
        return goal;
    }
    // The profile is the authority on the next step. For the steps after it, and until long-term support that is
    // asked for has begun, the location's list has to do.
    let is_outdated = Version::of(profile, "kubernetesVersion").is_some_and(|current| current.minor != running.minor)
        || is_lts(wanted) && !is_lts(draft.scene.cluster());
    let (listed, key) =
        if is_outdated { (offer.items("values"), "version") } else { (profile.items("upgrades"), "kubernetesVersion") };
    let offered: Vec<_> = listed.iter().filter_map(|upgrade| Version::of(upgrade, key)).collect();
    let on_the_way = |version: &&Version| match version.minor {
        minor if minor == goal.minor => !version.is_above(goal) && !goal.is_above(**version),
        minor => running.minor < minor && minor < goal.minor,
    };
    offered.iter().filter(on_the_way).min().map(|version| step_to(*version)).unwrap_or_else(|| {
        let all: Vec<_> = offered.iter().map(Version::to_string).collect();
        refuse(
            draft,
            format!("Azure offers no way from {running} to {goal}; from {running} it offers [{}]", all.join(", ")),
        );
        goal
    })
}

/// What the control plane's upgrade to `goal` means for one pool.
fn check_pool(draft: &mut Draft, pool: &Pool, hop: Hop, goal: Version) {
    let Some(running) = Version::of_pool(&pool.body) else { return };
    let object = draft.scene.applied_pools().find(|object| object.spec.azure_name == pool.name);
    let asked = object.and_then(|object| Version::of(draft.scene.asked_by(object), POOL_VERSION));
    let asked = asked.filter(|asked| asked.is_above(running));
    let name = &pool.name;
    if hop.with_pools {
        // A pool with brakes of its own has not agreed to be rolled along with the cluster.
        let brakes = object.is_some_and(|o| o.spec.policy.gates_disruption() || !o.spec.policy.windows().is_empty());
        if brakes || asked.is_none_or(|asked| goal.is_above(asked)) {
            let effect = Effect::rolling("this pool did not ask to move with the control plane").one_way().gated();
            draft.change(
                &format!("{POOLS}[{name}].orchestratorVersion"),
                running.to_string(),
                goal.to_string(),
                effect,
            );
        }
    } else if lags(asked.unwrap_or(running), goal) {
        let least = goal.minor - SKEW;
        let remedy = format!("declare orchestratorVersion \"1.{least}\" or later for it in an AksNodePool");
        draft.invalid(format!(
            "spec.{CLUSTER_VERSION}: pool {name} would be more than {SKEW} minors behind {goal}; {remedy}"
        ));
    }
}

/// What a pool's declared version asks for now.
#[derive(Clone, Copy, PartialEq)]
pub enum PoolMove {
    Stay,
    Wait,
    To(Version),
}

/// `running` is the pool's version, if it exists.
pub fn pool(draft: &mut Draft, running: Option<Version>, outlook: &Outlook) -> PoolMove {
    let scene = draft.scene;
    let Some(goal) = Version::of(&draft.declared, POOL_VERSION) else { return PoolMove::Stay };
    if running.is_some_and(|running| !is_ahead(draft, POOL_VERSION, goal, running)) {
        return PoolMove::Stay;
    }
    let with_cluster = outlook.upgrade.is_some_and(|hop| hop.with_pools);
    if let Some(running) = running {
        let change = Change::new(POOL_VERSION, running.to_string(), goal.to_string(), Effect::ROLLS.one_way());
        draft.plan.changes.push(change.covered_if(with_cluster));
    }
    let control_plane = Version::of_cluster(scene.cluster());
    let declared = Version::of(&scene.declared(scene.family.cluster()).body, CLUSTER_VERSION);
    let highest = if outlook.upgrade.is_some() || control_plane.is_none() || outlook.replacing {
        declared.max(control_plane)
    } else {
        control_plane
    };
    if let Some(highest) = highest.filter(|highest| goal.is_above(*highest)) {
        let remedy = "raise the AksCluster's kubernetesVersion first";
        draft.invalid(format!("spec.{POOL_VERSION}: {goal} is above the control plane's {highest}; {remedy}"));
    }
    let Some(control_plane) = control_plane else { return PoolMove::To(goal) };
    let holds_up_control_plane =
        outlook.upgrade.zip(running).is_some_and(|(hop, at)| !hop.with_pools && lags(at, hop.to));
    let must_wait = match running {
        Some(_) => outlook.upgrade.is_some() && !holds_up_control_plane,
        None => goal.is_above(control_plane),
    };
    let wait = must_wait
        .then(|| "the control plane's upgrade".into())
        .or_else(|| running.and_then(|_| blocker(scene, draft.name())));
    if let Some(wait) = wait {
        draft.wait_for(wait);
        return PoolMove::Wait;
    }
    // A minor would pick its latest patch, which a control plane that is pinned to a patch may be below.
    let pinned = Version::of(scene.cluster(), CLUSTER_VERSION).is_some_and(|version| version.patch.is_some());
    let ceiling = if pinned { control_plane } else { control_plane.alias() };
    let at_ceiling = goal.is_above(control_plane) || goal == control_plane.alias();
    PoolMove::To(if at_ceiling { ceiling } else { goal })
}

/// A pool's body at another version. A snapshot would pin the old one.
pub fn at_version(mut pool: Value, version: Version) -> Value {
    pool.set(POOL_VERSION, version.to_string());
    pool.unset("properties.creationData");
    pool
}
