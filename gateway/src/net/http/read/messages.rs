//! A device's messages as they came.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::limits::PAGE_MAX;
use crate::base::time;
use crate::net::http::middleware::auth::Caller;
use crate::net::http::request::params::{DeviceId, Params, query_params};
use crate::net::http::response::json::payload_text;
use crate::net::http::response::problem::Problem;
use crate::store::raw::{Message, RawLog};

const DEFAULT_PAGE: usize = 100;

query_params! {
    struct MessageQuery {
        /// The most entries in a page.
        #[param(minimum = 1, maximum = 10_000, example = 1)]
        limit: Option<usize> = count(PAGE_MAX),
        /// The `next` of the page before.
        #[param(value_type = String)]
        cursor: Option<i64> = parsed(str::parse),
    }
}

#[derive(Serialize, ToSchema)]
pub struct MessagePage {
    /// Newest first.
    messages: Vec<MessageView>,
    next: Option<String>,
    /// How long messages are kept. Null if the store has never kept any.
    keep: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct MessageView {
    at: String,
    /// The MQTT topic, or the HTTP method and path.
    topic: String,
    payload: String,
    /// `utf8` or `base64`.
    payload_encoding: &'static str,
    /// How many values were made of it.
    values: usize,
}

/// List a device's original messages
///
/// There are some only with the setting `keep_raw`. A token with a prefix gets those that are about its devices alone.
#[utoipa::path(
    get, path = "/api/v1/devices/{device}/messages", operation_id = "list_messages", tag = "devices",
    params(DeviceId, MessageQuery),
    responses((status = 200, description = "Newest first, 100 a page by default", body = MessagePage)),
)]
pub async fn list(
    State(log): State<Arc<RawLog>>,
    caller: Caller,
    DeviceId(device): DeviceId,
    mut params: Params,
) -> Result<Json<MessagePage>, Problem> {
    let MessageQuery { limit, cursor } = params.take()?;
    params.finish()?;
    saltline_sdk::check_device_id(&device)
        .map_err(|error| Problem::bad_request(format!("the device id {error}")))?;
    let (end, limit) = (cursor.unwrap_or(i64::MAX), limit.unwrap_or(DEFAULT_PAGE));
    let (messages, next) = log.page(&device, &caller.rights, end, limit).await?;
    let view = |Message { at, topic, payload, made, .. }| {
        let (payload, payload_encoding) = payload_text(payload);
        let values = made.iter().map(|made| made.values.len()).sum();
        MessageView { at: time::rfc3339(at), topic, payload, payload_encoding, values }
    };
    Ok(Json(MessagePage {
        messages: messages.into_iter().map(view).collect(),
        next: next.map(|next| next.to_string()),
        keep: log.keep().await?.map(|keep| keep.to_string()),
    }))
}
