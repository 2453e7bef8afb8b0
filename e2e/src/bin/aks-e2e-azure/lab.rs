//! One cluster in Azure, read and changed without the operator.

use aks_e2e::harness::{Object, ssh_key, text};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::arm::{Arm, Reply, is_busy, pools};

pub struct Lab<'a> {
    pub arm: &'a Arm,
    /// The cluster's id.
    pub id: String,
}

impl<'a> Lab<'a> {
    pub fn at(arm: &'a Arm, group: &str, name: &str) -> Self {
        Self { arm, id: format!("{group}/providers/Microsoft.ContainerService/managedClusters/{name}") }
    }

    /// Makes a cluster with the pool "system", one minor behind the region's default.
    pub async fn create(arm: &'a Arm, group: &str) -> Result<Self> {
        let options = &arm.options;
        let lab = Self::at(arm, group, "probes");
        let minor: u32 = lab.default_version().await?.trim_start_matches("1.").parse()?;
        let properties = random_key().with(json!({
            "dnsPrefix": "probes",
            "kubernetesVersion": format!("1.{}", minor - 1),
            "agentPoolProfiles": [{"name": "system", "mode": "System", "count": 1, "vmSize": options.vm_size}],
        }));
        lab.done(lab.put(json!({"identity": {"type": "SystemAssigned"}, "properties": properties})).await?).await?;
        Ok(lab)
    }

    pub async fn default_version(&self) -> Result<String> {
        let (subscription, location) = (self.arm.options.subscription(), &self.arm.options.location);
        let path =
            format!("{subscription}/providers/Microsoft.ContainerService/locations/{location}/kubernetesVersions");
        let offered = self.arm.get(&path).await?;
        let default = offered["values"].as_array().into_iter().flatten().find(|minor| minor["isDefault"] == true);
        Ok(text(&default.context("the region has no default version")?["version"]).to_owned())
    }

    /// Sends one addon alone, turned on, and gives all that the cluster then has.
    pub async fn put_addon(&self, name: &str) -> Result<Value> {
        let reply = self.put(json!({"properties": {"addonProfiles": {name: {"enabled": true}}}})).await?;
        Ok(self.done(reply).await?["properties"]["addonProfiles"].take())
    }

    pub fn pool_id(&self, name: &str) -> String {
        format!("{}/agentPools/{name}", self.id)
    }

    pub async fn get(&self) -> Result<Value> {
        self.arm.get(&self.id).await
    }

    /// The cluster, which must still be busy for what was just seen to mean anything.
    pub async fn get_busy(&self) -> Result<Value> {
        let cluster = self.get().await?;
        ensure!(is_busy(&cluster), "the operation ended too soon");
        Ok(cluster)
    }

    pub async fn pool(&self, name: &str) -> Result<Value> {
        Ok(self.arm.get(&self.pool_id(name)).await?["properties"].take())
    }

    /// A cluster PUT of these fields and the location, no more.
    pub async fn put(&self, fields: Value) -> Result<Reply> {
        self.arm.call("PUT", &self.id, fields.with(json!({"location": self.arm.options.location}))).await
    }

    pub async fn put_pool(&self, name: &str, properties: Value) -> Result<Reply> {
        self.arm.call("PUT", &self.pool_id(name), json!({"properties": properties})).await
    }

    /// A PUT of the live pool with a merge patch, less the fields whose echo is itself in question.
    pub async fn change_pool(&self, name: &str, patch: Value) -> Result<Reply> {
        self.put_pool(name, self.pool(name).await?.with(json!({"nodeImageVersion": null})).with(patch)).await
    }

    /// Adds an empty User pool, which costs nothing, and gives it as Azure shows it.
    pub async fn add_pool(&self, name: &str, patch: Value) -> Result<Value> {
        let pool = json!({"mode": "User", "count": 0, "vmSize": self.arm.options.vm_size});
        self.done(self.put_pool(name, pool.with(patch)).await?).await?;
        self.pool(name).await
    }

    /// The cluster, once the write that gave this reply has succeeded.
    pub async fn done(&self, reply: Reply) -> Result<Value> {
        reply.accepted()?;
        let cluster = self.arm.settle(&self.id).await?;
        for part in pools(&cluster).iter().chain([&cluster["properties"]]) {
            ensure!(part["provisioningState"] != "Failed", "an operation failed: {}", part["status"]);
        }
        Ok(cluster)
    }
}

/// Properties with a well-formed RSA public key of a random modulus, so nobody holds its private half.
pub fn random_key() -> Value {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let modulus: Vec<u8> = [0, 0xC1].into_iter().chain((0..382).map(|_| fastrand::u8(..))).chain([1]).collect();
    let fields: [&[u8]; 3] = [b"ssh-rsa", &[1, 0, 1], &modulus];
    let blob = fields.map(|field| [&(field.len() as u32).to_be_bytes(), field].concat()).concat();
    ssh_key(&format!("ssh-rsa {}", BASE64_STANDARD.encode(blob)))
}
