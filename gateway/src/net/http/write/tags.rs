//! Changing a device's tags.

use std::collections::BTreeMap;

use axum::body::Body;
use axum::http::StatusCode;
use saltline_sdk::check_device_id;
use serde_json::value::RawValue;

use super::WriteState;
use crate::base::limits::{TAGS_BODY_BYTES_MAX, TAGS_MAX};
use crate::base::{tag, time};
use crate::ingest::Retagging;
use crate::net::http::Writes;
use crate::net::http::middleware::auth::Caller;
use crate::net::http::request::body::read_body;
use crate::net::http::request::common::bound;
use crate::net::http::request::params::{DeviceId, Params, invalid, query_params};
use crate::net::http::response::problem::Problem;
use crate::store::retention::Keep;

query_params! {
    pub struct TagQuery {
        /// For an admin: from when the values hold, in place of any later ones. 0 is always. By default a
        /// tag's first value holds always, and a change from now.
        #[param(example = "2025-03-01T00:00:00Z")]
        from: Option<String> = text(),
        /// For an admin: agrees to this shorter retention, if the tags bring it.
        #[param(value_type = String, example = "30d")]
        confirm_retention: Option<Keep> = parsed(str::parse),
    }
}

/// Takes [`TagQuery`], and no other parameter.
pub fn retagging(
    writes: &Writes,
    caller: &Caller,
    mut params: Params,
) -> Result<Retagging, Problem> {
    let TagQuery { from, confirm_retention: confirmed } = params.take()?;
    params.finish()?;
    let from = bound("from", from, writes.ingest.decoder().timezone.as_ref())?;
    if !caller.rights.is_admin() && (from.is_some() || confirmed.is_some()) {
        return Err(Problem::forbidden(&caller.rights));
    } else if from > Some(time::now()) {
        return Err(invalid("from", "a tag cannot be set for the future"));
    }
    Ok(Retagging { replaces: false, from, confirmed })
}

/// Replace a device's tags
#[utoipa::path(
    put, path = "/api/v1/devices/{device}/tags", operation_id = "replace_tags", tag = "devices",
    params(DeviceId, TagQuery),
    request_body(content = BTreeMap<String, serde_json::Value>,
        description = "A number or a boolean is stored as its text, and null removes a tag",
        example = json!({ "site": "north" })),
    responses(
        (status = 204, description = "Stored and synced"),
        (status = 400, description = "The id or a tag is invalid"),
        (status = 409, description = "The tags would shorten the retention of stored points"),
    ),
)]
pub async fn replace(
    writes: WriteState,
    DeviceId(device): DeviceId,
    caller: Caller,
    params: Params,
    body: Body,
) -> Result<StatusCode, Problem> {
    change(
        &writes,
        &device,
        body,
        Retagging { replaces: true, ..retagging(&writes, &caller, params)? },
    )
    .await
}

/// Change some of a device's tags
#[utoipa::path(
    patch, path = "/api/v1/devices/{device}/tags", operation_id = "change_tags", tag = "devices",
    params(DeviceId, TagQuery),
    request_body(content = BTreeMap<String, serde_json::Value>,
        description = "A number or a boolean is stored as its text, and null removes a tag",
        example = json!({ "site": "north" })),
    responses(
        (status = 204, description = "Stored and synced"),
        (status = 400, description = "The id or a tag is invalid"),
        (status = 409, description = "The tags would shorten the retention of stored points"),
    ),
)]
pub async fn merge(
    writes: WriteState,
    DeviceId(device): DeviceId,
    caller: Caller,
    params: Params,
    body: Body,
) -> Result<StatusCode, Problem> {
    change(&writes, &device, body, retagging(&writes, &caller, params)?).await
}

async fn change(
    writes: &Writes,
    device: &str,
    body: Body,
    how: Retagging,
) -> Result<StatusCode, Problem> {
    check_device_id(device)
        .map_err(|error| Problem::bad_request(format!("the device id {error}")))?;
    let changes = parse(&read_body(&writes.receiving, body, TAGS_BODY_BYTES_MAX).await?)?;
    writes.ingest.change_tags(device, changes, how).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub fn parse(body: &[u8]) -> Result<BTreeMap<String, Option<String>>, Problem> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_slice(body).map_err(|error| {
        Problem::bad_request(format!(r#"expected an object such as {{"site":"north"}}: {error}"#))
    })?;
    if members.len() > TAGS_MAX {
        return Err(Problem::bad_request(format!(
            "{} tags are over the limit of {TAGS_MAX}",
            members.len()
        )));
    }
    let change = |(key, value): (String, &RawValue)| {
        let value = match value.get() {
            "null" => None,
            text if text.starts_with('"') => serde_json::from_str(text)
                .map_err(|error| invalid(&format!("the tag {key:?}"), error))?,
            nested if nested.starts_with(['[', '{']) => {
                return Err(Problem::bad_request(format!(
                    "the value of the tag {key:?} is not text"
                )));
            }
            // As it was typed, so that firmware 1.10 does not become 1.1.
            literal => Some(literal.to_owned()),
        };
        tag::check(&key, value.as_deref()).map_err(Problem::bad_request)?;
        Ok((key, value))
    };
    members.into_iter().map(change).collect()
}
