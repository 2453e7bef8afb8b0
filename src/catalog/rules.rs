//! What changing a field does.

use serde_json::Value;
use strum::{EnumMessage, EnumString};

use super::network;
use crate::{
    api::Impact,
    json::{self, Json},
};

/// The `impact` column. The doc comments become the field reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, EnumString)]
pub enum Rule {
    /// InPlace.
    InPlace,
    /// Disruptive: nodes are reimaged.
    Rolls,
    /// Disruptive: the effect is not documented.
    Unknown,
    /// Replace.
    Replace,
    /// Invalid: fixed at creation.
    Fixed,
    /// Read-only.
    ReadOnly,
    /// Refused: a secret.
    Secret,
    /// Never sent.
    Retired,
    /// Sent at creation; never compared.
    CreateOnly,
    /// InPlace; existing nodes get it at their next reimage.
    NewNodesOnly,
    /// InPlace to turn on; Invalid to turn off.
    EnableOnly,
    /// Disruptive to turn on: the API server restarts. Invalid to turn off.
    OidcIssuer,
    /// Only upward. InPlace for the control plane alone; Disruptive for nodes.
    Version,
    /// Disruptive: every managed Linux pool is reimaged in turn.
    SshKey,
    /// Disruptive with the first SSH key; otherwise Replace.
    LinuxAdmin,
    /// Disruptive: every node is reimaged. Invalid with a managed identity.
    ServicePrincipal,
    /// InPlace; Invalid back to None.
    Identity,
    /// Invalid once the cluster exists.
    LegacyEntra,
    /// InPlace to Base; Disruptive to Automatic.
    SkuName,
    /// Disruptive to or from Unmanaged; otherwise InPlace.
    NodeOsChannel,
    /// InPlace; Invalid to turn off with an unversioned key.
    Kms,
    /// InPlace while encryption is off; otherwise Invalid.
    KmsAccess,
    /// InPlace while the mesh is off; otherwise Invalid.
    MeshCa,
    /// InPlace when one revision is added or removed; otherwise Invalid.
    MeshRevisions,
    /// InPlace to Auto; Disruptive back to Manual.
    AutoProvisioning,
    /// Disruptive from kubenet to azure with overlay; otherwise Replace.
    NetworkPlugin,
    /// Disruptive to overlay; Replace away from it.
    Overlay,
    /// Disruptive. Invalid between azure and calico; Replace away from cilium.
    NetworkPolicy,
    /// Disruptive to cilium; otherwise Replace.
    Dataplane,
    /// Disruptive with the move to overlay or dual stack, or when widened on overlay; otherwise Replace.
    PodCidr,
    /// Disruptive to add IPv6; otherwise Replace.
    DualStack,
    /// Disruptive: connections drop. Replace between Azure's network and your own.
    OutboundType,
    /// Disruptive to standard; Replace to basic.
    LoadBalancerSku,
    /// Disruptive to StandardV2; Invalid back.
    NatGatewaySku,
    /// Disruptive with VNet integration; otherwise Replace.
    PrivateCluster,
    /// Disruptive to none; otherwise Replace.
    PrivateDnsZone,
    /// Disruptive to turn on; Replace to turn off.
    VnetIntegration,
    /// Disruptive; Invalid to clear.
    ApiServerSubnet,
    /// InPlace upward; Disruptive downward.
    Count,
    /// InPlace; Disruptive below the number of nodes.
    MaxCount,
    /// InPlace; Disruptive to add a NoExecute taint.
    Taints,
    /// InPlace between System and User; Replace to or from Gateway.
    Mode,
    /// InPlace to start; Disruptive to stop.
    Power,
    /// Disruptive between Linux images; Replace on Windows.
    OsSku,
    /// Disruptive on Linux; Replace on Windows.
    Fips,
    /// Replace. Invalid from AvailabilitySet, which migrates only as a whole cluster.
    PoolType,
    /// InPlace to add nodes; Disruptive to remove nodes or a size.
    MachineSizes,
}

/// One field's change, and the resource before and after all of its changes.
pub struct Edit<'a> {
    pub from: &'a Value,
    pub to: &'a Value,
    pub live: &'a Value,
    pub wanted: &'a Value,
}

impl Edit<'_> {
    pub(super) fn was(&self, word: &str) -> bool {
        self.from.is("", word)
    }

    pub(super) fn becomes(&self, word: &str) -> bool {
        self.to.is("", word)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    pub impact: Impact,
    pub why: &'static str,
    /// Nodes are reimaged or replaced, or may be.
    pub rolls: bool,
    pub one_way: bool,
    /// It needs approval whatever the spec's `requireApprovalFor` says.
    pub needs_approval: bool,
}

impl Effect {
    const fn new(impact: Impact, why: &'static str, rolls: bool) -> Self {
        Self { impact, why, rolls, one_way: false, needs_approval: matches!(impact, Impact::Replace) }
    }

    pub const IN_PLACE: Self = Self::in_place("no pod is evicted");
    pub const ROLLS: Self = Self::rolling("nodes are drained and reimaged");
    pub const UNKNOWN: Self = Self::rolling("the effect on nodes is not known");
    pub const REPLACE: Self = Self::new(Impact::Replace, "Azure cannot make this change to an existing resource", true);

    pub const fn in_place(why: &'static str) -> Self {
        Self::new(Impact::InPlace, why, false)
    }

    pub const fn disruptive(why: &'static str) -> Self {
        Self::new(Impact::Disruptive, why, false)
    }

    pub const fn rolling(why: &'static str) -> Self {
        Self::new(Impact::Disruptive, why, true)
    }

    pub const fn invalid(why: &'static str) -> Self {
        Self::new(Impact::Invalid, why, false)
    }

    pub const fn one_way(self) -> Self {
        Self { one_way: true, ..self }
    }

    pub const fn gated(self) -> Self {
        Self { needs_approval: true, ..self }
    }
}

const SCALE_IN: Effect = Effect::disruptive("the surplus nodes are drained and removed");
const AUTOSCALING_OFF: Effect =
    Effect::disruptive("turning autoscaling off would drain the nodes that it added").gated();

impl Rule {
    /// What the edit does, or nothing if it is no change after all.
    pub fn judge(self, edit: &Edit) -> Option<Effect> {
        let Edit { from, to, live, wanted } = *edit;
        let kms_on = |body: &Value| body.flag("properties.securityProfile.azureKeyVaultKms.enabled");
        let mesh_stays_on = || [live, wanted].iter().all(|body| body.is("properties.serviceMeshProfile.mode", "Istio"));
        let windows = || live.is("properties.osType", "Windows");
        let fewer = |than: Option<u64>| to.as_u64() < than;
        Some(match self {
            Self::ReadOnly | Self::Secret | Self::Retired | Self::CreateOnly | Self::Version => return None,
            Self::InPlace => Effect::IN_PLACE,
            Self::Rolls => Effect::ROLLS,
            Self::Unknown => Effect::UNKNOWN,
            Self::Replace => Effect::REPLACE,
            Self::Fixed => {
                Effect::invalid("it is fixed at creation; put it back, or use a new object with another name")
            }
            Self::NewNodesOnly => {
                Effect::in_place("existing nodes get it at their next reimage (spec.rotate.nodeImage)")
            }
            Self::EnableOnly | Self::OidcIssuer if json::is_blank(to) => {
                Effect::invalid("it cannot be turned off again; leave it out")
            }
            Self::EnableOnly => Effect::IN_PLACE.one_way(),
            Self::OidcIssuer => {
                Effect::disruptive("the API server restarts, and pods may need a restart for new tokens").one_way()
            }

            Self::SshKey if json::is_blank(to) => Effect::invalid("a key can be changed but not removed; leave it out"),
            Self::LinuxAdmin if !json::is_blank(from) => Effect::REPLACE,
            Self::LinuxAdmin if wanted.items("properties.linuxProfile.ssh.publicKeys").is_empty() => {
                Effect::invalid("the first user name needs an SSH key; set linuxProfile.ssh.publicKeys too")
            }
            Self::SshKey | Self::LinuxAdmin => Effect::rolling("each managed Linux pool is then reimaged in turn"),
            Self::ServicePrincipal if edit.becomes("msi") => return None,
            Self::ServicePrincipal if has_managed_identity(live) => {
                Effect::invalid("a cluster with a managed identity cannot go back to a service principal; leave it out")
            }
            Self::ServicePrincipal => Effect::rolling("resetting the service principal reimages every node"),
            Self::Identity if edit.becomes("None") => Effect::invalid("a managed identity cannot be removed"),
            Self::Identity if edit.was("None") => {
                Effect::in_place("nodes keep the service principal until their next reimage").one_way()
            }
            Self::Identity => Effect::in_place("the new identity needs the roles that the old one had"),
            Self::LegacyEntra if wanted.flag("properties.aadProfile.managed") => return None,
            Self::LegacyEntra => Effect::invalid("the legacy integration is retired; use aadProfile.managed"),
            Self::SkuName if edit.becomes("Base") => Effect::IN_PLACE,
            Self::SkuName => Effect::UNKNOWN,
            Self::NodeOsChannel if edit.was("Unmanaged") || edit.becomes("Unmanaged") => Effect::ROLLS,
            Self::NodeOsChannel => Effect::IN_PLACE,
            Self::Kms if kms_on(live) && has_unversioned_key(live) => {
                Effect::invalid("encryption with an unversioned key cannot be turned off")
            }
            Self::Kms if has_unversioned_key(wanted) => Effect::IN_PLACE.one_way(),
            Self::KmsAccess if kms_on(live) && kms_on(wanted) && !has_unversioned_key(live) => {
                Effect::invalid("set azureKeyVaultKms.enabled to false first, then change this and turn it on again")
            }
            Self::Kms | Self::KmsAccess => Effect::IN_PLACE,
            Self::MeshCa if mesh_stays_on() => {
                Effect::invalid("set serviceMeshProfile.mode to Disabled first, then change this and turn it on again")
            }
            Self::MeshRevisions if mesh_stays_on() && !is_canary_move(from.items(""), to.items("")) => {
                Effect::invalid("list the running and the new revision together, then remove one")
            }
            Self::MeshCa | Self::MeshRevisions => Effect::IN_PLACE,
            Self::AutoProvisioning if edit.becomes("Auto") => Effect::IN_PLACE,
            Self::AutoProvisioning => Effect::disruptive("Azure refuses it until no auto-provisioned node is left"),

            Self::Count if fewer(from.as_u64()) && live.flag("properties.enableAutoScaling") => AUTOSCALING_OFF,
            Self::Count if fewer(from.as_u64()) => SCALE_IN,
            Self::MaxCount if fewer(live.count("properties.count")) => {
                Effect::disruptive("the nodes above the new maximum are drained and removed")
            }
            Self::Taints if to.items("").iter().any(|taint| evicts(taint) && !from.items("").contains(taint)) => {
                Effect::disruptive("NoExecute evicts the pods that do not tolerate it")
            }
            Self::Count | Self::MaxCount | Self::Taints => Effect::IN_PLACE,
            Self::Mode if edit.was("Gateway") || edit.becomes("Gateway") => Effect::REPLACE,
            Self::Power if edit.becomes("Stopped") => Effect::disruptive("every node of the pool is stopped"),
            Self::Mode | Self::Power => Effect::IN_PLACE,
            Self::OsSku if windows() || to.as_str().is_some_and(|sku| sku.starts_with("Windows")) => Effect::REPLACE,
            Self::Fips if windows() => Effect::REPLACE,
            Self::OsSku | Self::Fips => Effect::ROLLS,
            Self::PoolType if edit.was("AvailabilitySet") => {
                Effect::invalid("availability sets migrate as a whole cluster: use az aks update --migrate-vmas-to-vms")
            }
            Self::PoolType => Effect::REPLACE,
            Self::MachineSizes => machine_sizes(edit),

            Self::NetworkPlugin => network::plugin(edit),
            Self::Overlay => network::overlay(edit),
            Self::NetworkPolicy => network::policy(edit),
            Self::Dataplane => network::dataplane(edit),
            Self::PodCidr | Self::DualStack if network::only_omits_ipv6(edit) => return None,
            Self::PodCidr => network::pod_range(edit),
            Self::DualStack => network::dual_stack(edit),
            Self::OutboundType => network::outbound_type(edit),
            Self::LoadBalancerSku if edit.becomes("basic") => Effect::REPLACE,
            Self::LoadBalancerSku => {
                Effect::rolling("the cluster is down meanwhile and gets new outbound IPs").one_way()
            }
            Self::NatGatewaySku if edit.was("StandardV2") => Effect::invalid("StandardV2 cannot be left"),
            Self::NatGatewaySku => Effect::disruptive("outbound IPs change and connections drop").one_way(),
            Self::PrivateCluster => network::private_cluster(edit),
            Self::PrivateDnsZone => network::private_dns_zone(edit),
            Self::VnetIntegration if json::is_blank(to) => Effect::REPLACE,
            Self::VnetIntegration => {
                Effect::rolling("all nodes are reimaged; stop and start the cluster afterwards").one_way()
            }
            Self::ApiServerSubnet if json::is_blank(to) => {
                Effect::invalid("the subnet cannot be cleared; leave it out")
            }
            Self::ApiServerSubnet => Effect::UNKNOWN,
        })
    }
}

pub fn has_managed_identity(cluster: &Value) -> bool {
    cluster.text("identity.type").is_some_and(|kind| !kind.eq_ignore_ascii_case("None"))
        || cluster.is("properties.servicePrincipalProfile.clientId", "msi")
}

/// `https://VAULT/keys/NAME`, with no `/VERSION` after it.
fn has_unversioned_key(cluster: &Value) -> bool {
    let key = cluster.text("properties.securityProfile.azureKeyVaultKms.keyId");
    key.and_then(|key| key.trim_end_matches('/').split_once("/keys/")).is_some_and(|(_, name)| !name.contains('/'))
}

fn is_canary_move(from: &[Value], to: &[Value]) -> bool {
    match (from, to) {
        ([one], both @ [_, _]) | (both @ [_, _], [one]) => both.contains(one),
        _ => false,
    }
}

fn evicts(taint: &Value) -> bool {
    taint.as_str().is_some_and(|taint| taint.trim_end().ends_with(":NoExecute"))
}

/// The entries that size a VirtualMachines pool. Older api-versions have one `autoscale` entry in place of a list.
pub fn scale_entries(pool: &Value) -> impl Iterator<Item = &Value> {
    let scale = pool.at("properties.virtualMachinesProfile.scale");
    let single = Some(scale.at("autoscale")).filter(|entry| entry.is_object());
    scale.items("manual").iter().chain(scale.items("autoscale")).chain(single)
}

/// Judges the pool as a whole, since setting `manual` pushes `autoscale` out and the reverse.
fn machine_sizes(edit: &Edit) -> Effect {
    let room = |entry: &Value| entry.count("count").or(entry.count("maxCount")).unwrap_or(0);
    let effects = scale_entries(edit.live).map(|before| {
        let same_size = |other: &&Value| other.is("size", before.text("size").unwrap_or_default());
        let Some(after) = scale_entries(edit.wanted).find(same_size) else {
            return Effect::rolling("the nodes of a removed size are deleted");
        };
        let autoscaled = before.has("maxCount");
        let reported = edit.live.items("properties.virtualMachineNodesStatus").iter().find(same_size);
        if room(after) >= room(reported.filter(|_| autoscaled).unwrap_or(before)).min(room(before)) {
            Effect::IN_PLACE
        } else if autoscaled && !after.has("maxCount") {
            AUTOSCALING_OFF
        } else {
            SCALE_IN
        }
    });
    effects.max_by_key(|effect| (effect.needs_approval, effect.rolls, effect.impact)).unwrap_or(Effect::IN_PLACE)
}
