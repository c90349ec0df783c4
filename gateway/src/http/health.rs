//! Probes for a supervisor or a load balancer.

use super::{Problem, Shared};

pub async fn alive() -> &'static str {
    "ok\n"
}

pub async fn ready(gateway: Shared) -> Result<&'static str, Problem> {
    gateway.engine.ready().await?;
    if let Some(fault) = gateway.brokers.fault() {
        return Err(Problem::new(axum::http::StatusCode::SERVICE_UNAVAILABLE, fault));
    }
    Ok("ready\n")
}
