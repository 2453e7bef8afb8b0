//! The command line.

mod approve;
mod azure;
mod bodies;
mod declare;
mod doctor;
mod fleet;
mod generate;
mod import;
mod input;
mod kubernetes;
mod manifests;
mod plan;
mod report;
mod schema;
mod status;
mod terminal;
mod validate;
mod yaml;

use std::{path::Path, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

#[derive(Parser)]
#[command(name = "aks-operator", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controller.
    Run(Box<crate::controller::Options>),
    /// Show what applying manifests would do.
    #[command(after_help = "Exit codes: 0 NoChange, 2 InPlace, 3 Disruptive, 4 NeedsApproval, 5 Replace, 6 Delete, \
                            1 Invalid or any error.")]
    Plan(plan::Args),
    /// Write manifests for clusters that exist.
    Import(import::Args),
    /// Check manifests alone, with no network.
    Validate(manifests::Sources),
    /// Show the fleet, or one cluster with its pools, plan and running step.
    Status(status::Args),
    /// Show a plan that waits for approval, ask, and approve it.
    Approve(approve::Args),
    /// Check an install: CRDs, RBAC, tokens and Azure permissions.
    Doctor(doctor::Args),
    /// Print a shell's completion script.
    Completion {
        /// The shell.
        shell: clap_complete::Shell,
    },
    /// Write the CRDs and the reference pages.
    #[command(hide = true)]
    Generate(generate::Args),
}

pub fn main() -> ExitCode {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-aks_operator");
    let cli = Cli::command().bin_name(if is_plugin { "kubectl aks-operator" } else { "aks-operator" });
    match cli.try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => run(cli.command).unwrap_or_else(|error| {
            terminal::error(format_args!("{error:#}"));
            ExitCode::FAILURE
        }),
        // Clap's own code for a usage error is 2, which a pipeline would take for InPlace.
        Err(usage) => ExitCode::from(u8::from(usage.print().is_err() || usage.use_stderr())),
    }
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(options) => crate::controller::run(*options)?,
        Command::Plan(args) => return block_on(plan::run(&args)),
        Command::Import(args) => block_on(import::run(&args))?,
        Command::Validate(sources) => validate::run(&sources)?,
        Command::Status(args) => block_on(status::run(&args))?,
        Command::Approve(args) => block_on(approve::run(&args))?,
        Command::Doctor(args) => block_on(doctor::run(&args))?,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "aks-operator", &mut script);
            terminal::print_data(&script)?;
        }
        Command::Generate(args) => generate::run(&args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
