//! Tries the operator, and the simulator's beliefs, against an Azure subscription.

mod arm;
mod lab;
mod probes;
mod scenarios;

use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::time::Duration;

use aks_e2e::sim::Switches;
use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use futures::FutureExt;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::arm::Arm;
use crate::lab::Lab;

/// Runs the operator's core scenarios, and probes what the simulator assumes, in a resource group that it makes and
/// then deletes. The identity needs Contributor on the subscription. This costs money.
#[derive(Parser)]
pub struct Options {
    /// Azure Resource Manager's address. There is no default.
    #[arg(long, env = "ARM_URL", value_parser = origin)]
    arm_url: String,
    /// Entra ID's address. There is no default.
    #[arg(long, env = "AZURE_AUTHORITY_HOST", value_parser = origin)]
    authority_host: String,
    #[arg(long, env = "AZURE_TENANT_ID")]
    tenant_id: String,
    #[arg(long, env = "AZURE_CLIENT_ID")]
    client_id: String,
    #[arg(long, env = "AZURE_CLIENT_SECRET", hide_env_values = true)]
    client_secret: String,
    #[arg(long, env = "AZURE_SUBSCRIPTION_ID")]
    subscription_id: String,
    #[arg(long, env = "AZURE_LOCATION")]
    location: String,
    #[arg(long, default_value = "Standard_D2s_v5")]
    vm_size: String,
    /// The size that a pool is changed to.
    #[arg(long, default_value = "Standard_D2as_v5")]
    other_vm_size: String,
    #[arg(long, default_value = "2026-09-01")]
    api_version: String,
    /// The pause between two looks at Azure.
    #[arg(long, default_value = "15000")]
    poll_millis: u64,
    /// Run one half alone.
    #[arg(long)]
    only: Option<Part>,
    /// Accept the cost without being asked.
    #[arg(long)]
    yes: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Scenarios,
    Probes,
}

impl Options {
    fn subscription(&self) -> String {
        format!("/subscriptions/{}", self.subscription_id)
    }
}

fn origin(text: &str) -> Result<String> {
    let url = url::Url::parse(text)?;
    ensure!(url.scheme() == "https", "it must start with https://");
    Ok(url.origin().ascii_serialization())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let group = format!(
        "{}/resourceGroups/aks-operator-e2e-{}",
        options.subscription(),
        uuid::Uuid::new_v4().simple().to_string().split_at(12).0
    );
    agree_on_cost(&options, &group)?;
    let http = reqwest::Client::builder().timeout(Duration::from_secs(60)).redirect(reqwest::redirect::Policy::none());
    let arm = Arm::new(options, http.build()?);
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let made = arm.call("PUT", &group, json!({"location": arm.options.location})).await?.accepted();
    made.context("making the resource group")?;

    // The harness fails by panicking, and the group must go all the same.
    let outcome = tokio::select! {
        ended = AssertUnwindSafe(work(&arm, &group)).catch_unwind() => ended.unwrap_or(Err(anyhow!("a scenario failed"))),
        _ = interrupt.recv() => Err(anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow!("terminated")),
    };
    if let Err(error) = &outcome {
        eprintln!("Failed: {error:#}");
    }
    println!("Deleting {group}");
    clean_up(&arm, &group).await.with_context(|| format!("{group} may still cost money: delete it yourself"))?;
    println!("Deleted.");
    Ok(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn agree_on_cost(options: &Options, group: &str) -> Result<()> {
    let Options { arm_url, vm_size, other_vm_size, location, .. } = options;
    println!(
        "This makes {group} in {location} at {arm_url}, and deletes it at the end, also after a failure or Ctrl-C.\n\
         Cost: two Free-tier clusters, one after the other, each with a load balancer and a public IP; up to six nodes \
         of {vm_size} or {other_vm_size} at once; an estimated four hours. With the default sizes, expect under 5 USD."
    );
    if !options.yes {
        println!("Type yes to go on:");
        let answer = std::io::stdin().lines().next().transpose()?;
        ensure!(answer.as_deref() == Some("yes"), "the cost was not accepted, so nothing was sent");
    }
    Ok(())
}

async fn work(arm: &Arm, group: &str) -> Result<()> {
    if arm.options.only != Some(Part::Probes) {
        scenarios::run(arm, group).await?;
    }
    if arm.options.only == Some(Part::Scenarios) {
        return Ok(());
    }
    let findings = probes::run(&Lab::create(arm, group).await?).await?;
    let assumed = json!(Switches::default());
    for (name, finding) in &findings {
        match finding {
            Ok(seen) if assumed[name] == *seen => println!("agrees   {name} = {seen}"),
            Ok(seen) => println!("DIFFERS  {name} = {seen}"),
            Err(why) => println!("UNKNOWN  {name}: {why:#}"),
        }
    }
    probes::NOT_PROBED.iter().for_each(|(name, why)| println!("skipped  {name}: {why}"));
    let open =
        findings.iter().filter(|(name, finding)| !finding.as_ref().is_ok_and(|seen| assumed[name] == *seen)).count();
    ensure!(open == 0, "{open} of {} probes did not confirm what the simulator assumes", findings.len());
    Ok(())
}

async fn clean_up(arm: &Arm, group: &str) -> Result<()> {
    arm.call("DELETE", group, Value::Null).await?.accepted()?;
    arm.wait_for(group, |reply| reply.status == 404).await.map(drop)
}
