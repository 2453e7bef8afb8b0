//! The commands, and Terraform on the same clusters. The buckets are off for both.

use std::fs;
use std::process::Command;

use aks_e2e::clients::Terraform;
use aks_e2e::sim::SUBSCRIPTION_ID;
use anyhow::{Result, ensure};

use crate::figures::median;
use crate::fleet::Pool;
use crate::stage::{Stage, count};
use crate::usage;

const RUNS: usize = 3;
const MANIFESTS: &str = "manifests";

/// Notes the medians of a command that has to succeed, which for a plan means that it is empty.
fn measure(stage: &Stage, name: &str, command: impl Fn() -> Result<Command>) -> Result<()> {
    stage.set_buckets(false);
    stage.sandbox.sim.clear_requests();
    let runs = (0..RUNS).map(|_| usage::run(command()?)).collect::<Result<Vec<_>>>()?;
    stage.set_buckets(true);
    stage.note(&format!("{name}.wall"), median(runs.iter().map(|run| run.wall)))?;
    stage.note(&format!("{name}.cpu"), median(runs.iter().map(|run| run.cpu)))?;
    stage.note(&format!("{name}.peak"), median(runs.iter().map(|run| run.peak)))?;
    stage.note(&format!("{name}.requests"), stage.sandbox.sim.request_count() as f64 / RUNS as f64)
}

fn ours(stage: &Stage, name: &str, args: &[&str]) -> Result<()> {
    measure(stage, name, || {
        let mut command = stage.sandbox.cli_command()?;
        command.args(args);
        Ok(command)
    })
}

/// A file for each cluster, as a repository would hold them.
pub fn write_manifests(stage: &Stage) -> Result<()> {
    let folder = stage.sandbox.path(MANIFESTS);
    fs::create_dir_all(&folder)?;
    for cluster in &stage.clusters {
        let documents = serde_saphyr::to_string_multiple(&cluster.manifests(&cluster.name()))?;
        fs::write(folder.join(format!("{}.yaml", cluster.name())), documents)?;
    }
    Ok(())
}

pub fn plan(stage: &Stage) -> Result<()> {
    ours(stage, "plan", &["plan", "-f", MANIFESTS])
}

pub fn without_kubernetes(stage: &Stage) -> Result<()> {
    ours(stage, "import", &["import", SUBSCRIPTION_ID])?;
    ours(stage, "validate", &["validate", "-f", MANIFESTS])?;
    ours(stage, "plan_base", &["plan", "-f", MANIFESTS, "--base", MANIFESTS])
}

pub fn status(stage: &Stage) -> Result<()> {
    ours(stage, "status", &["status"])
}

/// Imports the fleet into Terraform's state, then times its empty plan and its way to one pool's write.
pub async fn terraform(stage: &Stage<'_>) -> Result<()> {
    let sim = &stage.sandbox.sim;
    stage.set_buckets(false);
    sim.clear_requests();
    let terraform = Terraform::init(sim, &stage.sandbox.path("terraform")).await?;
    stage.clusters.iter().try_for_each(|cluster| terraform.write(&cluster.name(), &cluster.terraform()))?;
    let imported = terraform.run(&["apply", "-auto-approve"]).await?;
    ensure!(sim.writes().is_empty(), "Terraform's configuration does not match the fleet:\n{imported}");
    let configure = |pool: Pool, count: u64| {
        let mut configuration = pool.cluster.terraform();
        configuration["resource"][Pool::TERRAFORM_TYPE][pool.object_name()]["node_count"] = count.into();
        configuration.as_object_mut().expect("it is an object").remove("import");
        terraform.write(&pool.cluster.name(), &configuration)
    };
    stage.clusters.iter().map(|cluster| cluster.pools()[1]).try_for_each(|pool| configure(pool, pool.count()))?;
    measure(stage, "terraform_plan", || Ok(terraform.command(&["plan", "-detailed-exitcode"])))?;

    stage.set_buckets(false);
    let pool = stage.clusters[0].pools()[1];
    let target = format!("-target={}", pool.terraform_address());
    // The counts go up and down by one, and end where they began.
    let mut counts = [pool.count() + 1, pool.count()].into_iter().cycle();
    for (name, args) in [("terraform_apply", &[][..]), ("terraform_target", &[target.as_str()])] {
        let mut milliseconds = Vec::new();
        for count in counts.by_ref().take(RUNS) {
            configure(pool, count)?;
            sim.clear_requests();
            let run = usage::run(terraform.command(&[&["apply", "-auto-approve"], args].concat()))?;
            milliseconds.push(stage.written(pool, run.began, 0).await? * 1000.0);
        }
        stage.note(&format!("{name}.median"), median(milliseconds))?;
        stage.note(&format!("{name}.requests"), count(&sim.requests(), |request| !request.is_poll()))?;
    }
    stage.set_buckets(true);
    Ok(())
}
