//! The fleet: varied clusters of three pools, each as Azure holds it, as manifests and as Terraform's configuration.

use aks_e2e::harness::{Object, child, cluster, pool};
use aks_e2e::sim::{SUBSCRIPTION_ID, Sim, TENANT_ID};
use anyhow::Result;
use serde_json::{Value, json};

const ZONES: [&str; 3] = ["1", "2", "3"];
const WINDOW: &str = "aksManagedNodeOSUpgradeSchedule";

/// Everything about a cluster follows from its number.
#[derive(Clone, Copy)]
pub struct Cluster {
    pub number: usize,
    pub subscription: &'static str,
}

#[derive(Clone, Copy)]
pub struct Pool {
    pub cluster: Cluster,
    pub name: &'static str,
}

pub fn clusters(size: usize) -> Vec<Cluster> {
    (0..size).map(|number| Cluster { number, subscription: SUBSCRIPTION_ID }).collect()
}

/// The pools whose count is declared: five for every two clusters.
pub fn scalable(clusters: &[Cluster]) -> Vec<Pool> {
    clusters.iter().flat_map(|cluster| cluster.pools()).filter(|pool| !pool.autoscales()).collect()
}

impl Cluster {
    pub fn name(self) -> String {
        format!("c{:05}", self.number)
    }

    pub fn id(self) -> String {
        format!("{}/Microsoft.ContainerService/managedClusters/{}", self.providers(), self.name())
    }

    pub fn pools(self) -> [Pool; 3] {
        ["system", "apps", "batch"].map(|name| Pool { cluster: self, name })
    }

    fn group(self) -> String {
        format!("rg-{}", self.number / 20)
    }

    fn providers(self) -> String {
        format!("/subscriptions/{}/resourceGroups/{}/providers", self.subscription, self.group())
    }

    fn pick<T: Copy>(self, choices: &[T]) -> T {
        choices[self.number % choices.len()]
    }

    fn has_entra(self) -> bool {
        self.pick(&[true, true, false])
    }

    fn has_key_vault(self) -> bool {
        self.pick(&[true, false, true, true, false])
    }

    /// ARM's own fields, without the pools.
    fn declared(self) -> Value {
        let dataplane = self.pick(&["cilium", "cilium", "azure", "cilium", "azure", "azure", "cilium"]);
        let mut properties = json!({
            "dnsPrefix": self.name(),
            "kubernetesVersion": self.pick(&["1.34", "1.33", "1.34", "1.35", "1.33"]),
            "oidcIssuerProfile": {"enabled": true},
            "securityProfile": {"workloadIdentity": {"enabled": true}},
            "networkProfile": {
                "networkPlugin": "azure", "networkPluginMode": "overlay", "networkDataplane": dataplane,
                "networkPolicy": dataplane, "podCidr": "192.168.0.0/16", "serviceCidr": "172.16.0.0/16",
                "dnsServiceIP": "172.16.0.10",
            },
            "addonProfiles": {"azurepolicy": {"enabled": true, "config": {"version": "v2"}}},
        });
        if self.has_entra() {
            properties["aadProfile"] = json!({"managed": true, "enableAzureRBAC": true, "tenantID": TENANT_ID});
            properties["disableLocalAccounts"] = true.into();
        }
        if self.has_key_vault() {
            let config = json!({"enableSecretRotation": "true", "rotationPollInterval": "2m"});
            properties["addonProfiles"]["azureKeyvaultSecretsProvider"] = json!({"enabled": true, "config": config});
        }
        json!({
            "location": self.pick(&["westeurope", "northeurope", "eastus", "westus2"]),
            "tags": {"environment": self.pick(&["production", "staging", "test"]), "team": format!("team-{}", self.number % 17)},
            "sku": {"name": "Base", "tier": self.pick(&["Standard", "Standard", "Free"])},
            "identity": {"type": "SystemAssigned"},
            "properties": properties,
        })
    }

    /// Makes it in Azure, under the simulator's rules, and returns the size of its body.
    pub fn create(self, sim: &Sim) -> Result<usize> {
        let mut body = self.declared();
        body["properties"]["agentPoolProfiles"] =
            self.pools().iter().map(|pool| pool.declared().with(json!({"name": pool.name}))).collect();
        Ok(sim.put(&self.id(), body)?.to_string().len())
    }

    /// An AksCluster called `name` that adopts it, and its AksNodePools.
    pub fn manifests(self, name: &str) -> Vec<Value> {
        let target = json!({
            "subscriptionId": self.subscription, "resourceGroup": self.group(), "azureName": self.name(), "origin": "Adopt",
        });
        let pools = self.pools().map(|member| pool(name, member.name).properties(member.declared()));
        [cluster(name).spec(target).spec(self.declared())].into_iter().chain(pools).collect()
    }

    /// Gives it a maintenance configuration and an extension in Azure. Returns its manifests with those, and with
    /// an exported ConfigMap and kubeconfig.
    pub fn furnish(self, sim: &Sim) -> Result<Vec<Value>> {
        let (id, name) = (self.id(), self.name());
        let window = json!({"maintenanceWindow": {
            "schedule": {"weekly": {"intervalWeeks": 1, "dayOfWeek": "Sunday"}}, "startTime": "02:00", "durationHours": 4,
        }});
        let extension = json!({"extensionType": "microsoft.flux"});
        sim.put(&format!("{id}/maintenanceConfigurations/{WINDOW}"), json!({"properties": window}))?;
        let flux = format!("{id}/providers/Microsoft.KubernetesConfiguration/extensions/flux");
        sim.put(&flux, json!({"properties": extension}))?;
        let mut manifests = self.manifests(&name);
        manifests[0]["spec"]["exports"] = json!({"configMap": {"name": name}, "kubeconfig": {"name": name}});
        manifests.push(child("AksMaintenanceConfiguration", &name, WINDOW).properties(window));
        manifests.push(child("AksExtension", &name, "flux").properties(extension));
        Ok(manifests)
    }

    /// The same fields for azurerm, with the blocks that import the resources.
    pub fn terraform(self) -> Value {
        let (name, body, [system, others @ ..]) = (self.name(), self.declared(), self.pools());
        let network = &body["properties"]["networkProfile"];
        let mut resource = json!({
            "name": name, "resource_group_name": self.group(), "location": body["location"], "tags": body["tags"],
            "sku_tier": body["sku"]["tier"], "identity": body["identity"], "dns_prefix": name,
            "kubernetes_version": body["properties"]["kubernetesVersion"],
            "oidc_issuer_enabled": true, "workload_identity_enabled": true, "azure_policy_enabled": true,
            "network_profile": {
                "network_plugin": "azure", "network_plugin_mode": "overlay",
                "network_data_plane": network["networkDataplane"], "network_policy": network["networkPolicy"],
                "pod_cidr": network["podCidr"], "service_cidr": network["serviceCidr"],
                "dns_service_ip": network["dnsServiceIP"],
            },
            "default_node_pool": system.terraform(),
        });
        if self.has_entra() {
            resource["azure_active_directory_role_based_access_control"] =
                json!({"azure_rbac_enabled": true, "tenant_id": TENANT_ID});
            resource["local_account_disabled"] = true.into();
        }
        if self.has_key_vault() {
            resource["key_vault_secrets_provider"] = json!({"secret_rotation_enabled": true});
        }
        let address = format!("azurerm_kubernetes_cluster.{name}");
        let mut imports = vec![json!({"to": address, "id": self.id()})];
        let mut resources = json!({"azurerm_kubernetes_cluster": {name: resource}});
        for pool in others {
            resources[Pool::TERRAFORM_TYPE][pool.object_name()] =
                pool.terraform().with(json!({"kubernetes_cluster_id": format!("${{{address}.id}}")}));
            imports.push(json!({"to": pool.terraform_address(), "id": pool.id()}));
        }
        json!({"resource": resources, "import": imports})
    }
}

impl Pool {
    pub const TERRAFORM_TYPE: &str = "azurerm_kubernetes_cluster_node_pool";

    pub fn id(self) -> String {
        format!("{}/agentPools/{}", self.cluster.id(), self.name)
    }

    pub fn object_name(self) -> String {
        format!("{}-{}", self.cluster.name(), self.name)
    }

    pub fn terraform_address(self) -> String {
        format!("{}.{}", Self::TERRAFORM_TYPE, self.object_name())
    }

    pub fn autoscales(self) -> bool {
        self.name == "batch" && self.cluster.pick(&[true, false])
    }

    /// The count that it starts with.
    pub fn count(self) -> u64 {
        self.cluster.pick(&[3, 2, 5, 3, 8])
    }

    fn declared(self) -> Value {
        let sizes = ["Standard_D8s_v5", "Standard_E8s_v5", "Standard_D16as_v5"];
        let is_system = self.name == "system";
        let declared = json!({
            "mode": if is_system { "System" } else { "User" },
            "vmSize": if is_system { "Standard_D4s_v5" } else { self.cluster.pick(&sizes) },
            "count": self.count(),
            "osSKU": self.cluster.pick(&["AzureLinux", "Ubuntu"]),
            "availabilityZones": ZONES,
            "nodeLabels": {"workload": self.name},
            "upgradeSettings": {"maxSurge": "33%"},
        });
        match self.autoscales() {
            true => declared.with(json!({"enableAutoScaling": true, "minCount": 1, "maxCount": 20})),
            false => declared,
        }
    }

    fn terraform(self) -> Value {
        let declared = self.declared();
        json!({}).with(json!({
            "name": self.name, "vm_size": declared["vmSize"], "node_count": declared["count"], "zones": ZONES,
            "os_sku": declared["osSKU"], "node_labels": declared["nodeLabels"], "upgrade_settings": {"max_surge": "33%"},
            "auto_scaling_enabled": declared["enableAutoScaling"],
            "min_count": declared["minCount"], "max_count": declared["maxCount"],
        }))
    }
}
