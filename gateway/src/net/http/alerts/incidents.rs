//! Listing and acknowledging incidents, and those that an alert would have had.

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use super::definitions::{AlertName, AlertState, parse, visible};
use crate::alerts::{AlertError, Rule, try_on_history};
use crate::base::limits::{ALERT_BYTES_MAX, PAGE_MAX};
use crate::base::time::{self, SECOND};
use crate::net::http::middleware::auth::Caller;
use crate::net::http::request::body::read_body;
use crate::net::http::request::common::{DEFAULT_PAGE, End, Paging, Start, TimeRange};
use crate::net::http::request::params::{InvalidCursor, Params, invalid, query_params};
use crate::net::http::response::problem::Problem;
use crate::net::notices::IncidentView;
use crate::store::alerts::definition::{self, Definition};
use crate::store::alerts::{self, Incident, history};

const DEFAULT_TRIAL: i64 = 30 * 86_400 * SECOND;

query_params! {
    struct Narrowing {
        /// Only those of this alert.
        #[param(example = "boiler-hot")]
        alert: Option<String> = id_part(),
        /// Only those of this device.
        #[param(example = "boiler-1")]
        device: Option<String> = id_part(),
        /// Only those in this state.
        #[param(inline)]
        state: Option<alerts::State> = choice(),
    }

    struct Limit {
        /// The most incidents to give.
        #[param(minimum = 1, maximum = 10_000, example = 1)]
        limit: Option<usize> = count(PAGE_MAX),
    }
}

#[derive(Serialize, ToSchema)]
pub struct IncidentPage {
    incidents: Vec<IncidentView>,
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Trial {
    /// The newest.
    incidents: Vec<IncidentView>,
    total: u64,
}

fn view(incident: &Incident, acknowledged: Option<&i64>) -> IncidentView {
    let mut view = IncidentView::from(incident);
    view.acknowledged = Some(acknowledged.copied().map(time::rfc3339));
    view
}

/// List incidents
///
/// A range takes those that overlap it. Without one, all are listed.
#[utoipa::path(
    get, path = "/api/v1/incidents", operation_id = "list_incidents", tag = "alerts",
    params(Narrowing, Start, End, Paging),
    responses((status = 200, description = "Newest first", body = IncidentPage)),
)]
pub async fn list(
    State((alerts, _)): AlertState,
    Extension(caller): Caller,
    mut params: Params,
) -> Result<Json<IncidentPage>, Problem> {
    let (Narrowing { alert, device, state }, Paging { limit, cursor }) =
        (params.take()?, params.take()?);
    let range = TimeRange::take(&mut params, alerts.queries.timezone.as_ref())?;
    params.finish()?;
    if device.as_ref().is_some_and(|id| !caller.rights.may_read(id)) {
        return Err(Problem::forbidden(&caller.rights));
    }
    let before = cursor.map(|text| text.parse()).transpose();
    let filter = history::Filter {
        prefix: caller.rights.scope.clone(),
        device,
        alert,
        state,
        times: if range.is_given { range.times } else { 0..i64::MAX },
        before: before.map_err(|_| invalid("cursor", InvalidCursor))?,
    };
    let limit = limit.unwrap_or(DEFAULT_PAGE);
    let mut found = filter.read(&*alerts.engine, limit + 1).await?;
    let next = (found.len() > limit).then(|| found[limit - 1].id.to_string());
    found.truncate(limit);
    let acknowledged = history::acknowledgements(&*alerts.engine, &found).await?;
    let incidents = found.iter().map(|it| view(it, acknowledged.get(&it.id))).collect();
    Ok(Json(IncidentPage { incidents, next }))
}

/// Acknowledge an incident
///
/// This tells others that someone is seeing to it. It fires until it is resolved.
#[utoipa::path(
    post, path = "/api/v1/incidents/{incident}/acknowledge", operation_id = "acknowledge_incident", tag = "alerts",
    params(("incident" = String, Path, description = "The incident's id", example = "18265f1c0a3b4e00c3f1a2b49d0e7f65")),
    responses(
        (status = 204, description = "Acknowledged"),
        (status = 404, description = "There is no such incident"),
    ),
)]
pub async fn acknowledge(
    State((alerts, _)): AlertState,
    id: Result<Path<String>, PathRejection>,
    params: Params,
) -> Result<StatusCode, Problem> {
    params.finish()?;
    match id.ok().and_then(|Path(id)| id.parse().ok()) {
        Some(id) if history::acknowledge(&*alerts.engine, id, time::now()).await? => {
            Ok(StatusCode::NO_CONTENT)
        }
        _ => Err(Problem::new(StatusCode::NOT_FOUND, "there is no such incident")),
    }
}

/// Try an alert on history
///
/// Gives the incidents that it would have had, by default in the last 30 days. Nothing is saved or sent.
#[utoipa::path(
    post, path = "/api/v1/alerts/{alert}/try", operation_id = "try_alert", tag = "alerts",
    params(AlertName, Start, End, Limit),
    request_body(content = Option<Definition>, description = "Without one, the saved alert is tried",
        example = json!({ "prefix": "boiler-", "when": "temp>70" })),
    responses(
        (status = 200, description = "Newest first", body = Trial),
        (status = 400, description = "The definition or a parameter is invalid"),
        (status = 404, description = "There is no body, and no such alert"),
    ),
)]
pub async fn try_out(
    State((alerts, receiving)): AlertState,
    Extension(caller): Caller,
    AlertName(name): AlertName,
    mut params: Params,
    body: Body,
) -> Result<Json<Trial>, Problem> {
    let (queries, Limit { limit }) = (&alerts.queries, params.take()?);
    let range = TimeRange::take(&mut params, queries.timezone.as_ref())?;
    params.finish()?;
    let body = read_body(&receiving, body, ALERT_BYTES_MAX).await?;
    let definition = if body.is_empty() {
        let saved =
            definition::all(&*alerts.engine).await?.remove(&name).and_then(|entry| entry.saved);
        saved
            .and_then(|it| visible(it.definition, &caller.rights))
            .ok_or(AlertError::Unknown(name))?
    } else {
        parse(&name, &body)?
    };
    let mut rule = Rule::new(&definition, 0).map_err(Problem::bad_request)?;
    rule.selection =
        rule.selection.within(&caller.rights).ok_or_else(|| Problem::forbidden(&caller.rights))?;
    let times = if range.is_given { range.times } else { time::now() - DEFAULT_TRIAL..i64::MAX };
    let _slot = queries.slot().await?;
    let (incidents, total) =
        try_on_history(queries, &rule, times, limit.unwrap_or(DEFAULT_PAGE)).await?;
    Ok(Json(Trial { incidents: incidents.iter().map(|it| view(it, None)).collect(), total }))
}
