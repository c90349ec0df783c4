//! The list of devices, and one device's latest values.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use saltline_engine::Latest;

use super::formats::{close, write_json_text, write_json_time};
use super::params::{DeviceId, Params};
use super::{Problem, Shared};
use crate::time::Unit;

const DEFAULT_PAGE: usize = 1000;

pub async fn list(gateway: Shared, mut params: Params) -> Result<Response, Problem> {
    let (prefix, cursor) = (params.text("prefix")?.unwrap_or_default(), params.text("cursor")?);
    let (limit, epoch) = (params.page_size(DEFAULT_PAGE)?, params.choice("epoch")?);
    params.finish()?;

    let devices = gateway.engine.devices(&prefix, cursor.as_deref(), limit + 1).await?;
    let mut out = b"{\"devices\":[".to_vec();
    for device in devices.iter().take(limit) {
        out.extend_from_slice(b"{\"id\":");
        write_json_text(&device.id, &mut out);
        out.extend_from_slice(b",\"last_seen\":");
        write_json_time(device.last_seen, epoch, &mut out);
        out.extend_from_slice(b",\"tags\":{}},");
    }
    close(b"],\"next\":", &mut out);
    if devices.len() > limit {
        write_json_text(&devices[limit - 1].id, &mut out)
    } else {
        out.extend(b"null")
    }
    Ok(finish_object(out))
}

pub async fn latest(
    gateway: Shared,
    DeviceId(device): DeviceId,
    mut params: Params,
) -> Result<Response, Problem> {
    let (metrics, epoch) = (params.all("metric"), params.choice("epoch")?);
    params.finish()?;

    let latest = gateway
        .engine
        .latest(vec![device.as_str().into()])
        .await?
        .pop()
        .filter(|latest| !latest.is_empty());
    let mut latest = latest.ok_or_else(|| Problem::unknown_device(&device))?;
    latest
        .retain(|latest| metrics.is_empty() || metrics.iter().any(|name| *name == *latest.metric));
    let mut out = b"{\"device\":".to_vec();
    write_json_text(&device, &mut out);
    out.extend_from_slice(b",\"metrics\":");
    write_latest(&latest, epoch, &mut out);
    Ok(finish_object(out))
}

fn write_latest(latest: &[Latest], epoch: Option<Unit>, out: &mut Vec<u8>) {
    out.push(b'{');
    for Latest { metric, time, value } in latest {
        write_json_text(metric, out);
        out.extend_from_slice(b":{\"ts\":");
        write_json_time(*time, epoch, out);
        out.extend_from_slice(b",\"value\":");
        value.write_json(out);
        out.extend_from_slice(b"},");
    }
    close(b"}", out);
}

fn finish_object(mut json: Vec<u8>) -> Response {
    json.extend_from_slice(b"}\n");
    ([(header::CONTENT_TYPE, "application/json")], json).into_response()
}
