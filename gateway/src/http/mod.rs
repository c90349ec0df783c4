//! The HTTP API.

mod aggregate;
mod batch;
mod connection;
mod console;
mod devices;
pub mod formats;
mod health;
mod influx;
mod json;
mod latest;
mod lifecycle;
mod live;
mod monitoring;
mod origin;
mod params;
mod points;
mod problem;
mod reject_causes;
mod rejects;
mod selection;
mod tags;
mod write;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::problem::Problem;
use crate::gateway::Gateway;

type Shared = State<Arc<Gateway>>;

/// Answers requests until `stopping`, then finishes those that have begun.
pub async fn serve(listener: TcpListener, gateway: Arc<Gateway>, stopping: CancellationToken) {
    let listener = connection::Listener { listener, gateway: gateway.clone() };
    if let Err(error) = axum::serve(listener, router(gateway))
        .with_graceful_shutdown(stopping.cancelled_owned())
        .await
    {
        tracing::error!("the HTTP listener stopped: {error}");
    }
}

fn router(gateway: Arc<Gateway>) -> Router {
    Router::new()
        .route("/api/v1/devices", get(devices::list))
        .route(
            "/api/v1/devices/{device}/points",
            get(points::read).post(write::points).delete(lifecycle::delete),
        )
        .route("/api/v1/backup", get(lifecycle::backup))
        .route("/api/v1/devices/{device}/latest", get(devices::latest))
        .route(
            "/api/v1/devices/{device}/tags",
            get(tags::read).put(tags::replace).patch(tags::merge),
        )
        .route("/api/v1/latest", get(latest::list))
        .route("/api/v1/aggregate", get(aggregate::read))
        .route("/api/v1/rejects", get(rejects::list))
        .route("/api/v1/rejects/replay", axum::routing::post(rejects::replay))
        .route("/api/v1/devices/{device}/live", get(live::follow))
        .route("/api/v1/status", get(monitoring::status))
        .route("/metrics", get(monitoring::metrics))
        .route("/api/v1/batch", axum::routing::post(batch::write))
        .route("/write", axum::routing::post(influx::write))
        .route("/api/v2/write", axum::routing::post(influx::write))
        .route("/ping", get(influx::ping))
        .route("/api/v1/rejects/causes", get(reject_causes::list))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/", get(console::page))
        .route("/console/{*name}", get(console::file))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "no such path; a / in a device id is written %2F")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the path has no such method")
        })
        .layer(middleware::from_fn(origin::guard))
        .layer(middleware::from_fn_with_state(gateway.clone(), monitoring::measure))
        .with_state(gateway)
}
