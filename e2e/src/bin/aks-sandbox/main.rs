//! Runs the operator against a real Kubernetes API server and a simulated Azure, all on loopback.

mod demo;

use std::fs;
use std::io::IsTerminal;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aks_e2e::sandbox::{ControlPlane, Operator, Sandbox, poll, tools};
use aks_e2e::sim;
use anyhow::{Context, Result, bail};
use clap::{Args, Parser};
use tokio::signal::unix::{SignalKind, signal};

/// The operator between a real Kubernetes API server and a simulated Azure, all on loopback.
#[derive(Parser)]
#[command(name = "aks-sandbox")]
enum Cli {
    /// Start everything, write DIR/env when ready, and run until SIGTERM or Ctrl-C.
    Up(Options),
    /// Show a create, a scale, a refusal and more. In a terminal, the sandbox then stays up.
    Demo(Options),
    /// Print the path of a program such as helm, installing its pinned version first if it is not on PATH.
    Which { program: String },
}

#[derive(Args)]
struct Options {
    /// The folder for the environment file, keys and logs.
    #[arg(long)]
    dir: PathBuf,
    /// Leave the operator for you to start; DIR/operator.kubeconfig has its ServiceAccount.
    #[arg(long)]
    no_operator: bool,
    /// How long each of Azure's operations takes.
    #[arg(long, default_value = "300ms", value_parser = duration)]
    operation_time: Duration,
    /// Flags for `aks-operator run`, such as `--sweep-interval=10s`. They override the sandbox's quick timings.
    #[arg(last = true, value_name = "FLAG=VALUE", value_parser = flag)]
    operator_flags: Vec<(String, String)>,
}

fn duration(text: &str) -> Result<Duration> {
    Ok(text.parse::<jiff::SignedDuration>()?.try_into()?)
}

fn flag(text: &str) -> Result<(String, String)> {
    let (flag, value) = text.split_once('=').context("write it as --flag=value")?;
    Ok((flag.to_owned(), value.to_owned()))
}

#[tokio::main]
async fn main() -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        outcome = run(Cli::parse()) => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

async fn run(cli: Cli) -> Result<()> {
    match cli {
        Cli::Which { program } => println!("{}", tools::find(&program)?.display()),
        Cli::Up(options) => Running::start(&options).await?.serve().await?,
        Cli::Demo(options) => {
            println!("Starting Kubernetes, a simulated Azure and the operator in {}", options.dir.display());
            let running = Running::start(&options).await?;
            demo::run(&running.sandbox).await?;
            if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
                running.serve().await?;
            }
        }
    }
    Ok(())
}

/// The simulator's request allowance refills as slowly as Azure's, and a test's pace would soon use it up.
const LASTING_FLAGS: [(&str, &str); 2] = [("--sweep-interval", "3s"), ("--child-sweep-interval", "15s")];

struct Running {
    operator: Option<Operator>,
    sandbox: Sandbox,
    _lock: fs::File,
}

impl Running {
    async fn start(options: &Options) -> Result<Self> {
        fs::create_dir_all(&options.dir).with_context(|| format!("making {}", options.dir.display()))?;
        let dir = fs::canonicalize(&options.dir)?;
        let lock = fs::File::create(dir.join("lock"))?;
        lock.try_lock().with_context(|| format!("another sandbox uses {}", dir.display()))?;
        remove_if_present(&dir.join("env"))?;

        let plane = ControlPlane::start(&dir.join("control-plane")).await?;
        let config = sim::Config { operation_time: options.operation_time, ..Default::default() };
        let sandbox = Sandbox::installed(plane, &dir, config).await?;
        let given = options.operator_flags.iter().map(|(flag, value)| (flag.as_str(), value.as_str()));
        let flags: Vec<_> = LASTING_FLAGS.into_iter().chain(given).collect();
        let operator = if options.no_operator { None } else { Some(sandbox.spawn_operator(&flags).await?) };
        write_env(&sandbox)?;
        Ok(Self { operator, sandbox, _lock: lock })
    }

    /// Runs for as long as the API server does. The operator may come and go: killing it is a fair experiment.
    async fn serve(&self) -> Result<()> {
        println!("The sandbox is up. Ctrl-C stops it. In another terminal:\n");
        println!("  source {}\n  kubectl get aks\n", quoted(&self.sandbox.path("env").display().to_string()));
        if let Some(operator) = &self.operator {
            println!("The operator (pid {}) logs to {}", operator.pid(), operator.log_path().display());
            println!("and has metrics at {}/metrics", operator.url());
        }
        let api_server = &self.sandbox.plane.api_server;
        poll(Duration::MAX, async || api_server.exit_status()).await;
        bail!("kube-apiserver ended; {}", api_server.log_tail(20))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // The file says that the sandbox is ready.
        let _ = fs::remove_file(self.sandbox.path("env"));
    }
}

fn write_env(sandbox: &Sandbox) -> Result<()> {
    let bin = sandbox.path("bin");
    fs::create_dir_all(&bin)?;
    let programs =
        [("kubectl", tools::find("kubectl")?), ("helm", tools::find("helm")?), ("aks-operator", tools::operator()?)];
    for (name, program) in programs {
        // It is the link itself when the caller has sourced an earlier run's file.
        let program = fs::canonicalize(program)?;
        remove_if_present(&bin.join(name))?;
        symlink(program, bin.join(name))?;
    }
    let mut env = String::new();
    for (name, value) in sandbox.user_env() {
        env += &format!("export {name}={}\n", quoted(&value));
    }
    env += &format!("export PATH={}:\"$PATH\"\n", quoted(&bin.display().to_string()));
    // Whoever waits for the file must never see half of it.
    fs::write(sandbox.path("env.new"), env)?;
    Ok(fs::rename(sandbox.path("env.new"), sandbox.path("env"))?)
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn remove_if_present(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        fs::remove_file(path)?;
    }
    Ok(())
}
