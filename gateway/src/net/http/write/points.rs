//! Writing JSON points, and SDK batches, which is how `saltline import` sends many devices at once.

use axum::body::Body;
use axum::http::{StatusCode, Uri};
use saltline_sdk::wire;

use super::WriteState;
use crate::base::metrics::Source;
use crate::ingest::Sender;
use crate::net::http::middleware::auth::Caller;
use crate::net::http::openapi::shapes::NewPoints;
use crate::net::http::request::body::read_body;
use crate::net::http::request::common::{Backfill, History};
use crate::net::http::request::params::{DeviceId, Params};
use crate::net::http::response::problem::{Problem, RejectedPoint};

/// Store points
#[utoipa::path(
    post, path = "/api/v1/devices/{device}/points", operation_id = "write_points", tag = "points",
    params(DeviceId, Backfill, History),
    request_body(content = NewPoints, example = json!({ "temp": 71.5, "on": true })),
    responses(
        (status = 204, description = "Stored and synced"),
        (status = 400, description = "Points were rejected and the others stored, or a parameter is invalid"),
    ),
)]
pub async fn json(
    writes: WriteState,
    caller: Caller,
    DeviceId(device): DeviceId,
    mut params: Params,
    uri: Uri,
    body: Body,
) -> Result<StatusCode, Problem> {
    let (Backfill { backfill }, History { history }) = (params.take()?, params.take()?);
    params.finish()?;
    let payload = read_body(&writes.receiving, body, writes.max_message_bytes).await?;
    let permit = writes.ingest.decoding.permit(payload.len()).await;

    let sender =
        Sender { backfill, is_history: history, ..Sender::new("http", Source::Http, caller.0) };
    let mut write = writes.ingest.begin(&sender);
    let outcome = write.json(&format!("POST {}", uri.path()), &device, &payload).await;
    drop((payload, permit));
    write.store().await?;
    if outcome.failed == 0 {
        return Ok(StatusCode::NO_CONTENT);
    }
    let may_write = sender.principal.rights.may_write(&device);
    let status = if may_write { StatusCode::BAD_REQUEST } else { StatusCode::FORBIDDEN };
    let causes = outcome.failures.iter().map(RejectedPoint::of_json).collect();
    Err(Problem::new(status, outcome.summary()).of_write(outcome.admitted, outcome.failed, causes))
}

/// Answers with the batch's receipt, once it is stored.
#[utoipa::path(
    post, path = "/api/v1/batch", operation_id = "write_batch", tag = "points",
    params(History),
    request_body(content_type = "application/octet-stream", description = "A batch in the SDK's wire format"),
    responses(
        (status = 200, description = "The receipt, which lists the points that were refused",
            content_type = "application/octet-stream"),
    ),
)]
pub async fn batch(
    writes: WriteState,
    caller: Caller,
    mut params: Params,
    body: Body,
) -> Result<Vec<u8>, Problem> {
    let History { history: is_history } = params.take()?;
    params.finish()?;
    let payload = read_body(&writes.receiving, body, writes.max_message_bytes).await?;
    let permit = writes.ingest.decoding.permit(payload.len()).await;
    let sender = Sender { is_history, ..Sender::new("http", Source::Http, caller.0) };
    let mut write = writes.ingest.begin(&sender);
    // Under a batch's own topic, a reject is replayed like any other batch.
    let outcome = write.publish(&wire::batch_topic("http"), &payload).await;
    drop((payload, permit));
    write.store().await?;
    Ok(outcome.receipt.map(|(_, receipt)| receipt).unwrap_or_default())
}
