//! InfluxDB 1's `/query`.

use std::sync::Arc;

use async_trait::async_trait;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::aggregate::pipe::{self, Pipe};
use crate::base::limits::INFLUXQL_TEXT_BYTES_MAX;
use crate::net::http::middleware::auth::Caller;
use crate::net::http::request::body::read_body;
use crate::net::http::request::params::{Params, invalid, query_params};
use crate::net::http::response::influx_error::{INFLUX_HEADERS, InfluxError};
use crate::net::http::response::problem::Problem;
use crate::net::receive::ReceiveBudget;
use crate::query::influxql::{Answer, Error, InfluxQl, Outlet, Request, Statement, Style, parse};

const CHUNK_ROWS: usize = 10_000;

type QueryState = State<(Arc<InfluxQl>, Arc<ReceiveBudget>)>;

query_params! {
    struct Statements {
        /// One or more statements, with semicolons between them.
        #[param(example = "SELECT mean(temp) FROM telemetry WHERE time > now() - 1h GROUP BY time(10m), device")]
        q: Option<String> = text(),
        /// The database. Without it, all devices are read.
        #[param(example = "plant")]
        db: Option<String> = name(),
        /// The database's retention policy.
        #[param(example = "autogen")]
        rp: Option<String> = name(),
        /// Gives times as whole numbers of `ns`, `u`, `ms`, `s`, `m` or `h`, rather than as RFC 3339.
        #[param(example = "ms")]
        epoch: Option<String> = name(),
        /// A JSON object with the value of each `$name` in `q`.
        #[param(example = r#"{"low":20}"#)]
        params: Option<String> = name(),
        /// With `true`, the answer is a JSON document on each line.
        #[param(example = "false")]
        chunked: Option<String> = name(),
        /// The most rows in each of those; 10,000 by default.
        #[param(example = "1000")]
        chunk_size: Option<String> = name(),
    }
}

/// Answer InfluxQL, as InfluxDB 1 does
#[utoipa::path(
    get, path = "/query", operation_id = "influxql", tag = "influxdb",
    params(Statements),
    responses(
        (status = 200, description = "A result for each statement, which may be its error",
            content((Object = "application/json"), (String = "text/csv"))),
        (status = 400, description = "The statements cannot be parsed, or one has failed and the answer is CSV", body = InfluxError),
        (status = 401, description = "The token is missing, unknown or revoked", body = InfluxError),
        (status = 403, description = "The token may not read", body = InfluxError),
        (status = 503, description = "Too many queries are running; try again", body = InfluxError),
    ),
)]
pub async fn get(
    state: QueryState,
    caller: Caller,
    params: Params,
    headers: HeaderMap,
) -> Result<Response, InfluxError> {
    Ok(answer(state.0.0, caller, params, &headers).await?)
}

/// Answer InfluxQL from a form, as InfluxDB 1 does
#[utoipa::path(
    post, path = "/query", operation_id = "influxql_from_form", tag = "influxdb",
    params(Statements),
    request_body(content = String, content_type = "application/x-www-form-urlencoded",
        description = "Any of the parameters, in place of those in the address", example = "q=SHOW+MEASUREMENTS"),
    responses(
        (status = 200, description = "A result for each statement, which may be its error",
            content((Object = "application/json"), (String = "text/csv"))),
        (status = 400, description = "The statements cannot be parsed, or one has failed and the answer is CSV", body = InfluxError),
        (status = 401, description = "The token is missing, unknown or revoked", body = InfluxError),
        (status = 403, description = "The token may not read", body = InfluxError),
        (status = 413, description = "The body is too large", body = InfluxError),
        (status = 503, description = "Too many queries are running; try again", body = InfluxError),
    ),
)]
pub async fn post(
    State((influxql, receiving)): QueryState,
    caller: Caller,
    mut params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, InfluxError> {
    // In a form, a byte may take three.
    params.override_with(&read_body(&receiving, body, 4 * INFLUXQL_TEXT_BYTES_MAX).await?);
    Ok(answer(influxql, caller, params, &headers).await?)
}

async fn answer(
    influxql: Arc<InfluxQl>,
    caller: Caller,
    mut params: Params,
    headers: &HeaderMap,
) -> Result<Response, Problem> {
    // Other parameters (`pretty`, `u`, …) change no result, and clients cannot leave them out.
    let Statements { q, db, rp, epoch, params, chunked, chunk_size } = params.take()?;
    let text = q.filter(|text| !text.trim().is_empty());
    let text = text.ok_or_else(|| Problem::bad_request(r#"missing required parameter "q""#))?;
    let accepted =
        headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let chunk_rows = chunk_size.and_then(|rows| rows.parse().ok()).filter(|&rows| rows > 0);
    let (style, content_type) = match chunked.as_deref() {
        _ if ["application/csv", "text/csv"].iter().any(|csv| accepted.starts_with(csv)) => {
            (Style::Csv, "text/csv")
        }
        Some("true") => (Style::Chunked(chunk_rows.unwrap_or(CHUNK_ROWS)), "application/json"),
        _ => (Style::Json, "application/json"),
    };
    let answer = Answer::new(style, epoch.as_deref().map(time_unit).transpose()?.flatten());

    let rights = &caller.rights;
    let turn = influxql.turn().await?;
    let parsed = influxql.queries.compute(move || parse(&text, params.as_deref())).await?;
    let statements = parsed.map_err(Problem::bad_request)?;
    if !rights.reads() && statements.iter().any(Statement::reads) {
        return Err(Problem::forbidden(rights));
    }
    let request = Request { statements, database: db, policy: rp, readable: rights.scope.clone() };
    let body = pipe::body(move |pipe| async move {
        influxql.answer(turn, request, answer, Box::new(pipe)).await.map_err(|error| match error {
            Error::Query(error) => error.into(),
            Error::Lost(_) => Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error),
            Error::NoMemory => Problem::unavailable(error),
            other => Problem::bad_request(other),
        })
    });
    Ok((StatusCode::OK, INFLUX_HEADERS, [(header::CONTENT_TYPE, content_type)], body.await?)
        .into_response())
}

/// In nanoseconds.
fn time_unit(name: &str) -> Result<Option<i64>, Problem> {
    Ok(Some(match name {
        "rfc3339" => return Ok(None),
        "ns" | "n" => 1,
        "us" | "u" | "µ" => 1000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return Err(invalid("epoch", "it must be one of ns, u, ms, s, m, h")),
    }))
}

#[async_trait]
impl Outlet for Pipe {
    async fn deliver(&self, text: Vec<u8>) -> bool {
        self.send(text).await.is_ok()
    }
}
