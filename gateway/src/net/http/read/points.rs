//! Reading a device's points, as a stream.

use std::ops::Range;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header;
use axum::response::{AppendHeaders, IntoResponse, Response};
use futures_util::{TryStreamExt, stream};
use saltline_engine::{Order, Scan};

use super::ReadState;
use crate::net::http::openapi::shapes::PointPage;
use crate::net::http::request::common::{End, Epoch, Metrics, Partiality, Start, TimeRange};
use crate::net::http::request::params::{DeviceId, InvalidCursor, Params, query_params};
use crate::net::http::response::formats::{Encoder, Format, NEXT_HEADER};
use crate::net::http::response::pieces::Pieces;
use crate::net::http::response::problem::Problem;
use crate::net::http::response::{gaps, unknown};
use crate::query::{QueryError, Selection};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, utoipa::ToSchema)]
#[schema(rename_all = "lowercase")]
enum OrderWord {
    Asc,
    Desc,
}

query_params! {
    struct PointLayout {
        /// Newest first (`desc`) by default.
        #[param(inline)]
        order: Option<OrderWord> = choice(),
        /// `json` by default.
        #[param(inline)]
        format: Option<Format> = choice(),
        /// Starts CSV with a column `device`, so that an import needs no flag.
        with_device: bool = flag(),
        /// The most points in a page. Without it the whole range streams.
        #[param(minimum = 1, example = 1)]
        limit: Option<usize> = count(usize::MAX),
        /// The `next` of the page before.
        #[param(value_type = String)]
        cursor: Option<Range<i64>> = parsed(parse_cursor),
    }
}

/// Read a device's points
///
/// The range is the last hour by default. If a query fails halfway, the connection is cut.
#[utoipa::path(
    get, path = "/api/v1/devices/{device}/points", operation_id = "read_points", tag = "points",
    params(DeviceId, Start, End, Metrics, PointLayout, Epoch, Partiality),
    responses(
        (status = 200, description = "The points",
            content((PointPage = "application/json"), (String = "text/csv"), ("application/octet-stream")),
            headers(
                ("Saltline-Next" = String, description = "The `next` of CSV or batches, if there is one"),
                ("Saltline-Partial" = String, description = "In a partial answer, the ids of the losses"),
            )),
    ),
)]
pub async fn read(
    State(queries): ReadState,
    DeviceId(device): DeviceId,
    mut params: Params,
) -> Result<Response, Problem> {
    let range = TimeRange::take(&mut params, queries.timezone.as_ref())?;
    let (Metrics { metric }, Epoch { epoch }) = (params.take()?, params.take()?);
    let layout: PointLayout = params.take()?;
    let partial = Partiality::take(&mut params)?;
    params.finish()?;
    let format = layout.format.unwrap_or(Format::Json);
    let mut scan = Scan::new(device, layout.cursor.unwrap_or(range.times));
    (scan.metrics, scan.limit) = (metric.into_iter().map(Arc::from).collect(), layout.limit);
    scan.partial = partial.clone();
    if layout.order == Some(OrderWord::Asc) {
        scan.order = Order::Ascending;
    }

    let (device, order, is_csv) = (scan.device.clone(), scan.order, format == Format::Csv);
    // Headers go out first, so the end of a page that is not JSON is found first.
    let is_json = format.is_json();
    let mut page = queries.points(scan, !is_json).await?;
    let next = page.rest.as_ref().filter(|_| !is_json).map(|rest| (NEXT_HEADER, cursor(rest)));
    let mark = gaps::header(partial.as_ref());
    let is_marked = is_json || mark.0.is_some();
    let columns = if is_csv { queries.columns(&mut page).await? } else { Vec::new() };
    let unseen = if is_json { page.unseen_metrics() } else { Default::default() };
    let unknown = queries.unknown_metrics(Selection::of(device.clone()), unseen).await?;
    let unknown = Bytes::from(unknown::member(unknown));
    let width = columns.len();
    let mut encoder = Encoder::new(format, order, epoch, columns);
    if layout.with_device {
        encoder.name_device(&device);
    }
    let mut head = Vec::new();
    encoder.begin(&device, &mut head);

    // An error ends the body without its last chunk, which every HTTP client reports.
    let start = Some((page, encoder, head, Pieces::of(None)));
    let body = stream::try_unfold(start, move |state| {
        let (queries, partial, unknown) = (queries.clone(), partial.clone(), unknown.clone());
        async move {
            let Some((mut page, mut encoder, mut out, mut pieces)) = state else {
                return Ok::<_, QueryError>(None);
            };
            if pieces.is_empty() {
                pieces = Pieces::of(page.next_chunk().await?);
                gaps::check_marked(partial.as_ref(), is_marked)?;
            }
            if pieces.is_empty() {
                let lacking = [&gaps::member(partial.as_ref(), epoch)[..], &unknown[..]].concat();
                encoder.end(page.rest.as_ref().map(cursor).as_deref(), &lacking, &mut out);
                return Ok(Some((Bytes::from(out), None)));
            }
            let is_small = pieces.is_small(width);
            let encode = move || {
                let piece = pieces.take(order, width).unwrap_or_default();
                encoder.chunk(&piece, &mut out).map(|()| (encoder, out, pieces))
            };
            let (encoder, out, pieces) =
                if is_small { encode() } else { queries.compute(encode).await? }?;
            page.keep_only(out.capacity());
            Ok(Some((Bytes::from(out), Some((page, encoder, Vec::new(), pieces)))))
        }
    });
    let body = Body::from_stream(
        body.inspect_err(|error| tracing::error!("a query failed halfway: {error}")),
    );
    Ok(([(header::CONTENT_TYPE, format.content_type())], AppendHeaders(next), mark, body)
        .into_response())
}

/// A cursor is the range that is left, so that `last=` does not slide between pages.
fn cursor(rest: &Range<i64>) -> String {
    format!("{:x}-{:x}", rest.start, rest.end)
}

fn parse_cursor(text: &str) -> Result<Range<i64>, InvalidCursor> {
    let time = |digits| i64::from_str_radix(digits, 16).ok().filter(|&time| time >= 0);
    let range = text.split_once('-').and_then(|(start, end)| Some(time(start)?..time(end)?));
    range.ok_or(InvalidCursor)
}
