//! Scans that walk from region to region, and resume after the last row they delivered.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::connection::{Connection, Service};
use crate::regions::{Position, Regions};
use crate::retry::Retry;
use crate::{Error, Region, Row, proto};

const PAGE_BYTES_TARGET: u64 = 2 << 20;

/// What to scan. Rows from `low` to `high` are read, in either direction.
#[derive(Debug, Clone)]
pub struct Scan {
    column: proto::Column,
    low: Bound,
    high: Bound,
    reversed: bool,
    limit: Option<usize>,
    cache_blocks: bool,
    since: Option<u64>,
}

/// One end of a range. An empty key leaves that end open.
#[derive(Debug, Clone, Default)]
struct Bound {
    key: Bytes,
    included: bool,
}

impl Scan {
    /// Every row of the table in ascending order, with all columns of one family.
    pub fn family(family: &[u8]) -> Self {
        let column =
            proto::Column { family: Bytes::copy_from_slice(family), qualifiers: Vec::new() };
        let (low, high) = (Bound { key: Bytes::new(), included: true }, Bound::default());
        Self { column, low, high, reversed: false, limit: None, cache_blocks: true, since: None }
    }

    /// Only rows at or above `key`.
    pub fn from(self, key: impl Into<Bytes>) -> Self {
        Self { low: Bound { key: key.into(), included: true }, ..self }
    }

    /// Only rows below `key`, unless it is empty.
    pub fn below(self, key: impl Into<Bytes>) -> Self {
        Self { high: Bound { key: key.into(), included: false }, ..self }
    }

    /// Only rows at or below `key`, unless it is empty.
    pub fn through(self, key: impl Into<Bytes>) -> Self {
        Self { high: Bound { key: key.into(), included: true }, ..self }
    }

    /// Only these columns, and only rows that have one of them. An empty list means all.
    pub fn columns(mut self, qualifiers: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        self.column.qualifiers =
            qualifiers.into_iter().map(|name| Bytes::copy_from_slice(name.as_ref())).collect();
        self
    }

    /// Whether to go from the highest row down.
    pub fn reversed(self, reversed: bool) -> Self {
        Self { reversed, ..self }
    }

    /// At most this many rows.
    pub fn limit(self, rows: usize) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Only cells with this timestamp or a later one. The server skips files that have none.
    pub fn since(self, timestamp: i64) -> Self {
        Self { since: u64::try_from(timestamp).ok().filter(|&since| since > 0), ..self }
    }

    /// Keeps what is read out of the servers' block cache, as a pass over a whole table should.
    pub fn uncached(self) -> Self {
        Self { cache_blocks: false, ..self }
    }

    fn is_exhausted(&self) -> bool {
        let Self { low, high, .. } = self;
        let crossed =
            low.key > high.key || (low.key == high.key && !(low.included && high.included));
        self.limit == Some(0) || (crossed && !high.key.is_empty())
    }

    /// Takes everything up to `bound` out of the range that is still to be read.
    fn advance(&mut self, bound: Bound) {
        *(if self.reversed { &mut self.high } else { &mut self.low }) = bound;
    }

    fn first_position(&self) -> Position<'_> {
        match &self.high {
            _ if !self.reversed => Position::At(&self.low.key),
            Bound { key, included: true } if !key.is_empty() => Position::At(key),
            Bound { key, .. } => Position::Before(key),
        }
    }

    fn to_proto(&self) -> proto::Scan {
        let (start, stop) =
            if self.reversed { (&self.high, &self.low) } else { (&self.low, &self.high) };
        proto::Scan {
            columns: vec![self.column.clone()],
            start_row: start.key.clone(),
            include_start_row: start.included || start.key.is_empty(),
            stop_row: stop.key.clone(),
            include_stop_row: stop.included && !stop.key.is_empty(),
            time_range: self.since,
            reversed: self.reversed,
            cache_blocks: self.cache_blocks,
            max_result_size: PAGE_BYTES_TARGET,
        }
    }
}

/// A scan in progress. It delivers every row once, through splits, moves, dead servers and expired leases.
///
/// Each row is read atomically, but the scan as a whole is no snapshot.
pub struct Scanner {
    regions: Arc<Regions>,
    timeout: Duration,
    /// What has not been delivered yet.
    rest: Scan,
    lease: Option<Lease>,
}

/// A scanner on a region server. Dropping it closes it there.
struct Lease {
    region: Arc<Region>,
    connection: Arc<Connection>,
    id: Option<u64>,
    next_call_seq: u64,
    /// A row that the server cut at a size or time limit, and that may continue in the next answer.
    unfinished: Option<Row>,
}

impl Scanner {
    pub(crate) fn new(regions: Arc<Regions>, scan: Scan, timeout: Duration) -> Self {
        Self { regions, timeout, rest: scan, lease: None }
    }

    /// Sets how long each later page may be retried.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// The next rows, never none of them, or `None` at the end.
    ///
    /// After an error or a cancellation it can be called again, and carries on where it was.
    pub async fn next_page(&mut self) -> Result<Option<Vec<Row>>, Error> {
        let mut retry = Retry::within(self.timeout);
        while !self.rest.is_exhausted() {
            match self.step(retry.call_timeout()).await {
                Ok(rows) if rows.is_empty() => retry = Retry::within(self.timeout),
                Ok(rows) => return Ok(Some(rows)),
                Err(error) => retry.after(error).await?,
            }
        }
        Ok(None)
    }

    /// All remaining rows.
    pub async fn collect(mut self) -> Result<Vec<Row>, Error> {
        let mut rows = Vec::new();
        while let Some(page) = self.next_page().await? {
            rows.extend(page);
        }
        Ok(rows)
    }

    /// Makes one call. The lease is put back only if it succeeds, so any other ending reopens.
    async fn step(&mut self, timeout: Duration) -> Result<Vec<Row>, Error> {
        let mut lease = match self.lease.take() {
            Some(lease) => lease,
            None => {
                let region = self.regions.locate(self.rest.first_position(), timeout).await?;
                let connection = self.regions.cluster.connection(&region.server, Service::DATA);
                Lease { region, connection, id: None, next_call_seq: 0, unfinished: None }
            }
        };
        let request = lease.next_request(&self.rest);
        let answer = lease.connection.call("Scan", &request, &[], timeout).await;
        let (page, cells): (proto::ScanResponse, _) =
            answer.inspect_err(|error| self.regions.invalidate(&lease.region, error))?;

        let scan_is_over = page.more_results == Some(false);
        let region_is_over = scan_is_over || page.more_results_in_region == Some(false);
        // The server closes a scanner that has run out.
        let id = || page.scanner_id.ok_or_else(|| malformed("no scanner id"));
        lease.id = (!region_is_over).then(id).transpose()?;
        let mut rows = lease.whole_rows(&page, cells, region_is_over)?;

        if let Some(limit) = &mut self.rest.limit {
            rows.truncate(*limit);
            *limit -= rows.len();
        }
        if let Some(last) = rows.last() {
            self.rest.advance(Bound { key: Bytes::copy_from_slice(last.key()), included: false });
        }
        let border =
            if self.rest.reversed { lease.region.start_key() } else { lease.region.end_key() };
        if scan_is_over || (region_is_over && border.is_empty()) {
            self.rest.limit = Some(0);
        } else if region_is_over {
            self.rest.advance(Bound { key: border.clone(), included: !self.rest.reversed });
        } else {
            self.lease = Some(lease);
        }
        Ok(rows)
    }
}

impl Lease {
    fn next_request(&mut self, scan: &Scan) -> proto::ScanRequest {
        let rows = scan.limit.and_then(|limit| i32::try_from(limit).ok()).map(i32::unsigned_abs);
        let mut request = proto::ScanRequest {
            scanner_id: self.id,
            number_of_rows: i32::MAX.unsigned_abs(),
            limit_of_rows: rows,
            // The server sends heartbeats only to a client that also takes partial rows.
            handles_partials: true,
            handles_heartbeats: true,
            ..Default::default()
        };
        if self.id.is_some() {
            request.next_call_seq = Some(self.next_call_seq);
            self.next_call_seq += 1;
        } else {
            request.region = Some(self.region.specifier());
            request.scan = Some(scan.to_proto());
        }
        request
    }

    fn whole_rows(
        &mut self,
        page: &proto::ScanResponse,
        mut cells: Bytes,
        is_last: bool,
    ) -> Result<Vec<Row>, Error> {
        if !page.inline_results.is_empty()
            || page.partial_per_result.len() != page.cells_per_result.len()
        {
            return Err(malformed("rows outside its cell block"));
        }
        let mut rows = Vec::with_capacity(page.cells_per_result.len());
        for (&count, &partial) in page.cells_per_result.iter().zip(&page.partial_per_result) {
            let Some(mut row) = Row::take(&mut cells, count)? else { continue };
            match self.unfinished.take() {
                Some(mut start) if start.key() == row.key() => {
                    start.append(&row);
                    row = start;
                }
                finished => rows.extend(finished),
            }
            if partial { self.unfinished = Some(row) } else { rows.push(row) }
        }
        if is_last {
            rows.extend(self.unfinished.take());
        }
        Ok(rows)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.id.is_some() {
            let close = proto::ScanRequest {
                scanner_id: self.id,
                close_scanner: true,
                ..Default::default()
            };
            self.connection.notify("Scan", &close);
        }
    }
}

fn malformed(what: &str) -> Error {
    Error::Protocol(format!("a scan's answer has {what}"))
}
