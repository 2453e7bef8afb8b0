//! `plan`: what applying the manifests would do.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    azure::{self, AT_ONCE, Azure},
    bodies::Bodies,
    fleet::{self, Group},
    input,
    manifests::{Manifests, Sources},
    report::{Entry, Format, Report},
    terminal,
};
use crate::{
    api::{GROUP, Kind, Verdict, tag},
    plan::{Change, Family, Lookup, Plan, Settings, World, plan},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// The manifests as last applied, such as a pull request's target branch. They show what was removed or rotated.
    #[arg(long, value_name = "PATH")]
    base: Vec<PathBuf>,
    /// How the plan is printed.
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    azure: azure::Args,
}

pub async fn run(args: &Args) -> Result<ExitCode> {
    let inputs = args.sources.files.iter().chain(&args.base).chain(&args.azure.live);
    ensure!(inputs.filter(|path| input::is_stdin(path)).count() < 2, "only one input can be standard input");
    let current = Manifests::load(&args.sources.files, &args.sources.namespace)?;
    let base = Manifests::load(&args.base, &args.sources.namespace)?;
    terminal::fail_on(&current.errors)?;
    ensure!(
        current.objects.len() + base.objects.len() > 0,
        "the manifests hold no cluster, pool or other resource of {GROUP}"
    );
    let groups = fleet::groups(current.objects, base.objects);

    let azure = Azure::connect(&args.azure)?;
    let ids: Vec<_> = groups.iter().filter_map(|group| Some(group.family.as_ref()?.id.clone())).collect();
    let bodies = match &azure {
        Some(azure) => azure.clusters(&[], &ids).await?,
        None => Bodies::load(&args.azure.live)?,
    };
    let planner = Planner { bodies, azure, settings: &args.azure.settings, format: args.output };
    let progress = terminal::progress("Clusters planned");
    let planned = stream::iter(groups).map(|group| planner.entries(group)).buffered(AT_ONCE);
    let clusters = planned.inspect(|_| progress.inc(1)).try_collect().await?;
    drop(progress);

    let report = Report { clusters, has_base: !args.base.is_empty() };
    report.print(args.output)?;
    Ok(ExitCode::from(match report.verdict() {
        Verdict::NoChange => 0,
        Verdict::Invalid => 1,
        Verdict::InPlace => 2,
        Verdict::Disruptive => 3,
        Verdict::NeedsApproval => 4,
        Verdict::Replace => 5,
        Verdict::Delete => 6,
    }))
}

struct Planner<'a> {
    bodies: Bodies,
    azure: Option<Azure>,
    settings: &'a Settings,
    format: Format,
}

impl Planner<'_> {
    async fn entries(&self, group: Group) -> Result<Vec<Entry>> {
        let Some(family) = group.family else { return Ok(group.others) };
        let mut world = World::at(jiff::Timestamp::now(), self.bodies.get(Kind::Cluster, &family.id.to_string())?);
        let mut unanswered = Vec::new();
        let now = self.plan(&family, &mut world, &mut unanswered).await?;
        let mut entries: Vec<_> = now.objects.iter().map(Entry::from).collect();

        if let Some(family) = crate::plan::once_approved(&family, &now) {
            let approved = self.plan(&family, &mut world, &mut unanswered).await?;
            entries.iter_mut().zip(&approved.objects).for_each(|(entry, planned)| entry.foresee(planned));
        }
        entries[0].warnings.extend(unanswered.into_iter().filter_map(|(_, why)| why));
        let is_takeover = |change: &Change| change.path.ends_with(tag::OWNER) && change.effect.needs_approval;
        if now.objects[0].changes.iter().any(is_takeover) {
            let hint =
                "the owner is INSTANCE/NAMESPACE/NAME; if it is this very object, check --instance and --namespace";
            entries[0].warnings.push(hint.into());
        }
        entries[0].unmanaged_pools = now.unmanaged_pools;
        entries.iter_mut().zip(group.errors).for_each(|(entry, errors)| entry.refuse(errors));
        entries.iter_mut().for_each(|entry| entry.trim_for(self.format));
        entries.extend(group.others);
        Ok(entries)
    }

    /// Plans until every lookup is either answered or in `unanswered`, with the reason if that is worth telling.
    async fn plan(
        &self,
        family: &Family,
        world: &mut World,
        unanswered: &mut Vec<(Lookup, Option<String>)>,
    ) -> Result<Plan> {
        loop {
            let (planned, known) = (plan(family, world, self.settings), world.answers.len());
            for lookup in planned.lookups() {
                if unanswered.iter().any(|(asked, _)| *asked == lookup) {
                    continue;
                }
                let answer = match (&self.azure, &lookup) {
                    (Some(azure), _) => Some(azure.look_up(&family.id, &lookup).await?),
                    (None, Lookup::Child(kind, name)) => {
                        self.bodies.get(*kind, &family.resource_id(*kind, name))?.map(Ok)
                    }
                    (None, _) => None,
                };
                match answer {
                    // What this identity may not read says nothing about what the operator's may.
                    Some(Err(refusal)) if refusal.starts_with("HTTP 403") => {
                        unanswered.push((lookup, Some(format!("a check was left out: {refusal}"))));
                    }
                    Some(answer) => _ = world.answers.insert(lookup, answer),
                    None => unanswered.push((lookup, None)),
                }
            }
            if world.answers.len() == known {
                return Ok(planned);
            }
        }
    }
}
