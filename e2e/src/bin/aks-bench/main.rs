//! Measures the operator and its commands on fleets of several sizes, beside Terraform. docs/performance.md has the method.

mod changes;
mod chart;
mod commands;
mod figures;
mod fleet;
mod rest;
mod stage;
mod table;
mod usage;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::figures::Figures;
use crate::stage::Stage;

/// Measures the operator against the simulator, and prints each figure beside its target.
#[derive(Parser)]
struct Args {
    /// The rows to measure, with commas between them. Without it, all.
    #[arg(long, value_delimiter = ',')]
    rows: Vec<Row>,
    /// The numbers of clusters, with commas between them. Without it, each row has its own.
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..))]
    sizes: Vec<u16>,
    /// How long the churn lasts.
    #[arg(long, default_value = "30", value_parser = clap::value_parser!(u64).range(1..=10_000))]
    churn_minutes: u64,
    /// Where figures.json and memory.svg go.
    #[arg(long)]
    dir: PathBuf,
    /// Keep the earlier figures that this run does not measure again.
    #[arg(long)]
    keep: bool,
    /// Measure nothing, and report the earlier figures.
    #[arg(long, conflicts_with_all = ["rows", "sizes"])]
    report: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    /// `plan` alone.
    Plan,
    /// Terraform's plan and apply.
    Terraform,
    /// `import`, `validate`, `status` and `plan --base`.
    Commands,
    /// A cold start. Every row that needs a running operator begins with one.
    Cold,
    /// Requests, writes and memory at rest, on a restart and on a failover.
    Rest,
    /// How soon an outside change is undone.
    Drift,
    /// The requests for one scale.
    Scale,
    /// From an apply to ARM's write, at rest and during sweeps.
    Latency,
    /// 500 pools scaled at once.
    Burst,
    /// Memory under steady change.
    Churn,
    /// Memory among 10,000 unrelated Secrets.
    Secrets,
    /// Cold start and rest with child resources and exports.
    Children,
}

impl Row {
    fn sizes(self) -> &'static [u16] {
        match self {
            Self::Plan | Self::Cold | Self::Rest => &[10, 200, 1000, 5000],
            Self::Terraform | Self::Children => &[10, 200],
            Self::Commands => &[200, 1000, 5000],
            Self::Drift | Self::Latency => &[200, 5000],
            Self::Scale | Self::Burst | Self::Churn | Self::Secrets => &[200],
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    fs::create_dir_all(&args.dir)?;
    let figures = Figures(args.dir.join("figures.json"));
    if !args.report {
        if !args.keep {
            fs::write(&figures.0, "{}")?;
        }
        let rows = if args.rows.is_empty() { Row::value_variants() } else { &args.rows };
        let sizes_of = |row: &Row| if args.sizes.is_empty() { row.sizes() } else { &args.sizes };
        for size in rows.iter().flat_map(sizes_of).collect::<BTreeSet<_>>() {
            let due = rows.iter().copied().filter(|row| sizes_of(row).contains(size));
            let (children, plain): (Vec<_>, Vec<_>) = due.partition(|row| *row == Row::Children);
            if !plain.is_empty() {
                measure(&Stage::new((*size).into(), &figures).await?, &plain, &args).await?;
            }
            if !children.is_empty() {
                rest::furnished(&Stage::new((*size).into(), &figures).await?).await?;
            }
        }
    }
    let all = figures.read()?;
    print!("{}", table::render(&all));
    Ok(fs::write(args.dir.join("memory.svg"), chart::render(&all))?)
}

/// The rows share the fleet, so those that need it as it was made come first.
async fn measure(stage: &Stage<'_>, rows: &[Row], args: &Args) -> Result<()> {
    commands::write_manifests(stage)?;
    if rows.contains(&Row::Plan) {
        commands::plan(stage)?;
    }
    if rows.contains(&Row::Commands) {
        commands::without_kubernetes(stage)?;
    }
    if rows.contains(&Row::Terraform) {
        commands::terraform(stage).await?;
    }
    if rows.iter().all(|row| matches!(row, Row::Plan | Row::Terraform)) {
        return Ok(());
    }
    stage.apply(stage.clusters.iter().flat_map(|cluster| cluster.manifests(&cluster.name()))).await?;
    let objects = stage.clusters.iter().map(|cluster| 1 + cluster.pools().len()).sum();
    let mut operator = rest::cold_start(stage, "cold", objects).await?;
    for row in Row::value_variants().iter().filter(|row| rows.contains(row)) {
        match row {
            Row::Commands => commands::status(stage)?,
            Row::Rest => operator = rest::rest(stage, operator).await?,
            Row::Drift => changes::drift(stage, &operator).await?,
            Row::Scale => changes::one_scale(stage, &operator).await?,
            Row::Latency => operator = changes::latency(stage, operator).await?,
            Row::Burst => changes::burst(stage).await?,
            Row::Churn => changes::churn(stage, &operator, args.churn_minutes).await?,
            Row::Secrets => operator = rest::secrets(stage, operator).await?,
            Row::Plan | Row::Terraform | Row::Cold | Row::Children => {}
        }
    }
    Ok(())
}
