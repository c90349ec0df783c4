//! A scan of a packed table.
//!
//! A cell has no point after its row's time, and none before that hour. So newest first, a time is complete
//! once its row has been passed. Oldest first it is complete at the end of its hour, and cells wait, still encoded.

use std::cmp::Reverse;
use std::ops::Range;

use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_hbase::{Row, Scanner};

use super::cell::{Packed, hour_start};
use super::rows::{EXPIRED_AGE_MAX, WEIGHT_TARGET, cells_of, overlay, reaching_into, rows_of};
use crate::hbase::layout::expired::Expired;
use crate::hbase::layout::tables::{LONG_TIMEOUT, Tables};
use crate::model::{Chunk, ChunkStream, Error, Order, Scan};

/// An hour that has more than this is read in several passes.
const WAITING_BYTES_MAX: usize = 16 << 20;
/// With a limit, this many times more rows are asked for whenever those before were too few.
const ROWS_GROWTH: usize = 8;
const ASCENDING_ROWS_MIN: usize = 256;

pub fn stream(tables: &Tables, scan: &Scan) -> ChunkStream {
    let is_ascending = scan.order == Order::Ascending;
    let times = scan.times.start.max(0)..scan.times.end;
    let rows_min = if is_ascending { ASCENDING_ROWS_MIN } else { 1 };
    let reader = Reader {
        tables: tables.clone(),
        scan: scan.clone(),
        is_ascending,
        expired: None,
        unread: reaching_into(&times),
        pass_end: times.end,
        rest: times,
        scanner: None,
        rows_asked: scan.limit.map_or(usize::MAX, |limit| limit.max(rows_min)),
        points_left: scan.limit.unwrap_or(usize::MAX),
        cells: Vec::new(),
    };
    stream::try_unfold(reader, move |mut reader| async move {
        let Some(chunk) = reader.next().await? else { return Ok::<_, Error>(None) };
        let mut chunks = chunk.into_bounded();
        if !is_ascending {
            chunks.reverse();
        }
        Ok(Some((stream::iter(chunks).map(Ok), reader)))
    })
    .try_flatten()
    .boxed()
}

struct Reader {
    tables: Tables,
    scan: Scan,
    is_ascending: bool,
    expired: Option<Expired>,
    /// The times that have not been delivered.
    rest: Range<i64>,
    /// The times of the rows that have not been read.
    unread: Range<i64>,
    /// Cells that begin here or later are left for the next pass.
    pass_end: i64,
    /// With how many more rows it may give.
    scanner: Option<(Scanner, usize)>,
    rows_asked: usize,
    points_left: usize,
    /// Those that have been read and reach into `rest`.
    cells: Vec<Packed>,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Chunk>, Error> {
        while !self.rest.is_empty() && self.points_left > 0 {
            let complete = self.complete();
            if complete.is_empty() {
                self.read().await?;
                continue;
            }
            // One page may hold millions of values, and other tasks need the worker too.
            tokio::task::yield_now().await;
            let chunk = self.deliver(complete)?;
            if !chunk.is_empty() {
                self.points_left = self.points_left.saturating_sub(chunk.len());
                // An answer that has begun cannot become a 503 any more, so it waits out a recovery.
                self.tables = self.tables.with_timeout(LONG_TIMEOUT);
                self.scanner.iter_mut().for_each(|(scanner, _)| scanner.set_timeout(LONG_TIMEOUT));
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }

    /// The times of `rest` to which no unread row can add.
    fn complete(&self) -> Range<i64> {
        let Range { start, end } = self.rest;
        match self.is_ascending {
            _ if self.unread.is_empty() => start..end.min(self.pass_end),
            true => start..hour_start(self.unread.start).min(end).min(self.pass_end),
            false => self.unread.end.max(start)..end,
        }
    }

    async fn read(&mut self) -> Result<(), Error> {
        if self.rest.start >= self.pass_end {
            (self.unread, self.pass_end) = (reaching_into(&self.rest), self.rest.end);
            (self.scanner, self.cells) = (None, Vec::new());
        }
        let (mut scanner, rows_left) = match self.scanner.take() {
            Some(open) => open,
            None => {
                let Some(rows) = rows_of(&self.scan.device, self.unread.clone()) else {
                    self.unread = 0..0;
                    return Ok(());
                };
                let asked = self.rows_asked;
                self.rows_asked = asked.saturating_mul(ROWS_GROWTH);
                (self.tables.points.scan(rows.reversed(self.is_ascending).limit(asked)), asked)
            }
        };
        let Some(page) = scanner.next_page().await? else {
            self.unread = 0..0;
            return Ok(());
        };
        if self.expired.is_none() {
            let partition = self.tables.partitions.of(&self.scan.device);
            self.expired = Some(self.tables.expired(partition, EXPIRED_AGE_MAX).await?);
        }
        page.iter().try_for_each(|row| self.take(row))?;
        self.scanner = (page.len() < rows_left).then(|| (scanner, rows_left - page.len()));
        self.end_pass_if_full();
        Ok(())
    }

    fn take(&mut self, row: &Row) -> Result<(), Error> {
        for cell in cells_of(row)? {
            let cell = cell?;
            match self.is_ascending {
                true => self.unread.start = cell.header.row_time.saturating_add(1),
                false => self.unread.end = cell.header.row_time,
            }
            let kept_from = self.expired.as_ref().map_or(0, |it| it.kept_from(cell.header.stamp));
            if cell.newest >= self.rest.start.max(kept_from)
                && cell.oldest < self.rest.end.min(self.pass_end)
                && cell.shape.names().iter().any(|name| self.scan.wants(name))
            {
                self.cells.push(cell);
            }
        }
        Ok(())
    }

    fn end_pass_if_full(&mut self) {
        let bytes = || self.cells.iter().map(Packed::bytes).sum::<usize>();
        if self.is_ascending && bytes() > WAITING_BYTES_MAX {
            self.cells.sort_by_key(|cell| cell.oldest);
            let end = self.cells[self.cells.len() / 2].oldest.max(self.rest.start + 1);
            self.cells.retain(|cell| cell.oldest < end);
            self.pass_end = end.min(self.pass_end);
        }
    }

    /// Decodes the first of `times`, as many as make a chunk of a fair size.
    fn deliver(&mut self, mut times: Range<i64>) -> Result<Chunk, Error> {
        match self.is_ascending {
            true => self.cells.sort_by_key(|cell| cell.oldest),
            false => self.cells.sort_by_key(|cell| Reverse(cell.newest)),
        }
        let mut weight = 0;
        for cell in &self.cells {
            let edge = if self.is_ascending { cell.oldest } else { cell.newest.saturating_add(1) };
            if weight >= WEIGHT_TARGET && times.start < edge && edge < times.end {
                *(if self.is_ascending { &mut times.end } else { &mut times.start }) = edge;
                break;
            }
            weight += cell.weight();
        }
        let reaches = |cell: &Packed, times: &Range<i64>| {
            cell.newest >= times.start && cell.oldest < times.end
        };
        let cells = self.cells.iter().filter(|cell| reaches(cell, &times)).collect();
        let chunk = overlay(cells, &self.scan, &times, &self.expired.clone().unwrap_or_default())?;
        match self.is_ascending {
            true => self.rest.start = times.end,
            false => self.rest.end = times.start,
        }
        self.cells.retain(|cell| reaches(cell, &self.rest));
        Ok(chunk)
    }
}
