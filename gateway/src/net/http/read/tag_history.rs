//! Which tags a device had when.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::time;
use crate::net::http::request::params::{DeviceId, Params};
use crate::net::http::response::problem::Problem;
use crate::query::Queries;

#[derive(Serialize, ToSchema)]
pub struct TagHistory {
    /// By key, oldest first.
    history: Vec<HeldTag>,
}

#[derive(Serialize, ToSchema)]
struct HeldTag {
    key: String,
    value: String,
    /// Null if it holds for all earlier times.
    from: Option<String>,
    /// Null if it still holds.
    to: Option<String>,
}

/// List a device's tags with the times for which they hold
#[utoipa::path(
    get, path = "/api/v1/devices/{device}/tags/history", operation_id = "read_tag_history", tag = "devices",
    params(DeviceId),
    responses((status = 200, description = "Every value that each tag has had", body = TagHistory)),
)]
pub async fn read(
    State(queries): State<Arc<Queries>>,
    DeviceId(device): DeviceId,
    params: Params,
) -> Result<Json<TagHistory>, Problem> {
    params.finish()?;
    let (timeline, mut history) = (queries.tag_timeline(&device).await?, Vec::new());
    let bound = |time| (0 < time && time < i64::MAX).then(|| time::rfc3339(time));
    for key in timeline.keys() {
        for (times, tags) in timeline.spans(&[key], &(0..i64::MAX)) {
            let (from, to) = (bound(times.start), bound(times.end));
            history.extend(tags.into_iter().next().map(|(key, value)| HeldTag {
                key,
                value,
                from,
                to,
            }));
        }
    }
    Ok(Json(TagHistory { history }))
}
