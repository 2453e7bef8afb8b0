//! Runs every multi-step flow in lockstep, each on clusters of its own under one operator, and upsets them on the way.
//!
//! Azure holds each operation open until every cluster has reached its next step, so an upset lands exactly there.

use aks_e2e::sim::{Effect, Fault};
use futures::future::join_all;

use super::*;

/// What is to happen, in order. A line is a write as [`sent`] gives it, `approve PART` for an approval that is asked
/// for and given, or `asks PART` for one that is left waiting. PART is as in [`object`].
pub type Script = Vec<&'static str>;

pub struct Flow {
    pub name: &'static str,
    /// A cluster's manifests, before the change or after it.
    pub manifests: fn(cluster: &str, changed: bool) -> Vec<Value>,
    pub shown: &'static [&'static str],
    pub script: &'static [&'static str],
    /// What follows the write with this index if the upset strikes there. Nothing means the rest of the script.
    pub after: fn(Upset, usize) -> Option<Script>,
    /// Checks Azure once the whole script has run.
    pub check: fn(&Test, cluster: &str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Upset {
    None,
    /// At every write the operator is killed, and the operation ends before it is back.
    Killed,
    /// At every write the operator is killed before Azure's answer reaches it.
    Unanswered,
    /// Status is wiped while the operation runs.
    Wiped,
    /// Status is wiped and the operation ends while the operator is down, as in a restore from Git.
    Restored,
    /// The manifests are put back while the operation runs.
    Reverted,
}

const FLOWS: [&Flow; 7] = [
    &pool_replacement::FLOW,
    &cluster_replacement::FLOW,
    &upgrades::FLOW,
    &credentials::SSH_KEY_FLOW,
    &credentials::ROTATION_FLOW,
    &deletion::FLOW,
    &power::FLOW,
];

fn is_write(line: &&&str) -> bool {
    line.starts_with(char::is_uppercase)
}

/// One cluster going through one flow.
struct Run {
    flow: &'static Flow,
    cluster: String,
    /// The index of the write at which the upset strikes this cluster.
    strikes_at: usize,
    script: Script,
}

impl Run {
    fn new(flow: &'static Flow, upset: Upset, strikes_at: usize) -> Self {
        let (line, _) = flow.script.iter().enumerate().filter(|(_, line)| is_write(line)).nth(strikes_at).unwrap();
        let (before, rest) = flow.script.split_at(line + 1);
        let script = [before.to_vec(), (flow.after)(upset, strikes_at).unwrap_or(rest.to_vec())].concat();
        Self { flow, cluster: format!("{}{strikes_at}", flow.name), strikes_at, script }
    }

    fn manifests(&self, changed: bool) -> Vec<Value> {
        (self.flow.manifests)(&self.cluster, changed)
    }

    /// The objects that the change deletes.
    fn deleted(&self) -> Vec<String> {
        let kept: Vec<_> = self.manifests(true).iter().map(Object::reference).collect();
        self.manifests(false).iter().map(Object::reference).filter(|object| !kept.contains(object)).collect()
    }

    fn writes(&self) -> Script {
        self.script.iter().filter(is_write).copied().collect()
    }

    fn owns(&self, object: &Value) -> bool {
        text(&object["metadata"]["name"]).split('-').next() == Some(&self.cluster)
    }

    fn sent(&self, t: &Test) -> Vec<String> {
        sent(t, &self.cluster, self.flow.shown)
    }

    async fn change(&self, t: &Test) {
        t.apply(self.manifests(true)).await;
        for object in self.deleted() {
            t.delete(&object).await;
        }
    }

    async fn revert(&self, t: &Test) {
        for object in self.deleted() {
            t.patch_spec(&object, "deletionPolicy: Keep").await;
            t.gone(&object).await;
        }
        t.apply(self.manifests(false)).await;
    }

    /// Gives the approvals that come before the write `index`, and waits until it has been sent.
    async fn reach(&self, t: &Test, index: usize) {
        let lines_before = self.script.split(|line| is_write(&line)).nth(index).unwrap_or_default();
        for part in lines_before.iter().filter_map(|line| line.strip_prefix("approve ")) {
            let object = object(&self.cluster, part);
            let given = t.get(&object).await["metadata"]["annotations"]["aks-operator.io/approve"].take();
            let token = next_token(t, &object, text(&given)).await;
            assert_eq!(self.sent(t), self.writes()[..index], "{} before its approval", self.cluster);
            t.approve_with(&object, &token).await;
        }
        if let Some(write) = self.writes().get(index) {
            t.until(&format!("{}: {write}", self.cluster), async || self.sent(t).len() > index).await;
            assert_eq!(self.sent(t), self.writes()[..=index], "{}", self.cluster);
        }
    }

    /// Whether the object is as the script leaves it.
    fn has_ended(&self, found: &Value) -> bool {
        let mut asking = self.script.iter().filter_map(|line| line.strip_prefix("asks "));
        let name = text(&found["metadata"]["name"]);
        match asking.any(|part| object(&self.cluster, part).ends_with(&format!("/{name}"))) {
            true => asks_for_approval(found),
            false => found.is("Ready") && found["metadata"]["deletionTimestamp"].is_null(),
        }
    }
}

fn asks_for_approval(object: &Value) -> bool {
    object.condition("Stalled").is_some_and(|stalled| stalled["reason"] == "ApprovalRequired")
}

async fn objects(t: &Test) -> Vec<Value> {
    [t.api.list("AksCluster").await.unwrap(), t.api.list("AksNodePool").await.unwrap()].concat()
}

async fn until_every_object(t: &Test, what: &str, check: impl Fn(&Value) -> bool) {
    t.until(what, async || objects(t).await.iter().all(&check)).await;
}

async fn wipe(t: &Test, runs: &[&Run]) {
    for object in objects(t).await.iter().filter(|object| runs.iter().any(|run| run.owns(object))) {
        t.api.patch_status(&object.reference(), &Value::Null).await.unwrap();
    }
}

async fn strike(t: &Test, upset: Upset, struck: &[&Run]) {
    let is_recorded = |object: &Value| {
        let operation = &object["status"]["operation"];
        object.condition("Ready").is_some() && (operation.is_null() || operation["accepted"] == true)
    };
    let recorded = async || until_every_object(t, "status to catch up", is_recorded).await;
    match upset {
        Upset::Unanswered => t.start_operator().await,
        _ => recorded().await,
    }
    match upset {
        Upset::None | Upset::Unanswered => {}
        Upset::Wiped => wipe(t, struck).await,
        Upset::Reverted => drop(join_all(struck.iter().map(|run| run.revert(t))).await),
        Upset::Killed | Upset::Restored => {
            t.kill_operator();
            wipe(t, if upset == Upset::Restored { struck } else { &[] }).await;
            t.sim.finish_running();
            return t.start_operator().await;
        }
    }
    recorded().await;
    t.sim.finish_running();
}

async fn drive(builder: Builder, upset: Upset) {
    // A restart strikes every cluster, so one of each flow takes them all.
    let each_step = matches!(upset, Upset::Wiped | Upset::Restored | Upset::Reverted);
    let runs_of = |flow: &'static Flow| {
        let count = if each_step { flow.script.iter().filter(is_write).count() } else { 1 };
        (0..count).map(move |index| Run::new(flow, upset, index))
    };
    let runs: Vec<_> = FLOWS.into_iter().flat_map(runs_of).collect();
    // The other setting adds a write to the SSH key's flow, and has a test there.
    let builder = builder.sim(|config| config.switches.patch_replaces_tags = true);
    let t = &builder.flag("--poll-interval", if each_step { "500ms" } else { "200ms" }).start().await;
    t.create(runs.iter().flat_map(|run| run.manifests(false)).collect::<Vec<_>>()).await;
    t.sim.configure(|config| config.offer.node_image = "202701.04.0".into());
    t.sim.hold("");
    for method in ["PUT", "PATCH", "POST", "DELETE"].into_iter().filter(|_| upset == Upset::Unanswered) {
        t.sim.inject(Fault::new(Effect::Delay { millis: 600_000 }).method(method).url("/managedClusters/").always());
    }

    // Each change arrives whole, as it would for an operator that is busy elsewhere.
    t.kill_operator();
    join_all(runs.iter().map(|run| run.change(t))).await;
    t.start_operator().await;
    for index in 0..runs.iter().map(|run| run.writes().len()).max().unwrap() {
        join_all(runs.iter().map(|run| run.reach(t, index))).await;
        strike(t, upset, &runs.iter().filter(|run| run.strikes_at == index).collect::<Vec<_>>()).await;
    }

    let has_ended = |object: &Value| runs.iter().any(|run| run.owns(object) && run.has_ended(object));
    until_every_object(t, "every flow to end", has_ended).await;
    t.sweeps(2).await;
    for run in &runs {
        assert_eq!(run.sent(t), run.writes(), "{}", run.cluster);
        if upset != Upset::Reverted && (run.script == run.flow.script || run.writes().last() == run.flow.script.last())
        {
            (run.flow.check)(t, &run.cluster);
        }
    }
    let pools_lost =
        t.sim.events().into_iter().filter(|event| matches!(event.kind, EventKind::PoolDeleted { nodes: 1.. }));
    assert_eq!(pools_lost.map(|event| event.resource).collect::<Vec<_>>(), [""; 0], "deleted with nodes");
    assert_no_saved_body(t).await;
}

#[tokio::test]
async fn each_flow_sends_exactly_its_steps() {
    tokio::join!(drive(builder(), Upset::None), drive(contrary(builder()), Upset::None));
}

#[tokio::test]
async fn each_flow_survives_a_kill_at_every_step() {
    tokio::join!(drive(builder(), Upset::Killed), drive(contrary(builder()), Upset::Killed));
}

#[tokio::test]
async fn each_flow_survives_a_kill_before_every_answer() {
    tokio::join!(drive(builder(), Upset::Unanswered), drive(contrary(builder()), Upset::Unanswered));
}

#[tokio::test]
async fn each_flow_survives_a_wiped_status_at_every_step() {
    drive(builder(), Upset::Wiped).await;
}

#[tokio::test]
async fn each_flow_survives_a_restore_from_git_at_every_step() {
    drive(contrary(builder()), Upset::Restored).await;
}

#[tokio::test]
async fn each_flow_survives_a_revert_at_every_step() {
    drive(builder(), Upset::Reverted).await;
}
