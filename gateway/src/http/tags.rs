//! Reading and changing a device's tags.

use std::collections::BTreeMap;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use saltline_sdk::check_device_id;
use serde_json::value::RawValue;

use super::body::read_body;
use super::openapi::{param, shapes};
use super::params::{DeviceId, Params};
use super::{Problem, Shared};
use crate::limits::{TAGS_BODY_BYTES_MAX, TAGS_MAX};
use crate::tags::{self, Tags};

/// Read a device's tags
#[utoipa::path(
    get, path = "/api/v1/devices/{device}/tags", operation_id = "read_tags", tag = "devices",
    params(param::DevicePath),
    responses(
        (status = 200, description = "Its tags", body = BTreeMap<String, String>),
        (status = 404, description = "There is no such device"),
    ),
)]
pub async fn read(
    gateway: Shared,
    DeviceId(device): DeviceId,
    params: Params,
) -> Result<Json<Tags>, Problem> {
    params.finish()?;
    check_device_id(&device).map_err(|_| Problem::unknown_device(&device))?;
    let tags = tags::of(&*gateway.engine, &device).await?;
    if tags.is_empty() && gateway.engine.device(&device).await?.is_none() {
        return Err(Problem::unknown_device(&device));
    }
    Ok(Json(tags))
}

/// Replace a device's tags
#[utoipa::path(
    put, path = "/api/v1/devices/{device}/tags", operation_id = "replace_tags", tag = "devices",
    params(param::DevicePath),
    request_body(content = shapes::TagChanges, example = json!({ "site": "north" })),
    responses(
        (status = 204, description = "Stored and synced"),
        (status = 400, description = "The id or a tag is invalid"),
        (status = 413, description = "The body is too large"),
    ),
)]
pub async fn replace(
    gateway: Shared,
    DeviceId(device): DeviceId,
    params: Params,
    body: Body,
) -> Result<StatusCode, Problem> {
    params.finish()?;
    change(gateway, &device, body, true).await
}

/// Change some of a device's tags
#[utoipa::path(
    patch, path = "/api/v1/devices/{device}/tags", operation_id = "change_tags", tag = "devices",
    params(param::DevicePath),
    request_body(content = shapes::TagChanges, example = json!({ "site": "north" })),
    responses(
        (status = 204, description = "Stored and synced"),
        (status = 400, description = "The id or a tag is invalid"),
        (status = 413, description = "The body is too large"),
    ),
)]
pub async fn merge(
    gateway: Shared,
    DeviceId(device): DeviceId,
    params: Params,
    body: Body,
) -> Result<StatusCode, Problem> {
    params.finish()?;
    change(gateway, &device, body, false).await
}

async fn change(
    gateway: Shared,
    device: &str,
    body: Body,
    replace: bool,
) -> Result<StatusCode, Problem> {
    check_device_id(device)
        .map_err(|error| Problem::bad_request(format!("the device id {error}")))?;
    let changes = parse(&read_body(&gateway.capacity, body, TAGS_BODY_BYTES_MAX).await?)
        .map_err(Problem::bad_request)?;
    tags::change(&*gateway.engine, &gateway.tags, device, changes, replace).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn parse(body: &[u8]) -> Result<BTreeMap<String, Option<String>>, String> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_slice(body)
        .map_err(|error| format!(r#"expected an object such as {{"site":"north"}}: {error}"#))?;
    if members.len() > TAGS_MAX {
        return Err(format!("{} tags are over the limit of {TAGS_MAX}", members.len()));
    }
    let change = |(key, value): (String, &RawValue)| {
        let value = match value.get() {
            "null" => None,
            text if text.starts_with('"') => {
                serde_json::from_str(text).map_err(|error| format!("the tag {key:?}: {error}"))?
            }
            nested if nested.starts_with(['[', '{']) => {
                return Err(format!("the value of the tag {key:?} is not text"));
            }
            // As it was typed, so that firmware 1.10 does not become 1.1.
            literal => Some(literal.to_owned()),
        };
        tags::check(&key, value.as_deref())?;
        Ok((key, value))
    };
    members.into_iter().map(change).collect()
}
