//! Reading, counting, replaying and dismissing from the reject log.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use saltline_sdk::BootId;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use crate::base::limits::PAGE_MAX;
use crate::base::time;
use crate::ingest::{Dismissal, Ingest, Replayed};
use crate::net::http::request::common::bound;
use crate::net::http::request::params::{Params, invalid, query_params};
use crate::net::http::response::json::payload_text;
use crate::net::http::response::problem::Problem;
use crate::store::rejects::{Reject, RejectLog};

const DEFAULT_PAGE: usize = 100;

#[derive(Serialize, ToSchema)]
pub struct RejectPage {
    /// Newest first.
    rejects: Vec<RejectView>,
    next: Option<String>,
    /// How many were dropped to keep the log within its size.
    evicted: u64,
}

#[derive(Serialize, ToSchema)]
struct RejectView {
    id: String,
    at: String,
    sender: String,
    /// The id of the sender's token, if it had one.
    token_id: Option<String>,
    topic: String,
    device: Option<String>,
    code: String,
    reason: String,
    payload: String,
    /// `utf8` or `base64`.
    payload_encoding: &'static str,
}

impl From<Reject> for RejectView {
    fn from(reject: Reject) -> Self {
        let Reject { at, sender, token, topic, device, code, reason, payload, .. } = reject;
        let (payload, payload_encoding) = payload_text(payload);
        Self {
            id: at.to_string(),
            at: time::rfc3339(at),
            sender,
            token_id: (!token.is_empty()).then_some(token),
            topic,
            device,
            code,
            reason,
            payload,
            payload_encoding,
        }
    }
}

query_params! {
    struct RejectQuery {
        /// Only rejects with this code.
        #[param(example = "invalid_json")]
        code: Option<String> = text(),
        /// The most entries in a page.
        #[param(minimum = 1, maximum = 10_000, example = 1)]
        limit: Option<usize> = count(PAGE_MAX),
        /// The `next` of the page before.
        #[param(value_type = String)]
        cursor: Option<i64> = parsed(str::parse),
    }
}

/// List what could not be stored
#[utoipa::path(
    get, path = "/api/v1/rejects", operation_id = "list_rejects", tag = "rejects",
    params(RejectQuery),
    responses((status = 200, description = "Newest first, 100 a page by default", body = RejectPage)),
)]
pub async fn list(
    State(log): State<Arc<RejectLog>>,
    mut params: Params,
) -> Result<Json<RejectPage>, Problem> {
    let RejectQuery { code, limit, cursor } = params.take()?;
    params.finish()?;
    let page = log.page(code.as_deref(), cursor, limit.unwrap_or(DEFAULT_PAGE)).await?;
    Ok(Json(RejectPage {
        rejects: page.rejects.into_iter().map(RejectView::from).collect(),
        next: page.next.map(|next| next.to_string()),
        evicted: log.evicted().await?,
    }))
}

query_params! {
    struct Placing {
        /// Takes only the points of a device's boot that never learned the time: its id, `@`, and when it began.
        #[param(example = "5f1c09d2a7e3b846@2025-03-14T09:00:00Z")]
        boot: Option<String> = text(),
    }
}

/// Try the rejects again
#[utoipa::path(
    post, path = "/api/v1/rejects/replay", operation_id = "replay_rejects", tag = "rejects",
    params(Placing),
    responses((status = 200, description = "What the replay did", body = Replayed)),
)]
pub async fn replay(
    State((ingest, stopping)): State<(Arc<Ingest>, CancellationToken)>,
    mut params: Params,
) -> Result<Json<Replayed>, Problem> {
    let Placing { boot } = params.take()?;
    params.finish()?;
    let parse = |text: String| {
        let parts =
            text.split_once('@').and_then(|(id, time)| Some((id.parse::<BootId>().ok()?, time)));
        let unreadable = || invalid("boot", "must be 16 hexadecimal digits, @ and a time");
        let (id, time) = parts.ok_or_else(unreadable)?;
        let start = bound("boot", Some(time.into()), ingest.decoder().timezone.as_ref())?;
        start.map(|start| (id, start)).ok_or_else(unreadable)
    };
    let boot_start = boot.map(parse).transpose()?;
    let replayed = stopping.run_until_cancelled(ingest.replay(boot_start)).await;
    let stopped = || Problem::unavailable("the gateway is stopping; replay again to do the rest");
    Ok(Json(replayed.ok_or_else(stopped)??))
}

#[derive(Serialize, ToSchema)]
pub struct CauseList {
    /// The commonest first.
    causes: Vec<CauseCount>,
    /// As the `cursor` of a list or the `before` of a dismissal, it leaves out what arrived after the count.
    cursor: String,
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
pub async fn causes(
    State(log): State<Arc<RejectLog>>,
    params: Params,
) -> Result<Json<CauseList>, Problem> {
    params.finish()?;
    let tallies = log.tallies().await?;
    let cursor = tallies.values().map(|tally| tally.last_at + 1).max().unwrap_or(0).to_string();
    let mut causes: Vec<_> = tallies
        .into_iter()
        .map(|(code, tally)| CauseCount {
            code,
            count: tally.count,
            last_at: time::rfc3339(tally.last_at),
        })
        .collect();
    causes.sort_by_key(|cause| Reverse(cause.count));
    Ok(Json(CauseList { causes, cursor }))
}

/// Dismiss a reject
///
/// It leaves the log for good. What was stored of its message stays.
#[utoipa::path(
    delete, path = "/api/v1/rejects/{reject}", operation_id = "dismiss_reject", tag = "rejects",
    params(("reject" = String, Path, description = "Its `id`.", example = "1741944413000000000")),
    responses(
        (status = 204, description = "Dismissed"),
        (status = 404, description = "There is no such reject"),
    ),
)]
pub async fn dismiss_one(
    State(ingest): State<Arc<Ingest>>,
    Path(id): Path<String>,
    params: Params,
) -> Result<StatusCode, Problem> {
    params.finish()?;
    let unknown = || Problem::new(StatusCode::NOT_FOUND, "there is no reject with this id");
    let id = id.parse().map_err(|_| unknown())?;
    (ingest.dismiss(Dismissal::Id(id)).await? > 0)
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(unknown)
}

query_params! {
    struct DismissQuery {
        /// Only rejects with this code.
        #[param(example = "invalid_json")]
        code: Option<String> = text(),
        /// Only rejects with a lower id. The `cursor` of the causes covers all that they count.
        #[param(value_type = String, example = "1741944413000000000")]
        before: Option<i64> = parsed(str::parse),
    }
}

#[derive(Serialize, ToSchema)]
pub struct Dismissed {
    dismissed: u64,
}

/// Dismiss many rejects
///
/// It needs `code` or `before`. They leave the log for good, and what was stored of their messages stays.
#[utoipa::path(
    delete, path = "/api/v1/rejects", operation_id = "dismiss_rejects", tag = "rejects",
    params(DismissQuery),
    responses((status = 200, description = "How many there were", body = Dismissed)),
)]
pub async fn dismiss(
    State(ingest): State<Arc<Ingest>>,
    mut params: Params,
) -> Result<Json<Dismissed>, Problem> {
    let DismissQuery { code, before } = params.take()?;
    params.finish()?;
    if code.is_none() && before.is_none() {
        return Err(Problem::bad_request("say what to dismiss with code or before"));
    }
    let end = before.unwrap_or(i64::MAX);
    Ok(Json(Dismissed { dismissed: ingest.dismiss(Dismissal::Before { end, code }).await? }))
}
