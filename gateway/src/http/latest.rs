//! The latest values of a fleet.

use axum::Json;
use axum::response::{IntoResponse, Response};

use super::devices::{DEFAULT_PAGE, Device, DevicePage};
use super::openapi::param;
use super::params::Params;
use super::selection::check_ids;
use super::{Problem, Shared};
use crate::fleet::{Condition, LatestQuery, Walk};

/// List a fleet's latest values
#[utoipa::path(
    get, path = "/api/v1/latest", operation_id = "list_latest", tag = "devices",
    params(param::Selection, param::Metrics, param::Thresholds, param::Paging, param::Epoch),
    responses(
        (status = 200, description = "By id, 1,000 a page by default", body = DevicePage),
        (status = 404, description = "A `device` is unknown"),
    ),
)]
pub async fn list(gateway: Shared, mut params: Params) -> Result<Response, Problem> {
    let (selection, cursor) = (params.selection()?, params.id_part("cursor")?);
    let conditions: Result<Vec<Condition>, _> =
        params.all("where").iter().map(|text| text.parse()).collect();
    let query = LatestQuery {
        conditions: conditions.map_err(|error| Problem::bad_request(format!("where: {error}")))?,
        metrics: params.all("metric"),
    };
    let (limit, epoch) = (params.page_size(DEFAULT_PAGE)?, params.choice("epoch")?);
    params.finish()?;
    check_ids(&*gateway.engine, &selection).await?;

    // One more than the limit tells whether there is a next page.
    let walk = Walk::new(gateway.engine.clone(), selection, cursor.as_deref(), limit + 1);
    let (found, has_more) = query.find(&*gateway.engine, walk, limit).await?;
    let answer = tokio::task::spawn_blocking(move || {
        let next = found.last().filter(|_| has_more).map(|(member, _)| member.id.to_string());
        let device = |(member, latest)| Device::new(member, Some(latest), epoch);
        let devices = found.into_iter().map(device).collect();
        Json(DevicePage { devices, next }).into_response()
    });
    Ok(answer.await?)
}
