//! Reading a device's points, as a stream.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{AppendHeaders, IntoResponse, Response};
use futures_util::{TryStreamExt, stream};
use saltline_engine::{Chunk, ChunkStream, Engine, Error, Order, Scan};

use super::formats::{Encoder, Format};
use super::openapi::{param, shapes};
use super::params::{DeviceId, Params};
use super::pieces::Pieces;
use super::{Problem, Shared};

/// CSV has no place for `next`, so it goes here.
pub const NEXT_HEADER: &str = "saltline-next";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OrderWord {
    Asc,
    Desc,
}

/// Read a device's points
///
/// The range is the last hour by default. If a query fails halfway, the connection is cut.
#[utoipa::path(
    get, path = "/api/v1/devices/{device}/points", operation_id = "read_points", tag = "points",
    params(param::DevicePath, param::Start, param::End, param::Metrics, param::PointLayout, param::Epoch),
    responses(
        (status = 200, description = "The points",
            content((shapes::PointPage = "application/json"), (String = "text/csv")),
            headers(("Saltline-Next" = String, description = "The `next` of CSV, if there is one"))),
        (status = 404, description = "There is no such device"),
    ),
)]
pub async fn read(
    gateway: Shared,
    DeviceId(device): DeviceId,
    mut params: Params,
) -> Result<Response, Problem> {
    let mut scan = Scan::new(device, params.times(gateway.settings.timezone.as_ref())?);
    scan.times = params.parsed("cursor", parse_cursor)?.unwrap_or(scan.times);
    scan.metrics = params.all("metric").into_iter().map(Arc::from).collect();
    if params.choice("order")? == Some(OrderWord::Asc) {
        scan.order = Order::Ascending;
    }
    scan.limit = params.limit(usize::MAX)?;
    let (format, epoch) =
        (params.choice("format")?.unwrap_or(Format::Json), params.choice("epoch")?);
    params.finish()?;

    let engine = &*gateway.engine;
    let mut next_header = None;
    if format == Format::Csv && scan.limit.is_some() {
        // Headers go out first, so the end of the page is found first.
        let mut page = Page::new(engine, scan.clone());
        while page.next_chunk().await?.is_some() {}
        if let Some(rest) = page.rest {
            let ascending = scan.order == Order::Ascending;
            scan.times =
                if ascending { scan.times.start..rest.start } else { rest.end..scan.times.end };
            next_header = Some((NEXT_HEADER, cursor(&rest)));
        }
        scan.limit = None;
    }

    // The first chunk is read before the status is sent, so that most failures get a proper error.
    let mut page = Page::new(engine, scan.clone());
    let first = page.next_chunk().await?;
    if first.is_none() && engine.device(&scan.device).await?.is_none() {
        return Err(Problem::unknown_device(&scan.device));
    }
    let columns = if format == Format::Csv {
        csv_columns(engine, &scan, first.as_ref()).await?
    } else {
        Vec::new()
    };
    let width = columns.len();
    let encoder = Encoder::new(format, scan.order, epoch, columns);
    let mut head = Vec::new();
    encoder.begin(&scan.device, &mut head);

    // An error ends the body without its last chunk, which every HTTP client reports.
    let body = stream::try_unfold(
        Some((page, encoder, head, Pieces::of(first))),
        move |state| async move {
            let Some((mut page, mut encoder, mut out, mut pieces)) = state else {
                return Ok::<_, Error>(None);
            };
            if pieces.is_empty() {
                pieces = Pieces::of(page.next_chunk().await?);
            }
            let chunk = pieces.take(page.scan.order, width);
            match &chunk {
                Some(chunk) => encoder.chunk(chunk, &mut out)?,
                None => encoder.end(page.rest.as_ref().map(cursor).as_deref(), &mut out),
            }
            Ok(Some((Bytes::from(out), chunk.map(|_| (page, encoder, Vec::new(), pieces)))))
        },
    );
    let body = Body::from_stream(
        body.inspect_err(|error| tracing::error!("a query failed halfway: {error}")),
    );
    Ok(([(header::CONTENT_TYPE, format.content_type())], AppendHeaders(next_header), body)
        .into_response())
}

/// The metrics asked for, or else all that the device has ever had.
async fn csv_columns(
    engine: &dyn Engine,
    scan: &Scan,
    first: Option<&Chunk>,
) -> Result<Vec<Arc<str>>, Error> {
    if !scan.metrics.is_empty() {
        let mut seen = BTreeSet::new();
        return Ok(scan.metrics.iter().filter(|name| seen.insert(*name)).cloned().collect());
    }
    let latest = engine
        .latest(vec![scan.device.clone()])
        .await?
        .into_iter()
        .flatten()
        .map(|latest| latest.metric);
    let seen = first.into_iter().flat_map(|chunk| &chunk.columns).map(|column| column.name.clone());
    Ok(Vec::from_iter(latest.chain(seen).collect::<BTreeSet<_>>()))
}

/// A scan, cut at its limit.
struct Page {
    chunks: Option<ChunkStream>,
    scan: Scan,
    room: usize,
    /// The times that are left for later pages, once that is known to be any.
    rest: Option<Range<i64>>,
}

impl Page {
    fn new(engine: &dyn Engine, scan: Scan) -> Self {
        // One more than the limit tells whether there is a next page.
        let chunks = engine
            .scan(Scan { limit: scan.limit.map(|limit| limit.saturating_add(1)), ..scan.clone() });
        Self { chunks: Some(chunks), room: scan.limit.unwrap_or(usize::MAX), scan, rest: None }
    }

    async fn next_chunk(&mut self) -> Result<Option<Chunk>, Error> {
        let Some(mut chunks) = self.chunks.take() else { return Ok(None) };
        let Some(mut chunk) = chunks.try_next().await? else { return Ok(None) };
        if chunk.len() <= self.room {
            self.room -= chunk.len();
            self.chunks = Some(chunks);
            return Ok(Some(chunk));
        }
        if self.scan.order == Order::Ascending {
            self.rest = Some(chunk.split_off(self.room).times[0]..self.scan.times.end);
        } else {
            let first_shown = chunk.len() - self.room;
            self.rest = Some(self.scan.times.start..chunk.times[first_shown - 1] + 1);
            chunk = chunk.split_off(first_shown);
        }
        Ok((!chunk.is_empty()).then_some(chunk))
    }
}

/// A cursor is the range that is left, so that `last=` does not slide between pages.
fn cursor(rest: &Range<i64>) -> String {
    format!("{:x}-{:x}", rest.start, rest.end)
}

fn parse_cursor(text: &str) -> Result<Range<i64>, &'static str> {
    let time = |digits| i64::from_str_radix(digits, 16).ok().filter(|&time| time >= 0);
    let range = text.split_once('-').and_then(|(start, end)| Some(time(start)?..time(end)?));
    range.ok_or("this is not the `next` of an earlier page")
}
