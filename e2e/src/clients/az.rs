//! The Azure CLI, from PyPI.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::sandbox::{Output, tools};
use crate::sim::{CLIENT_ID, CLIENT_SECRET, Sim, TENANT_ID};

const VERSION: &str = "2.91.0";
const CONFIG: &str = "\
[cloud]
name = simulator
[core]
instance_discovery = false
collect_telemetry = false
survey_message = false
error_recommendation = off
[extension]
use_dynamic_install = no
[auto-upgrade]
enable = no
";

pub struct Az {
    python: PathBuf,
    home: PathBuf,
    sim_url: String,
}

impl Az {
    /// Signs in to the simulator, with `home` as its home folder.
    pub async fn login(sim: &Sim, home: &Path) -> Result<Self> {
        let python = tools::cached(&format!("azure-cli={VERSION}"), install)?.join("bin/python");
        super::make_home(home, sim)?;
        let (config, url) = (home.join(".azure"), sim.url());
        fs::create_dir_all(&config)?;
        fs::write(config.join("config"), CONFIG)?;
        let endpoints = ["resource_manager", "active_directory", "active_directory_resource_id", "management"];
        let endpoints = endpoints.map(|name| format!("endpoint_{name} = {url}\n")).concat();
        fs::write(config.join("clouds.config"), format!("[simulator]\nprofile = latest\n{endpoints}"))?;
        // Without a record of an earlier check, the first run looks online for updates.
        let local = json!({"local": VERSION});
        let checked = json!({"versions": {"core": local, "azure-cli": local}, "update_time": "2999-01-01 00:00:00.0"});
        fs::write(config.join("versionCheck.json"), checked.to_string())?;

        let az = Self { python, home: home.to_owned(), sim_url: url.to_owned() };
        az.run(&format!("login --service-principal -u {CLIENT_ID} -p {CLIENT_SECRET} --tenant {TENANT_ID}")).await?;
        Ok(az)
    }

    /// Runs `az` with these words, and gives what it printed as JSON, or null.
    pub async fn run(&self, words: &str) -> Result<Value> {
        let mut command = super::confined(&self.python, &self.home, &self.sim_url);
        command.args(["-m", "azure.cli"]).args(words.split_whitespace());
        let printed = Output::of(command, "").await?.checked().with_context(|| format!("az {words}"))?;
        Ok(if printed.trim().is_empty() { Value::Null } else { serde_json::from_str(&printed)? })
    }
}

fn install(prefix: &Path) -> Result<()> {
    let made = Command::new("python3").args(["-m", "venv"]).arg(prefix).status();
    ensure!(made.is_ok_and(|status| status.success()), "the Azure CLI needs python3, 3.10 or later, with venv");
    let mut pip = Command::new(prefix.join("bin/pip"));
    pip.args(["install", "--quiet", "--no-compile", "--disable-pip-version-check", &format!("azure-cli=={VERSION}")]);
    ensure!(pip.stdout(io::stderr()).status()?.success(), "pip could not install the Azure CLI");
    Ok(())
}
