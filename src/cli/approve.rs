//! `approve`: shows a plan that waits for approval, asks, and sets the annotation.

use std::io;

use anyhow::{Context, Result, bail, ensure};
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::{
    kubernetes::{self, Resource},
    report, terminal,
};
use crate::{
    api::{APPROVE_ANNOTATION, Kind, Verdict},
    json::Json,
};

#[derive(clap::Args)]
pub struct Args {
    /// KIND/NAME, such as aksnodepool/prod-user or aksnp/prod-user. A cluster's bare name covers its members too.
    #[arg(value_name = "[KIND/]NAME", value_parser = object)]
    object: (Option<Kind>, String),
    /// Do not ask. Exactly one plan must be waiting.
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    kubernetes: kubernetes::Args,
}

fn object(text: &str) -> Result<(Option<Kind>, String), String> {
    let Some((kind, name)) = text.split_once('/') else { return Ok((None, text.into())) };
    let word = kind.split('.').next().unwrap_or_default();
    let is_called = |kind: &&Kind| {
        let crd = kind.crd();
        ["singular", "plural"].iter().any(|form| crd["spec"]["names"].is(form, word))
            || crd.items("spec.names.shortNames").iter().any(|short| short.is("", word))
    };
    let found = Kind::ALL
        .iter()
        .find(is_called)
        .ok_or("expected a kind as kubectl takes it, such as akscluster or aksnodepool")?;
    Ok((Some(*found), name.into()))
}

pub async fn run(args: &Args) -> Result<()> {
    let client = args.kubernetes.connect().await?;
    let (namespace, (kind, name)) = (client.default_namespace(), &args.object);
    let mut named = match kind {
        Some(kind) => kubernetes::list(&client, *kind, Some(namespace), None).await?,
        None => kubernetes::list_all(&client, Some(namespace), None).await?,
    };
    named.retain(|resource| resource.key.name == *name || kind.is_none() && resource.cluster() == name);
    ensure!(!named.is_empty(), "there is no object {name} in namespace {namespace}");
    if let Some(behind) = named.iter().find(|resource| !resource.is_current) {
        bail!("the operator has not planned the latest spec of {} yet; try again shortly", behind.key);
    }
    let waiting: Vec<_> = named.iter().filter_map(|resource| Some((resource, token(resource)?))).collect();
    ensure!(!waiting.is_empty(), "nothing of {name} waits for approval");
    if args.yes && waiting.len() > 1 {
        let all: Vec<_> =
            waiting.iter().map(|(resource, _)| format!("{}/{}", resource.key.kind, resource.key.name)).collect();
        bail!("--yes approves one plan, and several wait; name one of {}", all.join(", "));
    }
    let mut declined = false;
    for (resource, token) in waiting {
        let key = &resource.key;
        terminal::print(&report::describe(resource.plan().as_slice()))?;
        if !args.yes && !confirms(&format!("Type yes to approve this plan of {key}:"))? {
            declined = true;
            continue;
        }
        // The token fits only the plan that was shown, so a spec that changed meanwhile is not approved.
        let patch = Patch::Merge(json!({"metadata": {"annotations": {APPROVE_ANNOTATION: token}}}));
        let params = PatchParams { field_manager: Some("aks-operator-approve".into()), ..Default::default() };
        let patched = kubernetes::api(&client, key.kind, Some(namespace)).patch(&key.name, &params, &patch).await;
        patched.map_err(kubernetes::explain).with_context(|| format!("annotating {key}"))?;
        terminal::print(&format!("Approved {key}.\n"))?;
    }
    ensure!(!declined, "a plan was not approved; only the answer yes approves");
    Ok(())
}

fn token(resource: &Resource) -> Option<&str> {
    resource.status.plan.as_ref().filter(|plan| plan.verdict == Verdict::NeedsApproval)?.approval_token.as_deref()
}

fn confirms(question: &str) -> io::Result<bool> {
    eprint!("{question} ");
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        eprintln!();
    }
    Ok(answer.trim().eq_ignore_ascii_case("yes"))
}
