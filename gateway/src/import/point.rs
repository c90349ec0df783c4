//! What a row of any format turns into.

use saltline_engine::encoding::Put;
use saltline_engine::{Cell, Cells, Row, Shape};
use saltline_sdk::check_device_id;
use saltline_sdk::limits::{POINT_METRICS_MAX, TEXT_BYTES_MAX};

use crate::ingest::quoted;

pub enum Entry<'a> {
    Point {
        device: &'a str,
        row: Row<'a>,
    },
    /// A time, and no value.
    NoReadings,
    Rejected(String),
}

/// Takes each row with its line number.
pub type Sink<'a> = dyn FnMut(u64, Entry<'_>) -> anyhow::Result<()> + 'a;

pub enum Fault {
    /// The row is rejected, and the others are not affected.
    Row(String),
    /// The file cannot be read without the user's help.
    File(String),
}

impl Fault {
    pub fn report(self, line: u64, sink: &mut Sink<'_>) -> anyhow::Result<()> {
        match self {
            Self::Row(reason) => sink(line, Entry::Rejected(reason)),
            Self::File(reason) => anyhow::bail!("line {line}: {reason}"),
        }
    }
}

/// A file's text, to go into a message.
pub fn shown(text: &str) -> String {
    quoted(text.as_bytes())
}

/// The values of the row that is being read.
#[derive(Default)]
pub struct Readings {
    names: Vec<u8>,
    cells: Cells,
    count: usize,
    fault: Option<String>,
}

impl Readings {
    pub fn clear(&mut self) {
        self.names.clear();
        self.cells.clear();
        (self.count, self.fault) = (0, None);
    }

    #[inline]
    pub fn push(&mut self, name: &str, cell: Cell<&str>) {
        self.count += 1;
        if self.count > POINT_METRICS_MAX {
            self.fault = Some(format!("the row has more than {POINT_METRICS_MAX} values"));
        } else if matches!(cell, Cell::Text(text) if text.len() > TEXT_BYTES_MAX) {
            self.fault =
                Some(format!("the text of {} is over {TEXT_BYTES_MAX} bytes", shown(name)));
        } else {
            self.names.put_sized(name.as_bytes());
            self.cells.push(cell);
        }
    }

    /// Hands the row on, as a point if it makes one.
    pub fn emit(
        &mut self,
        line: u64,
        device: &str,
        time: i64,
        sink: &mut Sink<'_>,
    ) -> anyhow::Result<()> {
        let invalid = |error| format!("the device id {} {error}", shown(device));
        if let Some(reason) = self.fault.take().or(check_device_id(device).err().map(invalid)) {
            return sink(line, Entry::Rejected(reason));
        }
        if self.count == 0 {
            return sink(line, Entry::NoReadings);
        }
        match Shape::from_encoded(&self.names) {
            Ok(shape) => {
                sink(line, Entry::Point { device, row: Row::new(time, &shape, &self.cells) })
            }
            Err(error) => sink(line, Entry::Rejected(error.to_string())),
        }
    }
}
