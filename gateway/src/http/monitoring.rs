//! `/metrics`, the console's summary of it, and the measuring of requests.

use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{MatchedPath, Request};
use axum::http::{Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http_body::{Frame, SizeHint};
use serde::Serialize;
use utoipa::ToSchema;

use super::guard::Caller;
use super::params::Params;
use super::{Problem, Shared};
use crate::access::Kind;
use crate::metrics::Metrics;
use crate::time;

/// A scrape is needed most when storage is away, so it does not wait long for it.
const ENGINE_PATIENCE: Duration = Duration::from_secs(2);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Read the Prometheus metrics
#[utoipa::path(
    get, path = "/metrics", operation_id = "metrics", tag = "gateway",
    responses((status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")),
)]
pub async fn metrics(gateway: Shared) -> Response {
    let metrics = &gateway.metrics;
    metrics.live_readers.set(gateway.live.reader_count() as i64);
    metrics.damage.set(gateway.engine.damage().len() as i64);
    if let Ok(Ok(evicted)) = tokio::time::timeout(ENGINE_PATIENCE, gateway.rejects.evicted()).await
    {
        metrics.evictions.inner().fetch_max(evicted, Ordering::Relaxed);
    }
    if !gateway.engine.is_shared() {
        let (metrics, folder) = (metrics.clone(), gateway.settings.data.clone());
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
    /// `HOST:PORT` of the MQTT listener, if it is on.
    mqtt: Option<String>,
    /// The gateway's clock, as RFC 3339.
    now: String,
    uptime_seconds: f64,
    /// That of the request's token. Null on an open gateway.
    token_kind: Option<Kind>,
    points: Option<u64>,
    messages: Option<u64>,
    rejects: Option<u64>,
    mqtt_connections: Option<i64>,
}

/// Read this gateway's totals
#[utoipa::path(
    get, path = "/api/v1/status", operation_id = "status", tag = "gateway",
    responses((status = 200, description = "Since it started", body = Status)),
)]
pub async fn status(
    gateway: Shared,
    caller: Caller,
    params: Params,
) -> Result<Json<Status>, Problem> {
    params.finish()?;
    let metrics = caller.rights.reads_all().then_some(&*gateway.metrics);
    Ok(Json(Status {
        version: env!("CARGO_PKG_VERSION"),
        mqtt: gateway.mqtt_address.get().map(ToString::to_string),
        now: time::rfc3339(time::now()),
        uptime_seconds: gateway.started.elapsed().as_secs_f64(),
        token_kind: (!caller.is_open()).then_some(caller.rights.kind),
        points: metrics.map(Metrics::point_total),
        messages: metrics.map(Metrics::message_total),
        rejects: metrics.map(Metrics::reject_total),
        mqtt_connections: metrics.map(|metrics| metrics.mqtt_connections.get()),
    }))
}

/// Counts every request, and times the queries.
pub async fn measure(gateway: Shared, request: Request, next: Next) -> Response {
    let (start, method) = (Instant::now(), request.method().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    let (name, status) = (route.as_ref().map_or("other", MatchedPath::as_str), response.status());
    gateway.metrics.count_request(name, status.as_u16());
    tracing::debug!(%method, route = name, status = status.as_u16(), "answered");
    let is_query = |route: &MatchedPath| {
        let rest = route.as_str().strip_prefix("/api/v1/");
        rest.is_some_and(|rest| rest != "status" && !rest.ends_with("/live"))
    };
    match route.filter(is_query) {
        Some(route) if method == Method::GET && status.is_success() => response.map(|body| {
            Body::new(TimedBody { body, route, start, metrics: gateway.metrics.clone() })
        }),
        _ => response,
    }
}

/// Answers stream, so a query's time runs until its body is dropped.
struct TimedBody {
    body: Body,
    route: MatchedPath,
    start: Instant,
    metrics: Arc<Metrics>,
}

impl HttpBody for TimedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for TimedBody {
    fn drop(&mut self) {
        self.metrics.time_query(self.route.as_str(), self.start.elapsed());
    }
}
