//! A stretch of one device's values, in the form in which a repair changes them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures_util::TryStreamExt;
use itertools::Itertools;
use saltline_engine::encoding::Malformed;
use saltline_engine::{Batch, Cell, Cells, Engine, Error, Order, Row, Scan, Shape};

/// Other writes wait for a step, so it is short.
const STEP_BYTES: usize = 256 << 10;

/// By time and metric.
pub type Values = BTreeMap<(i64, Arc<str>), Cell>;

pub struct Window {
    pub values: Values,
    /// `values` are all that the device has from the start of the range up to this.
    pub end: i64,
}

impl Window {
    /// The first values of `times`: as many as make a step, and at least one point's.
    pub async fn read(engine: &dyn Engine, device: &str, times: Range<i64>) -> Result<Self, Error> {
        let (mut values, mut room, end) = (Vec::new(), STEP_BYTES, times.end);
        let mut chunks = engine.scan(Scan { order: Order::Ascending, ..Scan::new(device, times) });
        while let Some(mut chunk) = chunks.try_next().await? {
            let bytes = chunk.bytes().max(1);
            if bytes > room {
                chunk.split_off((chunk.len() * room / bytes).max(1));
            }
            for column in &chunk.columns {
                values.extend(
                    column
                        .iter()
                        .map(|(row, cell)| ((chunk.times[row], column.name.clone()), cell.owned())),
                );
            }
            room = room.saturating_sub(bytes);
            if let Some(last) = chunk.times.last().filter(|_| room == 0) {
                return Ok(Self { values: values.into_iter().collect(), end: last + 1 });
            }
        }
        Ok(Self { values: values.into_iter().collect(), end })
    }
}

/// From the first value's time to just after the last one's.
pub fn span(values: &Values) -> Range<i64> {
    let ends = values.keys().next().zip(values.keys().next_back());
    ends.map_or(0..0, |((first, _), (last, _))| *first..last + 1)
}

pub fn to_batch(device: &str, values: &Values) -> Result<Batch, Error> {
    let (mut batch, mut cells) = (Batch::default(), Cells::default());
    for (time, point) in &values.iter().chunk_by(|((time, _), _)| *time) {
        cells.clear();
        let names =
            point.inspect(|(_, cell)| cells.push(cell.borrowed())).map(|((_, name), _)| name);
        let shape = Shape::new(names).map_err(|_| Malformed)?;
        batch.push(device, Row::new(time, &shape, &cells));
    }
    Ok(batch)
}
