//! How many points a device has in a range, and how that range was read.

use axum::Json;
use saltline_engine::Scan;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::ReadState;
use crate::net::http::request::common::{End, Epoch, Partiality, Start, TimeRange};
use crate::net::http::request::params::{DeviceId, Params, query_params};
use crate::net::http::response::formats::Labels;
use crate::net::http::response::gaps::{self, GapView};
use crate::net::http::response::json::Time;
use crate::net::http::response::problem::Problem;

#[derive(Serialize, ToSchema)]
pub struct Count {
    device: String,
    /// Where the range starts. Null is the beginning.
    #[schema(value_type = Option<Time>, required)]
    from: Option<Box<RawValue>>,
    /// The time that the range stops before. Null is no end.
    #[schema(value_type = Option<Time>, required)]
    to: Option<Box<RawValue>>,
    points: u64,
    /// The time of the oldest of them.
    #[schema(value_type = Option<Time>, required)]
    first: Option<Box<RawValue>>,
    /// The time of the newest.
    #[schema(value_type = Option<Time>, required)]
    last: Option<Box<RawValue>>,
    /// Only in a partial answer: what it may lack.
    #[serde(skip_serializing_if = "Option::is_none")]
    partial: Option<Vec<GapView>>,
}

query_params! {
    struct Unknown {
        /// Counts 0 for a device that is not known.
        unknown: bool = flag(),
    }
}

/// Count a device's points
///
/// The range is the last hour by default. The answer tells what a delete of that range would remove.
#[utoipa::path(
    get, path = "/api/v1/devices/{device}/count", operation_id = "count_points", tag = "points",
    params(DeviceId, Start, End, Epoch, Unknown, Partiality),
    responses((status = 200, description = "The range as it was read, and what it holds", body = Count)),
)]
pub async fn read(
    queries: ReadState,
    DeviceId(device): DeviceId,
    mut params: Params,
) -> Result<Json<Count>, Problem> {
    let TimeRange { times, zone, .. } = TimeRange::take(&mut params, queries.timezone.as_ref())?;
    let (Epoch { epoch }, Unknown { unknown }) = (params.take()?, params.take()?);
    let partial = Partiality::take(&mut params)?;
    params.finish()?;
    let count = queries
        .count(Scan { partial: partial.clone(), ..Scan::new(&*device, times.clone()) })
        .await?;
    if !unknown && count.points == 0 {
        queries.require_device(&device).await?;
    }
    let partial = gaps::views(partial.as_ref(), epoch);
    let (from, to) =
        ((times.start > 0).then_some(times.start), (times.end < i64::MAX).then_some(times.end));
    let [from, to, first, last] = [from, to, count.first, count.last].map(|time| {
        let mut json = Vec::new();
        Labels { epoch, zone: zone.clone() }.write_json(time?, &mut json);
        serde_json::from_slice(&json).ok()
    });
    Ok(Json(Count { device, from, to, points: count.points, first, last, partial }))
}
