//! Microsoft.Compute: which VM sizes a region offers, and how many cores a subscription may use.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Failure;
use super::json::Json;
use super::model::sizes::{self, Size};
use super::model::{self, POOLS, pool};
use super::wire::{Answer, Call, Refusal, Reply};
use super::world::{Address, World};

/// The quota on all families together.
const TOTAL: &str = "cores";
const AMPLE: u64 = 1_000_000;

#[derive(Default)]
pub struct Compute {
    /// Core limits by lower-case family name, the same in every subscription and region.
    pub quotas: BTreeMap<String, u64>,
    /// Lower-case sizes that the subscription may not use.
    pub restricted: BTreeSet<String>,
}

impl Compute {
    pub fn skus(&self, call: &Call) -> Reply {
        let location = model::region(
            call.parameter("$filter").and_then(|filter| filter.split('\'').nth(1)).unwrap_or("westeurope"),
        );
        let sku = |size: &Size| {
            let restriction = self.restricted.contains(&size.name.to_lowercase()).then(|| {
                json!({"type": "Location", "values": [location], "restrictionInfo": {"locations": [location]}, "reasonCode": "NotAvailableForSubscription"})
            });
            let capabilities = [
                ("vCPUs", size.cores.to_string()),
                ("CpuArchitectureType", if size.arm { "Arm64" } else { "x64" }.into()),
            ];
            json!({
                "resourceType": "virtualMachines",
                "name": size.name,
                "tier": "Standard",
                "size": size.name.trim_start_matches("Standard_"),
                "family": size.family,
                "locations": [location],
                "locationInfo": [{"location": location, "zones": sizes::zones(&location), "zoneDetails": []}],
                "capabilities": capabilities.map(|(name, value)| json!({"name": name, "value": value})),
                "restrictions": restriction.as_slice(),
            })
        };
        let disk = json!({"resourceType": "disks", "name": "Premium_LRS", "tier": "Premium", "locations": [location], "restrictions": []});
        Reply::ok(&json!({"value": sizes::all().iter().map(sku).chain([disk]).collect::<Value>()}))
    }

    fn limit(&self, family: &str) -> u64 {
        self.quotas.get(&family.to_lowercase()).copied().unwrap_or(AMPLE)
    }
}

/// Cores by family, and in all.
fn cores<'a>(clusters: impl IntoIterator<Item = &'a Value>) -> BTreeMap<&'static str, u64> {
    let mut used = BTreeMap::new();
    for body in clusters.into_iter().flat_map(|cluster| cluster.items(POOLS)) {
        if let Some(size) = sizes::find(body.text("vmSize")) {
            for family in [size.family.as_str(), TOTAL] {
                *used.entry(family).or_default() += size.cores * pool::wanted_nodes(body);
            }
        }
    }
    used
}

impl World {
    fn cores_in(&self, subscription: &str, location: &str) -> BTreeMap<&'static str, u64> {
        let bodies = self.clusters_under(&format!("/subscriptions/{subscription}")).map(|cluster| &cluster.body);
        cores(bodies.filter(|body| body.is("location", location)))
    }

    pub fn usages(&self, subscription: &str, location: &str) -> Reply {
        let used = self.cores_in(subscription, location);
        let families: BTreeSet<_> = sizes::all().iter().map(|size| size.family.as_str()).chain([TOTAL]).collect();
        let usage = |family: &&str| json!({"name": {"value": family, "localizedValue": family}, "unit": "Count", "currentValue": used.get(family).unwrap_or(&0), "limit": self.compute.limit(family)});
        Reply::ok(&json!({"value": families.iter().map(usage).collect::<Value>()}))
    }

    /// Refuses sizes that are restricted. A lack of quota is refused too, or else is the failure
    /// that the operation will end with.
    pub fn check_capacity(&self, at: &Address, before: Option<&Value>, after: &Value) -> Answer<Option<Failure>> {
        let location = after.text("location");
        for body in after.items(POOLS) {
            let size = body.text("vmSize");
            let in_use = before
                .and_then(|before| model::pool_named(before, body.text("name")))
                .is_some_and(|old| old.is("vmSize", size));
            if !in_use && self.compute.restricted.contains(&size.to_lowercase()) {
                return Err(sizes::not_offered(size, location));
            }
        }
        if self.compute.quotas.is_empty() {
            return Ok(None);
        }
        let (used, held) = (self.cores_in(&at.subscription, location), cores(before));
        for (family, wanted) in cores([after]) {
            let more = wanted.saturating_sub(held.get(family).copied().unwrap_or_default());
            let left = self.compute.limit(family).saturating_sub(used.get(family).copied().unwrap_or_default());
            if more > left {
                let message = format!(
                    "Operation could not be completed as it results in exceeding approved {family} quota in {location}. Left: {left}, additional required: {more}."
                );
                if self.config.switches.quota_refused_at_once {
                    return Err(Refusal::aks(400, "QuotaExceeded", message));
                }
                return Ok(Some(Failure::new("", "QuotaExceeded", &message)));
            }
        }
        Ok(None)
    }
}
