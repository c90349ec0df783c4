//! Points into cells.

use std::sync::Arc;

use saltline_hbase::{Mutations, Table};

use super::cell::{CELL_BYTES_MAX, Encoder, Header, hour_start};
use crate::hbase::layout::rows::{Point, last_seen, put_key};
use crate::hbase::layout::tables::{store, store_if_full};
use crate::model::{Chunk, ChunkBuilder, Error};

/// Stores `batch` along with the points, which are sorted by device and time, and then by the order of their writes.
pub async fn put(table: &Table, points: &[Point<'_>], mut batch: Mutations) -> Result<(), Error> {
    let (mut encoder, mut key) = (Encoder::default(), Vec::new());
    for points in points.chunk_by(|left, right| left.device == right.device) {
        let (device, seen) = (points[0].device, last_seen(points));
        let place = |point: &Point| (point.stamp, hour_start(point.row.time));
        for points in points.chunk_by(|left, right| place(left) == place(right)) {
            let mut header = Header { row_time: points[0].row.time, stamp: points[0].stamp, seen };
            if let [only] = points
                && only.row.cells.len() <= CELL_BYTES_MAX
            {
                put_key(device, header.row_time, &mut key)?;
                encoder.point(header, &only.row).put(&key, header, &mut batch);
                continue;
            }
            let mut chunks = vec![chunk_of(points)];
            while let Some(mut chunk) = chunks.pop() {
                if let Some(half) = split_if_large(&mut chunk) {
                    chunks.extend([chunk, half]);
                } else if let Some(&newest) = chunk.times.last() {
                    header.row_time = newest;
                    put_key(device, newest, &mut key)?;
                    encoder.chunk(header, &chunk).put(&key, header, &mut batch);
                }
            }
        }
        store_if_full(table, &mut batch).await?;
    }
    store(table, &mut batch).await
}

fn chunk_of(points: &[Point<'_>]) -> Chunk {
    let mut chunk = ChunkBuilder::with_capacity(points.len());
    for alike in points.chunk_by(|left, right| Arc::ptr_eq(left.row.shape, right.row.shape)) {
        let columns =
            Vec::from_iter(alike[0].row.shape.names().iter().map(|it| Some(chunk.column(it))));
        alike.iter().for_each(|point| chunk.set_row(point.row, &columns));
    }
    chunk.finish()
}

/// Takes away half of its points, or of the metrics of its only point.
fn split_if_large(chunk: &mut Chunk) -> Option<Chunk> {
    match (chunk.len(), chunk.columns.len()) {
        _ if chunk.bytes() <= CELL_BYTES_MAX => None,
        (1, 1) => None,
        (1, width) => {
            Some(Chunk { times: chunk.times.clone(), columns: chunk.columns.split_off(width / 2) })
        }
        (points, _) => Some(chunk.split_off(points / 2)),
    }
}
