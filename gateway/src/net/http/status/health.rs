//! Probes for a supervisor or a load balancer.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use saltline_engine::Engine;

use crate::net::broker::BrokerHealth;
use crate::net::http::middleware::auth::Caller;
use crate::net::http::middleware::limits::OpenRequests;
use crate::net::http::request::params::{Params, query_params};
use crate::net::http::response::problem::Problem;

query_params! {
    struct OpenRequest {
        /// Also asks whether the request with this `Saltline-Request-Id` header is still open.
        #[param(example = 7)]
        request: Option<u64> = parsed(str::parse),
    }
}

/// Tell that the process runs
#[utoipa::path(
    get, path = "/healthz", operation_id = "alive", tag = "gateway",
    params(OpenRequest),
    responses(
        (status = 200, description = "It does", body = String, content_type = "text/plain"),
        (status = 404, description = "It does, but has no such request"),
    ),
)]
pub async fn alive(
    State(open): State<OpenRequests>,
    mut params: Params,
) -> Result<&'static str, Problem> {
    if params.take::<OpenRequest>()?.request.is_some_and(|id| !open.has(id)) {
        return Err(Problem::new(StatusCode::NOT_FOUND, "no request with this id is open"));
    }
    Ok("ok\n")
}

/// Tell whether writes can be stored
#[utoipa::path(
    get, path = "/readyz", operation_id = "ready", tag = "gateway",
    responses(
        (status = 200, description = "They can", body = String, content_type = "text/plain"),
        (status = 503, description = "They cannot, and why"),
    ),
)]
pub async fn ready(
    State((engine, brokers)): State<(Arc<dyn Engine>, Arc<BrokerHealth>)>,
    caller: Option<Caller>,
) -> Result<&'static str, Problem> {
    let problem = match (engine.ready().await, brokers.fault()) {
        (Err(error), _) => error.into(),
        (_, Some(fault)) => Problem::unavailable(fault),
        _ => return Ok("ready\n"),
    };
    // The cause names hosts and files.
    if caller.is_some_and(|caller| caller.rights.reads_all()) {
        return Err(problem);
    }
    Err(Problem::unavailable("the gateway is not ready; ask with a read token to see why"))
}
