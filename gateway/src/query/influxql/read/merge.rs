//! Reading the series of one group together, in the order of time.
//!
//! No scan stays open. Each series has a few rows at hand, and is read again from there when they run low.

use std::ops::Range;

use futures_util::future::try_join_all;
use saltline_engine::{Chunk, Scan};

use super::feed::{Event, Feed, Reading};
use super::scan::{SCANS_AT_ONCE, first_chunk};
use super::selection::Source;
use crate::query::influxql::error::Result;
use crate::query::influxql::value::Rows;

/// What all the series of a group have at hand.
const BYTES_AT_HAND: usize = 8 << 20;

struct Cursor {
    source: Source,
    unread: Range<i64>,
    /// How many more of its points can be shown.
    left: usize,
    rows: Rows,
    bytes: usize,
}

pub async fn merge(feed: &mut Feed<'_>, sources: &[Source]) -> Result<()> {
    let (reading, session) = (feed.reading.clone(), feed.session);
    let (plan, mut memory) = (&reading.plan, session.memory.share());
    let is_descending = plan.is_descending;
    memory.resize(sources.len() * size_of::<Cursor>())?;
    let cursor = |&source: &Source| {
        let left = reading.scan(source, 0..0).limit.unwrap_or(usize::MAX);
        Cursor { source, unread: plan.times.clone(), left, rows: Rows::default(), bytes: 0 }
    };
    let mut cursors = Vec::from_iter(sources.iter().map(cursor));
    while !cursors.is_empty() && !feed.is_full(sources[0]) {
        let share = BYTES_AT_HAND / cursors.len();
        let points_max = reading.rows_in(share / 32).max(2);
        let is_low = |one: &Cursor| !one.unread.is_empty() && one.bytes <= share / 4;
        let low = Vec::from_iter((0..cursors.len()).filter(|&at| is_low(&cursors[at])));
        let (mut fetched, mut fetched_bytes) = (Vec::new(), 0);
        for (number, some) in low.chunks(SCANS_AT_ONCE).enumerate() {
            let open = |&at: &usize| {
                let Cursor { source, unread, left, .. } = &cursors[at];
                let scan = Scan {
                    limit: Some(points_max.min(*left)),
                    ..reading.scan(*source, unread.clone())
                };
                first_chunk(session.queries.points.scan(scan))
            };
            for (&at, (chunk, _)) in
                some.iter().zip(try_join_all(Vec::from_iter(some.iter().map(open))).await?)
            {
                let chunk = chunk.unwrap_or_default();
                fetched_bytes += 256 + chunk.bytes();
                fetched.push((at, chunk));
            }
            if fetched_bytes >= BYTES_AT_HAND / 4 || (number + 1) * SCANS_AT_ONCE >= low.len() {
                let (reading, fetched) = (reading.clone(), std::mem::take(&mut fetched));
                fetched_bytes = 0;
                let refill = move || {
                    for (at, chunk) in fetched {
                        memory.grow(cursors[at].refill(&reading, chunk, points_max, share))?;
                    }
                    Ok((cursors, memory))
                };
                (cursors, memory) = session.compute(refill).await?;
            }
        }
        let take = move || {
            let rows = take_complete(&mut cursors, is_descending);
            let at_hand = cursors.iter().map(|one| size_of::<Cursor>() + one.bytes);
            memory.resize(at_hand.sum::<usize>() + rows.bytes())?;
            Ok((cursors, memory, rows))
        };
        let rows;
        (cursors, memory, rows) = session.compute(take).await?;
        feed.push(Event::Rows(sources[0], rows)).await?;
        if plan.rows.end() < usize::MAX {
            feed.flush().await?;
        }
    }
    Ok(())
}

impl Cursor {
    /// Takes the start of `chunk`, which is empty at the end. Tells by how much its memory grows.
    fn refill(
        &mut self,
        reading: &Reading,
        mut chunk: Chunk,
        points_max: usize,
        bytes_max: usize,
    ) -> usize {
        let fitting = bytes_max.saturating_mul(chunk.len()) / chunk.bytes().max(1);
        let piece = reading.first_of(&mut chunk, points_max.min(self.left).min(fitting.max(1)));
        self.left -= piece.len();
        match (&piece.times[..], reading.plan.is_descending) {
            ([oldest, ..], true) if self.left > 0 => self.unread.end = *oldest,
            ([.., newest], false) if self.left > 0 => self.unread.start = newest + 1,
            _ => self.unread = 0..0,
        }
        let mut rows = reading.rows_of(self.source, &piece);
        let (bytes, count) = (rows.bytes(), rows.len());
        self.rows.take_from(&mut rows, count);
        self.bytes += bytes;
        bytes
    }
}

/// The rows before the first time at which a series is unread.
fn take_complete(cursors: &mut Vec<Cursor>, is_descending: bool) -> Rows {
    let unread = cursors.iter().map(|one| &one.unread).filter(|times| !times.is_empty());
    let complete = match is_descending {
        true => unread.map(|times| times.end).max().unwrap_or(i64::MIN)..i64::MAX,
        false => i64::MIN..unread.map(|times| times.start).min().unwrap_or(i64::MAX),
    };
    let mut rows = Rows::default();
    for cursor in &mut *cursors {
        let count = cursor.rows.times.partition_point(|time| complete.contains(time));
        if count > 0 {
            rows.take_from(&mut cursor.rows, count);
            cursor.bytes = cursor.rows.bytes();
        }
    }
    cursors.retain(|cursor| !cursor.unread.is_empty() || !cursor.rows.is_empty());
    rows.sorted(is_descending)
}
