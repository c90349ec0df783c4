//! Renaming, scaling, deleting and reprocessing what is stored.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use saltline_engine::Cell;
use saltline_sdk::{check_device_id, check_metric_name};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use crate::base::limits::{PAGE_MAX, REPAIRED_DEVICES_MAX};
use crate::base::scale::Scale;
use crate::base::time;
use crate::ingest::Ingest;
use crate::ingest::repair::{Action, Conflicts, Example, Repair};
use crate::net::http::request::body::read_body;
use crate::net::http::request::common::{Devices, End, Start, TimeRange};
use crate::net::http::request::params::{Params, invalid, query_params};
use crate::net::http::response::problem::Problem;
use crate::net::http::write::Writes;
use crate::query::{Queries, Selection};
use crate::store::access::Rights;

const BODY_BYTES_MAX: usize = 16 << 10;

#[derive(Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum RepairAction {
    /// It takes one `device`, and no range.
    RenameDevice {
        to: String,
        /// Allows a device that exists.
        #[serde(default)]
        merge: bool,
    },
    RenameMetric {
        metric: String,
        to: String,
    },
    /// It needs a range, of which `from=0` is everything.
    Delete {
        metric: Option<String>,
    },
    /// It needs a range. Each number is multiplied by `factor`, and then `offset` is added.
    Scale {
        metric: String,
        factor: Option<f64>,
        offset: Option<f64>,
        /// Also scales what has been scaled by the same numbers before.
        #[serde(default)]
        again: bool,
    },
    /// Its range is that of the messages' arrivals. Without a selection it covers every device.
    Reprocess {},
}

query_params! {
    struct RepairQuery {
        /// Answers what it would change, and changes nothing.
        dry_run: bool = flag(),
        /// What happens where a different value is stored. By default, nothing is changed.
        #[param(inline)]
        conflicts: Option<Conflicts> = choice(),
    }
}

#[derive(Serialize, ToSchema)]
pub struct Repaired {
    /// In how many devices something changes.
    devices: usize,
    /// The first of them.
    device_examples: Vec<String>,
    values: u64,
    /// The times of the oldest and the newest of those values.
    first: Option<String>,
    last: Option<String>,
    /// How many meet a different value.
    conflicts: u64,
    /// Values that were scaled this way before, or messages that today's rules cannot read.
    skipped: u64,
    /// Kept messages that are deleted, or read in another way.
    messages: u64,
    examples: Vec<ChangedValue>,
    conflict_examples: Vec<ChangedValue>,
}

#[derive(Serialize, ToSchema)]
struct ChangedValue {
    device: String,
    ts: String,
    metric: String,
    #[schema(value_type = serde_json::Value)]
    before: Option<Box<RawValue>>,
    #[schema(value_type = serde_json::Value)]
    after: Option<Box<RawValue>>,
}

/// Repair stored points
///
/// It needs `device`, `prefix`, `tag`, `search` or `silent`. If it is interrupted, send it again.
#[utoipa::path(
    post, path = "/api/v1/repairs", operation_id = "repair", tag = "points",
    params(Devices, Start, End, RepairQuery),
    request_body(content = RepairAction, example = json!({ "action": "rename_metric", "metric": "tmp", "to": "temp" })),
    responses(
        (status = 200, description = "What it has changed, or would", body = Repaired),
        (status = 404, description = "There is no such device"),
        (status = 409, description = "It would overwrite different values, or the new id is taken"),
    ),
)]
pub async fn run(
    State((writes, queries, stopping)): State<(Arc<Writes>, Arc<Queries>, CancellationToken)>,
    mut params: Params,
    body: Body,
) -> Result<Json<Repaired>, Problem> {
    let selection = params.take::<Devices>()?.within(Rights::ALL)?;
    let range = TimeRange::take(&mut params, queries.timezone.as_ref())?;
    let RepairQuery { dry_run, conflicts } = params.take()?;
    params.finish()?;
    let action = serde_json::from_slice(&read_body(&writes.receiving, body, BODY_BYTES_MAX).await?)
        .map_err(|error| Problem::bad_request(format!("the body is no repair: {error}")))?;
    let action = check(action, &selection, range.is_given)?;
    let devices = match action {
        Action::Reprocess => with_messages(&writes.ingest, &queries, &selection).await?,
        _ => with_points(&queries, selection).await?,
    };
    let times = if range.is_given { range.times } else { 0..i64::MAX };
    let repair = Repair { action, devices, times, conflicts: conflicts.unwrap_or_default() };

    // On a task of its own, so that a client that leaves stops it only between steps.
    let stop = stopping.child_token();
    let _when_left = stop.clone().drop_guard();
    let report =
        tokio::spawn(async move { writes.ingest.repair(&repair, dry_run, &stop).await }).await??;
    let ids = itertools::Itertools::k_smallest(report.devices.iter(), 10);
    Ok(Json(Repaired {
        devices: report.devices.len(),
        device_examples: ids.map(|id| id.to_string()).collect(),
        values: report.values,
        first: report.times.as_ref().map(|times| time::rfc3339(times.start)),
        last: report.times.as_ref().map(|times| time::rfc3339(times.end - 1)),
        conflicts: report.conflicts,
        skipped: report.skipped,
        messages: report.messages,
        examples: report.examples.into_iter().map(Into::into).collect(),
        conflict_examples: report.conflict_examples.into_iter().map(Into::into).collect(),
    }))
}

fn check(action: RepairAction, selection: &Selection, has_range: bool) -> Result<Action, Problem> {
    let require =
        |holds: bool, fault: &str| holds.then_some(()).ok_or_else(|| Problem::bad_request(fault));
    let name = |key, name: String| match check_metric_name(&name) {
        Ok(()) => Ok(Arc::<str>::from(name)),
        Err(error) => Err(invalid(key, format!("a metric's name {error}"))),
    };
    // An empty prefix or search is mostly a variable that a script has not set.
    let is_selective = Selection {
        search: selection.search.clone().filter(|text| !text.is_empty()),
        ..selection.clone()
    } != Selection::default();
    require(
        is_selective || matches!(action, RepairAction::Reprocess {}),
        "say which devices with device, prefix, tag, search or silent",
    )?;
    let needs_range = matches!(action, RepairAction::Delete { .. } | RepairAction::Scale { .. });
    require(has_range || !needs_range, "say which times with from, to or last; from=0 is all")?;
    Ok(match action {
        RepairAction::RenameDevice { to, merge } => {
            check_device_id(&to).map_err(|error| invalid("to", format!("a device id {error}")))?;
            require(
                selection.ids.len() == 1 && !has_range,
                "a rename takes one device, and no range",
            )?;
            require(*selection.ids[0] != *to, "the new id is the same as the old")?;
            Action::RenameDevice { to: to.into(), merge }
        }
        RepairAction::RenameMetric { metric, to } => {
            require(metric != to, "the new name is the same as the old")?;
            Action::RenameMetric { metric: name("metric", metric)?, to: name("to", to)? }
        }
        RepairAction::Delete { metric } => {
            Action::Delete { metric: metric.map(|metric| name("metric", metric)).transpose()? }
        }
        RepairAction::Scale { metric, factor, offset, again } => {
            require(factor.is_some() || offset.is_some(), "give a factor, an offset or both")?;
            let scale = Scale::new(factor.unwrap_or(1.0), offset.unwrap_or(0.0));
            let scale =
                scale.ok_or_else(|| invalid("factor", "0 would leave nothing of the values"))?;
            Action::Scale { metric: name("metric", metric)?, scale, again }
        }
        RepairAction::Reprocess {} => Action::Reprocess,
    })
}

/// With those that have only tags, which an interrupted repair may have left.
async fn with_points(queries: &Queries, selection: Selection) -> Result<Vec<Arc<str>>, Problem> {
    let members =
        queries.select(Selection { includes_unseen: true, ..selection }, None, PAGE_MAX).await?;
    let (mut members, mut ids) = (members.without_tags(), Vec::new());
    while let more = members.next().await?
        && !more.is_empty()
    {
        ids.extend(more.into_iter().map(|member| member.id));
        if ids.len() > REPAIRED_DEVICES_MAX {
            return Err(Problem::bad_request(format!(
                "a repair takes at most {REPAIRED_DEVICES_MAX} devices; narrow the selection"
            )));
        }
    }
    Ok(ids)
}

/// A rule may have ignored all that a device sent, so it need not have a point.
async fn with_messages(
    ingest: &Ingest,
    queries: &Queries,
    selection: &Selection,
) -> Result<Vec<Arc<str>>, Problem> {
    let (kept, mut ids) = (ingest.raw.devices(&selection.prefix).await?, Vec::new());
    for id in selection.ids.iter().filter(|id| !kept.contains(*id)) {
        queries.require_device(id).await?;
    }
    for some in Vec::from_iter(kept.into_iter().filter(|id| selection.admits_id(id))).chunks(1000) {
        let passing = queries.passing(selection, some.to_vec()).await?;
        ids.extend(
            some.iter().zip(passing).filter(|(_, passes)| *passes).map(|(id, _)| id.clone()),
        );
    }
    Ok(ids)
}

impl From<Example> for ChangedValue {
    fn from(Example { device, time, metric, before, after }: Example) -> Self {
        let json = |cell: Cell| {
            let mut text = Vec::new();
            cell.borrowed().write_json(&mut text);
            serde_json::from_slice(&text).ok()
        };
        let (device, metric, ts) = (device.to_string(), metric.to_string(), time::rfc3339(time));
        Self { device, ts, metric, before: before.and_then(json), after: after.and_then(json) }
    }
}
