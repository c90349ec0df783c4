//! Aggregates, streamed as they are computed.

mod encoder;
mod pipe;
mod plan;
mod request;

use std::sync::Arc;

use axum::http::{StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};

use self::encoder::Encoder;
use self::plan::{Job, Plan, Subject};
use self::request::Request;
use super::openapi::{param, shapes};
use super::params::Params;
use super::points::NEXT_HEADER;
use super::selection::check_ids;
use super::{Problem, Shared};
use crate::fleet::{AggregateError, Batches, DeviceSeries, Joined};
use crate::gateway::Gateway;
use crate::limits::AGGREGATES_MAX;

/// Aggregate over time and devices
///
/// The range is the last hour by default.
#[utoipa::path(
    get, path = "/api/v1/aggregate", operation_id = "aggregate", tag = "points",
    params(param::Selection, param::Metrics, param::Start, param::End, param::Aggregation, param::Epoch),
    responses(
        (status = 200, description = "A series for each device, or group, and metric",
            content((shapes::SeriesPage = "application/json"), (String = "text/csv")),
            headers(("Saltline-Next" = String, description = "The `next` of CSV, if there is one"))),
        (status = 404, description = "A `device` is unknown"),
    ),
)]
pub async fn read(gateway: Shared, params: Params) -> Result<Response, Problem> {
    let request = Arc::new(Request::parse(params, gateway.settings.timezone.as_ref())?);
    let slot = gateway.queries.open().ok_or_else(|| {
        let detail = format!("{AGGREGATES_MAX} aggregates are running, which is the limit");
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    })?;
    check_ids(&*gateway.engine, &request.selection).await?;
    let plan = Plan::new(&gateway.engine, &request).await?;

    let next = plan.next.clone().filter(|_| request.is_csv).map(|next| (NEXT_HEADER, next));
    let content_type = request.format().content_type();
    let body = pipe::body(move |pipe| async move {
        let _slot = slot;
        compute(&gateway, plan, Encoder::new(request.clone(), pipe), &request).await
    });
    Ok(([(header::CONTENT_TYPE, content_type)], AppendHeaders(next), body.await?).into_response())
}

async fn compute(
    gateway: &Gateway,
    mut plan: Plan,
    encoder: Encoder,
    request: &Request,
) -> Result<(), Problem> {
    let mut batches = Batches::new(gateway.engine.clone(), request.aggregate.clone());
    let mut answer = Answer { encoder, group: Joined::default() };
    while plan.refill().await? {
        let turn = gateway.capacity.readers.during(gateway.queries.turn()).await;
        let devices = batches.next(plan.jobs.iter().map(job_device)).await?;
        let batch: Vec<_> = plan.jobs.drain(..devices.len()).zip(devices).collect();
        let encode = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            batch.into_iter().try_for_each(|(job, series)| answer.add(job, series)).map(|()| answer)
        });
        answer = encode.await??;
    }
    answer.encoder.end(plan.next.as_deref()).await
}

fn job_device(job: &Job) -> Arc<str> {
    job.device.clone()
}

struct Answer {
    encoder: Encoder,
    /// The devices so far of the group that is being computed.
    group: Joined,
}

impl Answer {
    fn add(&mut self, job: Job, series: DeviceSeries) -> Result<(), Problem> {
        match &job.completes {
            Some(subject @ Subject::Device(_)) => {
                let series =
                    series.finish().into_iter().map(|(metric, series)| (metric, 1, series));
                self.encoder.subject(subject, series)
            }
            Some(subject @ Subject::Group(_)) => {
                self.group.add(series)?;
                self.encoder.subject(subject, std::mem::take(&mut self.group).finish())
            }
            None => Ok(self.group.add(series)?),
        }
    }
}

impl From<AggregateError> for Problem {
    fn from(error: AggregateError) -> Self {
        match error {
            AggregateError::TooManyBuckets => Self::bad_request(error.to_string()),
            AggregateError::Engine(error) => error.into(),
        }
    }
}
