//! The list of devices, and one device's latest values.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use saltline_engine::Latest;
use serde::Serialize;
use utoipa::ToSchema;

use super::json::{Time, Value};
use super::openapi::{param, shapes};
use super::params::{DeviceId, Params};
use super::selection::check_ids;
use super::{Problem, Shared};
use crate::fleet::{Member, Walk, keep_metrics};
use crate::tags::Tags;
use crate::time::Unit;

pub const DEFAULT_PAGE: usize = 1000;

#[derive(Serialize, ToSchema)]
pub struct DevicePage {
    pub devices: Vec<Device>,
    /// The `cursor` of the following page.
    pub next: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Device {
    id: String,
    /// When its last point arrived.
    #[schema(value_type = shapes::Time)]
    last_seen: Time,
    #[schema(value_type = BTreeMap<String, String>)]
    tags: Tags,
    /// Only in a fleet's latest values.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, Reading>>)]
    metrics: Option<Readings>,
}

#[derive(Serialize, ToSchema)]
pub struct DeviceLatest {
    device: String,
    #[schema(value_type = BTreeMap<String, Reading>)]
    metrics: Readings,
}

type Readings = BTreeMap<String, Reading>;

#[derive(Serialize, ToSchema)]
pub struct Reading {
    #[schema(value_type = shapes::Time)]
    ts: Time,
    #[schema(value_type = shapes::Value)]
    value: Value,
}

impl Device {
    pub fn new(member: Member, latest: Option<Vec<Latest>>, epoch: Option<Unit>) -> Self {
        Self {
            id: member.id.to_string(),
            last_seen: Time(member.last_seen, epoch),
            tags: member.tags,
            metrics: latest.map(|latest| readings(latest, epoch)),
        }
    }
}

/// List devices
#[utoipa::path(
    get, path = "/api/v1/devices", operation_id = "list_devices", tag = "devices",
    params(param::Selection, param::Paging, param::Epoch),
    responses(
        (status = 200, description = "By id, 1,000 a page by default", body = DevicePage),
        (status = 404, description = "A `device` is unknown"),
    ),
)]
pub async fn list(gateway: Shared, mut params: Params) -> Result<Json<DevicePage>, Problem> {
    let (selection, cursor) = (params.selection()?, params.id_part("cursor")?);
    let (limit, epoch) = (params.page_size(DEFAULT_PAGE)?, params.choice("epoch")?);
    params.finish()?;
    check_ids(&*gateway.engine, &selection).await?;

    let walk = Walk::new(gateway.engine.clone(), selection, cursor.as_deref(), limit + 1);
    let (members, next) = walk.page(limit).await?;
    let devices = members.into_iter().map(|member| Device::new(member, None, epoch)).collect();
    Ok(Json(DevicePage { devices, next: next.map(|id| id.to_string()) }))
}

/// Read a device's latest values
#[utoipa::path(
    get, path = "/api/v1/devices/{device}/latest", operation_id = "read_latest", tag = "points",
    params(param::DevicePath, param::Metrics, param::Epoch),
    responses(
        (status = 200, description = "Each metric's newest value, by its time", body = DeviceLatest),
        (status = 404, description = "There is no such device"),
    ),
)]
pub async fn latest(
    gateway: Shared,
    DeviceId(device): DeviceId,
    mut params: Params,
) -> Result<Json<DeviceLatest>, Problem> {
    let (metrics, epoch) = (params.all("metric"), params.choice("epoch")?);
    params.finish()?;

    let latest = gateway.engine.latest(vec![Arc::from(device.as_str())]).await?.pop();
    let mut latest = latest
        .filter(|latest| !latest.is_empty())
        .ok_or_else(|| Problem::unknown_device(&device))?;
    keep_metrics(&mut latest, &metrics);
    Ok(Json(DeviceLatest { device, metrics: readings(latest, epoch) }))
}

fn readings(latest: Vec<Latest>, epoch: Option<Unit>) -> Readings {
    let reading = |Latest { metric, time, value }| {
        (String::from(&*metric), Reading { ts: Time(time, epoch), value: Value(value) })
    };
    latest.into_iter().map(reading).collect()
}
