//! Reads one device's segments and memtables as one, for queries and merges alike.

use std::ops::Range;
use std::sync::Arc;

use super::lazy_chunk::{Cursor, LazyChunk};
use crate::model::{Chunk, Error, Order, Scan};

pub struct Source<'a> {
    /// Holds all its points. It is not read until the scan gets there.
    pub times: Range<i64>,
    pub cursor: Box<dyn Cursor + 'a>,
}

struct Input<'a> {
    /// Its place in write order.
    rank: usize,
    /// Where along the scan its points may start.
    start: i64,
    cursor: Box<dyn Cursor + 'a>,
    next: Option<LazyChunk>,
}

/// `sources` are in write order, so later ones win. A block that overlaps nothing passes through undecoded.
pub fn merging<'a>(mut sources: Vec<Source<'a>>, scan: Arc<Scan>) -> Box<dyn Cursor + 'a> {
    if sources.len() == 1 {
        return sources.remove(0).cursor;
    }
    let input = |(rank, Source { times, cursor })| {
        let start = if scan.order == Order::Ascending { times.start } else { 1 - times.end };
        Input { rank, start, cursor, next: None }
    };
    let mut ahead = Vec::from_iter(sources.into_iter().enumerate().map(input));
    ahead.sort_by_key(|input| std::cmp::Reverse(input.start));
    let mut open = Vec::with_capacity(ahead.len().min(8));
    Box::new(std::iter::from_fn(move || next(&mut open, &mut ahead, &scan).transpose()))
}

fn next<'a>(
    open: &mut Vec<Input<'a>>,
    ahead: &mut Vec<Input<'a>>,
    scan: &Scan,
) -> Result<Option<LazyChunk>, Error> {
    // Where a chunk starts and ends along the scan, so that both orders read as ascending.
    let ascending = scan.order == Order::Ascending;
    let start = |chunk: &LazyChunk| if ascending { chunk.oldest() } else { -chunk.newest() };
    let end = |chunk: &LazyChunk| if ascending { chunk.newest() } else { -chunk.oldest() };
    loop {
        for input in open.iter_mut().filter(|input| input.next.is_none()) {
            input.next = input.cursor.next().transpose()?;
        }
        open.retain(|input| input.next.is_some());

        // Up to the first end of a chunk, no open cursor has anything that it has not shown.
        let known_to = open.iter().flat_map(|input| &input.next).map(end).min();
        if let Some(input) = ahead.pop_if(|input| known_to.is_none_or(|to| input.start <= to)) {
            open.insert(open.partition_point(|other| other.rank < input.rank), input);
            continue;
        }
        let Some(known_to) = known_to else { return Ok(None) };
        let heads = open.iter_mut().map(|input| &mut input.next);
        let mut involved: Vec<_> =
            heads.filter(|head| head.iter().any(|chunk| start(chunk) <= known_to)).collect();
        if let [only] = &mut involved[..] {
            return Ok(only.take());
        }

        let mut merged = Chunk::default();
        for head in involved {
            let Some(chunk) = head.take() else { continue };
            let mut older = chunk.into_chunk(scan)?;
            let newer = older.split_off_from(if ascending { known_to + 1 } else { -known_to });
            let (known, rest) = if ascending { (older, newer) } else { (newer, older) };
            *head = LazyChunk::from_chunk(rest);
            merged.merge(known);
        }
        if !merged.is_empty() {
            return Ok(Some(LazyChunk::Decoded(merged)));
        }
    }
}
