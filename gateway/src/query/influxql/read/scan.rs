//! Reading the points of series, one series after another.

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use saltline_engine::{Chunk, ChunkStream, Error, Order, Scan};

use super::feed::{Event, Feed};
use super::selection::Source;
use crate::query::influxql::error::Result;

/// Each may hold a chunk.
pub const SCANS_AT_ONCE: usize = 4;

pub async fn first_chunk(
    mut chunks: ChunkStream,
) -> std::result::Result<(Option<Chunk>, ChunkStream), Error> {
    Ok((chunks.try_next().await?, chunks))
}

pub async fn scan_each(feed: &mut Feed<'_>, sources: &[Source]) -> Result<()> {
    for some in sources.chunks(SCANS_AT_ONCE) {
        let times = &feed.reading.plan.times;
        let scans = some.iter().map(|&source| (source, feed.reading.scan(source, times.clone())));
        let scans = Vec::from_iter(scans);
        scan_all(feed, scans).await?;
    }
    Ok(())
}

/// At most [`SCANS_AT_ONCE`].
pub async fn scan_all(feed: &mut Feed<'_>, scans: Vec<(Source, Scan)>) -> Result<()> {
    let points = &feed.session.queries.points;
    let opening =
        Vec::from_iter(scans.iter().map(|(_, scan)| first_chunk(points.scan(scan.clone()))));
    for ((source, scan), (mut next, mut chunks)) in
        scans.into_iter().zip(try_join_all(opening).await?)
    {
        let mut left = scan.limit.unwrap_or(usize::MAX);
        while let Some(mut chunk) = next.take() {
            if chunk.len() > left {
                chunk = match scan.order {
                    Order::Descending => chunk.split_off(chunk.len() - left),
                    Order::Ascending => {
                        chunk.split_off(left);
                        chunk
                    }
                };
            }
            left -= chunk.len();
            feed.push(Event::Chunk(source, chunk)).await?;
            if left > 0 && !feed.is_full(source) {
                next = chunks.try_next().await?;
            }
        }
    }
    Ok(())
}
