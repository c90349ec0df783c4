//! Aggregating a scan, from the summaries of blocks wherever they answer exactly.

use super::block::Block;
use super::overlay::Overlay;
use super::piece::Piece;
use crate::aggregate::Tally;
use crate::{Error, Scan};

/// A step lasts a few milliseconds, so that a query which is dropped ends soon.
const VALUES_PER_STEP: usize = 200_000;
const PIECES_PER_STEP: usize = 256;

/// Adds the next pieces of an ascending scan, and tells whether more may follow.
pub(super) fn step(
    overlay: &mut Overlay<'_>,
    scan: &Scan,
    tally: &mut Tally,
) -> Result<bool, Error> {
    let mut values = 0;
    for _ in 0..PIECES_PER_STEP {
        let chunk = match overlay.next()? {
            None => return Ok(false),
            // The overlay leaves a block encoded only if nothing else touches its times.
            Some(Piece::Encoded(block)) if is_within_one_bucket(&block, scan, tally) => {
                let start = tally.bucket(block.oldest).start;
                let mut metrics = Vec::new();
                for (metric, summary) in block.summaries(scan)? {
                    match summary {
                        Some(summary) => tally.add_summary(metric, start, summary),
                        None => metrics.push(metric.clone()),
                    }
                }
                if metrics.is_empty() {
                    continue;
                } else if metrics.len() == block.shape.names().len() {
                    block.decode(scan)?
                } else {
                    block.decode(&Scan { metrics, ..scan.clone() })?
                }
            }
            Some(piece) => piece.into_chunk(scan)?,
        };
        tally.add_chunk(&chunk);
        values += chunk.value_count();
        if values >= VALUES_PER_STEP || tally.is_over() {
            break;
        }
    }
    Ok(!tally.is_over())
}

fn is_within_one_bucket(block: &Block, scan: &Scan, tally: &mut Tally) -> bool {
    scan.times.contains(&block.oldest)
        && block.newest < scan.times.end.min(tally.bucket(block.oldest).end)
}
