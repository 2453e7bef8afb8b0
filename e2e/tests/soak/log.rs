//! The simulator's log, and the state of Azure that follows from it.

use std::collections::{BTreeMap, HashMap};

use aks_e2e::harness::Value;
use aks_e2e::sim::{CLIENT_ID, Event, EventKind, Operation, Request, Sim, Switches};
use jiff::{SignedDuration, Timestamp};

use crate::body::{cluster_of, resource};

/// A replica that is being deposed may still send what it planned before its successor's first read.
const HANDOVER: SignedDuration = SignedDuration::from_secs(1);

pub struct Log {
    pub switches: Switches,
    pub requests: Vec<Request>,
    pub events: Vec<Event>,
    /// Those of the requests that the operator sent to change something.
    pub writes: Vec<Write>,
    /// What Azure shows of each cluster now.
    clusters: BTreeMap<String, Value>,
    last_reads: HashMap<String, Timestamp>,
}

pub struct Write {
    pub request: Request,
    /// The id that it is aimed at.
    pub resource: String,
    /// When the operator last read the cluster before it. What happened since then, it may not have known.
    pub read_at: Timestamp,
    /// Its place among the events if Azure began an operation, and that of the operation's end.
    pub began: Option<usize>,
    pub ended: Option<usize>,
}

/// An operation of the operator's.
pub struct Run<'a> {
    pub write: &'a Write,
    pub operation: &'a Operation,
    /// The whole cluster around the moment that Azure took the request.
    pub before: &'a Value,
    pub after: &'a Value,
    pub at: Timestamp,
    pub succeeded: bool,
}

impl Log {
    pub fn new(switches: Switches) -> Self {
        let (requests, events, writes, clusters, last_reads) = Default::default();
        Self { switches, requests, events, writes, clusters, last_reads }
    }

    /// Reads what has been added. Events come first, so that the request behind each is known.
    pub fn follow(&mut self, sim: &Sim) {
        let events = sim.events_since(self.events.len());
        sim.requests_since(self.requests.len()).into_iter().for_each(|request| self.add_request(request));
        events.into_iter().for_each(|event| self.add_event(event));
    }

    fn add_request(&mut self, request: Request) {
        let path = request.path().to_lowercase();
        if request.is_write() && request.principal == CLIENT_ID {
            let resource =
                if request.method == "POST" { path.rsplit_once('/').expect("an id and a verb").0 } else { &path };
            let read_at = self.last_reads.get(cluster_of(resource)).map_or(request.time, |at| *at - HANDOVER);
            let (request, resource) = (request.clone(), resource.into());
            self.writes.push(Write { request, resource, read_at, began: None, ended: None });
        } else if matches!(request.status, 200 | 404) {
            self.last_reads.insert(path, request.time);
        }
        self.requests.push(request);
    }

    fn add_event(&mut self, event: Event) {
        let place = Some(self.events.len());
        match &event.kind {
            EventKind::OperationBegan { operation, .. } => {
                self.cause(operation).into_iter().for_each(|write| write.began = place)
            }
            EventKind::OperationEnded { operation, .. } => {
                self.cause(operation).into_iter().for_each(|write| write.ended = place)
            }
            _ => {}
        }
        if let Some(body) = shown_after(&event) {
            self.clusters.insert(cluster_of(&event.resource).into(), body.clone());
        }
        self.events.push(event);
    }

    fn cause(&mut self, operation: &Operation) -> Option<&mut Write> {
        self.writes.iter_mut().rfind(|write| write.request.correlation_id == operation.correlation_id)
    }

    /// The body of the cluster that `id` names or lies in; null if there is none.
    pub fn cluster(&self, id: &str) -> &Value {
        self.clusters.get(cluster_of(id)).unwrap_or(&Value::Null)
    }

    pub fn live(&self, id: &str) -> Value {
        resource(self.cluster(id), id)
    }

    pub fn runs(&self) -> impl DoubleEndedIterator<Item = Run<'_>> {
        self.writes.iter().filter_map(|write| {
            let event = &self.events[write.began?];
            let EventKind::OperationBegan { operation, before, after } = &event.kind else { return None };
            let end = write.ended.map(|place| &self.events[place].kind);
            let succeeded = matches!(end, Some(EventKind::OperationEnded { status, .. }) if status == "Succeeded");
            Some(Run { write, operation, before, after, at: event.time, succeeded })
        })
    }

    /// The events in the cluster that `id` names or lies in.
    pub fn events_of<'a>(&'a self, id: &'a str) -> impl DoubleEndedIterator<Item = &'a Event> {
        self.events.iter().filter(move |event| cluster_of(&event.resource) == cluster_of(id))
    }
}

impl Run<'_> {
    pub fn target(&self) -> &str {
        &self.operation.resource
    }
}

/// The cluster's body after an event that tells it.
pub fn shown_after(event: &Event) -> Option<&Value> {
    match &event.kind {
        EventKind::OperationBegan { after, .. }
        | EventKind::OperationEnded { after, .. }
        | EventKind::Changed { after, .. } => Some(after),
        EventKind::ClusterDeleted => Some(&Value::Null),
        _ => None,
    }
}
