//! ARM's gateway: it checks a request, then hands it to the code for that URL.

use serde_json::{Value, json};

use super::json::Json;
use super::model::versions;
use super::wire::{Answer, Call, Refusal, Reply};
use super::world::{Address, Target, World};
use super::{SUBSCRIPTION_ID, TENANT_ID, children, entra};

const AKS: &str = "microsoft.containerservice";

impl World {
    /// Checks the api-version, the caller's role and the token buckets before routing.
    pub fn admit(&mut self, call: &Call) -> Answer {
        let lower = call.path.to_lowercase();
        let path: Vec<_> = lower.split('/').skip(1).collect();
        self.check_api_version(call, &path)?;
        match path[..] {
            ["subscriptions"] => return Ok(Reply::ok(&json!({"value": [subscription(SUBSCRIPTION_ID)]}))),
            ["subscriptions", _, .., "providers", "microsoft.authorization", "permissions"] => {
                return Ok(self.entra.permissions(call));
            }
            ["subscriptions", _, ..] => self.entra.authorize(call)?,
            _ => return Err(Refusal::no_route(call)),
        }
        if !self.config.throttle {
            return self.route(call);
        }
        let (header, left) = self.buckets.spend(call, &path, &self.config.switches)?;
        Ok(self.route(call)?.header(header, left))
    }

    fn check_api_version(&self, call: &Call, path: &[&str]) -> Answer<()> {
        let (version, offer) = (call.api_version(), &self.config.offer);
        if version.is_empty() {
            return Err(Refusal::arm(
                400,
                "MissingApiVersionParameter",
                "The api-version query parameter (?api-version=) is required for all requests.",
            ));
        }
        let dated = version.trim_end_matches("-preview").parse::<jiff::civil::Date>().is_ok();
        let retired = call.is_preview() && *version < *offer.oldest_preview_api_version;
        if path.contains(&AKS) && (!dated || retired || *version > *offer.newest_api_version) {
            let message = format!(
                "No registered resource provider found for API version '{version}' and type 'managedClusters'."
            );
            return Err(Refusal::arm(400, "NoRegisteredProviderFound", message));
        }
        Ok(())
    }

    pub fn route(&mut self, call: &Call) -> Answer {
        let lower = call.path.to_lowercase();
        let path: Vec<_> = lower.split('/').skip(3).collect();
        let subscription_id = lower.split('/').nth(2).unwrap_or_default();
        let method = call.method.as_str();
        if matches!(method, "PUT" | "PATCH")
            && !(call.body.is_object() && (call.body["properties"].is_object() || !call.body.has("properties")))
        {
            return Err(Refusal::arm(
                400,
                "InvalidRequestContent",
                "The request content was invalid and could not be deserialized.",
            ));
        }
        if let ["resourcegroups", group, ..] = path[..]
            && self.missing_groups.contains(group)
            && (method, path.len()) != ("PUT", 2)
        {
            return Err(Refusal::arm(
                404,
                "ResourceGroupNotFound",
                format!("Resource group '{group}' could not be found."),
            ));
        }
        match (method, &path[..]) {
            ("GET", []) => Ok(Reply::ok(&subscription(subscription_id))),
            ("GET", ["providers"]) => Ok(Reply::ok(&json!({"value": PROVIDERS.map(provider)}))),
            ("GET", ["providers", name]) => Ok(Reply::ok(&provider(
                PROVIDERS.iter().find(|known| known.eq_ignore_ascii_case(name)).unwrap_or(name),
            ))),
            (_, ["resourcegroups", group]) => self.resource_group(call, group),
            (
                "GET",
                ["providers", AKS, "managedclusters"] | ["resourcegroups", _, "providers", AKS, "managedclusters"],
            ) => Ok(self.list_clusters(call)),
            ("GET", ["providers", AKS, "locations", _, "kubernetesversions"]) => {
                Ok(Reply::ok(&versions::list(&self.config.offer)))
            }
            (
                "GET",
                ["providers", AKS, "locations", _, kind @ ("operations" | "operationresults"), id]
                | [.., "extensions", _, kind @ "operations", id],
            ) => {
                if !self.config.switches.polls_allowed {
                    return Err(entra::forbidden(call));
                }
                self.poll(call, id, *kind == "operationresults")
            }
            ("GET", ["providers", "microsoft.compute", "skus"]) => Ok(self.compute.skus(call)),
            ("GET", ["providers", "microsoft.compute", "locations", location, "usages"]) => {
                Ok(self.usages(subscription_id, location))
            }
            _ => {
                let (address, rest) = Address::parse(&call.path).ok_or_else(|| Refusal::no_route(call))?;
                self.route_resource(call, &address, &rest)
            }
        }
    }

    /// `rest` is what follows the resource's id, in lower case.
    fn route_resource(&mut self, call: &Call, at: &Address, rest: &str) -> Answer {
        match (call.method.as_str(), &at.target, rest) {
            ("PUT", Target::Cluster, "") => return self.put_cluster(call, at),
            ("DELETE", Target::Cluster, "") => return self.delete_cluster(call, at),
            _ => self.cluster(at)?,
        };
        match (call.method.as_str(), &at.target, rest) {
            ("GET", _, "") => Ok(Reply::ok(&self.show(call, at)?)),
            ("PATCH", Target::Cluster, "") => self.patch_tags(call, at),
            ("GET", Target::Cluster, "agentpools") => self.list_pools(call, at),
            ("GET", Target::Cluster | Target::Pool(_), "upgradeprofiles/default") => self.upgrade_profile(at),
            ("GET", Target::Cluster, "availableagentpoolversions") => self.available_pool_versions(at),
            ("GET", Target::Cluster, _) => {
                match children::Kind::ALL.iter().find(|kind| kind.path().eq_ignore_ascii_case(rest)) {
                    Some(kind) => self.list_children(call, at, *kind),
                    None => Err(Refusal::no_route(call)),
                }
            }
            ("PUT", Target::Pool(name), "") => self.put_pool(call, at, name),
            ("DELETE", Target::Pool(name), "") => self.delete_pool(call, at, name),
            ("PUT" | "PATCH", Target::Child(kind, name), "") => self.write_child(call, at, *kind, name),
            ("DELETE", Target::Child(kind, _), "") => self.delete_child(call, at, *kind),
            ("POST", _, action) => self.action(call, at, action),
            _ => Err(Refusal::no_route(call)),
        }
    }

    /// Every group exists until it is deleted.
    fn resource_group(&mut self, call: &Call, name: &str) -> Answer {
        let location = call.body["location"].as_str().unwrap_or("westeurope");
        let body = json!({"id": call.path, "name": name, "location": location, "properties": {"provisioningState": "Succeeded"}});
        match call.method.as_str() {
            "GET" => Ok(Reply::ok(&body)),
            "HEAD" => Ok(Reply::empty(204)),
            "PUT" => Ok(Reply::empty(if self.missing_groups.remove(name) { 201 } else { 200 }).json(&body)),
            "DELETE" => {
                let inside: Vec<_> = self.clusters_under(&call.path).map(|cluster| cluster.address.clone()).collect();
                inside.iter().for_each(|cluster| self.remove(cluster, &call.principal));
                self.missing_groups.insert(name.into());
                Ok(Reply::empty(200))
            }
            _ => Err(Refusal::no_route(call)),
        }
    }
}

const PROVIDERS: [&str; 4] =
    ["Microsoft.ContainerService", "Microsoft.Compute", "Microsoft.KubernetesConfiguration", "Microsoft.Network"];

fn provider(namespace: &str) -> Value {
    json!({"namespace": namespace, "registrationState": "Registered", "resourceTypes": []})
}

fn subscription(id: &str) -> Value {
    json!({"id": format!("/subscriptions/{id}"), "subscriptionId": id, "tenantId": TENANT_ID, "displayName": "Simulator", "state": "Enabled"})
}
