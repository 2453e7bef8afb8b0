//! The resources under a cluster other than pools. A PUT replaces each of them whole.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::json::{Json, drop_nulls, guid, members, same};
use super::operations::Work;
use super::wire::{Answer, Call, Refusal, Reply, require};
use super::world::{Address, World, missing_part};
use super::{Action, Switches, TENANT_ID, model};

const PROTECTED: &str = "properties.configurationProtectedSettings";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Maintenance,
    TrustedAccess,
    Namespace,
    Extension,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Maintenance, Self::TrustedAccess, Self::Namespace, Self::Extension];

    /// What stands between the cluster's id and the child's name.
    pub fn path(self) -> &'static str {
        match self {
            Self::Maintenance => "maintenanceConfigurations",
            Self::TrustedAccess => "trustedAccessRoleBindings",
            Self::Namespace => "managedNamespaces",
            Self::Extension => "providers/Microsoft.KubernetesConfiguration/extensions",
        }
    }
}

impl World {
    pub fn list_children(&self, call: &Call, at: &Address, kind: Kind) -> Answer {
        let prefix = format!("{}/{}/", at.key(), kind.path().to_lowercase());
        let children = self.cluster(at)?.children.iter().filter(|(key, _)| key.starts_with(&prefix));
        Ok(self.page(call, children.map(|(key, child)| (key.clone(), child))))
    }

    pub fn write_child(&mut self, call: &Call, at: &Address, kind: Kind, name: &str) -> Answer {
        let (cluster, before) = (self.cluster(at)?, self.state_of(at));
        let (patch, exists) = (call.method == "PATCH", !before.is_null());
        let mut child = before.clone();
        match (patch, kind) {
            (false, _) => child = call.body.clone(),
            (true, Kind::Maintenance | Kind::TrustedAccess) => return Err(Refusal::no_route(call)),
            (true, _) if !exists => return Err(missing_part(at)),
            (true, Kind::Namespace) => child.set("tags", call.body["tags"].clone()),
            (true, Kind::Extension) => json_patch::merge(&mut child, &call.body),
        }
        call.check_preconditions(cluster.etag(at))?;
        if kind != Kind::Maintenance {
            self.ensure_writable(at, Action::Update)?;
        } else if self.config.switches.cluster_operation_blocks_children {
            self.ensure_idle(at, Action::Update)?;
        }
        drop_nulls(&mut child);
        child.set("id", before["id"].as_str().map_or_else(|| at.id(), Into::into));
        child.set("name", before["name"].as_str().unwrap_or(name));
        match kind {
            Kind::Maintenance => maintenance(&mut child, &self.config.switches)?,
            Kind::TrustedAccess => trusted_access(&mut child, &before)?,
            Kind::Namespace => namespace(&mut child, &cluster.body)?,
            Kind::Extension => extension(&mut child, &before)?,
        }
        let secrets = members(call.body.at(PROTECTED))
            .filter_map(|(key, value)| Some((format!("{}/{key}", at.key()), value.as_str()?.to_owned())))
            .collect();
        let cluster = self.cluster_mut(at)?;
        if !patch {
            cluster.secrets.retain(|key, _| !key.starts_with(&format!("{}/", at.key())));
        }
        cluster.children.insert(at.key(), child);
        if kind == Kind::Maintenance || (patch && kind == Kind::Namespace) {
            self.record_change(at, &call.principal, before);
            return Ok(Reply::ok(&self.show(call, at)?));
        }
        let action = if exists { Action::Update } else { Action::Create };
        let (status, state) = match (kind, exists) {
            (Kind::TrustedAccess, _) => (201, "Updating"),
            (_, false) => (201, "Creating"),
            (_, true) => (if patch { 202 } else { 200 }, "Updating"),
        };
        let links = self.begin(call, at, Work { secrets, ..Work::new(action, state, before) })?;
        let reply = links.reply(status).json(&self.show(call, at)?);
        Ok(if kind == Kind::TrustedAccess { reply } else { reply.header("location", links.result) })
    }

    pub fn delete_child(&mut self, call: &Call, at: &Address, kind: Kind) -> Answer {
        let before = self.state_of(at);
        if before.is_null() {
            return Ok(Reply::empty(204));
        }
        if kind == Kind::Maintenance {
            self.remove(at, &call.principal);
            return Ok(Reply::empty(200));
        }
        self.preempt(at);
        self.ensure_writable(at, Action::Delete)?;
        Ok(self.begin(call, at, Work::new(Action::Delete, "Deleting", before))?.accepted())
    }
}

fn maintenance(child: &mut Value, switches: &Switches) -> Answer<()> {
    let names = ["default", "aksManagedAutoUpgradeSchedule", "aksManagedNodeOSUpgradeSchedule"];
    require(
        names.iter().any(|name| child.is("name", name)),
        "name",
        &format!("only {} are allowed", names.join(", ")),
    )?;
    let is_default = child.is("name", "default");
    let properties = child.slot("properties");
    model::drop_empty(properties, &["timeInWeek", "notAllowedTime", "maintenanceWindow.notAllowedDates"]);
    for span in properties.get_mut("notAllowedTime").and_then(Value::as_array_mut).into_iter().flatten() {
        span.as_object_mut().into_iter().flat_map(|ends| ends.values_mut()).for_each(model::restamp);
    }
    let Some(window) = properties.get_mut("maintenanceWindow") else {
        return require(is_default, "maintenanceWindow", "this configuration needs a maintenance window");
    };
    require(
        members(&window["schedule"]).count() == 1,
        "maintenanceWindow.schedule",
        "exactly one kind of schedule is required",
    )?;
    require(window.has("startTime"), "maintenanceWindow.startTime", "it is required")?;
    window.fill("durationHours", 24);
    require(
        window.number("durationHours").is_some_and(|hours| (4..=24).contains(&hours)),
        "maintenanceWindow.durationHours",
        "it must be from 4 to 24",
    )?;
    let today = Timestamp::now().strftime("%F").to_string();
    window.fill("utcOffset", "+00:00");
    window.fill("startDate", today.as_str());
    require(
        !switches.past_start_date_refused || *window.text("startDate") >= *today,
        "maintenanceWindow.startDate",
        "it is before the current date",
    )
}

fn trusted_access(child: &mut Value, before: &Value) -> Answer<()> {
    child.set("type", "Microsoft.ContainerService/managedClusters/trustedAccessRoleBindings");
    require(child.text("name").len() <= 24, "name", "it may have 24 characters at most")?;
    require(
        child.text("properties.sourceResourceId").starts_with('/'),
        "sourceResourceId",
        "a resource id is required",
    )?;
    require(!child.items("properties.roles").is_empty(), "roles", "at least one role is required")?;
    keep(child, before, &["properties.sourceResourceId"])
}

fn namespace(child: &mut Value, cluster: &Value) -> Answer<()> {
    child.set("type", "Microsoft.ContainerService/managedClusters/managedNamespaces");
    let name = child.text("name");
    let well_formed =
        name.len() <= 63 && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    require(
        well_formed && !name.starts_with("kube-"),
        "name",
        "it must be a DNS label that is not a system namespace",
    )?;
    let location = model::region(child.text("location"));
    require(
        !location.is_empty() && (!cluster.has("location") || location == model::region(cluster.text("location"))),
        "location",
        "it must be the cluster's",
    )?;
    child.set("location", location);
    model::check_tags(&child["tags"])?;
    model::drop_empty(child, &["tags", "properties.labels", "properties.annotations"]);
    child.set("properties.portalFqdn", cluster.text("properties.azurePortalFQDN"));
    child.fill("properties.defaultNetworkPolicy.ingress", "AllowSameNamespace");
    child.fill("properties.defaultNetworkPolicy.egress", "AllowAll");
    child.fill("properties.adoptionPolicy", "Never");
    child.fill("properties.deletePolicy", "Keep");
    Ok(())
}

fn extension(child: &mut Value, before: &Value) -> Answer<()> {
    child.set("type", "Microsoft.KubernetesConfiguration/extensions");
    // Protected settings come back as their keys alone.
    let hidden: Value =
        members(child.at(PROTECTED)).map(|(key, _)| (key.clone(), json!(""))).collect::<serde_json::Map<_, _>>().into();
    child.set(PROTECTED, hidden);
    let release_namespace = child.text("name").to_owned();
    let (properties, old) = (child.slot("properties"), &before["properties"]);
    require(properties.has("extensionType"), "extensionType", "it is required")?;
    properties.fill("autoUpgradeMinorVersion", true);
    require(
        !(properties.on("autoUpgradeMinorVersion") && properties.has("version")),
        "version",
        "a version can be pinned only when autoUpgradeMinorVersion is false",
    )?;
    let own_namespace = match properties.text("extensionType").to_lowercase().as_str() {
        "microsoft.flux" => "flux-system",
        "microsoft.dapr" => "dapr-system",
        _ => &release_namespace,
    };
    for (field, default) in [
        ("scope", json!({"cluster": {"releaseNamespace": own_namespace}})),
        ("aksAssignedIdentity", json!({"principalId": guid(), "tenantId": TENANT_ID})),
    ] {
        properties.fill(field, old.get(field).cloned().unwrap_or(default));
    }
    properties.fill("releaseTrain", "Stable");
    properties.fill("configurationSettings", json!({}));
    let version = properties.get("version").or(old.get("currentVersion")).cloned();
    properties.set("currentVersion", version.unwrap_or("1.16.0".into()));
    properties.set("isSystemExtension", false);
    properties.set("statuses", json!([]));
    keep(child, before, &["properties.extensionType", "properties.scope", "plan"])
}

/// Refuses a change to any of these paths.
fn keep(child: &Value, before: &Value, paths: &[&str]) -> Answer<()> {
    let changed = paths.iter().find(|path| !before.is_null() && !same(before.at(path), child.at(path)));
    changed.map_or(Ok(()), |path| Err(Refusal::immutable(path)))
}
