//! The one builder of a point's metrics, for every decoder of text.

use std::sync::Arc;

use saltline_engine::encoding::Put;
use saltline_engine::{Cell, Cells, Shape};
use saltline_sdk::limits::{POINT_METRICS_MAX, TEXT_BYTES_MAX};
use saltline_sdk::{InvalidName, NAME_BYTES_MAX};

use super::cause::{Cause, Code, quoted};
use super::sink::{Duplicates, Point, PointSink};
use super::time::PointTime;

/// Reused from point to point, so that decoding allocates nothing.
#[derive(Debug, Default)]
pub struct Fields {
    names: Vec<u8>,
    cells: Cells,
    count: usize,
    fault: Option<Cause>,
}

impl Fields {
    #[inline(always)]
    pub fn push(&mut self, name: &[u8], cell: Cell<&str>) {
        self.count += 1;
        let is_long_text = matches!(cell, Cell::Text(text) if text.len() > TEXT_BYTES_MAX);
        if self.count > POINT_METRICS_MAX || name.len() > NAME_BYTES_MAX || is_long_text {
            return self.push_oversized(name);
        }
        self.names.put_sized(name);
        self.cells.push(cell);
    }

    #[cold]
    fn push_oversized(&mut self, name: &[u8]) {
        let count = self.count;
        self.fail(|| match name.len() {
            _ if count > POINT_METRICS_MAX => too_many_metrics(),
            length if length > NAME_BYTES_MAX => Cause::new(
                Code::InvalidMetric,
                format!("the metric name {} {}", quoted(name), InvalidName::TooLong(length)),
            ),
            _ => long_text(name),
        });
    }

    /// Marks the point as one that cannot be stored. The first cause stands.
    pub fn fail(&mut self, cause: impl FnOnce() -> Cause) {
        self.fault.get_or_insert_with(cause);
    }

    /// The point's names and values. `None` if it has no readings, which is no fault.
    #[inline]
    pub fn finish(&mut self) -> Result<Option<(Arc<Shape>, &Cells)>, Cause> {
        match self.fault.take() {
            Some(cause) => Err(cause),
            None if self.count == 0 => Ok(None),
            None => Ok(Some((Shape::from_encoded(&self.names)?, &self.cells))),
        }
    }

    /// Hands the point to `sink`.
    #[inline]
    pub fn emit(
        &mut self,
        sink: &mut dyn PointSink,
        device: &str,
        time: PointTime,
        duplicates: Duplicates<'_>,
    ) -> Result<(), Cause> {
        match self.finish()? {
            Some((shape, cells)) => {
                sink.point(Point { device, time, shape: &shape, cells, duplicates })?
            }
            None => sink.skip_point(),
        }
        Ok(())
    }

    #[inline]
    pub fn clear(&mut self) {
        self.names.clear();
        self.cells.clear();
        self.count = 0;
        self.fault = None;
    }
}

pub fn long_text(name: &[u8]) -> Cause {
    Cause::new(
        Code::TooLarge,
        format!("the text of {} is over {TEXT_BYTES_MAX} bytes", quoted(name)),
    )
}

pub fn too_many_metrics() -> Cause {
    Cause::new(Code::TooLarge, format!("a point has more than {POINT_METRICS_MAX} metrics"))
}
