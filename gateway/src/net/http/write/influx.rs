//! The write endpoints of InfluxDB 1 and 2, with errors as their clients expect them.

use std::io::Read;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use flate2::bufread::MultiGzDecoder;

use super::WriteState;
use crate::base::limits::{LARGE_MESSAGE_BYTES, LINE_BODY_BYTES_MAX, MESSAGE_BYTES_MAX};
use crate::base::metrics::Source;
use crate::decode::Code;
use crate::decode::line::{LineSettings, Request};
use crate::ingest::{DecodePermit, Failure, Ingest, Outcome, Sender};
use crate::net::http::middleware::auth::Caller;
use crate::net::http::request::body::{Received, read_body};
use crate::net::http::request::common::{Backfill, History};
use crate::net::http::request::params::{Params, invalid, query_params};
use crate::net::http::response::influx_error::InfluxError;
use crate::net::http::response::problem::{Problem, RejectedPoint};

/// How many bad lines the message names. `causes` has more.
const LINES_IN_MESSAGE_MAX: usize = 10;

query_params! {
    struct Lines {
        /// The database, as version 1 names it.
        #[param(example = "plant")]
        db: Option<String> = name(),
        /// The database's retention policy, as version 1 names it.
        #[param(example = "autogen")]
        rp: Option<String> = name(),
        /// The database, as version 2 names it.
        #[param(example = "plant")]
        bucket: Option<String> = name(),
        /// The unit of the lines' times.
        #[param(example = "s")]
        precision: Option<String> = name(),
        /// The device of every line. Tags then join the metric names.
        #[param(example = "boiler-1")]
        device: Option<String> = name(),
    }
}

/// Store line protocol, as InfluxDB 1 and 2 do
#[utoipa::path(
    post, path = "/write", operation_id = "write_lines", tag = "influxdb",
    params(Lines, Backfill, History),
    request_body(content = String, content_type = "text/plain", description = "It may be gzipped",
        example = "boiler,host=boiler-1 temp=71.5"),
    responses(
        (status = 204, description = "Stored and synced"),
        (status = 400, description = "Lines were rejected and the others stored, or a parameter is invalid", body = InfluxError),
        (status = 401, description = "The token is missing, unknown or revoked", body = InfluxError),
        (status = 403, description = "The token may write none of the lines", body = InfluxError),
        (status = 413, description = "The body or a line is too large", body = InfluxError),
        (status = 415, description = "The encoding is not gzip", body = InfluxError),
        (status = 503, description = "Storage is away; try again", body = InfluxError),
    ),
)]
pub async fn write(
    writes: WriteState,
    caller: Caller,
    mut params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, InfluxError> {
    // First, since a client that is still sending would miss an early answer.
    let mut body = read_body(&writes.receiving, body, LINE_BODY_BYTES_MAX).await?;
    let permit =
        decompress(&writes.ingest, &mut body, headers.get(header::CONTENT_ENCODING)).await?;
    // Other parameters (`org`, `consistency`, …) mean nothing here, and clients cannot leave them out.
    let (Backfill { backfill }, History { history }) = (params.take()?, params.take()?);
    let request = request(params.take()?)?;
    if body.trim_ascii().is_empty() {
        return Ok(StatusCode::NO_CONTENT);
    }

    let sender = Sender {
        backfill,
        is_history: history,
        ..Sender::new("http", Source::LineProtocol, caller.0)
    };
    let mut write = writes.ingest.begin(&sender);
    let report = write.lines(&request, &body).await.map_err(Problem::from)?;
    drop((body, permit));
    if let Some(number) = report.overlong {
        let fault = format!("line {number} is over the limit of {MESSAGE_BYTES_MAX} bytes");
        return Err(too_large(fault).into());
    }
    write.store().await.map_err(Problem::from)?;
    if report.outcome.failed == 0 {
        Ok(StatusCode::NO_CONTENT)
    } else {
        Err(partial(&report.outcome).into())
    }
}

/// Read how lines become devices and metrics
///
/// `saltline import --dry-run` follows it. `databases` has those that bear on the token's scope, and the
/// first database with an empty prefix.
#[utoipa::path(
    get, path = "/api/v1/line-protocol", operation_id = "read_line_settings", tag = "influxdb",
    responses((status = 200, description = "The `[line_protocol]` section of the configuration", body = Object)),
)]
pub async fn settings(
    writes: WriteState,
    caller: Caller,
    params: Params,
) -> Result<Json<LineSettings>, Problem> {
    params.finish()?;
    let databases = writes.ingest.databases.prefixes(&caller.rights).await?;
    Ok(Json(LineSettings { databases, ..writes.ingest.decoder().line.clone() }))
}

fn request(Lines { db, rp, bucket, precision, device }: Lines) -> Result<Request, Problem> {
    // InfluxDB 2 spells a database and its retention policy as the bucket `db/rp`.
    let database = match (bucket.or(db), rp) {
        (Some(database), Some(policy)) => Some(format!("{database}/{policy}")),
        (database, _) => database,
    };
    let database = database.map(|name| name.trim_end_matches("/autogen").to_owned());
    let precision = precision.filter(|name| name != "auto").map(|name| name.parse());
    let precision = precision.transpose();
    let precision = precision.map_err(|error| invalid("precision", error))?;
    Ok(Request { database, precision, device })
}

/// Returns the permit to decode the text.
async fn decompress<'a>(
    ingest: &'a Ingest,
    body: &mut Received,
    encoding: Option<&HeaderValue>,
) -> Result<DecodePermit<'a>, Problem> {
    match encoding.map(|name| name.as_bytes().to_ascii_lowercase()).as_deref() {
        None | Some(b"" | b"identity") => return Ok(ingest.decoding.permit(body.len()).await),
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
        let permit = ingest.decoding.permit(body.len()).await;
        let small = inflate(body, LARGE_MESSAGE_BYTES).ok();
        if let Some(text) = small.filter(|text| text.len() <= LARGE_MESSAGE_BYTES) {
            body.replace(text);
            return Ok(permit);
        }
    }
    let permit = ingest.decoding.permit(LINE_BODY_BYTES_MAX).await;
    match tokio::task::block_in_place(|| inflate(body, LINE_BODY_BYTES_MAX)) {
        Ok(text) if text.len() <= LINE_BODY_BYTES_MAX => {
            body.replace(text);
            Ok(permit)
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
fn partial(Outcome { admitted: stored, failed: rejected, failures, .. }: &Outcome) -> Problem {
    let line = |failure: &Failure| failure.index.unwrap_or_default() + 1;
    let mut named: Vec<_> = failures.iter().collect();
    named.dedup_by_key(|failure| &failure.cause.reason);
    let mut message = format!("partial write: {stored} stored, {rejected} rejected");
    for failure in named.into_iter().take(LINES_IN_MESSAGE_MAX) {
        message += &format!("; line {}: {}", line(failure), failure.cause.reason);
    }
    let is_denied =
        *stored == 0 && failures.iter().all(|failure| failure.cause.code == Code::NotAuthorized);
    Problem::new(if is_denied { StatusCode::FORBIDDEN } else { StatusCode::BAD_REQUEST }, message)
        .of_write(*stored, *rejected, failures.iter().map(RejectedPoint::of_line).collect())
}
