//! Probes for a supervisor or a load balancer.

use axum::http::StatusCode;

use super::guard::Caller;
use super::{Problem, Shared};

/// Tell that the process runs
#[utoipa::path(
    get, path = "/healthz", operation_id = "alive", tag = "gateway",
    responses((status = 200, description = "It does", body = String, content_type = "text/plain")),
)]
pub async fn alive() -> &'static str {
    "ok\n"
}

/// Tell whether writes can be stored
#[utoipa::path(
    get, path = "/readyz", operation_id = "ready", tag = "gateway",
    responses(
        (status = 200, description = "They can", body = String, content_type = "text/plain"),
        (status = 503, description = "They cannot, and why"),
    ),
)]
pub async fn ready(gateway: Shared, caller: Option<Caller>) -> Result<&'static str, Problem> {
    let unavailable = |detail: &str| Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail);
    let problem = match (gateway.engine.ready().await, gateway.brokers.fault()) {
        (Err(error), _) => error.into(),
        (_, Some(fault)) => unavailable(&fault),
        _ => return Ok("ready\n"),
    };
    // The cause names hosts and files.
    if caller.is_some_and(|caller| caller.rights.reads_all()) {
        return Err(problem);
    }
    Err(unavailable("the gateway is not ready; ask with a read token to see why"))
}
