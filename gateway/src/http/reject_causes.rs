//! Rejects, counted by cause.

use std::cmp::Reverse;

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use super::params::Params;
use super::{Problem, Shared};
use crate::time;

#[derive(Serialize, ToSchema)]
pub struct CauseList {
    /// The commonest first.
    causes: Vec<CauseCount>,
}

#[derive(Serialize, ToSchema)]
struct CauseCount {
    code: String,
    count: u64,
    /// When the newest of them arrived.
    last_at: String,
}

/// Count the rejects by cause
#[utoipa::path(
    get, path = "/api/v1/rejects/causes", operation_id = "count_rejects", tag = "rejects",
    responses((status = 200, description = "The whole log, by code", body = CauseList)),
)]
pub async fn list(gateway: Shared, params: Params) -> Result<Json<CauseList>, Problem> {
    params.finish()?;
    let tallies = gateway.rejects.tallies().await?.into_iter();
    let mut causes: Vec<_> = tallies
        .map(|(code, tally)| CauseCount {
            code,
            count: tally.count,
            last_at: time::rfc3339(tally.last_at),
        })
        .collect();
    causes.sort_by_key(|cause| Reverse(cause.count));
    Ok(Json(CauseList { causes }))
}
