//! One history: a storm of steps and faults, a calm in which everything must settle, and the verdict.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use aks_e2e::harness::{Object, Value, text};
use aks_e2e::sandbox::{Operator, Sandbox, poll};
use aks_e2e::sim::{self, Switches};
use fastrand::Rng;

use crate::body::{cluster_of, pool_name};
use crate::check::{self, Rule, Violation};
use crate::history::{History, Story};
use crate::log::Log;
use crate::replicas;
use crate::tally::{Group, Tally};

/// Steps keep pace with the operator and not with the clock, so that a slow machine plays as dense a history.
const REQUESTS_PER_STEP: usize = 10;
/// In steps.
const LONGEST_HOLD: usize = 20;
/// How many sweeps a fleet must go without a write to be at rest.
const QUIET_SWEEPS: usize = 3;
/// After this many with nothing happening in Azure, a fleet that is not in order never will be.
const HOPELESS_SWEEPS: usize = 60;
/// More writes than any object needs to settle, a replacement after four failures included.
const MOST_WRITES_IN_CALM: usize = 60;
/// One approval can bring up the next: a failed cluster's, then each pool's.
const MOST_REMEDIES: usize = 8;
/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Size {
    pub clusters: usize,
    pub steps: usize,
}

pub struct Round<'a> {
    pub replicas: [Operator; 2],
    pub sandbox: Sandbox,
    pub history: History,
    pub tally: &'a mut Tally,
    log: Log,
}

/// The objects that exist, by the id of their resource.
pub type Objects = BTreeMap<String, Value>;

impl<'a> Round<'a> {
    /// Prints the violations, and returns how many there are.
    pub async fn play(seed: u64, size: Size, tally: &'a mut Tally) -> usize {
        let mut round = Self::start(seed, tally).await;
        round.storm(size, &mut Rng::with_seed(seed)).await;
        round.stop_faults();
        round.log.follow(&round.sandbox.sim);
        let mut violations = check::safety(&round.history, &round.log);
        if violations.is_empty() {
            violations = round.calm().await;
            violations.extend(check::safety(&round.history, &round.log));
        }
        round.tally.count_log(&round.log);
        if !violations.is_empty() {
            println!("{:?}", round.log.switches);
            check::explain(&violations, &round.history, &round.log, &round.objects().await);
        }
        assert_eq!(round.sandbox.sim.schema_violations(), [""; 0]);
        for replica in &round.replicas {
            let log = replica.log();
            let bad = log.lines().find(|line| line.contains("panicked") || line.contains("secret-"));
            assert_eq!(bad, None, "the operator panicked or logged a secret");
        }
        violations.len()
    }

    async fn start(seed: u64, tally: &'a mut Tally) -> Self {
        let switches = Switches::random(seed);
        let config = sim::Config { switches: switches.clone(), page_size: 6, throttle: false, ..Default::default() };
        let sandbox = Sandbox::temporary(config).await.unwrap();
        let replicas = replicas::start(&sandbox).await;
        Self { replicas, sandbox, history: History::default(), tally, log: Log::new(switches) }
    }

    pub fn story(&mut self, id: &str) -> &mut Story {
        self.history.objects.entry(id.into()).or_default()
    }

    /// The ids of the cluster that `id` names or lies in, and of its declared pools.
    pub fn family(&self, id: &str) -> Vec<String> {
        self.history.objects.keys().filter(|other| cluster_of(other) == cluster_of(id)).cloned().collect()
    }

    async fn storm(&mut self, size: Size, rng: &mut Rng) {
        self.start_request_faults(rng);
        for index in 0..size.clusters {
            self.add_cluster(index, rng).await;
        }
        let exists = async |round: &Self| (round.sandbox.sim.cluster_ids().len() == size.clusters).then_some(());
        self.wait("fleet", exists).await;
        let ids: Vec<_> = self.history.objects.keys().cloned().collect();
        let (restart_at, mut id) = (rng.usize(size.steps / 4..size.steps), &ids[0]);
        for step in 0..size.steps {
            // Staying with a cluster makes steps land in the middle of what earlier ones began.
            let stay = rng.u8(..3) > 0;
            let near: Vec<_> = ids.iter().filter(|other| !stay || cluster_of(other) == cluster_of(id)).collect();
            let wants_pool = rng.u8(..5) < 3;
            let near: Vec<_> = near.into_iter().filter(|other| pool_name(other).is_some() == wants_pool).collect();
            id = near[rng.usize(..near.len())];
            let enough = self.sandbox.sim.request_count() + REQUESTS_PER_STEP;
            let operation_time = Duration::from_millis(rng.u64(50..1200));
            self.sandbox.sim.configure(|config| config.operation_time = operation_time);
            self.step(id, &mut rng.fork()).await;
            if step % LONGEST_HOLD == 0 {
                self.sandbox.sim.release();
            }
            if step == restart_at {
                self.restart_api_server().await;
            }
            self.wait("requests", async |round| (round.sandbox.sim.request_count() >= enough).then_some(())).await;
        }
    }

    async fn step(&mut self, id: &str, rng: &mut Rng) {
        let (name, happened) = match rng.u16(..1000) {
            0..335 => ("edit", self.edit(id, rng).await),
            335..370 => ("wide edit", self.edit_widely(id, rng).await),
            370..450 => ("revert", self.revert(id).await),
            450..600 => ("approval", self.approve_family(id).await),
            600..650 => ("Secret change", self.change_secret(id, rng).await),
            650..675 => ("object deleted", self.delete(id).await),
            675..760 => ("outside edit", self.edit_outside(id, rng)),
            760..800 => ("autoscaler", self.autoscale(id, rng)),
            800..810 => ("unmanaged pool", self.add_unmanaged_pool(id)),
            810..830 => ("outside operation", self.begin_maintenance(id)),
            830..840 => ("new node image", self.release_node_image(rng)),
            840..843 => ("outside deletion", self.delete_outside(id)),
            843..915 => return self.fail_operations(id, rng),
            915..925 => return self.block_drain(id, rng),
            925..945 => return self.sandbox.sim.expire_tokens(),
            945..980 => return self.wipe_status(id, rng).await,
            980..994 => return self.kill_leader().await,
            _ => return self.change_leader().await,
        };
        if happened {
            self.tally.count(Group::Steps, name);
        }
    }

    /// Lets the fleet settle. Then, since a reason is only true if its remedy works, approves and retries all that
    /// asks for it, until nothing does.
    async fn calm(&mut self) -> Vec<Violation> {
        let mut asking = Vec::new();
        for pass in 0..MOST_REMEDIES {
            let objects = match self.settle().await {
                Ok(objects) => objects,
                Err(violations) => return violations,
            };
            asking.clear();
            for (id, object) in &objects {
                let reason = object.condition("Ready").map_or("", |ready| text(&ready["reason"]));
                if pass == 0 {
                    self.tally.count(Group::StatesAtRest, reason);
                }
                match reason {
                    "ApprovalRequired" => _ = self.approve(id, object).await,
                    "OperationFailed" if object.to_string().contains("aks-operator.io/retry=") => {
                        self.annotate(object, "aks-operator.io/retry", &pass.to_string()).await;
                    }
                    _ => continue,
                }
                asking.push(Violation::new(Rule::Rest, id, format!("it is still {reason} after {pass} remedies")));
            }
            if asking.is_empty() {
                break;
            }
        }
        asking
    }

    async fn settle(&mut self) -> Result<Objects, Vec<Violation>> {
        self.log.follow(&self.sandbox.sim);
        let (calm_from, mut quiet, mut idle) = (self.log.writes.len(), 0, 0);
        loop {
            let (writes, events) = (self.log.writes.len(), self.log.events.len());
            self.sweep().await;
            self.log.follow(&self.sandbox.sim);
            let endless = check::endless_writes(&self.log.writes[calm_from..], MOST_WRITES_IN_CALM);
            if !endless.is_empty() {
                return Err(endless);
            }
            let is_idle = self.log.events.len() == events && self.sandbox.sim.running().is_empty();
            idle = if is_idle { idle + 1 } else { 0 };
            quiet = if is_idle && self.log.writes.len() == writes { quiet + 1 } else { 0 };
            let hopeless = idle >= HOPELESS_SWEEPS;
            if hopeless || quiet > 0 && quiet % QUIET_SWEEPS == 0 {
                let objects = self.objects().await;
                let violations = check::rest(&self.history, &self.log, &objects);
                if !violations.is_empty() && hopeless {
                    return Err(violations);
                } else if violations.is_empty() && quiet >= QUIET_SWEEPS {
                    return Ok(objects);
                }
            }
            if idle >= 2 * HOPELESS_SWEEPS {
                return Err(check::endless_writes(&self.log.writes[calm_from..], 0));
            }
        }
    }

    /// Waits for a sweep that begins after now.
    async fn sweep(&mut self) {
        let now = jiff::Timestamp::now().as_duration().as_secs_f64();
        let swept = async |round: &Self| {
            let metrics = round.leader().await?.metrics().await.ok()?;
            (metrics.sum("aks_operator_last_sweep_timestamp_seconds", &[]) > now).then_some(())
        };
        self.wait("a sweep", swept).await;
    }

    async fn objects(&self) -> Objects {
        let all = patiently(async || self.sandbox.api.aks_objects().await).await;
        let mut all: BTreeMap<_, _> = all.into_iter().map(|object| (object.reference(), object)).collect();
        self.history
            .objects
            .iter()
            .filter_map(|(id, story)| Some((id.clone(), all.remove(&story.reference)?)))
            .collect()
    }

    async fn wait(&mut self, what: &str, ask: impl AsyncFn(&Self) -> Option<()>) {
        let answer = poll(PATIENCE, async || {
            self.restart_ended_replicas();
            ask(self).await
        });
        if answer.await.is_none() {
            panic!("no {what}; {}\n{}", self.replicas[0].log_tail(20), self.replicas[1].log_tail(20));
        }
    }
}

/// Repeats a call to an API server that may just have been restarted.
pub async fn patiently<T>(mut call: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
    let start = Instant::now();
    let settled = async || Some(call().await).filter(|answer| answer.is_ok() || start.elapsed() > PATIENCE / 5);
    poll(PATIENCE, settled).await.expect("an error is passed on in time").unwrap()
}
