//! What the gateway counts. `docs/monitoring.md` lists it. No label holds a sender's text.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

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
type ByRoute<M, const LABELS: usize> = Family<[(&'static str, String); LABELS], M>;

pub type ByCause = Family<Label, Counter>;

/// By `protocol` and `cause`.
pub type RefusalCounts = Family<[(&'static str, &'static str); 2], Counter>;

pub struct Metrics {
    registry: Registry,
    /// By [`Source`], looked up once.
    points: [Counter; Source::LABELS.len()],
    messages: [Counter; Source::LABELS.len()],
    rejects: Family<Label, Counter>,
    reject_total: AtomicU64,
    ignored: Mutex<BTreeMap<String, Counter>>,
    ignored_family: ByRoute<Counter, 1>,
    pub rebirth_requests: Counter,
    pub failed_writes: Counter,
    sync_seconds: Histogram,
    query_seconds: ByRoute<Histogram, 1>,
    requests: ByRoute<Counter, 2>,
    pub mqtt_connections: Gauge,
    pub http_connections: Gauge,
    pub broker: BrokerMetrics,
    pub alerts: AlertMetrics,
    pub backup: BackupMetrics,
    pub live_readers: Gauge,
    pub evictions: Counter,
    pub refused_logins: RefusalCounts,
    pub broker_warnings: ByCause,
    pub reload_failed: Gauge,
    pub unkept_messages: Counter,
    pub damage: Gauge,
    pub open_losses: Gauge,
    pub segments: Gauge,
    pub merge_backlog: Gauge,
    pub purge_backlog: Gauge,
    pub failing_purges: Gauge,
    pub scrubbed_bytes: Counter,
    /// By `kind`. Empty for an engine that has no folder.
    pub disk_bytes: Family<Label, Gauge>,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut all = Registering(Registry::with_prefix("saltline"));
        all.0.register("build", "The release", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        let seconds: fn() -> Histogram = || Histogram::new(SECONDS_BUCKETS);
        let (sync_seconds, query_seconds) = (seconds(), Family::new_with_constructor(seconds));
        let help = "From queueing a write until it is synced";
        all.0.register("sync_duration_seconds", help, sync_seconds.clone());
        let help = "From a query until its answer's last byte";
        all.0.register("query_duration_seconds", help, query_seconds.clone());
        let connections = all.add("connections", "Open connections");
        let [mqtt_connections, http_connections] = each(connections, "protocol", ["mqtt", "http"]);
        Self {
            points: each(all.add("points", "Points stored"), "source", Source::LABELS),
            messages: each(all.add("messages", "Messages received"), "source", Source::LABELS),
            rejects: all.add("rejects", "Messages rejected in whole or in part"),
            reject_total: AtomicU64::new(0),
            ignored: Mutex::default(),
            ignored_family: all.add("ignored_messages", "Messages of which a rule made nothing"),
            evictions: all.add("reject_evictions", "Rejects dropped from the full log"),
            rebirth_requests: all.add("rebirth_requests", "Requests for a Sparkplug node's births"),
            failed_writes: all.add("failed_writes", "Writes that were not stored"),
            sync_seconds,
            query_seconds,
            requests: all.add("http_requests", "HTTP requests answered"),
            refused_logins: all.add("refused_logins", "Clients that were not let in"),
            broker_warnings: all.add("broker_warnings", "Signs that a broker loses messages"),
            mqtt_connections,
            http_connections,
            broker: BrokerMetrics::new(&mut all),
            alerts: AlertMetrics::new(&mut all),
            backup: BackupMetrics {
                lag: all
                    .add("backup_lag_seconds", "How old the state is that a restore would give"),
                sent_bytes: all.add("backup_sent_bytes", "What has been sent to the backup"),
                failures: all.add("backup_failures", "Attempts to reach the backup that failed"),
            },
            live_readers: all.add("live_readers", "Open live streams"),
            reload_failed: all
                .add("reload_failed", "Whether the last reload of the configuration was refused"),
            unkept_messages: all
                .add("unkept_messages", "Messages that were too large for keep_raw"),
            damage: all.add(
                "damage_found",
                "Damaged or missing files found, until their report is cleared",
            ),
            open_losses: all.add("open_losses", "Losses of points that nobody has accepted"),
            segments: all.add("segments", "Files of points"),
            merge_backlog: all.add("merge_backlog", "Runs of segments that are due to be merged"),
            purge_backlog: all.add("purge_backlog", "Devices whose deleted points are not freed"),
            failing_purges: all.add("failing_purges", "Segments whose last purge failed"),
            scrubbed_bytes: all.add("scrubbed_bytes", "What the scrub has checked"),
            disk_bytes: all.add("disk_bytes", "The data folder's size, and the room left for it"),
            registry: all.0,
        }
    }
}

/// What the MQTT listener counts as a broker.
#[derive(Clone)]
pub struct BrokerMetrics {
    pub sessions: Gauge,
    pub queued_bytes: Gauge,
    pub retained_bytes: Gauge,
    pub refused_retained: Counter,
    pub delivered: Counter,
    pub dropped_for_full_queue: Counter,
    pub dropped_for_slow_reader: Counter,
    pub dropped_for_expiry: Counter,
    pub dropped_for_size: Counter,
    pub dropped_for_damage: Counter,
    pub dropped_for_leaving: Counter,
}

impl BrokerMetrics {
    fn new(all: &mut Registering) -> Self {
        let causes = ["queue_full", "slow_reader", "expired", "too_large", "damage", "left"];
        let dropped = all.add("dropped_messages", "Messages that a subscriber did not get");
        let [full_queue, slow_reader, expiry, size, damage, left] = each(dropped, "cause", causes);
        Self {
            sessions: all.add("sessions", "MQTT sessions that outlive their connections"),
            queued_bytes: all.add("queued_bytes", "Stored messages that wait for subscribers"),
            retained_bytes: all.add("retained_bytes", "The size of all retained messages"),
            refused_retained: all.add("refused_retained", "Messages with no room to be retained"),
            delivered: all.add("sent_messages", "Messages sent to subscribers"),
            dropped_for_full_queue: full_queue,
            dropped_for_slow_reader: slow_reader,
            dropped_for_expiry: expiry,
            dropped_for_size: size,
            dropped_for_damage: damage,
            dropped_for_leaving: left,
        }
    }
}

/// Where gateways share a store, only the one that judges counts these.
#[derive(Clone)]
pub struct AlertMetrics {
    pub incidents: Counter,
    pub firing: Gauge,
    pub lag: Gauge,
    pub sent: Counter,
    pub dropped: Counter,
    pub failures: Counter,
}

impl AlertMetrics {
    fn new(all: &mut Registering) -> Self {
        Self {
            incidents: all.add("incidents", "Incidents that have fired"),
            firing: all.add("firing_incidents", "Incidents that are not resolved"),
            lag: all.add(
                "alert_lag_seconds",
                "How long the oldest point or timer has waited to be judged",
            ),
            sent: all.add("sent_notices", "Notices that were delivered"),
            dropped: all.add("dropped_notices", "Notices that were given up"),
            failures: all.add("notice_failures", "Attempts to deliver notices that failed"),
        }
    }
}

/// All are 0 without a continuous backup.
#[derive(Clone, Default)]
pub struct BackupMetrics {
    pub lag: Gauge<f64, AtomicU64>,
    pub sent_bytes: Counter,
    pub failures: Counter,
}

struct Registering(Registry);

impl Registering {
    fn add<M: Metric + Clone + Default>(&mut self, name: &str, help: &str) -> M {
        let metric = M::default();
        self.0.register(name, help, metric.clone());
        metric
    }
}

fn each<M: Clone + Default, const N: usize>(
    family: Family<Label, M>,
    label: &'static str,
    values: [&'static str; N],
) -> [M; N] {
    values.map(|value| family.get_or_create(&[(label, value)]).clone())
}

impl Metrics {
    pub fn count_messages(&self, source: Source, messages: u64) {
        self.messages[source as usize].inc_by(messages);
    }

    pub fn count_stored(&self, source: Source, points: usize, sync_time: Duration) {
        self.sync_seconds.observe(sync_time.as_secs_f64());
        self.points[source as usize].inc_by(points as u64);
    }

    pub fn count_reject(&self, code: &'static str) {
        self.rejects.get_or_create(&[("cause", code)]).inc();
        self.reject_total.fetch_add(1, Ordering::Relaxed);
    }

    /// `rule` is a name from the configuration, never a sender's text.
    pub fn count_ignored(&self, rule: &str) {
        let mut counters = self.ignored.lock();
        if let Some(counter) = counters.get(rule) {
            counter.inc();
        } else {
            let counter = self.ignored_family.get_or_create(&[("rule", rule.into())]).clone();
            counters.entry(rule.into()).or_insert(counter).inc();
        }
    }

    /// For each rule, how many messages it made nothing of.
    pub fn ignored(&self) -> BTreeMap<String, u64> {
        self.ignored.lock().iter().map(|(rule, counter)| (rule.clone(), counter.get())).collect()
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
