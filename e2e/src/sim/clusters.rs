//! Requests on a cluster, and what a successful operation leaves behind.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde_json::{Value, json};

use super::json::{Json, guid, is_blank, members};
use super::model::{self, Context, POOLS, cluster, cluster_rules, pool, pool_rules, versions};
use super::operations::{Running, Work};
use super::wire::{Answer, Call, Reply};
use super::world::{Address, Cluster, Target, World, missing_part};
use super::{Action, EventKind};

const SECRETS: [(&str, &str); 2] = [
    ("servicePrincipal", "properties.servicePrincipalProfile.secret"),
    ("windowsAdminPassword", "properties.windowsProfile.adminPassword"),
];

impl World {
    pub fn list_clusters(&self, call: &Call) -> Reply {
        let lower = call.path.to_lowercase();
        let scope = lower.trim_end_matches("providers/microsoft.containerservice/managedclusters");
        let range = (Bound::Excluded(call.parameter("$skipToken").unwrap_or_default().max(scope)), Bound::Unbounded);
        let inside = |(key, _): &(&String, &Value)| key.starts_with(scope);
        let live = self.clusters.range::<str, _>(range).map(|(key, cluster)| (key, &cluster.body)).take_while(inside);
        let shown = |(key, body): (&String, _)| {
            (key.clone(), self.as_shown(call, body, self.config.switches.list_items_have_etags))
        };
        if !call.stale {
            return self.page(call, live.map(shown));
        }
        let stale: BTreeMap<_, _> = live.chain(self.previous.range::<str, _>(range).take_while(inside)).collect();
        self.page(call, stale.into_iter().filter(|(_, body)| !body.is_null()).map(shown))
    }

    pub fn put_cluster(&mut self, call: &Call, at: &Address) -> Answer {
        let old = self.cluster(at).ok();
        call.check_preconditions(old.and_then(|cluster| cluster.etag(at)))?;
        if old.is_some() {
            self.ensure_writable(at, Action::Update)?;
        }
        let before = old.map(|cluster| &cluster.body);
        let context = Context { at: old.map_or(at, |cluster| &cluster.address), call, config: &self.config };
        let after = cluster::apply(before, &context)?;
        let failure = self.check_capacity(at, before, &after)?;
        // On an update, only the Windows password is taken from the body.
        let secrets = SECRETS[usize::from(old.is_some())..]
            .iter()
            .map(|(name, path)| (name.to_string(), call.body.text(path).to_owned()));
        let secrets: Vec<_> = secrets
            .filter(|(name, value)| !value.is_empty() && old.is_none_or(|old| old.secrets.get(name) != Some(value)))
            .collect();
        let Some(before) = before.cloned() else {
            self.clusters.insert(at.key(), Cluster::new(at, after));
            let links =
                self.begin(call, at, Work { failure, secrets, ..Work::new(Action::Create, "Creating", Value::Null) })?;
            let mut shown = self.show(call, at)?;
            shown.remove("eTag");
            return Ok(links.reply(201).json(&shown));
        };
        if secrets.is_empty() && self.is_idle_put(&before, &after, &before["properties"]) {
            return Ok(Reply::ok(&self.show(call, at)?));
        }
        let old_etag = self.show(call, at)?.remove("eTag");
        for gone in before.items(POOLS).iter().filter(|pool| model::pool_named(&after, pool.text("name")).is_none()) {
            self.remove(&at.with(Target::Pool(gone.text("name").into())), &call.principal);
        }
        let (report_zero, cluster) = (self.config.switches.stopped_pools_report_zero, self.cluster_mut(at)?);
        cluster.body = after;
        let mut state = if versions::control_plane(&before) == versions::control_plane(&cluster.body) {
            "Updating"
        } else {
            "Upgrading"
        };
        let listed = call.body.items(POOLS);
        for name in cluster.pool_names() {
            let rolled = cluster.pool(&name).is_some_and(|pool| {
                cluster_rules::rolls(&before, &cluster.body, pool)
                    || (pool.is("osType", "Windows") && !secrets.is_empty())
            });
            let stale =
                cluster.pool(&name).is_some_and(|pool| cluster_rules::outdates_nodes(&before, &cluster.body, pool));
            let nodes = cluster.nodes_of(&name);
            nodes.roll_owed |= rolled;
            nodes.stale |= stale;
            if listed.iter().any(|pool| pool.is("name", &name)) {
                let pool_state = cluster.note_pool_change(&name, &before, report_zero);
                state = if state == "Updating" && matches!(pool_state, "Scaling" | "Upgrading") {
                    pool_state
                } else {
                    state
                };
                // Listing a failed pool is a write to it, and so may mend it.
                cluster
                    .pools_mut()
                    .filter(|pool| pool.is("name", &name))
                    .for_each(|pool| pool.set("provisioningState", pool_state));
            }
        }
        self.move_versions_early(at)?;
        let links = self.begin(call, at, Work { failure, secrets, ..Work::new(Action::Update, state, before) })?;
        let mut shown = self.show(call, at)?;
        shown.remove("eTag");
        old_etag.into_iter().for_each(|etag| shown.set("eTag", etag));
        Ok(links.reply(200).json(&shown))
    }

    /// Whether a PUT changes nothing on a healthy target, and so may be answered with no operation.
    pub fn is_idle_put(&self, before: &Value, after: &Value, target: &Value) -> bool {
        !self.config.switches.unchanged_put_is_operation
            && before == after
            && target.is("provisioningState", "Succeeded")
    }

    pub fn move_versions_early(&mut self, at: &Address) -> Answer<()> {
        if self.config.switches.current_version_moves_early {
            let pools = self.pools_touched(at, Action::Update)?;
            versions::arrive(&mut self.cluster_mut(at)?.body, at.target == Target::Cluster, &pools);
        }
        Ok(())
    }

    pub fn patch_tags(&mut self, call: &Call, at: &Address) -> Answer {
        call.check_preconditions(self.cluster(at)?.etag(at))?;
        self.ensure_writable(at, Action::Tag)?;
        let before = self.state_of(at);
        let keeps = !self.config.switches.patch_replaces_tags || !call.body.has("tags");
        let kept = members(&before["tags"])
            .filter(|(key, _)| keeps && !members(&call.body["tags"]).any(|(sent, _)| sent.eq_ignore_ascii_case(key)));
        let tags = Value::Object(
            kept.chain(members(&call.body["tags"])).map(|(key, value)| (key.clone(), value.clone())).collect(),
        );
        model::check_tags(&tags)?;
        let body = &mut self.cluster_mut(at)?.body;
        if members(&tags).next().is_none() {
            body.remove("tags");
        } else {
            body.set("tags", tags);
        }
        let links = self.begin(call, at, Work::new(Action::Tag, "Updating", before))?;
        Ok(links.reply(200).json(&self.show(call, at)?))
    }

    pub fn delete_cluster(&mut self, call: &Call, at: &Address) -> Answer {
        let Ok(cluster) = self.cluster(at) else {
            return Ok(Reply::empty(204));
        };
        call.check_preconditions(cluster.etag(at))?;
        self.preempt(at);
        Ok(self
            .begin(call, at, Work { drains: false, ..Work::new(Action::Delete, "Deleting", self.state_of(at)) })?
            .accepted())
    }

    pub fn upgrade_profile(&self, at: &Address) -> Answer {
        let (cluster, offer) = (self.cluster(at)?, &self.config.offer);
        let offered = |versions: Vec<versions::Version>| -> Value {
            let list: Value =
                versions.iter().map(|version| json!({"kubernetesVersion": version.to_string()})).collect();
            if is_blank(&list) { Value::Null } else { list }
        };
        let properties = match &at.target {
            Target::Pool(name) => {
                let body = cluster.pool(name).ok_or_else(|| missing_part(at))?;
                json!({
                    "kubernetesVersion": body.get("currentOrchestratorVersion").unwrap_or(&body["orchestratorVersion"]),
                    "osType": body["osType"],
                    "latestNodeImageVersion": pool::latest_image(body, offer),
                    "upgrades": offered(versions::pool_upgrades(body, &cluster.body, offer)),
                })
            }
            _ => {
                let running = versions::running(&cluster.body).map(|version| version.to_string());
                let upgrades = offered(versions::cluster_upgrades(&cluster.body, offer));
                json!({"controlPlaneProfile": {"kubernetesVersion": running, "osType": "Linux", "upgrades": upgrades}, "agentPoolProfiles": null})
            }
        };
        let kind = if at.target == Target::Cluster { "upgradeprofiles" } else { "agentPools/upgradeProfiles" };
        Ok(Reply::ok(
            &json!({"id": format!("{}/upgradeProfiles/default", at.id()), "name": "default", "type": format!("Microsoft.ContainerService/managedClusters/{kind}"), "properties": properties}),
        ))
    }

    /// Does to the machines, and fills into the body, what a successful operation does.
    pub fn succeed(&mut self, Running { at, work, operation, .. }: &Running, shortfall: Option<u64>) -> Answer<()> {
        let (pools, offer) = (self.pools_touched(at, work.action)?, self.config.offer.clone());
        let cluster = self.cluster_mut(at)?;
        let mut events = Vec::new();
        if matches!(work.action, Action::Create | Action::Update) && !matches!(at.target, Target::Child(..)) {
            versions::arrive(&mut cluster.body, at.target == Target::Cluster, &pools);
            model::generated::complete(&mut cluster.body, &cluster.address, at.target == Target::Cluster);
        }
        for body in model::pools_mut(&mut cluster.body).filter(|body| pools.iter().any(|name| body.is("name", name))) {
            let name = body.text("name").to_owned();
            let nodes = cluster.nodes.entry(name.to_lowercase()).or_default();
            let target = at.with(Target::Pool(name.clone()));
            shortfall.into_iter().for_each(|count| body.set("count", count));
            let wanted = if work.action == Action::Delete { 0 } else { pool::wanted_nodes(body) };
            if !work.drains && nodes.running > wanted {
                events.push((target.clone(), EventKind::NodesRemoved { count: nodes.running - wanted }));
            }
            if work.action == Action::Delete {
                continue;
            }
            if operation.rolls.contains(&name) {
                events.push((target, EventKind::NodesRolled));
            }
            let rolled_back =
                model::pool_named(&work.before, &name).is_some_and(|old| pool_rules::rolls_back(old, body));
            if nodes.roll_owed && !rolled_back {
                body.set("nodeImageVersion", pool::latest_image(body, &offer));
            }
            nodes.stale &= !nodes.roll_owed && wanted > 0;
            (nodes.running, nodes.roll_owed) = (wanted, false);
        }
        cluster.secrets.extend(work.secrets.iter().cloned());
        if work.action == Action::RotateCertificates {
            cluster.certificate = guid();
        }
        events.into_iter().for_each(|(at, kind)| self.record(&at, &operation.principal, kind));
        if work.action == Action::Delete {
            self.remove(at, &operation.principal);
        }
        Ok(())
    }
}
