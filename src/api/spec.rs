//! Every kind's `spec`, brought into the one form that the planner reads.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{ClusterId, Kind, resources::*};
use crate::{catalog, json};

pub const SERVICE_PRINCIPAL: &str = "secrets.servicePrincipal";
pub const WINDOWS_PASSWORD: &str = "secrets.windowsAdminPassword";
pub const ROTATE_CERTIFICATES: &str = "rotate.certificates";
pub const ROTATE_KEYS: &str = "rotate.serviceAccountKeys";
pub const ROTATE_NODE_IMAGE: &str = "rotate.nodeImage";

#[derive(Clone, Debug)]
pub struct Spec {
    pub kind: Kind,
    /// What only an AksCluster has.
    pub options: Option<ClusterOptions>,
    pub azure_name: String,
    pub policy: Policy,
    /// The declared fields, shaped like the resource's ARM body.
    pub body: Value,
    pub extra_properties: Value,
    /// By path in the spec, such as `secrets.servicePrincipal`.
    pub secrets: BTreeMap<String, SecretUse>,
    /// By path in the spec, such as `rotate.certificates`.
    pub rotate: BTreeMap<&'static str, String>,
    pub ignore_disruption_budgets: bool,
}

/// A Secret's key, and where its value goes in the ARM body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretUse {
    pub source: SecretRef,
    /// The dotted path of the object that takes the value.
    pub parent: &'static str,
    pub key: String,
}

impl Spec {
    /// Reads the `spec` of the object `name`.
    pub fn parse(kind: Kind, name: &str, mut spec: Value) -> Result<Self, String> {
        json::drop_nulls(&mut spec);
        let fields = json::object(&mut spec);
        let body = catalog::root(kind).declarable().filter_map(|(key, _)| fields.remove_entry(key)).collect();
        let mut parsed = Self::typed(kind, name, &spec).map_err(|error| format!("spec: {error}"))?;
        parsed.body = Value::Object(body);
        Ok(parsed)
    }

    /// The target of an AksCluster.
    pub fn cluster_id(&self) -> Result<ClusterId, String> {
        let options = self.options.as_ref().ok_or("only an AksCluster names a cluster")?;
        ClusterId::new(&options.subscription_id, &options.resource_group, &self.azure_name)
    }

    pub fn adopts(&self) -> bool {
        self.options.as_ref().is_some_and(|options| options.origin == Some(Origin::Adopt))
    }

    pub fn power_state(&self) -> Option<PowerState> {
        self.options.as_ref()?.power_state
    }

    pub fn exports(&self) -> Option<&Exports> {
        self.options.as_ref()?.exports.as_ref()
    }

    fn typed(kind: Kind, name: &str, spec: &Value) -> serde_json::Result<Self> {
        let member = |member: Member| Self::new(kind, name, member.common);
        Ok(match kind {
            Kind::Cluster => {
                let ClusterSpec { options, common, secrets, rotate } = ClusterSpec::deserialize(spec)?;
                let (secrets, rotate) = (secrets.unwrap_or_default(), rotate.unwrap_or_default());
                Self { options: Some(options), ..Self::new(kind, name, common) }
                    .secret(
                        SERVICE_PRINCIPAL,
                        secrets.service_principal,
                        "properties.servicePrincipalProfile",
                        "secret",
                    )
                    .secret(
                        WINDOWS_PASSWORD,
                        secrets.windows_admin_password,
                        "properties.windowsProfile",
                        "adminPassword",
                    )
                    .rotation(ROTATE_CERTIFICATES, rotate.certificates)
                    .rotation(ROTATE_KEYS, rotate.service_account_keys)
            }
            Kind::Pool => {
                let pool = PoolSpec::deserialize(spec)?;
                let ignore_disruption_budgets = pool.ignore_pod_disruption_budgets == Some(true);
                Self { ignore_disruption_budgets, ..member(pool.member) }
                    .rotation(ROTATE_NODE_IMAGE, pool.rotate.unwrap_or_default().node_image)
            }
            Kind::Extension => {
                let extension = ExtensionSpec::deserialize(spec)?;
                let settings = extension.secrets.unwrap_or_default().protected_settings.unwrap_or_default();
                settings.into_iter().fold(member(extension.member), |spec, (key, source)| {
                    let path = format!("secrets.protectedSettings.{key}");
                    spec.secret(&path, Some(source), "properties.configurationProtectedSettings", &key)
                })
            }
            Kind::Maintenance | Kind::TrustedAccess | Kind::Namespace => member(Member::deserialize(spec)?),
        })
    }

    fn new(kind: Kind, name: &str, common: Common) -> Self {
        Self {
            kind,
            options: None,
            azure_name: common.azure_name.unwrap_or_else(|| name.into()),
            policy: common.policy,
            body: Value::Null,
            extra_properties: common.extra_properties,
            secrets: BTreeMap::new(),
            rotate: BTreeMap::new(),
            ignore_disruption_budgets: false,
        }
    }

    fn secret(mut self, path: &str, source: Option<SecretRef>, parent: &'static str, key: &str) -> Self {
        self.secrets.extend(source.map(|source| (path.into(), SecretUse { source, parent, key: key.into() })));
        self
    }

    fn rotation(mut self, path: &'static str, value: Option<String>) -> Self {
        self.rotate.extend(value.filter(|value| !value.is_empty()).map(|value| (path, value)));
        self
    }
}
