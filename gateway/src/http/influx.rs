//! The write endpoints of InfluxDB 1 and 2, with errors as their clients expect them.

use std::io::Read;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use flate2::bufread::MultiGzDecoder;
use saltline_sdk::NAME_BYTES_MAX;
use serde_json::{Value, json};

use super::body::{Received, read_body};
use super::guard::Caller;
use super::openapi::{param, shapes};
use super::params::Params;
use super::{Problem, Shared};
use crate::capacity::{Capacity, Turn};
use crate::ingest::line::{Report, Request};
use crate::ingest::{Code, Failure, Intake, Sender};
use crate::limits::{LARGE_MESSAGE_BYTES, LINE_BODY_BYTES_MAX, MESSAGE_BYTES_MAX};
use crate::metrics::Source;

pub const WRITE_PATHS: [&str; 2] = ["/write", "/api/v2/write"];
/// How many bad lines the message names. `causes` has more.
const LINES_IN_MESSAGE_MAX: usize = 10;

/// Answer InfluxDB's ping
#[utoipa::path(
    get, path = "/ping", operation_id = "ping", tag = "influxdb",
    responses((status = 204, description = "The gateway runs")),
)]
pub async fn ping() -> impl IntoResponse {
    let version = env!("CARGO_PKG_VERSION");
    (StatusCode::NO_CONTENT, [("x-influxdb-build", "Saltline"), ("x-influxdb-version", version)])
}

/// Store line protocol, as InfluxDB 1 does
#[utoipa::path(
    post, path = "/write", operation_id = "write_lines", tag = "influxdb",
    params(param::Lines, param::Backfill),
    request_body(content = String, content_type = "text/plain", description = "It may be gzipped",
        example = "boiler,host=boiler-1 temp=71.5"),
    responses(
        (status = 204, description = "Stored and synced"),
        (status = 400, description = "Lines were rejected and the others stored, or a parameter is invalid", body = shapes::InfluxProblem),
        (status = 401, description = "The token is missing, unknown or revoked", body = shapes::InfluxProblem),
        (status = 403, description = "The token may write none of the lines", body = shapes::InfluxProblem),
        (status = 413, description = "The body or a line is too large", body = shapes::InfluxProblem),
        (status = 415, description = "The encoding is not gzip", body = shapes::InfluxProblem),
        (status = 503, description = "Storage is away; try again", body = shapes::InfluxProblem),
    ),
)]
pub async fn write(
    gateway: Shared,
    caller: Caller,
    mut params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, InfluxError> {
    // First, since a client that is still sending would miss an early answer.
    let mut body = read_body(&gateway.capacity, body, LINE_BODY_BYTES_MAX).await?;
    let turn =
        decompress(&gateway.capacity, &mut body, headers.get(header::CONTENT_ENCODING)).await?;
    // Other parameters (`org`, `consistency`, …) mean nothing here, and clients cannot leave them out.
    let backfill = params.flag("backfill")?;
    let request = request(&mut params)?;
    if body.trim_ascii().is_empty() {
        return Ok(StatusCode::NO_CONTENT);
    }
    let options = request.options(&gateway, &caller.rights).await.map_err(Problem::from)?;

    let sender = Sender { name: "http".into(), source: Source::LineProtocol, pass: caller.0 };
    let mut intake = Intake::new(&gateway, &sender);
    let report = request.take(&mut intake, &body, options, backfill);
    drop((body, turn));
    if let Some(number) = report.overlong {
        let fault = format!("line {number} is over the limit of {MESSAGE_BYTES_MAX} bytes");
        return Err(too_large(fault).into());
    }
    intake.store().await.map_err(Problem::from)?;
    if report.rejected == 0 { Ok(StatusCode::NO_CONTENT) } else { Err(partial(&report).into()) }
}

/// Store line protocol, as InfluxDB 2 does
#[utoipa::path(
    post, path = "/api/v2/write", operation_id = "write_lines_v2", tag = "influxdb",
    params(param::Lines, param::Backfill),
    request_body(content = String, content_type = "text/plain", description = "It may be gzipped",
        example = "boiler,host=boiler-1 temp=71.5"),
    responses(
        (status = 204, description = "Stored and synced"),
        (status = 400, description = "Lines were rejected and the others stored, or a parameter is invalid", body = shapes::InfluxProblem),
        (status = 401, description = "The token is missing, unknown or revoked", body = shapes::InfluxProblem),
        (status = 403, description = "The token may write none of the lines", body = shapes::InfluxProblem),
        (status = 413, description = "The body or a line is too large", body = shapes::InfluxProblem),
        (status = 415, description = "The encoding is not gzip", body = shapes::InfluxProblem),
        (status = 503, description = "Storage is away; try again", body = shapes::InfluxProblem),
    ),
)]
pub async fn write_v2(
    gateway: Shared,
    caller: Caller,
    params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, InfluxError> {
    write(gateway, caller, params, headers, body).await
}

fn request(params: &mut Params) -> Result<Request, Problem> {
    let mut given = |name: &str| match params.text(name)? {
        Some(text) if text.len() > NAME_BYTES_MAX => {
            Err(Problem::bad_request(format!("{name} is over {NAME_BYTES_MAX} bytes")))
        }
        text => Ok(text.filter(|text| !text.is_empty())),
    };
    // InfluxDB 2 spells a database and its retention policy as the bucket `db/rp`.
    let database = match (given("bucket")?.or(given("db")?), given("rp")?) {
        (Some(database), Some(policy)) => Some(format!("{database}/{policy}")),
        (database, _) => database,
    };
    let database = database.map(|name| name.trim_end_matches("/autogen").to_owned());
    let precision = given("precision")?.filter(|name| name != "auto").map(|name| name.parse());
    let precision = precision.transpose();
    let precision =
        precision.map_err(|error| Problem::bad_request(format!("precision: {error}")))?;
    Ok(Request { database, precision, device: given("device")? })
}

/// Returns the turn to decode the text.
async fn decompress<'a>(
    capacity: &'a Capacity,
    body: &mut Received,
    encoding: Option<&HeaderValue>,
) -> Result<Turn<'a>, Problem> {
    match encoding.map(|name| name.as_bytes().to_ascii_lowercase()).as_deref() {
        None | Some(b"" | b"identity") => return Ok(capacity.turn(body.len()).await),
        Some(b"gzip" | b"x-gzip") => {}
        Some(_) => {
            let detail = "the Content-Encoding must be gzip or identity";
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
        }
    }
    let inflate = |gzip: &[u8], bytes_max: usize| {
        let mut text = Vec::new();
        MultiGzDecoder::new(gzip).take(bytes_max as u64 + 1).read_to_end(&mut text).map(|_| text)
    };
    // Only inflating tells whether it is large, so the usual body is tried as a small one.
    if body.len() <= LARGE_MESSAGE_BYTES {
        let turn = capacity.turn(body.len()).await;
        let small = inflate(body, LARGE_MESSAGE_BYTES).ok();
        if let Some(text) = small.filter(|text| text.len() <= LARGE_MESSAGE_BYTES) {
            body.replace(text);
            return Ok(turn);
        }
    }
    let turn = capacity.turn(LINE_BODY_BYTES_MAX).await;
    match tokio::task::block_in_place(|| inflate(body, LINE_BODY_BYTES_MAX)) {
        Ok(text) if text.len() <= LINE_BODY_BYTES_MAX => {
            body.replace(text);
            Ok(turn)
        }
        Ok(_) => Err(too_large(format!(
            "the body is over the limit of {LINE_BODY_BYTES_MAX} bytes once decompressed"
        ))),
        Err(error) => Err(Problem::bad_request(format!("the body is not valid gzip: {error}"))),
    }
}

fn too_large(fault: String) -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("{fault}; nothing was stored"))
}

/// Telegraf looks for the words "partial write", and then does not send the batch again.
fn partial(Report { stored, rejected, failures, .. }: &Report) -> Problem {
    let line = |failure: &Failure| failure.index.unwrap_or_default() + 1;
    let mut named: Vec<_> = failures.iter().collect();
    named.dedup_by_key(|failure| &failure.cause.reason);
    let mut message = format!("partial write: {stored} stored, {rejected} rejected");
    for failure in named.into_iter().take(LINES_IN_MESSAGE_MAX) {
        message += &format!("; line {}: {}", line(failure), failure.cause.reason);
    }
    let cause = |failure: &Failure| json!({ "line": line(failure), "code": failure.cause.code.as_str(), "reason": failure.cause.reason });
    let is_denied =
        *stored == 0 && failures.iter().all(|failure| failure.cause.code == Code::NotAuthorized);
    Problem::new(if is_denied { StatusCode::FORBIDDEN } else { StatusCode::BAD_REQUEST }, message)
        .with("line", failures.first().map(line))
        .with("stored", *stored)
        .with("rejected", *rejected)
        .with("causes", failures.iter().map(cause).collect::<Vec<_>>())
}

/// Clients of version 1 read `error`, and those of version 2 `code` and `message`.
pub struct InfluxError(Problem);

impl From<Problem> for InfluxError {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl IntoResponse for InfluxError {
    fn into_response(self) -> Response {
        let (status, mut members) = self.0.into_parts();
        let code = match status {
            StatusCode::BAD_REQUEST => "invalid",
            StatusCode::UNAUTHORIZED => "unauthorized",
            StatusCode::FORBIDDEN => "forbidden",
            StatusCode::PAYLOAD_TOO_LARGE => "request too large",
            StatusCode::UNSUPPORTED_MEDIA_TYPE => "unsupported media type",
            StatusCode::TOO_MANY_REQUESTS => "too many requests",
            StatusCode::SERVICE_UNAVAILABLE => "unavailable",
            _ => "internal error",
        };
        let message = members.remove("detail").unwrap_or_default();
        members.retain(|name, _| name != "title" && name != "status");
        members.insert("code".into(), code.into());
        members.insert("error".into(), message.clone());
        members.insert("message".into(), message);
        (status, [("x-platform-error-code", code)], Json(Value::Object(members))).into_response()
    }
}
