//! Terraform with the azurerm provider, from conda-forge.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::sandbox::{Output, tools};
use crate::sim::{CLIENT_ID, CLIENT_SECRET, SUBSCRIPTION_ID, Sim, TENANT_ID};

const TERRAFORM: &str = "terraform=1.15.5";
const PROVIDER: &str = "terraform-provider-azurerm=4.74.0";

/// A working folder. Set the simulator's `retry_after` to 1, or the provider waits 10 s for each operation.
pub struct Terraform {
    program: PathBuf,
    dir: PathBuf,
    sim_url: String,
}

impl Terraform {
    pub async fn init(sim: &Sim, dir: &Path) -> Result<Self> {
        let program = tools::install(TERRAFORM)?.join("bin/terraform");
        let mirror = json!(tools::install(PROVIDER)?.join("plugins"));
        super::make_home(dir, sim)?;
        let only_the_mirror = format!("provider_installation {{\n  filesystem_mirror {{ path = {mirror} }}\n}}\n");
        fs::write(dir.join(".terraformrc"), only_the_mirror)?;
        let provider = json!({"provider": {"azurerm": {
            "features": {},
            "metadata_host": sim.url().trim_start_matches("https://"),
            "subscription_id": SUBSCRIPTION_ID,
            "tenant_id": TENANT_ID,
            "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET,
            "use_cli": false,
            "use_msi": false,
            "use_oidc": false,
            "resource_provider_registrations": "none",
        }}});
        let terraform = Self { program, dir: dir.to_owned(), sim_url: sim.url().to_owned() };
        terraform.write("provider", &provider)?;
        terraform.run(&["init"]).await?;
        Ok(terraform)
    }

    /// Writes `NAME.tf.json`.
    pub fn write(&self, name: &str, configuration: &Value) -> Result<()> {
        Ok(fs::write(self.dir.join(format!("{name}.tf.json")), format!("{configuration:#}"))?)
    }

    /// The configuration of a cluster in the group `rg`, with the default pool "system" and these User pools, whose
    /// resources are named `CLUSTER-POOL`. Each pool has two Standard_D4s_v5 nodes.
    pub fn cluster(name: &str, pools: &[&str]) -> Value {
        // Azure fills in the surge, which the provider would otherwise plan to remove.
        let pool = |name: &str| json!({"name": name, "vm_size": "Standard_D4s_v5", "node_count": 2, "upgrade_settings": {"max_surge": "10%"}});
        let mut resources = json!({"azurerm_kubernetes_cluster": {name: {
            "name": name,
            "resource_group_name": "rg",
            "location": "westeurope",
            "dns_prefix": name,
            "oidc_issuer_enabled": true,
            "identity": {"type": "SystemAssigned"},
            "default_node_pool": pool("system"),
        }}});
        for pool_name in pools {
            let mut resource = pool(pool_name);
            resource["kubernetes_cluster_id"] = format!("${{azurerm_kubernetes_cluster.{name}.id}}").into();
            resources["azurerm_kubernetes_cluster_node_pool"][format!("{name}-{pool_name}")] = resource;
        }
        json!({"resource": resources})
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = super::confined(&self.program, &self.dir, &self.sim_url);
        command.args(args).env("CHECKPOINT_DISABLE", "1").env("TF_INPUT", "0").env("TF_CLI_ARGS", "-no-color");
        command
    }

    pub async fn run(&self, args: &[&str]) -> Result<String> {
        Output::of(self.command(args), "").await?.checked().with_context(|| format!("terraform {args:?}"))
    }

    /// What an apply would change, as lines of `ACTION RESOURCE ATTRIBUTE`.
    pub async fn plan(&self) -> Result<Vec<String>> {
        self.run(&["plan", "-out=plan"]).await?;
        let plan: Value = serde_json::from_str(&self.run(&["show", "-json", "plan"]).await?)?;
        let mut lines = Vec::new();
        for resource in plan["resource_changes"].as_array().context("the plan lists no resources")? {
            let (change, name) = (&resource["change"], resource["name"].as_str().unwrap_or_default());
            let actions: Vec<String> = serde_json::from_value(change["actions"].clone())?;
            match actions.join("+").as_str() {
                "no-op" => {}
                "update" => {
                    let changed = change["before"].as_object().into_iter().flatten();
                    let changed = changed.filter(|(key, old)| change["after"][key] != **old);
                    let attributes: Vec<_> = changed.map(|(key, _)| key.as_str()).collect();
                    lines.push(format!("update {name} {}", attributes.join(",")));
                }
                other => lines.push(format!("{other} {name}")),
            }
        }
        Ok(lines)
    }
}
