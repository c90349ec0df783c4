//! Following a device, as server-sent events.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::OptionFuture;
use futures_util::{StreamExt, stream};
use saltline_engine::Error;

use super::formats::{close, write_json_text, write_json_time};
use super::openapi::param;
use super::params::{DeviceId, Params};
use super::turns::query_slot;
use super::{Problem, Shared};
use crate::limits::LIVE_READERS_MAX;
use crate::live::{Event, Follower};
use crate::time::Unit;

/// Well below the idle timeouts of proxies.
const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(10);

/// Follow a device
///
/// Each stored point is an unnamed event. `last` or `from` sends that past first, and `ready` ends it.
/// `gap` tells a slow reader how many points it `missed`, `from` and `to`. `failure` has a `detail`.
#[utoipa::path(
    get, path = "/api/v1/devices/{device}/live", operation_id = "follow", tag = "points",
    params(param::DevicePath, param::Start, param::Metrics, param::Epoch, param::Wait),
    responses(
        (status = 200, description = "Server-sent events", body = String, content_type = "text/event-stream"),
        (status = 404, description = "There is no such device"),
        (status = 503, description = "Storage is away, or there are too many readers"),
    ),
)]
pub async fn follow(
    gateway: Shared,
    DeviceId(device): DeviceId,
    mut params: Params,
) -> Result<Response, Problem> {
    let from = params.start(gateway.settings.timezone.as_ref())?;
    let metrics = params.all("metric").into_iter().map(Arc::from).collect();
    let (epoch, wait) = (params.choice("epoch")?, params.flag("wait")?);
    params.finish()?;

    if !wait && gateway.engine.device(&device).await?.is_none() {
        return Err(Problem::unknown_device(&device));
    }
    // Reading the past is a query like any other.
    let slot = OptionFuture::from(from.map(|_| query_slot(&gateway.capacity))).await.transpose()?;
    let subscription =
        gateway.live.subscribe(device.into(), &gateway.capacity.backlogs).ok_or_else(|| {
            let detail =
                format!("the gateway has {LIVE_READERS_MAX} live readers, which is its limit");
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
        })?;
    let follower = Follower::start(gateway.engine.clone(), subscription, metrics, from).await?;

    let events = stream::unfold(Some((follower, slot)), move |state| async move {
        let ((mut follower, mut slot), mut out) = (state?, Vec::new());
        while out.is_empty() {
            match follower.next().await {
                Ok(event) => {
                    slot.take_if(|_| matches!(event, Event::Ready));
                    write_event(&event, epoch, &mut out);
                }
                Err(error) => return Some((failure(&error), None)),
            }
        }
        Some((out, Some((follower, slot))))
    });
    // The timeout drops only the wait for the next event: `unfold` keeps the work that is under way.
    let kept_alive = stream::unfold(events.boxed(), |mut events| async {
        let next = tokio::time::timeout(KEEP_ALIVE_EVERY, events.next()).await;
        let text = next.unwrap_or_else(|_| Some(b": keep-alive\n\n".into()))?;
        Some((Ok::<_, Error>(Bytes::from(text)), events))
    });
    let body = Body::from_stream(kept_alive.take_until(gateway.stopping.clone().cancelled_owned()));
    let headers = [
        (header::CONTENT_TYPE.as_str(), "text/event-stream"),
        (header::CACHE_CONTROL.as_str(), "no-cache"),
        // Or nginx holds events back until its buffer is full.
        ("x-accel-buffering", "no"),
    ];
    Ok((headers, body).into_response())
}

fn write_event(event: &Event, epoch: Option<Unit>, out: &mut Vec<u8>) {
    match event {
        Event::Points(points) => {
            for point in points {
                out.extend_from_slice(b"data: {\"ts\":");
                write_json_time(point.time, epoch, out);
                out.extend_from_slice(b",\"metrics\":{");
                for (name, value) in &point.metrics {
                    write_json_text(name, out);
                    out.push(b':');
                    value.write_json(out);
                    out.push(b',');
                }
                close(b"}}\n\n", out);
            }
        }
        Event::Ready => out.extend_from_slice(b"event: ready\ndata: {}\n\n"),
        Event::Gap(gap) => {
            out.extend(format!("event: gap\ndata: {{\"missed\":{},\"from\":", gap.missed).bytes());
            write_json_time(gap.from, epoch, out);
            out.extend_from_slice(b",\"to\":");
            write_json_time(gap.to, epoch, out);
            out.extend_from_slice(b"}\n\n");
        }
    }
}

fn failure(error: &Error) -> Vec<u8> {
    tracing::warn!(%error, "a live stream failed");
    format!("event: failure\ndata: {}\n\n", serde_json::json!({ "detail": error.to_string() }))
        .into()
}
