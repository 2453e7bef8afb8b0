//! Runs the reconciles: one at a time for a cluster, and a few at a time for a subscription, so that a throttled
//! subscription holds up no other.

use std::{
    collections::{HashMap, HashSet},
    panic::AssertUnwindSafe,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded},
};
use kube::runtime::scheduler::{ScheduleRequest, Scheduler, scheduler};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::{sync::Semaphore, task::JoinSet, time::Instant};
use tracing::{error, warn};

use super::{
    Context,
    cache::Key,
    memory::{Memory, backoff, bring_forward},
    reconcile::reconcile,
};
use crate::metrics::METRICS;

const RECONCILES_PER_SUBSCRIPTION: usize = 8;
/// Inside the 30 seconds that Kubernetes gives a pod to end.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

/// Why a family was woken, if not by its own timer.
#[derive(Default)]
pub struct News {
    /// One of its objects or Secrets has changed, or its turn to roll has come.
    pub woken: bool,
    /// The sweep has seen a change.
    pub swept: bool,
    /// The cluster as the sweep's list showed it.
    pub listed: Option<Box<RawValue>>,
}

#[derive(Default)]
struct Inbox {
    news: News,
    edited_at: Option<Instant>,
    /// A hash of what the last sweep found.
    listing: Option<u64>,
    /// From when a sweep wakes the family even if it finds the same.
    due: Option<Instant>,
}

pub struct Queue {
    requests: UnboundedSender<ScheduleRequest<Key>>,
    inboxes: Mutex<HashMap<Key, Inbox>>,
    is_open: AtomicBool,
}

pub struct Worker {
    due: Pin<Box<Scheduler<Key, UnboundedReceiver<ScheduleRequest<Key>>>>>,
    running: HashSet<Key>,
    tasks: JoinSet<(Key, Box<Memory>)>,
    memories: HashMap<Key, Box<Memory>>,
    lanes: HashMap<String, Arc<Semaphore>>,
}

pub fn new() -> (Queue, Worker) {
    let (requests, receiver) = unbounded();
    let worker = Worker {
        due: Box::pin(scheduler(receiver)),
        running: HashSet::new(),
        tasks: JoinSet::new(),
        memories: HashMap::new(),
        lanes: HashMap::new(),
    };
    (Queue { requests, inboxes: Mutex::default(), is_open: AtomicBool::new(false) }, worker)
}

impl Queue {
    /// Until this, wakes are dropped: a new leader's first sweep wakes every family.
    pub fn open(&self) {
        self.is_open.store(true, Ordering::SeqCst);
    }

    pub fn edited(&self, key: Key) {
        if self.is_open.load(Ordering::SeqCst) {
            self.inboxes.lock().entry(key.clone()).or_default().edited_at = Some(Instant::now());
            self.wake(key);
        }
    }

    pub fn wake(&self, key: Key) {
        self.inboxes.lock().entry(key.clone()).or_default().news.woken = true;
        self.schedule(key, Instant::now());
    }

    pub fn edited_at(&self, key: &Key) -> Option<Instant> {
        self.inboxes.lock().get(key)?.edited_at
    }

    /// Wakes the family if the sweep found something else than the last time, or if it has asked for that.
    pub fn swept(&self, key: &Key, listing: u64, listed: Option<&RawValue>) {
        let mut inboxes = self.inboxes.lock();
        let inbox = inboxes.entry(key.clone()).or_default();
        let is_due = inbox.due.take_if(|due| *due <= Instant::now()).is_some();
        if inbox.listing.replace(listing) != Some(listing) || is_due {
            (inbox.news.swept, inbox.news.listed) = (true, listed.map(RawValue::to_owned));
            self.schedule(key.clone(), Instant::now());
        }
    }

    /// Makes the first sweep after `delay` wake the family, whatever it finds. That brings the cluster's body along,
    /// where a timer would cost a GET.
    pub fn wake_by_sweep(&self, key: &Key, delay: Duration) {
        self.inboxes.lock().entry(key.clone()).and_modify(|inbox| bring_forward(&mut inbox.due, delay));
    }

    /// Makes the next sweep count whatever it finds as a change.
    pub fn forget_listing(&self, key: &Key) {
        self.inboxes.lock().entry(key.clone()).and_modify(|inbox| inbox.listing = None);
    }

    fn take_news(&self, key: &Key) -> News {
        self.inboxes.lock().get_mut(key).map(|inbox| std::mem::take(&mut inbox.news)).unwrap_or_default()
    }

    fn schedule(&self, message: Key, run_at: Instant) {
        _ = self.requests.unbounded_send(ScheduleRequest { message, run_at });
    }
}

impl Worker {
    pub async fn run(&mut self, context: &Arc<Context>) -> ! {
        loop {
            let mut due = self.due.as_mut().hold_unless(|key| !self.running.contains(key));
            tokio::select! {
                Some(key) = due.next() => self.start(context, key),
                Some(Ok((key, memory))) = self.tasks.join_next() => self.keep(context, key, memory),
            }
        }
    }

    /// Lets the reconciles that have begun record Azure's answers.
    pub async fn finish(self) {
        self.lanes.values().for_each(|lane| lane.close());
        _ = tokio::time::timeout(SHUTDOWN_GRACE, self.tasks.join_all()).await;
    }

    fn start(&mut self, context: &Arc<Context>, key: Key) {
        let cluster = context.cache.cluster(&key);
        let subscription =
            cluster.as_ref().and_then(|cluster| cluster.target.as_ref()).map(|target| target.id.subscription());
        let lane = self.lanes.entry(subscription.unwrap_or_default().to_lowercase());
        let lane = lane.or_insert_with(|| Semaphore::new(RECONCILES_PER_SUBSCRIPTION).into()).clone();
        let (context, mut memory) = (context.clone(), self.memories.remove(&key).unwrap_or_default());
        self.running.insert(key.clone());
        self.tasks.spawn(async move {
            if let Ok(_turn) = lane.acquire().await {
                // Boxed only now, so that thousands of waiting tasks stay small.
                Box::pin(attempt(&context, &key, &mut memory)).await;
            }
            (key, memory)
        });
    }

    fn keep(&mut self, context: &Context, key: Key, memory: Box<Memory>) {
        self.running.remove(&key);
        if context.cache.family(&key).is_empty() {
            context.queue.inboxes.lock().remove(&key);
            return context.rolls.release(context, &key);
        }
        if let Some(at) = memory.next_wake() {
            context.queue.schedule(key.clone(), at);
        }
        self.memories.insert(key, memory);
    }
}

async fn attempt(context: &Context, key: &Key, memory: &mut Memory) {
    let (began, news) = (Instant::now(), context.queue.take_news(key));
    // One cluster's surprise must not stop the fleet.
    let outcome = AssertUnwindSafe(reconcile(context, key, memory, news)).catch_unwind().await;
    METRICS.reconcile_duration.observe(began.elapsed().as_secs_f64());
    METRICS.reconciles.get_or_create(&[("result", if matches!(outcome, Ok(Ok(()))) { "ok" } else { "error" })]).inc();
    let (namespace, cluster) = (&*key.namespace, &*key.cluster);
    match outcome {
        Ok(Ok(())) => return,
        // The object changed meanwhile, and the watch is about to say how.
        Ok(Err(kube::Error::Api(status))) if status.is_conflict() => {}
        Ok(Err(error)) => warn!(namespace, cluster, %error, "a request to Kubernetes failed and will be repeated"),
        Err(_) => error!(namespace, cluster, "the reconcile panicked; please report this"),
    }
    memory.errors += 1;
    memory.look_in(backoff(Duration::from_millis(20), memory.errors, context.options.retry_delay));
}
