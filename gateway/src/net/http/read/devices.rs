//! Devices, their latest values and their tags.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::future::OptionFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_engine::Latest;
use serde::Serialize;
use utoipa::ToSchema;

use super::ReadState;
use crate::base::tag::Tags;
use crate::base::time::Unit;
use crate::net::http::middleware::auth::Caller;
use crate::net::http::middleware::limits::kept_until_sent;
use crate::net::http::request::common::{
    DEFAULT_PAGE, Devices, Epoch, Metrics, Paging, Partiality,
};
use crate::net::http::request::params::{DeviceId, Params, query_params};
use crate::net::http::response::gaps::{self, GapView};
use crate::net::http::response::json::{MetricValue, Time};
use crate::net::http::response::problem::Problem;
use crate::net::http::response::unknown::{self, UnknownView};
use crate::query::{
    Condition, LatestPage, LatestQuery, Member, Parts, Queries, QueryError, Selection, Values,
};

#[derive(Default, Serialize, ToSchema)]
pub struct DevicePage {
    pub devices: Vec<Device>,
    /// The `cursor` of the following page.
    pub next: Option<String>,
    /// Only with `total=true`: how many devices are selected, on all pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<usize>,
    /// Only with `total=true`: how many of them come before this page.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<usize>,
    /// Only in a partial answer: what it may lack.
    #[serde(skip_serializing_if = "Option::is_none")]
    partial: Option<Vec<GapView>>,
    /// The metrics that were asked for and that no selected device has, if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    unknown_metrics: Option<Vec<UnknownView>>,
}

#[derive(Serialize, ToSchema)]
pub struct Device {
    id: String,
    /// When its last point arrived. With `silent`, null if it has only tags or a token.
    last_seen: Option<Time>,
    #[schema(value_type = BTreeMap<String, String>)]
    tags: Tags,
    /// Only in a fleet's latest values.
    #[serde(skip_serializing_if = "Option::is_none")]
    metrics: Option<BTreeMap<String, Reading>>,
}

#[derive(Serialize, ToSchema)]
pub struct DeviceLatest {
    device: String,
    metrics: BTreeMap<String, Reading>,
    /// Only in a partial answer: what it may lack.
    #[serde(skip_serializing_if = "Option::is_none")]
    partial: Option<Vec<GapView>>,
    /// The metrics that were asked for and that no selected device has, if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    unknown_metrics: Option<Vec<UnknownView>>,
}

#[derive(Serialize, ToSchema)]
pub struct Reading {
    ts: Time,
    value: MetricValue,
}

impl Device {
    pub fn new(member: Member, latest: Option<Vec<Latest>>, epoch: Option<Unit>) -> Self {
        Self {
            id: member.id.to_string(),
            last_seen: member.last_seen.map(|time| Time(time, epoch)),
            tags: member.tags,
            metrics: latest.map(|latest| readings(latest, epoch)),
        }
    }
}

query_params! {
    struct Total {
        /// Also counts the selected devices, which reads them all.
        total: bool = flag(),
    }
}

/// List devices
#[utoipa::path(
    get, path = "/api/v1/devices", operation_id = "list_devices", tag = "devices",
    params(Devices, Paging, Total, Epoch, Partiality),
    responses(
        (status = 200, description = "By id, 1,000 a page by default", body = DevicePage),
        (status = 404, description = "A `device` is unknown"),
    ),
)]
pub async fn list(
    queries: ReadState,
    caller: Caller,
    mut params: Params,
) -> Result<Response, Problem> {
    let selection = params.take::<Devices>()?.within(&caller.rights)?;
    let selection =
        Selection { includes_unseen: selection.last_seen_before.is_some(), ..selection };
    let (Paging { limit, cursor }, Epoch { epoch }) = (params.take()?, params.take()?);
    let (limit, partial) = (limit.unwrap_or(DEFAULT_PAGE), Partiality::take(&mut params)?);
    let Total { total: is_counted } = params.take()?;
    params.finish()?;

    queries.check_vanished(&selection, partial.as_ref()).await?;
    let counting = is_counted.then(|| queries.count_devices(selection.clone(), cursor.as_deref()));
    let (total, skipped) = OptionFuture::from(counting).await.transpose()?.unzip();
    let selected = queries.select(selection, cursor.as_deref(), limit + 1).await?;
    let (members, next) = selected.page(limit).await?;
    let answer = queries.compute(move || {
        let devices = members.into_iter().map(|member| Device::new(member, None, epoch)).collect();
        let (next, partial) = (next.map(|id| id.to_string()), gaps::views(partial.as_ref(), epoch));
        Json(DevicePage { devices, next, total, skipped, partial, unknown_metrics: None })
            .into_response()
    });
    Ok(answer.await?)
}

/// Read a device's latest values
#[utoipa::path(
    get, path = "/api/v1/devices/{device}/latest", operation_id = "read_latest", tag = "points",
    params(DeviceId, Metrics, Epoch, Partiality),
    responses((status = 200, description = "Each metric's newest value, by its time", body = DeviceLatest)),
)]
pub async fn latest(
    queries: ReadState,
    DeviceId(device): DeviceId,
    mut params: Params,
) -> Result<Response, Problem> {
    let (Metrics { metric }, Epoch { epoch }) = (params.take()?, params.take()?);
    let partial = Partiality::take(&mut params)?;
    params.finish()?;

    let query = LatestQuery { metrics: metric, conditions: Vec::new(), partial };
    let values = queries.latest_of(&device, &query).await?;
    let mut unseen = BTreeSet::from_iter(query.metrics.iter().cloned());
    if let Values::Whole(latest) = &values {
        latest.iter().for_each(|value| _ = unseen.remove(&*value.metric));
    }
    let unknown = queries.unknown_metrics(Selection::of(device.as_str().into()), unseen).await?;
    let unknown_metrics = unknown::views(unknown);
    let answer = move |latest| DeviceLatest {
        device: device.clone(),
        metrics: readings(latest, epoch),
        partial: gaps::views(query.partial.as_ref(), epoch),
        unknown_metrics: unknown_metrics.clone(),
    };
    Ok(match values {
        Values::Whole(latest) => Json(answer(latest)).into_response(),
        Values::InParts(parts) => in_parts(queries.0, parts, epoch, move || answer(Vec::new())),
    })
}

/// Streams a device's values into the one empty `metrics` of what `frame` makes.
fn in_parts<T: Serialize>(
    queries: Arc<Queries>,
    parts: Parts,
    epoch: Option<Unit>,
    frame: impl Fn() -> T + Send + 'static,
) -> Response {
    // Within a text its quotes would be escaped.
    const OPENING: &str = r#""metrics":{"#;
    let halves = move || {
        let mut head = serde_json::to_string(&frame()).unwrap_or_default();
        let tail = head.split_off(head.rfind(OPENING).map_or(0, |at| at + OPENING.len()));
        (Bytes::from(head), Bytes::from(tail))
    };
    let members = stream::try_unfold((parts, true), move |(mut parts, is_first)| {
        let queries = queries.clone();
        async move {
            let mut memory = queries.step().await;
            let Some(latest) = queries.next_part(&mut parts).await? else { return Ok(None) };
            let (is_empty, object) = (latest.is_empty(), readings(latest, epoch));
            let encode = move || serde_json::to_vec(&object).unwrap_or_else(|_| b"{}".into());
            let mut text = queries.compute(encode).await?;
            text[0] = if is_first || is_empty { b' ' } else { b',' };
            text.pop();
            memory.resize(text.capacity());
            Ok::<_, QueryError>(Some((
                kept_until_sent(text, memory),
                (parts, is_first && is_empty),
            )))
        }
    });
    let head = stream::iter([Ok(halves().0)]);
    // Made last, when `partial` is complete. An error ends the body without it, which every client reports.
    let body = head.chain(members).chain(stream::once(async move { Ok(halves().1) }));
    let body = body.inspect_err(|error| tracing::error!("a query failed halfway: {error}"));
    ([(header::CONTENT_TYPE, "application/json")], Body::from_stream(body)).into_response()
}

fn readings(latest: Vec<Latest>, epoch: Option<Unit>) -> BTreeMap<String, Reading> {
    let reading = |Latest { metric, time, value }| {
        (String::from(&*metric), Reading { ts: Time(time, epoch), value: MetricValue(value) })
    };
    latest.into_iter().map(reading).collect()
}

query_params! {
    struct Thresholds {
        /// Only devices whose latest values pass all of these. The operators are `>`, `>=`, `<`, `<=`, `=` and `!=`.
        #[param(value_type = Vec<String>, example = json!(["temp>70"]))]
        r#where: Vec<Condition> = each(str::parse),
    }
}

/// List a fleet's latest values
#[utoipa::path(
    get, path = "/api/v1/latest", operation_id = "list_latest", tag = "devices",
    params(Devices, Metrics, Thresholds, Paging, Epoch, Partiality),
    responses(
        (status = 200, description = "By id, 1,000 a page by default", body = DevicePage),
        (status = 404, description = "A `device` is unknown"),
    ),
)]
pub async fn list_latest(
    queries: ReadState,
    caller: Caller,
    mut params: Params,
) -> Result<Response, Problem> {
    let selection = params.take::<Devices>()?.within(&caller.rights)?;
    let selection =
        Selection { includes_unseen: selection.last_seen_before.is_some(), ..selection };
    let (Thresholds { r#where }, Metrics { metric }) = (params.take()?, params.take()?);
    let partial = Partiality::take(&mut params)?;
    let query = LatestQuery { conditions: r#where, metrics: metric, partial };
    let (Paging { limit, cursor }, Epoch { epoch }) = (params.take()?, params.take()?);
    let limit = limit.unwrap_or(DEFAULT_PAGE);
    params.finish()?;

    queries.check_vanished(&selection, query.partial.as_ref()).await?;
    // One more than the limit tells whether there is a next page.
    let selected = queries.select(selection.clone(), cursor.as_deref(), limit + 1).await?;
    let page = queries.latest(&query, selected, limit).await?;
    let unseen = if cursor.is_none() { unseen(&query, &page) } else { BTreeSet::new() };
    let unknown_metrics = unknown::views(queries.unknown_metrics(selection, unseen).await?);
    let (found, has_more) = match page {
        LatestPage::Whole(found, has_more) => (found, has_more),
        LatestPage::InParts(member, parts) => {
            let frame = move || DevicePage {
                devices: vec![Device::new(member.clone(), Some(Vec::new()), epoch)],
                next: Some(member.id.to_string()),
                partial: gaps::views(query.partial.as_ref(), epoch),
                unknown_metrics: unknown_metrics.clone(),
                ..DevicePage::default()
            };
            return Ok(in_parts(queries.0, parts, epoch, frame));
        }
    };
    let answer = queries.compute(move || {
        let next = found.last().filter(|_| has_more).map(|(member, _)| member.id.to_string());
        let device = |(member, latest)| Device::new(member, Some(latest), epoch);
        let devices = found.into_iter().map(device).collect();
        let partial = gaps::views(query.partial.as_ref(), epoch);
        Json(DevicePage { devices, next, partial, unknown_metrics, ..DevicePage::default() })
            .into_response()
    });
    Ok(answer.await?)
}

/// The metrics that `query` names, less those that `page` shows to exist.
fn unseen(query: &LatestQuery, page: &LatestPage) -> BTreeSet<String> {
    let mut unseen = BTreeSet::from_iter(query.metrics.iter().cloned());
    if let LatestPage::Whole(found, _) = page {
        // A device that passes has the metric of each condition.
        let tested = query.conditions.iter().filter(|_| found.is_empty());
        unseen.extend(tested.map(|condition| condition.metric().to_owned()));
        for value in found.iter().flat_map(|(_, latest)| latest) {
            unseen.remove(&*value.metric);
        }
    }
    unseen
}

/// Read a device's tags
#[utoipa::path(
    get, path = "/api/v1/devices/{device}/tags", operation_id = "read_tags", tag = "devices",
    params(DeviceId),
    responses((status = 200, description = "Its tags", body = BTreeMap<String, String>)),
)]
pub async fn tags(
    queries: ReadState,
    DeviceId(device): DeviceId,
    params: Params,
) -> Result<Json<Tags>, Problem> {
    params.finish()?;
    Ok(Json(queries.tags(&device).await?))
}
