//! `/metrics`, and the console's summary of it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use saltline_engine::{Engine, Loss};
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::metrics::Metrics;
use crate::base::time;
use crate::net::http::middleware::auth::Caller;
use crate::net::http::request::params::Params;
use crate::net::http::response::problem::Problem;
use crate::store::access::Kind;
use crate::store::rejects::RejectLog;

/// A scrape is needed most when storage is away, so it does not wait long for it.
const ENGINE_TIMEOUT: Duration = Duration::from_secs(2);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the gateway reports on.
pub struct Monitor {
    pub metrics: Arc<Metrics>,
    pub engine: Arc<dyn Engine>,
    pub rejects: Arc<RejectLog>,
    pub folder: Arc<Path>,
    pub http: SocketAddr,
    pub mqtt: Option<SocketAddr>,
    pub mqtts: Option<SocketAddr>,
    pub started: Instant,
}

/// Read the Prometheus metrics
#[utoipa::path(
    get, path = "/metrics", operation_id = "metrics", tag = "gateway",
    responses((status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")),
)]
pub async fn metrics(State(monitor): State<Arc<Monitor>>) -> Response {
    let Monitor { metrics, engine, rejects, .. } = &*monitor;
    metrics.damage.set(engine.damage().len() as i64);
    metrics.open_losses.set(engine.losses().len() as i64);
    let upkeep = engine.upkeep().unwrap_or_default();
    metrics.segments.set(upkeep.segments as i64);
    metrics.merge_backlog.set(upkeep.merge_backlog as i64);
    metrics.purge_backlog.set(upkeep.purge_backlog as i64);
    metrics.failing_purges.set(upkeep.failing_purges as i64);
    metrics.scrubbed_bytes.inner().fetch_max(upkeep.scrubbed_bytes, Ordering::Relaxed);
    if let Ok(Ok(evicted)) = tokio::time::timeout(ENGINE_TIMEOUT, rejects.evicted()).await {
        metrics.evictions.inner().fetch_max(evicted, Ordering::Relaxed);
    }
    if !engine.is_shared() {
        let (metrics, folder) = (metrics.clone(), monitor.folder.clone());
        let _ = tokio::task::spawn_blocking(move || measure_disk(&folder, &metrics)).await;
    }
    ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics.encode()).into_response()
}

fn measure_disk(folder: &Path, metrics: &Metrics) {
    let set =
        |kind, bytes: u64| metrics.disk_bytes.get_or_create(&[("kind", kind)]).set(bytes as i64);
    set("used", folder_bytes(folder));
    if let Ok(disk) = rustix::fs::statvfs(folder) {
        set("free", disk.f_bavail.saturating_mul(disk.f_frsize));
    }
}

/// A file that a merge removes meanwhile counts as nothing.
fn folder_bytes(folder: &Path) -> u64 {
    let bytes = |entry: std::fs::DirEntry| {
        let file = entry.metadata().ok()?;
        Some(if file.is_dir() { folder_bytes(&entry.path()) } else { file.len() })
    };
    folder.read_dir().into_iter().flatten().flatten().filter_map(bytes).sum()
}

/// This gateway's totals since it started. Two of them give a rate. They are null for a token with a prefix.
#[derive(Serialize, ToSchema)]
pub struct Status {
    version: &'static str,
    /// `HOST:PORT` of the plain HTTP listener.
    http: String,
    /// That of the plain MQTT listener, if it is on.
    mqtt: Option<String>,
    /// That of MQTT over TLS, if it is on.
    mqtts: Option<String>,
    /// The gateway's clock, as RFC 3339.
    now: String,
    uptime_seconds: f64,
    /// That of the request's token. Null on an open gateway.
    token_kind: Option<Kind>,
    points: Option<u64>,
    messages: Option<u64>,
    rejects: Option<u64>,
    /// For each rule, how many messages it made no points of.
    ignored: Option<BTreeMap<String, u64>>,
    mqtt_connections: Option<i64>,
    /// How many open losses concern devices that the token may read.
    losses: usize,
}

/// Read this gateway's totals
#[utoipa::path(
    get, path = "/api/v1/status", operation_id = "status", tag = "gateway",
    responses((status = 200, description = "Since it started", body = Status)),
)]
pub async fn status(
    State(monitor): State<Arc<Monitor>>,
    caller: Caller,
    params: Params,
) -> Result<Json<Status>, Problem> {
    params.finish()?;
    let metrics = caller.rights.reads_all().then_some(&*monitor.metrics);
    let concerns_caller = |loss: &&Arc<Loss>| {
        let may_read = |named: &Vec<(Arc<str>, _)>| {
            let first = named.partition_point(|(id, _)| **id < *caller.rights.scope);
            named.get(first).is_some_and(|(id, _)| caller.rights.may_read(id))
        };
        loss.devices.as_ref().is_none_or(may_read)
    };
    Ok(Json(Status {
        losses: monitor.engine.losses().iter().filter(concerns_caller).count(),
        version: env!("CARGO_PKG_VERSION"),
        http: monitor.http.to_string(),
        mqtt: monitor.mqtt.map(|address| address.to_string()),
        mqtts: monitor.mqtts.map(|address| address.to_string()),
        now: time::rfc3339(time::now()),
        uptime_seconds: monitor.started.elapsed().as_secs_f64(),
        token_kind: (!caller.is_open()).then_some(caller.rights.kind),
        points: metrics.map(Metrics::point_total),
        messages: metrics.map(Metrics::message_total),
        rejects: metrics.map(Metrics::reject_total),
        ignored: metrics.map(Metrics::ignored),
        mqtt_connections: metrics.map(|metrics| metrics.mqtt_connections.get()),
    }))
}
