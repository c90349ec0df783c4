//! Reading and replaying the reject log.

use axum::Json;
use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use saltline_engine::Order;
use serde::Serialize;
use utoipa::ToSchema;

use super::openapi::param;
use super::params::Params;
use super::{Problem, Shared};
use crate::rejects::{self, Reject, Replayed};
use crate::time;

const DEFAULT_PAGE: usize = 100;

#[derive(Serialize, ToSchema)]
pub struct RejectPage {
    /// Newest first.
    rejects: Vec<RejectView>,
    next: Option<String>,
    /// How many were dropped to keep the log within its size.
    evicted: u64,
}

#[derive(Serialize, ToSchema)]
struct RejectView {
    id: String,
    at: String,
    sender: String,
    /// The id of the sender's token, if it had one.
    token_id: Option<String>,
    topic: String,
    device: Option<String>,
    code: String,
    reason: String,
    payload: String,
    /// `utf8` or `base64`.
    payload_encoding: &'static str,
}

impl From<Reject> for RejectView {
    fn from(reject: Reject) -> Self {
        let Reject { at, sender, token, topic, device, code, reason, payload, .. } = reject;
        let (payload, payload_encoding) = match String::from_utf8(payload) {
            Ok(text) => (text, "utf8"),
            Err(binary) => (BASE64_STANDARD.encode(binary.as_bytes()), "base64"),
        };
        Self {
            id: at.to_string(),
            at: time::rfc3339(at),
            sender,
            token_id: (!token.is_empty()).then_some(token),
            topic,
            device,
            code,
            reason,
            payload,
            payload_encoding,
        }
    }
}

/// List what could not be stored
#[utoipa::path(
    get, path = "/api/v1/rejects", operation_id = "list_rejects", tag = "rejects",
    params(param::RejectCode, param::Paging),
    responses((status = 200, description = "Newest first, 100 a page by default", body = RejectPage)),
)]
pub async fn list(gateway: Shared, mut params: Params) -> Result<Json<RejectPage>, Problem> {
    let (cursor, limit) = (params.parsed("cursor", str::parse)?, params.page_size(DEFAULT_PAGE)?);
    let code = params.text("code")?;
    params.finish()?;
    let page = match code {
        Some(code) => gateway.rejects.page_with_code(&code, cursor, limit).await?,
        None => gateway.rejects.page(Order::Descending, cursor, limit).await?,
    };
    Ok(Json(RejectPage {
        rejects: page.rejects.into_iter().map(RejectView::from).collect(),
        next: page.next.map(|next| next.to_string()),
        evicted: gateway.rejects.evicted().await?,
    }))
}

/// Try the rejects again
#[utoipa::path(
    post, path = "/api/v1/rejects/replay", operation_id = "replay_rejects", tag = "rejects",
    responses((status = 200, description = "What the replay did", body = Replayed)),
)]
pub async fn replay(gateway: Shared, params: Params) -> Result<Json<Replayed>, Problem> {
    params.finish()?;
    let replayed = gateway.stopping.run_until_cancelled(rejects::replay(&gateway)).await;
    let stopped = || {
        Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the gateway is stopping; replay again to do the rest",
        )
    };
    Ok(Json(replayed.ok_or_else(stopped)??))
}
