//! Probes for a supervisor or a load balancer.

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
pub async fn ready(gateway: Shared) -> Result<&'static str, Problem> {
    gateway.engine.ready().await?;
    if let Some(fault) = gateway.brokers.fault() {
        return Err(Problem::new(axum::http::StatusCode::SERVICE_UNAVAILABLE, fault));
    }
    Ok("ready\n")
}
