//! Listing and accepting what damage has cost.

use std::ops::Range;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use saltline_engine::{Engine, Loss};
use serde::Serialize;
use utoipa::ToSchema;

use crate::net::http::middleware::auth::Caller;
use crate::net::http::request::params::Params;
use crate::net::http::response::json::Time;
use crate::net::http::response::problem::Problem;

#[derive(Serialize, ToSchema)]
pub struct LossList {
    /// Oldest first.
    losses: Vec<LossView>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Loss)]
struct LossView {
    id: u64,
    found: Time,
    /// The file, and what is wrong with it. Null for a token with a prefix.
    #[schema(required)]
    cause: Option<String>,
    gaps: Vec<LostTimes>,
}

#[derive(Serialize, ToSchema)]
struct LostTimes {
    /// Null stands for any device.
    #[schema(required)]
    device: Option<String>,
    from: Time,
    /// The time that it stops before.
    to: Time,
}

/// List the losses that nobody has accepted
///
/// A token with a prefix sees only what concerns its devices.
#[utoipa::path(
    get, path = "/api/v1/losses", operation_id = "list_losses", tag = "gateway",
    responses((status = 200, description = "The devices and times in which points may be missing", body = LossList)),
)]
pub async fn list(
    State(engine): State<Arc<dyn Engine>>,
    caller: Caller,
    params: Params,
) -> Result<Json<LossList>, Problem> {
    params.finish()?;
    let lost = |device: Option<&str>, times: &Range<i64>| LostTimes {
        device: device.map(String::from),
        from: Time(times.start, None),
        to: Time(times.end, None),
    };
    let view = |loss: Arc<Loss>| {
        let named = loss.devices.iter().flatten().filter(|(id, _)| caller.rights.may_read(id));
        let any = loss.devices.is_none().then(|| lost(None, &loss.times));
        let gaps = Vec::from_iter(named.map(|(id, times)| lost(Some(id), times)).chain(any));
        let cause = caller.rights.reads_all().then(|| loss.cause.clone());
        let is_shown = cause.is_some() || !gaps.is_empty();
        is_shown.then(|| LossView { id: loss.id, found: Time(loss.found, None), cause, gaps })
    };
    Ok(Json(LossList { losses: engine.losses().into_iter().filter_map(view).collect() }))
}

/// Accept a loss
///
/// From then on, queries answer with what is left of its times, and are not marked. This cannot be undone.
#[utoipa::path(
    post, path = "/api/v1/losses/{loss}/accept", operation_id = "accept_loss", tag = "gateway",
    params(("loss" = u64, Path, description = "Its `id`", example = 1)),
    responses((status = 204, description = "Accepted"), (status = 404, description = "No such loss is open")),
)]
pub async fn accept(
    State(engine): State<Arc<dyn Engine>>,
    id: Result<Path<u64>, axum::extract::rejection::PathRejection>,
    params: Params,
) -> Result<StatusCode, Problem> {
    params.finish()?;
    let Path(id) = id.map_err(|_| Problem::bad_request("a loss's id is a whole number"))?;
    if !engine.accept_loss(id).await? {
        return Err(Problem::new(StatusCode::NOT_FOUND, format!("there is no open loss {id}")));
    }
    tracing::warn!("loss {id} was accepted, so queries now answer without its points");
    Ok(StatusCode::NO_CONTENT)
}
