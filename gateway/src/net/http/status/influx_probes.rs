//! What InfluxDB's clients ask before they write. Tasmota and the Arduino client wait for a 200.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use saltline_engine::Engine;
use serde_json::{Value, json};

use crate::base::time;
use crate::net::http::request::params::{Params, query_params};
use crate::net::http::response::influx_error::INFLUX_HEADERS as HEADERS;
use crate::net::http::response::problem::Problem;

const VERSION: &str = env!("CARGO_PKG_VERSION");

query_params! {
    struct Verbose {
        /// Asks for an answer with a body.
        #[param(value_type = bool)]
        verbose: Vec<String> = all(),
    }
}

/// Answer InfluxDB's ping
#[utoipa::path(
    get, path = "/ping", operation_id = "ping", tag = "influxdb",
    params(Verbose),
    responses(
        (status = 200, description = "The gateway runs, and this is its version", body = Object),
        (status = 204, description = "The gateway runs"),
    ),
)]
pub async fn ping(mut params: Params) -> Response {
    let mut verbose = params.take::<Verbose>().into_iter().flat_map(|asked| asked.verbose);
    if verbose.all(|value| ["", "0", "false"].contains(&value.as_str())) {
        return (StatusCode::NO_CONTENT, HEADERS).into_response();
    }
    (HEADERS, Json(json!({ "version": VERSION }))).into_response()
}

/// Answer InfluxDB's health check
#[utoipa::path(
    get, path = "/health", operation_id = "influx_health", tag = "influxdb",
    responses(
        (status = 200, description = "Writes can be stored", body = Object),
        (status = 503, description = "They cannot", body = Object),
    ),
)]
pub async fn health(State(engine): State<Arc<dyn Engine>>) -> Response {
    if_ready(&*engine, health_check("pass", "ready for queries and writes")).await
}

/// Answer InfluxDB's readiness check
#[utoipa::path(
    get, path = "/ready", operation_id = "influx_ready", tag = "influxdb",
    responses(
        (status = 200, description = "Writes can be stored", body = Object),
        (status = 503, description = "They cannot", body = Object),
    ),
)]
pub async fn ready(State((engine, started)): State<(Arc<dyn Engine>, Instant)>) -> Response {
    let up = started.elapsed();
    let started = time::rfc3339(time::now() - time::nanos(up));
    let up = format!("{:.3}s", up.as_secs_f64());
    if_ready(&*engine, json!({ "status": "ready", "started": started, "up": up })).await
}

/// A broker that is away does not count, since these clients write over HTTP.
async fn if_ready(engine: &dyn Engine, answer: Value) -> Response {
    if engine.ready().await.is_ok() {
        return (HEADERS, Json(answer)).into_response();
    }
    let failure = health_check("fail", "writes cannot be stored; /readyz says why");
    (StatusCode::SERVICE_UNAVAILABLE, HEADERS, Json(failure)).into_response()
}

fn health_check(status: &str, message: &str) -> Value {
    json!({ "name": "influxdb", "message": message, "status": status, "checks": [], "version": VERSION })
}
