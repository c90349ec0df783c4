//! An SDK batch over HTTP, which is how `saltline import` sends many devices' points at once.

use axum::body::Body;
use saltline_sdk::wire;

use super::body::read_body;
use super::guard::Caller;
use super::params::Params;
use super::{Problem, Shared};
use crate::ingest::{Intake, Sender};
use crate::metrics::Source;

/// Answers with the batch's receipt, once it is stored.
#[utoipa::path(
    post, path = "/api/v1/batch", operation_id = "write_batch", tag = "points",
    request_body(content_type = "application/octet-stream", description = "A batch in the SDK's wire format"),
    responses(
        (status = 200, description = "The receipt, which lists the points that were refused",
            content_type = "application/octet-stream"),
        (status = 413, description = "The body is too large"),
    ),
)]
pub async fn write(
    gateway: Shared,
    caller: Caller,
    params: Params,
    body: Body,
) -> Result<Vec<u8>, Problem> {
    params.finish()?;
    let payload = read_body(&gateway.capacity, body, gateway.settings.max_message_bytes()).await?;
    let turn = gateway.capacity.turn(payload.len()).await;
    let sender = Sender { name: "http".into(), source: Source::Http, pass: caller.0 };
    let mut intake = Intake::new(&gateway, &sender);
    // Under a batch's own topic, a reject is replayed like any other batch.
    let outcome = intake.publish(&wire::batch_topic("http"), &payload);
    drop((payload, turn));
    intake.store().await?;
    Ok(outcome.receipt.map(|(_, receipt)| receipt).unwrap_or_default())
}
