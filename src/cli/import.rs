//! `import`: manifests for clusters that exist, whose plan is empty.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::PathBuf,
};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    azure::{self, AT_ONCE, Azure},
    bodies::Bodies,
    declare, schema,
    terminal::{self, counted},
};
use crate::{
    api::{API_VERSION, ClusterId, Kind, Spec, Verdict, tag},
    json::{self, Json},
    plan::{self, Family, Lookup, Object, Settings, World},
};

#[derive(clap::Args)]
pub struct Args {
    /// The id of a cluster, a resource group or a subscription. With --live and no id, every saved cluster.
    #[arg(value_name = "ID", required_unless_present = "live", value_parser = Scope::parse)]
    scopes: Vec<Scope>,
    /// Write management: Observe, so that the operator only reads.
    #[arg(long)]
    observe: bool,
    /// Write a file for each cluster in this folder, instead of printing. No file is overwritten.
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    /// The namespace to write in the manifests.
    #[arg(short, long, value_parser = schema::namespace)]
    namespace: Option<String>,
    /// The AksCredential that the clusters refer to, if not the one named default.
    #[arg(long, value_name = "NAME")]
    credential: Option<String>,
    /// Read maintenance configurations, role bindings, namespaces and extensions for a whole resource group or
    /// subscription too. It costs four requests a cluster.
    #[arg(long)]
    children: bool,
    #[command(flatten)]
    azure: azure::Args,
}

#[derive(Clone)]
enum Scope {
    Cluster(ClusterId),
    /// The id of a subscription or a resource group.
    Wide(String),
}

impl Scope {
    fn parse(text: &str) -> Result<Self, String> {
        let is = |word: &str, name| word.eq_ignore_ascii_case(name);
        let within = |subscription, group| ClusterId::new(subscription, group, "any");
        let scope = match text.trim().trim_matches('/').split('/').collect::<Vec<_>>()[..] {
            [id] => within(id, "any").map(|id| Self::Wide(id.subscription_scope())),
            [a, id] if is(a, "subscriptions") => within(id, "any").map(|id| Self::Wide(id.subscription_scope())),
            [a, id, b, group] if is(a, "subscriptions") && is(b, "resourceGroups") => {
                within(id, group).map(|id| Self::Wide(id.group_scope()))
            }
            ref parts => ClusterId::parse(&format!("/{}", parts.join("/"))).map(Self::Cluster),
        };
        scope.map_err(|_| {
            "expected /subscriptions/GUID, /subscriptions/GUID/resourceGroups/NAME, or what `az aks show --query id` prints".into()
        })
    }

    /// The forms of the scopes that hold `id`.
    fn around(id: &ClusterId) -> [String; 3] {
        [id.to_string(), id.group_scope(), id.subscription_scope()].map(|scope| scope.to_lowercase())
    }

    fn id(&self) -> String {
        match self {
            Self::Cluster(id) => id.to_string(),
            Self::Wide(id) => id.clone(),
        }
    }
}

pub async fn run(args: &Args) -> Result<()> {
    let (mut wide, mut named) = (Vec::new(), Vec::new());
    for scope in args.scopes.iter().cloned() {
        match scope {
            Scope::Cluster(id) => named.push(id),
            Scope::Wide(id) => wide.push(id),
        }
    }
    let azure = Azure::connect(&args.azure)?;
    let bodies = match &azure {
        Some(azure) => azure.clusters(&wide, &named).await?,
        None => Bodies::load(&args.azure.live)?,
    };
    let ids = select(&bodies, &args.scopes)?;
    let reads_children = azure.is_none() || args.children || wide.is_empty();
    if !reads_children {
        terminal::warn("only clusters and pools are imported; --children adds the other resources under them");
    }

    let progress = terminal::progress("Clusters imported");
    let (azure, bodies) = (azure.as_ref(), &bodies);
    let read = stream::iter(&ids).map(async |id| {
        let live = bodies.get(Kind::Cluster, &id.to_string())?.expect("the id came from these bodies");
        let children = if reads_children { children(id, azure, bodies).await? } else { Vec::new() };
        anyhow::Ok((*id, live, children))
    });
    let mut read = std::pin::pin!(read.buffered(AT_ONCE));
    let (mut names, mut files) = (Names::new(&ids), Vec::new());
    while let Some((id, live, children)) = read.try_next().await? {
        let manifests = manifests(id, &live, &children, &mut names, args);
        for difference in differences(&manifests, live, children, &args.azure.settings) {
            progress.suspend(|| terminal::warn(difference));
        }
        let documents = manifests.iter().map(|manifest| Ok(format!("---\n{}", to_yaml(manifest)?)));
        files.push((names.unique(None, "", &manifests[0].metadata.name, id), documents.collect::<Result<String>>()?));
        progress.inc(1);
    }
    drop(progress);
    write(files, args)
}

fn select<'a>(bodies: &'a Bodies, scopes: &[Scope]) -> Result<Vec<&'a ClusterId>> {
    let found: HashSet<_> = bodies.clusters().flat_map(Scope::around).collect();
    if let Some(empty) = scopes.iter().find(|scope| !found.contains(&scope.id().to_lowercase())) {
        bail!("found no cluster at {}", empty.id());
    }
    ensure!(!found.is_empty(), "--live holds no cluster");
    let wanted: HashSet<_> = scopes.iter().map(|scope| scope.id().to_lowercase()).collect();
    let is_wanted = |id: &&ClusterId| wanted.is_empty() || Scope::around(id).iter().any(|scope| wanted.contains(scope));
    Ok(bodies.clusters().filter(is_wanted).collect())
}

async fn children(id: &ClusterId, azure: Option<&Azure>, bodies: &Bodies) -> Result<Vec<(Kind, Value)>> {
    let mut children = Vec::new();
    for kind in Kind::ALL.iter().copied().filter(|kind| kind.is_child()) {
        let found = match azure {
            None => bodies.children(id, kind)?,
            Some(azure) => azure.children(id, kind).await?.unwrap_or_else(|refusal| {
                terminal::warn(format_args!("no {kind} of {} is imported: {refusal}", id.name()));
                Vec::new()
            }),
        };
        // AKS installs some extensions for its own addons.
        let is_users =
            |live: &Value| !live.flag("properties.isSystemExtension") && !name_of(live).starts_with("aks-managed-");
        children.extend(found.into_iter().filter(is_users).map(|live| (kind, live)));
    }
    Ok(children)
}

fn name_of(live: &Value) -> &str {
    crate::api::name_in(live.text("id").unwrap_or_default())
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    api_version: &'static str,
    kind: Kind,
    metadata: Metadata,
    #[serde(serialize_with = "in_order")]
    spec: Vec<(String, Value)>,
}

#[derive(Serialize)]
struct Metadata {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
}

fn in_order<S: serde::Serializer>(members: &[(String, Value)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(members.iter().map(|(key, value)| (key, value)))
}

pub fn to_yaml(manifest: &impl Serialize) -> Result<String> {
    Ok(serde_saphyr::to_string_with_options(manifest, serde_saphyr::ser_options! { prefer_block_scalars: false })?)
}

fn manifests(
    id: &ClusterId,
    live: &Value,
    children: &[(Kind, Value)],
    names: &mut Names,
    args: &Args,
) -> Vec<Manifest> {
    // A cluster that this installation owns gets its object back, as after the loss of a management cluster.
    let owner = live.text(&format!("tags.{}", tag::OWNER)).and_then(|owner| {
        let (namespace, name) =
            owner.strip_prefix(&args.azure.settings.instance)?.strip_prefix('/')?.split_once('/')?;
        let fits =
            schema::namespace(namespace).is_ok() && args.namespace.as_ref().is_none_or(|given| given == namespace);
        fits.then_some((namespace, name))
    });
    let namespace = owner.map(|(namespace, _)| namespace.to_owned()).or(args.namespace.clone());
    let wanted = owner.map_or_else(|| names.of_cluster(id), |(_, name)| name.into());
    let mut name = |kind, wanted: &str| names.unique(Some(kind), namespace.as_deref().unwrap_or_default(), wanted, id);
    let manifest = |kind, name: String, azure_name: &str, own: Vec<(&str, Value)>, body: Value| {
        let azure_name = ("azureName", json!((azure_name != name).then_some(azure_name)));
        let own = own.into_iter().chain([azure_name]).filter(|(_, value)| !value.is_null());
        let mut body: Vec<_> = json::entries(&body).map(|(key, value)| (key.clone(), value.clone())).collect();
        body.sort_by_key(|(key, _)| (key == "properties", key != "location"));
        let spec = own.map(|(key, value)| (key.into(), value)).chain(body).collect();
        Manifest { api_version: API_VERSION, kind, metadata: Metadata { name, namespace: namespace.clone() }, spec }
    };
    let cluster = name(Kind::Cluster, &wanted);
    let own = vec![
        ("subscriptionId", id.subscription().into()),
        ("resourceGroup", id.resource_group().into()),
        ("credentialRef", json!(args.credential.as_ref().map(|name| json!({"name": name})))),
        ("origin", "Adopt".into()),
        // It holds for the members too, so that taking over is one line to remove.
        ("management", json!(args.observe.then_some("Observe"))),
    ];
    let pools =
        plan::pools(live).into_iter().filter(|pool| !pool.body.has(&format!("properties.tags.{}", tag::STAND_IN_FOR)));
    let pools = pools.map(|pool| (Kind::Pool, declare::pool(&pool, live), pool.name));
    let children = children.iter().map(|(kind, live)| (*kind, declare::child(*kind, live), name_of(live).to_owned()));
    let members = pools.chain(children).map(|(kind, body, azure_name)| {
        let own = vec![("clusterRef", json!({"name": cluster}))];
        manifest(kind, name(kind, &format!("{cluster}-{azure_name}")), &azure_name, own, body)
    });
    [manifest(Kind::Cluster, cluster.clone(), id.name(), own, declare::cluster(id, live))]
        .into_iter()
        .chain(members)
        .collect()
}

/// Plans the manifests, and says where that is not empty: a failed cluster, or one that someone else owns.
fn differences(manifests: &[Manifest], live: Value, children: Vec<(Kind, Value)>, settings: &Settings) -> Vec<String> {
    let objects = manifests.iter().map(|Manifest { kind, metadata, spec, .. }| {
        let spec = Spec::parse(*kind, &metadata.name, spec.iter().cloned().collect())?;
        Ok(Object::new(metadata.namespace.as_deref().unwrap_or("default"), &metadata.name, spec))
    });
    let family = objects.collect::<Result<Vec<_>, String>>().and_then(|mut all| Family::new(all.remove(0), all));
    let answers = children.into_iter().map(|(kind, live)| (Lookup::Child(kind, name_of(&live).into()), Ok(live)));
    let world = World { cluster: Some(live), answers: answers.collect(), ..World::default() };
    let planned = match family {
        Ok(family) => plan::plan(&family, &world, settings),
        Err(error) => return vec![format!("{} is not valid: {error}", manifests[0].metadata.name)],
    };
    let differing = planned.objects.iter().filter(|object| object.verdict != Verdict::NoChange).map(|object| {
        let changes = object.changes.iter().map(|change| format!("{change} ({})", change.effect.why));
        let causes: Vec<_> = object.problems.iter().map(|problem| problem.message.clone()).chain(changes).collect();
        format!("{} {} will plan as {}: {}", object.kind, object.name, object.verdict, causes.join("; "))
    });
    differing.collect()
}

/// Hands out names that Kubernetes takes and that differ from each other.
struct Names {
    uses: HashMap<String, usize>,
    /// With no kind, the name of a file.
    taken: HashSet<(Option<Kind>, String, String)>,
}

impl Names {
    fn new(ids: &[&ClusterId]) -> Self {
        let mut uses = HashMap::new();
        ids.iter().for_each(|id| *uses.entry(object_name(id.name())).or_default() += 1);
        Self { uses, taken: HashSet::new() }
    }

    fn of_cluster(&self, id: &ClusterId) -> String {
        let shared = self.uses[&object_name(id.name())] > 1;
        if shared { format!("{}-{}", id.resource_group(), id.name()) } else { id.name().into() }
    }

    fn unique(&mut self, kind: Option<Kind>, namespace: &str, wanted: &str, id: &ClusterId) -> String {
        let mut name = object_name(wanted);
        while !self.taken.insert((kind, namespace.into(), name.clone())) {
            name = format!("{name}-{}", &json::digest(&id.key())[..6]);
        }
        name
    }
}

fn object_name(text: &str) -> String {
    let label = |part: &str| part.replace(|c: char| !c.is_ascii_alphanumeric(), "-").trim_matches('-').to_lowercase();
    text.split('.').map(label).filter(|label| !label.is_empty()).collect::<Vec<_>>().join(".")
}

fn write(files: Vec<(String, String)>, args: &Args) -> Result<()> {
    let Some(dir) = &args.out_dir else {
        return files.iter().try_for_each(|(_, text)| terminal::print_data(text.as_bytes()));
    };
    let path = |name: &str| dir.join(format!("{name}.yaml"));
    let would_be_lost = |(name, text): &&(String, String)| fs::read(path(name)).is_ok_and(|old| old != text.as_bytes());
    if let Some((name, _)) = files.iter().find(would_be_lost) {
        bail!("{} exists and differs, so nothing was written; move it, or use another folder", path(name).display());
    }
    fs::create_dir_all(dir).with_context(|| dir.display().to_string())?;
    for (name, text) in &files {
        fs::write(path(name), text).with_context(|| path(name).display().to_string())?;
    }
    eprintln!("Wrote {} to {}.", counted(files.len(), "file"), dir.display());
    Ok(())
}
