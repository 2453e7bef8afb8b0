//! Prometheus metrics. Every label comes from a fixed set, so their number does not grow with the fleet.

use std::sync::{LazyLock, atomic::AtomicU64};

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    pub reconciles: Family<Labels<1>, Counter>,
    pub reconcile_duration: Histogram,
    pub arm_requests: Family<[(&'static str, String); 2], Counter>,
    pub arm_throttled: Family<Labels<1>, Counter>,
    pub objects: Family<Labels<3>, Gauge>,
    pub drifted_objects: Family<Labels<1>, Gauge>,
    pub oldest_operation_age: Gauge,
    pub rolling_clusters: Gauge,
    pub last_sweep: Gauge<f64, AtomicU64>,
    pub leader: Gauge,
    /// Name, type and help of each, for the reference.
    pub catalog: Vec<(String, &'static str, &'static str)>,
    registry: Registry,
}

struct Builder {
    catalog: Vec<(String, &'static str, &'static str)>,
    registry: Registry,
}

impl Builder {
    fn add<M: Metric + Clone>(&mut self, name: &str, help: &'static str, metric: M) -> M {
        let kind = match metric.metric_type().as_str() {
            "counter" => "counter",
            "histogram" => "histogram",
            _ => "gauge",
        };
        let suffix = if kind == "counter" { "_total" } else { "" };
        self.catalog.push((format!("aks_operator_{name}{suffix}"), kind, help));
        self.registry.register(name, help, metric.clone());
        metric
    }
}

impl Metrics {
    fn new() -> Self {
        let mut all = Builder { catalog: Vec::new(), registry: Registry::with_prefix("aks_operator") };
        Self {
            reconciles: all.add(
                "reconciles",
                "Reconciles of a cluster with its members, by `result`: ok or error",
                Family::default(),
            ),
            reconcile_duration: all.add(
                "reconcile_duration_seconds",
                "How long a reconcile takes",
                Histogram::new(exponential_buckets(0.001, 4.0, 9)),
            ),
            arm_requests: all.add(
                "arm_requests",
                "Requests to ARM, by `method` and status `code`; 0 is no answer",
                Family::default(),
            ),
            arm_throttled: all.add(
                "arm_throttled",
                "Requests that were put off, by `source`: azure answered 429, or the operator kept inside a bucket",
                Family::default(),
            ),
            objects: all.add(
                "objects",
                "Objects by `kind`, `state` (Ready, Reconciling or Stalled) and `reason`",
                Family::default(),
            ),
            drifted_objects: all.add(
                "drifted_objects",
                "Objects that differ from Azure and are not being applied, by `kind`",
                Family::default(),
            ),
            oldest_operation_age: all.add(
                "oldest_operation_age_seconds",
                "The age of the oldest running write",
                Gauge::default(),
            ),
            rolling_clusters: all.add(
                "rolling_clusters",
                "Clusters that hold a place under `--max-concurrent-rolls`",
                Gauge::default(),
            ),
            last_sweep: all.add(
                "last_sweep_timestamp_seconds",
                "Every subscription has been swept since this time",
                Gauge::default(),
            ),
            leader: all.add("leader", "1 while this replica holds the lease", Gauge::default()),
            catalog: all.catalog,
            registry: all.registry,
        }
    }

    /// The metrics in OpenMetrics text.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("writing to a string succeeds");
        text
    }
}
