//! Aggregates, streamed as they are computed.

mod encoder;
pub(super) mod pipe;
mod request;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use axum::http::header;
use axum::response::{AppendHeaders, IntoResponse, Response};
use parking_lot::Mutex;

use self::encoder::{Encoder, SeriesPage};
use self::pipe::Pipe;
use self::request::{Aggregation, Request};
use super::ReadState;
use crate::net::http::middleware::auth::Caller;
use crate::net::http::request::common::{Devices, End, Epoch, Metrics, Partiality, Start};
use crate::net::http::request::params::Params;
use crate::net::http::response::formats::{Format, NEXT_HEADER};
use crate::net::http::response::problem::Problem;
use crate::net::http::response::{gaps, unknown};
use crate::query::Queries;
use crate::query::aggregate::{Part, SeriesSink};

/// Aggregate over time and devices
///
/// The range is the last hour by default.
#[utoipa::path(
    get, path = "/api/v1/aggregate", operation_id = "aggregate", tag = "points",
    params(Devices, Metrics, Start, End, Aggregation, Epoch, Partiality),
    responses(
        (status = 200, description = "A series for each device, or group, and metric",
            content((SeriesPage = "application/json"), (String = "text/csv")),
            headers(
                ("Saltline-Next" = String, description = "The `next` of CSV, if there is one"),
                ("Saltline-Partial" = String, description = "In a partial answer, the ids of the losses"),
            )),
        (status = 404, description = "A `device` is unknown"),
    ),
)]
pub async fn read(queries: ReadState, caller: Caller, params: Params) -> Result<Response, Problem> {
    let request = Request::parse(params, &caller.rights, queries.timezone.as_ref())?;
    let mut run = queries.0.clone().aggregate(request.query.clone()).await?;
    let next = run.next_page().map(|last| request.cursor_after(last));
    let next_header = next.clone().filter(|_| request.is_csv).map(|next| (NEXT_HEADER, next));
    let content_type = if request.is_csv { Format::Csv } else { Format::Json }.content_type();
    let partial = request.query.partial.clone();
    let mark = gaps::header(partial.as_ref());
    let is_marked = !request.is_csv || mark.0.is_some();
    let selection = request.query.selection.clone();
    let asked =
        request.query.metrics.iter().filter(|_| !request.is_csv && request.query.after.is_none());
    let unseen = BTreeSet::from_iter(asked.map(|name| name.to_string()));
    let body = pipe::body(move |pipe| async move {
        let encoder = Arc::new(Mutex::new(Encoder::new(request)));
        let mut answer = Answer { queries: queries.0, encoder, pipe, unseen };
        run.compute(&mut answer).await?;
        gaps::check_marked(partial.as_ref(), is_marked)?;
        let unseen = std::mem::take(&mut answer.unseen);
        let unknown = unknown::member(answer.queries.unknown_metrics(selection, unseen).await?);
        let end = answer.encoder.lock().end(next.as_deref(), &unknown);
        answer.pipe.send(end).await
    });
    Ok(([(header::CONTENT_TYPE, content_type)], AppendHeaders(next_header), mark, body.await?)
        .into_response())
}

struct Answer {
    queries: Arc<Queries>,
    encoder: Arc<Mutex<Encoder>>,
    pipe: Pipe,
    /// The metrics that were asked for, and have had no bucket yet.
    unseen: BTreeSet<String>,
}

#[async_trait]
impl SeriesSink for Answer {
    type Error = Problem;

    async fn take(&mut self, parts: Vec<Part>) -> Result<(), Problem> {
        for part in parts.iter().filter(|part| !part.buckets.is_empty()) {
            self.unseen.remove(&*part.metric);
        }
        self.encoder.lock().parts = parts.into();
        loop {
            let encoder = self.encoder.clone();
            let text = self.queries.compute(move || encoder.lock().encode()).await??;
            let Some(text) = text else { return Ok(()) };
            self.pipe.send(text).await?;
        }
    }
}
