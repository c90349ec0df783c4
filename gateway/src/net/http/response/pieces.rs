//! Cutting chunks down to what can be written at once.
//!
//! An answer spells out each name or gap for every point, so a wide or sparse chunk would take its
//! points times its metrics. The pieces of a sparse chunk have few columns each.

use saltline_engine::{Chunk, Column, Order};

const PIECE_BYTES_MAX: usize = 2 << 20;
/// About what a number or a gap takes as text, or in time.
const CELL_BYTES: usize = 16;

/// The rest of a chunk, with the next piece last.
pub struct Pieces(Vec<Chunk>);

impl Pieces {
    pub fn of(chunk: Option<Chunk>) -> Self {
        Self(chunk.into_iter().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether writing it takes about as little time as handing it to another thread and back.
    pub fn is_small(&self, width: usize) -> bool {
        matches!(&self.0[..], [only] if text_bytes(only, width) < 512 << 10)
    }

    /// `width` is how many cells a row has at least, whatever its chunk holds.
    pub fn take(&mut self, order: Order, width: usize) -> Option<Chunk> {
        let mut piece = self.0.pop()?;
        while piece.len() > 1 && text_bytes(&piece, width) > PIECE_BYTES_MAX {
            let mut rest = piece.split_off(piece.len() / 2);
            if order == Order::Descending {
                std::mem::swap(&mut piece, &mut rest);
            }
            self.0.push(rest);
        }
        Some(piece)
    }
}

fn text_bytes(chunk: &Chunk, width: usize) -> usize {
    let words =
        |column: &Column| column.name.len() * column.values.len() + column.values.text_bytes();
    chunk.len() * chunk.columns.len().max(width) * CELL_BYTES
        + chunk.columns.iter().map(words).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use saltline_engine::{Cell, ChunkBuilder};

    use super::*;

    #[test]
    fn a_sparse_chunk_comes_whole_and_in_order_without_its_square() {
        for order in [Order::Ascending, Order::Descending] {
            let mut builder = ChunkBuilder::default();
            for time in 0..4096 {
                let column = builder.column(&format!("m{time}").into());
                builder.set(time, column, Cell::Bool(true));
            }
            let mut rest = Pieces::of(Some(builder.finish()));
            let mut pieces: Vec<_> = std::iter::from_fn(|| rest.take(order, 0)).collect();
            if order == Order::Descending {
                pieces.reverse();
            }
            assert!(pieces.iter().flat_map(|piece| piece.times.clone()).eq(0..4096));
            let cells: usize = pieces.iter().map(|piece| piece.len() * piece.columns.len()).sum();
            assert_eq!(cells, 4096 * 256);
        }
    }
}
