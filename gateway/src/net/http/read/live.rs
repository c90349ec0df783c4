//! Following a device, as server-sent events.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use saltline_engine::{Partial, Scan};
use tokio_util::sync::CancellationToken;

use crate::base::time::Unit;
use crate::net::http::request::common::{End, Epoch, Metrics, Partiality, Start, TimeRange};
use crate::net::http::request::params::{DeviceId, Params, query_params};
use crate::net::http::response::formats::{close, write_json_text, write_json_time};
use crate::net::http::response::gaps;
use crate::net::http::response::problem::Problem;
use crate::query::follow::Event;
use crate::query::{Queries, QueryError};

/// Well below the idle timeouts of proxies, and the silence that the console takes for a stall.
const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(5);

query_params! {
    struct Wait {
        /// Accepts a device that has no point yet.
        wait: bool = flag(),
    }
}

/// Follow a device
///
/// Each stored point is an unnamed event. `last` or `from` sends that past first, and `ready` ends it.
/// `gap` tells a slow reader how many points it `missed`, `from` and `to`. `deleted` says that points
/// which were sent before may be gone. `failure` has a `detail`.
#[utoipa::path(
    get, path = "/api/v1/devices/{device}/live", operation_id = "follow", tag = "points",
    params(DeviceId, Start, Metrics, Epoch, Wait, Partiality),
    responses(
        (status = 200, description = "Server-sent events", body = String, content_type = "text/event-stream"),
        (status = 503, description = "Storage is away, or there are too many readers"),
    ),
)]
pub async fn follow(
    State((queries, stopping)): State<(Arc<Queries>, CancellationToken)>,
    DeviceId(device): DeviceId,
    mut params: Params,
) -> Result<Response, Problem> {
    if params.take::<End>()?.to.is_some() {
        return Err(Problem::bad_request("a live stream has no end, so it takes no to"));
    }
    let range = TimeRange::take(&mut params, queries.timezone.as_ref())?;
    let (Metrics { metric }, Epoch { epoch }, Wait { wait }) =
        (params.take()?, params.take()?, params.take()?);
    let partial = Partiality::take(&mut params)?;
    params.finish()?;

    if !wait {
        queries.require_device(&device).await?;
    }
    let from = if range.is_given { range.times.start } else { i64::MAX };
    let metrics = metric.into_iter().map(Arc::from).collect();
    let past = Scan { metrics, partial: partial.clone(), ..Scan::new(device, from..i64::MAX) };
    let follower = queries.follow(past).await?;
    let mark = gaps::header(partial.as_ref());
    let events = stream::unfold(Some((follower, partial)), move |state| async move {
        let ((mut follower, partial), mut out) = (state?, Vec::new());
        while out.is_empty() {
            match follower.next().await {
                Ok(event) => write_event(&event, partial.as_ref(), epoch, &mut out),
                Err(error) => return Some((failure(&error), None)),
            }
        }
        Some((out, Some((follower, partial))))
    });
    // The timeout drops only the wait for the next event: `unfold` keeps the work that is under way.
    let kept_alive = stream::unfold(events.boxed(), |mut events| async {
        let next = tokio::time::timeout(KEEP_ALIVE_EVERY, events.next()).await;
        let text = next.unwrap_or_else(|_| Some(b": keep-alive\n\n".into()))?;
        Some((Ok::<_, QueryError>(Bytes::from(text)), events))
    });
    let body = Body::from_stream(kept_alive.take_until(stopping.cancelled_owned()));
    let headers = [
        (header::CONTENT_TYPE.as_str(), "text/event-stream"),
        (header::CACHE_CONTROL.as_str(), "no-cache"),
        // Or nginx holds events back until its buffer is full.
        ("x-accel-buffering", "no"),
    ];
    Ok((headers, mark, body).into_response())
}

fn write_event(event: &Event, partial: Option<&Partial>, epoch: Option<Unit>, out: &mut Vec<u8>) {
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
        Event::Ready => {
            let lacking = gaps::views(partial, epoch).map(|gaps| ("partial", gaps));
            out.extend_from_slice(b"event: ready\ndata: ");
            // It has only text and numbers, so it cannot fail.
            let _ = serde_json::to_writer(&mut *out, &BTreeMap::from_iter(lacking));
            out.extend_from_slice(b"\n\n");
        }
        Event::Deleted => out.extend_from_slice(b"event: deleted\ndata: {}\n\n"),
        Event::Gap(gap) => {
            out.extend(format!("event: gap\ndata: {{\"missed\":{},\"from\":", gap.missed).bytes());
            write_json_time(gap.from, epoch, out);
            out.extend_from_slice(b",\"to\":");
            write_json_time(gap.to, epoch, out);
            out.extend_from_slice(b"}\n\n");
        }
    }
}

fn failure(error: &QueryError) -> Vec<u8> {
    tracing::warn!(%error, "a live stream failed");
    format!("event: failure\ndata: {}\n\n", serde_json::json!({ "detail": error.to_string() }))
        .into()
}
