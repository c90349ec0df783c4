//! The way in for a target in `fuzz/`.

use super::cell::{Encoder, Header, Packed};
use crate::model::{Cell, ChunkBuilder};

const HEADER: Header = Header { row_time: 9_000, stamp: 5, seen: 0 };

pub fn cell(input: &[u8]) {
    if let Ok(cell) = Packed::parse(HEADER.row_time, &[0; 8], HEADER.stamp, input.to_vec().into()) {
        let _ = cell.decode(|time, _, _| assert!((cell.oldest..=cell.newest).contains(&time)));
    }
}

pub fn cell_seeds() -> Vec<Vec<u8>> {
    let seed = |points: i64| {
        let mut chunk = ChunkBuilder::default();
        let [number, text] = ["n", "s"].map(|name| chunk.column(&name.into()));
        for step in 0..points {
            let value = Cell::from_f64((step * step) as f64 / 4.0).unwrap_or(Cell::Bool(true));
            chunk.set(HEADER.row_time - step * step, number, value);
            if step % 3 == 0 {
                chunk.set(HEADER.row_time - step * step, text, Cell::Text("on"));
            }
        }
        Encoder::default().chunk(HEADER, &chunk.finish()).value.clone()
    };
    [1, 2, 20].map(seed).into()
}
