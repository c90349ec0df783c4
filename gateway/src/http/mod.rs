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
mod openapi;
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
use axum::{Router, middleware};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use utoipa_axum::routes;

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
    let routes = [
        routes!(devices::list),
        routes!(devices::latest),
        routes!(latest::list),
        routes!(aggregate::read),
        routes!(points::read),
        routes!(write::points),
        routes!(batch::write),
        routes!(lifecycle::delete),
        routes!(lifecycle::backup),
        routes!(live::follow),
        routes!(tags::read),
        routes!(tags::replace),
        routes!(tags::merge),
        routes!(rejects::list),
        routes!(rejects::replay),
        routes!(reject_causes::list),
        routes!(influx::write),
        routes!(influx::write_v2),
        routes!(influx::ping),
        routes!(monitoring::status),
        routes!(monitoring::metrics),
        routes!(health::alive),
        routes!(health::ready),
        routes!(console::page),
        routes!(console::file),
        routes!(openapi::describe),
    ];
    openapi::router(routes)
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
