//! The metrics of the point that a text decoder is reading.

use saltline_engine::encoding::Put;
use saltline_engine::{Cell, Cells, Shape};
use saltline_sdk::limits::{POINT_METRICS_MAX, TEXT_BYTES_MAX};
use saltline_sdk::{InvalidName, NAME_BYTES_MAX};

use super::admission::{Admission, too_many_metrics};
use super::cause::{Cause, Code, quoted};

/// Reused from point to point, so that decoding allocates nothing.
#[derive(Debug, Default)]
pub struct Fields {
    names: Vec<u8>,
    cells: Cells,
    count: usize,
    fault: Option<Cause>,
}

impl Fields {
    #[inline]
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

    /// Admits the point and starts the next. One that has no readings stores nothing, and is no fault.
    #[inline]
    pub fn admit(
        &mut self,
        admission: &mut Admission<'_>,
        device: &str,
        time: Option<i64>,
    ) -> Result<(), Cause> {
        let admitted = match self.fault.take() {
            Some(cause) => Err(cause),
            None if self.count == 0 => {
                admission.skip_point();
                Ok(())
            }
            None => Shape::from_encoded(&self.names)
                .map_err(Cause::from)
                .and_then(|shape| admission.admit(device, time, &shape, &self.cells)),
        };
        self.clear();
        admitted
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
