//! What the owners of the manifests do.

use aks_e2e::harness::{self, Object, Value, json, text};
use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use jiff::Timestamp;

use crate::body::{cluster_of, pool_id, pool_name, short};
use crate::history::{Approval, Version};
use crate::round::{Round, patiently};

const SUBSCRIPTIONS: usize = 5;
const POOLS: [&str; 3] = ["system", "user", "spare"];
const VERSIONS: [&str; 4] = ["1.32", "1.33", "1.34", "1.35"];
/// Not one of Azure's tiers.
pub const MISSPELT_TIER: &str = "Standart";

impl Round<'_> {
    /// Every third cluster has a service principal, every fourth is adopted, and every fifth follows a channel.
    pub async fn add_cluster(&mut self, index: usize, rng: &mut Rng) {
        let (name, subscription) =
            (format!("c{index}"), format!("00000000-0000-0000-0000-{:012}", index / 2 % SUBSCRIPTIONS));
        let id = harness::cluster_id(&name).replace(aks_e2e::sim::SUBSCRIPTION_ID, &subscription).to_lowercase();
        let mut cluster = harness::cluster(&name)
            .spec(json!({"subscriptionId": subscription, "tags": {"team": "a"}, "deletionPolicy": policy(rng)}))
            .properties(json!({"kubernetesVersion": VERSIONS[0], "oidcIssuerProfile": {"enabled": true}}))
            .properties(linux_profile(0));
        if index % 5 == 4 {
            cluster = cluster.properties("autoUpgradeProfile: {upgradeChannel: patch}");
        }
        if index % 3 == 1 {
            cluster = cluster.spec(harness::service_principal(&name, "secret"));
            self.set_secret(&id, "secret-0").await;
        } else if index % 4 == 3 {
            let body = json!({"tags": cluster["spec"]["tags"], "properties": cluster["spec"]["properties"]});
            self.sandbox.sim.create_cluster(&id, body).unwrap();
            cluster = cluster.spec("origin: Adopt");
        }
        let pools = POOLS
            .map(|pool| (pool_id(&id, pool), harness::pool(&name, pool).spec(json!({"deletionPolicy": policy(rng)}))));
        for (id, mut manifest) in [(id, cluster)].into_iter().chain(pools) {
            self.story(&id).reference = manifest.reference();
            self.apply(&id, manifest["spec"].take()).await;
        }
    }

    async fn apply(&mut self, id: &str, spec: Value) {
        let reference = self.story(id).reference.clone();
        let (kind, name) = reference.split_once('/').expect("KIND/NAME");
        let manifest = json!({"apiVersion": aks_e2e::sandbox::API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec});
        let sent = Timestamp::now();
        patiently(async || self.sandbox.api.apply(&manifest).await).await;
        self.story(id).versions.push(Version { spec, deleted: false, sent, stored: Timestamp::now() });
    }

    pub async fn get(&self, id: &str) -> Option<Value> {
        patiently(async || self.sandbox.api.get(&self.history.objects[id].reference).await).await
    }

    /// Changes one thing in a manifest. One that was deleted is applied again instead, once its object has gone.
    pub async fn edit(&mut self, id: &str, rng: &mut Rng) -> bool {
        let Version { spec, deleted, .. } = self.history.objects[id].latest();
        if *deleted {
            let spec = spec.clone();
            let gone = self.get(id).await.is_none();
            if gone {
                self.apply(id, spec).await;
                self.story(id).wipes.push(Timestamp::now());
            }
            return gone;
        }
        let change = if pool_name(id).is_some() { pool_change(rng) } else { cluster_change(id, rng) };
        self.apply(id, spec.clone().with(change)).await;
        true
    }

    /// One commit that rolls many things at once: every pool of a cluster, or several clusters.
    pub async fn edit_widely(&mut self, id: &str, rng: &mut Rng) -> bool {
        let (ids, change): (Vec<_>, _) = if rng.bool() {
            let change = json!({"properties": {"osSKU": pick(rng, &["Ubuntu", "AzureLinux"])}});
            (self.family(id).into_iter().filter(|id| pool_name(id).is_some()).collect(), change)
        } else {
            let clusters = self.history.objects.keys().filter(|id| pool_name(id).is_none()).cloned();
            (rng.choose_multiple(clusters, 6), json!({"rotate": {"certificates": rng.u16(..).to_string()}}))
        };
        for id in ids {
            // Rolls take long, and so overlap if they may, however slow the machine is.
            self.sandbox.sim.hold(&format!("{id}{}", if pool_name(&id).is_some() { "?" } else { "/rotate" }));
            if let Version { spec, deleted: false, .. } = self.history.objects[&id].latest() {
                self.apply(&id, spec.clone().with(&change)).await;
            }
        }
        true
    }

    pub async fn revert(&mut self, id: &str) -> bool {
        let [.., earlier, Version { deleted: false, .. }] = &self.history.objects[id].versions[..] else {
            return false;
        };
        self.apply(id, earlier.spec.clone()).await;
        true
    }

    pub async fn delete(&mut self, id: &str) -> bool {
        let story = &self.history.objects[id];
        let Version { spec, deleted: false, .. } = story.latest() else { return false };
        let (spec, sent) = (spec.clone(), Timestamp::now());
        patiently(async || self.sandbox.api.delete(&story.reference).await).await;
        self.story(id).versions.push(Version { spec, deleted: true, sent, stored: Timestamp::now() });
        true
    }

    /// There are few values, so that old ones come back.
    pub async fn change_secret(&mut self, id: &str, rng: &mut Rng) -> bool {
        let has_one = !self.story(cluster_of(id)).secrets.is_empty();
        if has_one {
            self.set_secret(cluster_of(id), &format!("secret-{}", rng.u8(..3))).await;
        }
        has_one
    }

    async fn set_secret(&mut self, id: &str, value: &str) {
        self.story(id).secrets.push(value.into());
        patiently(async || self.sandbox.api.apply(&harness::secret(short(id), "secret", value)).await).await;
    }

    /// Copies the token that `object`'s status shows, if any. It then stays, as it would in Git.
    pub async fn approve(&mut self, id: &str, object: &Value) -> bool {
        let plan = &object["status"]["plan"];
        let Some(token) = plan["approvalToken"].as_str() else { return false };
        let changes = plan["changes"].as_array().into_iter().flatten();
        let changes = changes.map(|change| (text(&change["path"]).into(), text(&change["to"]).into())).collect();
        self.story(id).approvals.push(Approval { token: token.into(), changes, sent: Timestamp::now() });
        self.annotate(object, "aks-operator.io/approve", token).await;
        true
    }

    pub async fn approve_family(&mut self, id: &str) -> bool {
        let mut any = false;
        for id in self.family(id) {
            if let Some(object) = self.get(&id).await {
                any |= self.approve(&id, &object).await;
            }
        }
        any
    }

    pub async fn annotate(&self, object: &Value, key: &str, value: &str) {
        let (api, reference) = (&self.sandbox.api, object.reference());
        let patch = json!({"metadata": {"annotations": {key: value}}});
        patiently(async || match api.patch(&reference, &patch).await {
            Err(error) if api.get(&reference).await?.is_some() => Err(error),
            _ => Ok(()),
        })
        .await;
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn policy(rng: &mut Rng) -> &'static str {
    pick(rng, &["Keep", "Delete"])
}

fn linux_profile(key: u8) -> Value {
    let blob = [&b"\0\0\0\x0bssh-ed25519\0\0\0\x20"[..], &[key; 32]].concat();
    harness::ssh_key(&format!("ssh-ed25519 {}", BASE64_STANDARD.encode(blob)))
}

/// Values come from short lists, so that old ones come back. `None` takes the field out of the manifest.
fn cluster_change(id: &str, rng: &mut Rng) -> Value {
    let word = pick(rng, &["a", "b", "c"]);
    match rng.u8(..20) {
        0 => json!({"tags": {"team": word}}),
        1 => json!({"tags": {"cost": pick(rng, &[Some(word), None])}}),
        2 | 3 => json!({"sku": {"tier": pick(rng, &["Free", "Standard", "Free", "Standard", MISSPELT_TIER])}}),
        4 => json!({"properties": {"addonProfiles": {"azurepolicy": {"enabled": rng.bool()}}}}),
        5..8 => json!({"properties": {"kubernetesVersion": pick(rng, &VERSIONS[1..])}}),
        8 | 9 => json!({"properties": {"dnsPrefix": format!("{}{word}", short(id))}}),
        10..13 => json!({"rotate": {"certificates": word}}),
        13 | 14 => json!({"rotate": {"serviceAccountKeys": word}}),
        15 => json!({"properties": linux_profile(rng.u8(..3))}),
        16 | 17 => json!({"powerState": pick(rng, &["Stopped", "Running", "Running"])}),
        18 => json!({"suspend": rng.u8(..3) == 0}),
        _ => json!({"deletionPolicy": policy(rng)}),
    }
}

fn pool_change(rng: &mut Rng) -> Value {
    let word = pick(rng, &["a", "b", "c"]);
    let properties = match rng.u8(..20) {
        0 | 1 => return json!({"rotate": {"nodeImage": word}}),
        2 => return json!({"deletionPolicy": policy(rng)}),
        3..5 => json!({"count": rng.u8(1..5)}),
        5 | 6 => json!({"nodeLabels": {"tier": pick(rng, &[Some(word), Some(word), None])}}),
        7 | 8 => json!({"enableAutoScaling": true, "minCount": 1, "maxCount": 6}),
        9 => json!({"enableAutoScaling": false, "minCount": null, "maxCount": null}),
        10..13 => json!({"vmSize": pick(rng, &["Standard_D2s_v5", "Standard_D4s_v5", "Standard_D8s_v5"])}),
        13..16 => json!({"osSKU": pick(rng, &["Ubuntu", "AzureLinux"])}),
        16 | 17 => json!({"orchestratorVersion": pick(rng, &VERSIONS[..3])}),
        _ => json!({"mode": pick(rng, &["System", "User"])}),
    };
    json!({"properties": properties})
}
