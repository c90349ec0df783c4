//! What the gateway counts. `docs/monitoring.md` lists it. No label holds a sender's text.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use saltline_engine::Observer;

use crate::ingest::Code;
use crate::live::Live;

const SECONDS_BUCKETS: [f64; 16] = [
    0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
    30.0,
];

/// The way by which a message came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Mqtt,
    Http,
    LineProtocol,
    /// A subscription to the user's own broker.
    Broker,
    Replay,
}

impl Source {
    /// In the order of the variants.
    const LABELS: [&str; 5] = ["mqtt", "http", "line_protocol", "broker", "replay"];
}

type Label = [(&'static str, &'static str); 1];
type ByRoute<Metric, const LABELS: usize> = Family<[(&'static str, String); LABELS], Metric>;

pub struct Metrics {
    registry: Registry,
    /// By [`Source`], looked up once.
    points: [Counter; Source::LABELS.len()],
    messages: [Counter; Source::LABELS.len()],
    rejects: Family<Label, Counter>,
    reject_total: AtomicU64,
    failed_writes: Counter,
    sync_seconds: Histogram,
    query_seconds: ByRoute<Histogram, 1>,
    requests: ByRoute<Counter, 2>,
    pub mqtt_connections: Gauge,
    pub http_connections: Gauge,
    pub live_readers: Gauge,
    pub evictions: Counter,
    pub damage: Gauge,
    /// By `kind`. Empty for an engine that has no folder.
    pub disk_bytes: Family<Label, Gauge>,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        fn each<M: Clone + Default, const N: usize>(
            family: &Family<Label, M>,
            label: &'static str,
            values: [&'static str; N],
        ) -> [M; N] {
            values.map(|value| family.get_or_create(&[(label, value)]).clone())
        }

        let mut registry = Registry::with_prefix("saltline");
        let all = &mut registry;
        all.register("build", "The release", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        let seconds: fn() -> Histogram = || Histogram::new(SECONDS_BUCKETS);
        let points = add(all, "points", "Points stored", Family::default());
        let messages = add(all, "messages", "Messages received", Family::default());
        let connections = add(all, "connections", "Open connections", Family::default());
        let [mqtt_connections, http_connections] = each(&connections, "protocol", ["mqtt", "http"]);
        Self {
            points: each(&points, "source", Source::LABELS),
            messages: each(&messages, "source", Source::LABELS),
            rejects: add(
                all,
                "rejects",
                "Messages rejected in whole or in part",
                Family::default(),
            ),
            reject_total: AtomicU64::new(0),
            evictions: add(
                all,
                "reject_evictions",
                "Rejects dropped from the full log",
                Counter::default(),
            ),
            failed_writes: add(
                all,
                "failed_writes",
                "Writes that were not stored",
                Counter::default(),
            ),
            sync_seconds: add(
                all,
                "sync_duration_seconds",
                "From queueing a write until it is synced",
                seconds(),
            ),
            query_seconds: add(
                all,
                "query_duration_seconds",
                "From a query until its answer's last byte",
                Family::new_with_constructor(seconds),
            ),
            requests: add(all, "http_requests", "HTTP requests answered", Family::default()),
            mqtt_connections,
            http_connections,
            live_readers: add(all, "live_readers", "Open live streams", Gauge::default()),
            damage: add(
                all,
                "damage_found",
                "Damaged or missing files found since the start",
                Gauge::default(),
            ),
            disk_bytes: add(
                all,
                "disk_bytes",
                "The data folder's size, and the room left for it",
                Family::default(),
            ),
            registry,
        }
    }
}

impl Metrics {
    /// Counts the messages of one write, and returns what counts and publishes its points once they are stored.
    pub fn observe(self: &Arc<Self>, source: Source, messages: u64, live: &Arc<Live>) -> Observer {
        self.messages[source as usize].inc_by(messages);
        let (metrics, live, queued) = (self.clone(), live.clone(), Instant::now());
        Observer::new(move |points, outcome| {
            if outcome.is_err() {
                metrics.failed_writes.inc();
                return;
            }
            metrics.sync_seconds.observe(queued.elapsed().as_secs_f64());
            metrics.points[source as usize].inc_by(points.len() as u64);
            live.publish(points);
        })
    }

    pub fn count_reject(&self, code: Code) {
        self.rejects.get_or_create(&[("cause", code.as_str())]).inc();
        self.reject_total.fetch_add(1, Ordering::Relaxed);
    }

    /// `route` is a pattern of the router, never a request's own path.
    pub fn count_request(&self, route: &str, status: u16) {
        self.requests
            .get_or_create(&[("route", route.into()), ("status", status.to_string())])
            .inc();
    }

    pub fn time_query(&self, route: &str, time: Duration) {
        self.query_seconds.get_or_create(&[("route", route.into())]).observe(time.as_secs_f64());
    }

    pub fn point_total(&self) -> u64 {
        self.points.iter().map(Counter::get).sum()
    }

    pub fn message_total(&self) -> u64 {
        self.messages.iter().map(Counter::get).sum()
    }

    pub fn reject_total(&self) -> u64 {
        self.reject_total.load(Ordering::Relaxed)
    }

    /// Everything, as OpenMetrics text.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

/// One more in a gauge, until it is dropped.
pub struct Counted(Gauge);

impl Counted {
    pub fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
