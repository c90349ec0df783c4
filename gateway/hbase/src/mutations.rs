//! A batch of puts and deletes, encoded into one buffer as it is built.

use std::ops::Range;

use crate::cell::CellType;
use crate::multi::Action;
use crate::{Cell, proto};

const MUTATION_PUT: i32 = 2;
const MUTATION_DELETE: i32 = 3;
/// HBase acknowledges a mutation once its log entry is on disk.
const FSYNC_WAL: i32 = 4;
const ROW_KEY_BYTES_MAX: usize = i16::MAX as usize;
const FAMILY_BYTES_MAX: usize = i8::MAX as usize;
/// HBase's default limit. A larger cell would fail every row that goes to its region with it.
const CELL_BYTES_MAX: usize = 10 << 20;
/// Half of HBase's default limit for a request, past which it closes the connection.
const ROW_BYTES_MAX: usize = 128 << 20;

/// Puts and deletes for [`Table::mutate`](crate::Table::mutate). Each one is atomic, the batch is not.
///
/// Every cell carries a timestamp that the caller chooses, which makes a resend harmless. Timestamps
/// also decide between two mutations of one cell: their order in the batch does not.
#[derive(Debug, Default)]
pub struct Mutations {
    block: Vec<u8>,
    rows: Vec<Mutation>,
}

#[derive(Debug)]
struct Mutation {
    bytes: Range<usize>,
    cell_count: i32,
    kind: i32,
    /// Why HBase would refuse it, failing other rows along with it.
    fault: Option<&'static str>,
}

/// The cells of one put. A put that is given none is left out of the batch.
pub struct Put<'a> {
    batch: &'a mut Mutations,
    template: Cell<'a>,
    started: bool,
}

impl Mutations {
    /// Starts a put to `row`.
    #[inline]
    pub fn put<'a>(&'a mut self, row: &'a [u8], family: &'a [u8], timestamp: i64) -> Put<'a> {
        let template = Cell { row, family, qualifier: &[], timestamp, value: &[] };
        Put { batch: self, template, started: false }
    }

    /// Hides the family's cells of `row` up to `timestamp`, even those that are written later.
    pub fn delete_row(&mut self, row: &[u8], family: &[u8], timestamp: i64) {
        let cell = Cell { row, family, qualifier: &[], timestamp, value: &[] };
        self.push(&cell, CellType::DeleteFamily, true);
    }

    /// Hides one column of `row` up to `timestamp`, even versions that are written later.
    pub fn delete_column(&mut self, row: &[u8], family: &[u8], qualifier: &[u8], timestamp: i64) {
        let cell = Cell { row, family, qualifier, timestamp, value: &[] };
        self.push(&cell, CellType::DeleteColumn, true);
    }

    /// The number of puts and deletes.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there is nothing to send.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The size of the encoded cells.
    pub fn bytes(&self) -> usize {
        self.block.len()
    }

    /// Empties the batch and keeps its memory.
    pub fn clear(&mut self) {
        self.block.clear();
        self.rows.clear();
    }

    pub(crate) fn actions(&self) -> Vec<Action<'_>> {
        let action = |(&Mutation { ref bytes, cell_count, kind, fault }, index)| {
            let cells = &self.block[bytes.clone()];
            let row = Cell::decode(cells).map_or(&[][..], |(cell, _)| cell.row);
            // The server takes the row key from the first cell.
            let mutation = Some(proto::Mutation { kind, durability: FSYNC_WAL, cell_count });
            let request = proto::Action { index, mutation, get: None };
            Action { row: fault.map_or(Ok(row), Err), request, cells }
        };
        self.rows.iter().zip(0..).map(action).collect()
    }

    #[inline]
    fn push(&mut self, cell: &Cell, kind: CellType, starts_row: bool) {
        let start = self.block.len();
        if starts_row {
            let kind = if kind == CellType::Put { MUTATION_PUT } else { MUTATION_DELETE };
            let fault = key_fault(cell);
            self.rows.push(Mutation { bytes: start..start, cell_count: 0, kind, fault });
        }
        let Some(row) = self.rows.last_mut().filter(|row| row.fault.is_none()) else { return };
        cell.encode(kind, &mut self.block);
        row.bytes.end = self.block.len();
        row.cell_count += 1;
        if row.bytes.end - start > CELL_BYTES_MAX || row.bytes.len() > ROW_BYTES_MAX {
            row.fault = Some("a cell is limited to 10 MiB, and a row to 128 MiB");
            self.block.truncate(row.bytes.start);
            row.bytes.end = row.bytes.start;
        }
    }
}

impl Put<'_> {
    /// Adds a cell.
    #[inline]
    pub fn cell(&mut self, qualifier: &[u8], value: &[u8]) -> &mut Self {
        self.cell_at(qualifier, self.template.timestamp, value)
    }

    /// Adds a cell with a timestamp of its own.
    #[inline]
    pub fn cell_at(&mut self, qualifier: &[u8], timestamp: i64, value: &[u8]) -> &mut Self {
        let cell = Cell { qualifier, timestamp, value, ..self.template };
        self.batch.push(&cell, CellType::Put, !self.started);
        self.started = true;
        self
    }
}

pub(crate) fn row_key_fault(row: &[u8]) -> Option<&'static str> {
    (!(1..=ROW_KEY_BYTES_MAX).contains(&row.len())).then_some("a row key has 1 to 32,767 bytes")
}

fn key_fault(cell: &Cell) -> Option<&'static str> {
    if !(1..=FAMILY_BYTES_MAX).contains(&cell.family.len()) {
        Some("a family name has 1 to 127 bytes")
    } else if cell.timestamp < 0 {
        Some("a cell timestamp is not negative")
    } else {
        row_key_fault(cell.row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_that_is_too_large_has_a_fault_and_no_cells() {
        let mut batch = Mutations::default();
        batch.put(b"large", b"d", 1).cell(b"a", &vec![0; CELL_BYTES_MAX]);
        batch.put(b"small", b"d", 1).cell(b"a", b"1");
        let [large, small] = &batch.actions()[..] else { panic!("there are two rows") };
        assert!(large.row.is_err() && large.cells.is_empty());
        assert_eq!(small.row, Ok(&b"small"[..]));
    }
}
