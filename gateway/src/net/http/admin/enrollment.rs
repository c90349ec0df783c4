//! Giving many devices their tags and tokens at once.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use saltline_sdk::check_device_id;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::base::limits::ENROLLED_DEVICES_MAX;
use crate::net::http::middleware::auth::Caller;
use crate::net::http::request::body::read_body;
use crate::net::http::request::params::{Params, query_params};
use crate::net::http::response::problem::Problem;
use crate::net::http::write::{Writes, tags};
use crate::store::access::{Access, Kind, Rights};

/// They share their syncs.
const DEVICES_IN_FLIGHT: usize = 64;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDevice {
    device: String,
    /// It keeps its other tags.
    #[schema(value_type = Option<Object>)]
    tags: Option<Box<RawValue>>,
}

#[derive(Serialize, ToSchema)]
pub struct Enrolled {
    /// In the order of the request.
    devices: Vec<EnrolledDevice>,
}

#[derive(Serialize, ToSchema)]
struct EnrolledDevice {
    device: String,
    /// Null if it got none, as when it has one already.
    token: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum WhichTokens {
    /// For each device that has none
    #[default]
    Missing,
    /// For every device. Earlier tokens stay good
    All,
    /// Only set tags
    None,
}

query_params! {
    struct EnrollQuery {
        /// Which devices get a token: by default those that have none.
        #[param(inline)]
        tokens: Option<WhichTokens> = choice(),
    }
}

/// Give devices their tags and tokens
///
/// Up to 1,000 in a request. No token is made until all tags are stored.
#[utoipa::path(
    post, path = "/api/v1/enrollments", operation_id = "enroll", tag = "tokens",
    params(EnrollQuery, tags::TagQuery),
    request_body(content = Vec<NewDevice>, example = json!([{ "device": "boiler-1", "tags": { "site": "north" } }])),
    responses(
        (status = 200, description = "The new tokens, which are never shown again", body = Enrolled),
        (status = 409, description = "The tags would shorten the retention of stored points"),
    ),
)]
pub async fn enroll(
    State((access, writes)): State<(Arc<Access>, Arc<Writes>)>,
    caller: Caller,
    mut params: Params,
    body: Body,
) -> Result<Response, Problem> {
    let which = params.take::<EnrollQuery>()?.tokens.unwrap_or_default();
    let how = tags::retagging(&writes, &caller, params)?;
    let body = read_body(&writes.receiving, body, writes.max_message_bytes).await?;
    let devices: Vec<NewDevice> = serde_json::from_slice(&body).map_err(|error| {
        Problem::bad_request(format!("the body is no list of devices: {error}"))
    })?;
    if devices.len() > ENROLLED_DEVICES_MAX {
        return Err(Problem::bad_request(format!(
            "at most {ENROLLED_DEVICES_MAX} devices fit in a request"
        )));
    } else if let Some(id) = devices.iter().map(|new| &new.device).duplicates().next() {
        return Err(Problem::bad_request(format!("{id:?} is listed twice")));
    }
    let mut tagging = Vec::new();
    for NewDevice { device, tags } in &devices {
        check_device_id(device)
            .map_err(|error| Problem::bad_request(format!("the device id {device:?} {error}")))?;
        let changes = tags.as_ref().map(|tags| tags::parse(tags.get().as_bytes())).transpose()?;
        tagging.extend(changes.map(|changes| writes.ingest.change_tags(device, changes, how)));
    }
    stream::iter(tagging).buffer_unordered(DEVICES_IN_FLIGHT).try_collect::<()>().await?;

    let ids = devices.iter().map(|new| new.device.as_str()).collect_vec();
    let (tokens, provided) = (&access.tokens, access.tokens.devices_among(&ids).await?);
    let creating = ids.iter().map(|&id| {
        let is_due =
            which == WhichTokens::All || which == WhichTokens::Missing && !provided.contains(id);
        async move {
            let mut token = None;
            if is_due {
                token = Some(
                    tokens.create(Rights::new(Kind::Device, id), String::new(), None).await?.0,
                );
            }
            Ok::<_, Problem>(EnrolledDevice { device: id.into(), token })
        }
    });
    let devices =
        stream::iter(creating.collect_vec()).buffered(DEVICES_IN_FLIGHT).try_collect().await?;
    Ok(([(header::CACHE_CONTROL, "no-store")], Json(Enrolled { devices })).into_response())
}
