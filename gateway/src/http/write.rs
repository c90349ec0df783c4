//! Writing points.

use axum::body::Body;
use axum::http::{StatusCode, Uri};
use serde_json::json;

use super::body::read_body;
use super::guard::Caller;
use super::openapi::{param, shapes};
use super::params::{DeviceId, Params};
use super::{Problem, Shared};
use crate::ingest::{Failure, Intake, Sender};
use crate::metrics::Source;

/// Store points
#[utoipa::path(
    post, path = "/api/v1/devices/{device}/points", operation_id = "write_points", tag = "points",
    params(param::DevicePath, param::Backfill),
    request_body(content = shapes::NewPoints, example = json!({ "temp": 71.5, "on": true })),
    responses(
        (status = 204, description = "Stored and synced"),
        (status = 400, description = "Points were rejected and the others stored, or a parameter is invalid"),
        (status = 413, description = "The body is too large"),
    ),
)]
pub async fn points(
    gateway: Shared,
    caller: Caller,
    DeviceId(device): DeviceId,
    mut params: Params,
    uri: Uri,
    body: Body,
) -> Result<StatusCode, Problem> {
    let backfill = params.flag("backfill")?;
    params.finish()?;
    let payload = read_body(&gateway.capacity, body, gateway.settings.max_message_bytes()).await?;
    let turn = gateway.capacity.turn(payload.len()).await;

    let sender = Sender { name: "http".into(), source: Source::Http, pass: caller.0 };
    let mut intake = Intake::new(&gateway, &sender);
    let verdict = intake.json(&format!("POST {}", uri.path()), &device, &payload, backfill);
    drop((payload, turn));
    intake.store().await?;
    if verdict.failed == 0 {
        return Ok(StatusCode::NO_CONTENT);
    }
    let cause = |failure: &Failure| json!({ "index": failure.index, "code": failure.cause.code.as_str(), "reason": failure.cause.reason });
    let may_write = sender.pass.rights.may_write(&device);
    let status = if may_write { StatusCode::BAD_REQUEST } else { StatusCode::FORBIDDEN };
    Err(Problem::new(status, verdict.summary())
        .with("stored", verdict.admitted)
        .with("rejected", verdict.failed)
        .with("causes", verdict.failures.iter().map(cause).collect::<Vec<_>>()))
}
