//! Cells as `KeyValueCodec` lays them end to end in a cell block.
//!
//! ```text
//! u32 size of the rest | u32 key size | u32 value size
//! key: u16 row size | row | u8 family size | family | qualifier | i64 timestamp | u8 type
//! value
//! ```

use bytes::Bytes;

use crate::Error;

/// The timestamp and the type, which end every key.
const KEY_TAIL: usize = 9;

/// One value of a row, borrowed from the server's answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell<'a> {
    /// The row key.
    pub row: &'a [u8],
    /// The column family.
    pub family: &'a [u8],
    /// The column's name within its family.
    pub qualifier: &'a [u8],
    /// The version, which HBase reads as milliseconds since 1970.
    pub timestamp: i64,
    /// The content.
    pub value: &'a [u8],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CellType {
    Put = 4,
    DeleteColumn = 12,
    DeleteFamily = 14,
}

impl<'a> Cell<'a> {
    /// Appends the cell. The caller has checked that each size fits its field.
    #[inline]
    pub(crate) fn encode(&self, kind: CellType, block: &mut Vec<u8>) {
        let key = 2 + self.row.len() + 1 + self.family.len() + self.qualifier.len() + KEY_TAIL;
        let rest = 8 + key + self.value.len();
        block.reserve(4 + rest);
        for size in [rest, key, self.value.len()] {
            block.extend_from_slice(&(size as u32).to_be_bytes());
        }
        block.extend_from_slice(&(self.row.len() as u16).to_be_bytes());
        block.extend_from_slice(self.row);
        block.push(self.family.len() as u8);
        block.extend_from_slice(self.family);
        block.extend_from_slice(self.qualifier);
        block.extend_from_slice(&self.timestamp.to_be_bytes());
        block.push(kind as u8);
        block.extend_from_slice(self.value);
    }

    /// The first cell of `block` and the bytes after it.
    #[inline]
    pub(crate) fn decode(block: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (size, rest) = split_size(block)?;
        let (cell, after) = rest.split_at_checked(size)?;
        let (key_size, cell) = split_size(cell)?;
        let (value_size, cell) = split_size(cell)?;
        let (key, cell) = cell.split_at_checked(key_size)?;
        let value = cell.get(..value_size)?;

        let (row_size, key) = key.split_first_chunk()?;
        let (row, key) = key.split_at_checked(u16::from_be_bytes(*row_size).into())?;
        let (family_size, key) = key.split_first()?;
        let (family, key) = key.split_at_checked((*family_size).into())?;
        let (qualifier, [timestamp @ .., _kind]) = key.split_last_chunk::<KEY_TAIL>()?;
        Some((
            Self { row, family, qualifier, timestamp: i64::from_be_bytes(*timestamp), value },
            after,
        ))
    }
}

#[inline]
fn split_size(bytes: &[u8]) -> Option<(usize, &[u8])> {
    bytes.split_first_chunk().map(|(size, rest)| (u32::from_be_bytes(*size) as usize, rest))
}

/// The cells of one row. It shares the memory of the answer that it came in.
#[derive(Debug, Clone)]
pub struct Row(Bytes);

impl Row {
    /// Takes the next `count` cells off `block`, checking each. No cells make no row.
    pub(crate) fn take(block: &mut Bytes, count: u32) -> Result<Option<Self>, Error> {
        let mut rest = &block[..];
        for _ in 0..count {
            (_, rest) =
                Cell::decode(rest).ok_or_else(|| Error::Protocol("a cell is cut short".into()))?;
        }
        let size = block.len() - rest.len();
        Ok((count > 0).then(|| Self(block.split_to(size))))
    }

    /// Adds the cells of a later piece of the same row.
    pub(crate) fn append(&mut self, piece: &Self) {
        self.0 = [&self.0[..], &piece.0[..]].concat().into();
    }

    /// The row key.
    #[inline]
    pub fn key(&self) -> &[u8] {
        self.cells().next().map_or(&[], |cell| cell.row)
    }

    /// The cells, ordered by family and qualifier. There is at least one.
    #[inline]
    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let cell;
            (cell, rest) = Cell::decode(rest)?;
            Some(cell)
        })
    }

    /// A part of one of its cells, which keeps the row's memory alive instead of copying it.
    pub fn share(&self, part: &[u8]) -> Bytes {
        self.0.slice_ref(part)
    }

    /// The value of the first cell with this qualifier.
    pub fn value(&self, qualifier: &[u8]) -> Option<&[u8]> {
        self.cells().find(|cell| cell.qualifier == qualifier).map(|cell| cell.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CELL: Cell = Cell { row: b"r", family: b"d", qualifier: b"q", timestamp: 1, value: b"v" };

    #[test]
    fn a_cell_has_the_bytes_of_a_key_value() {
        let mut block = Vec::new();
        CELL.encode(CellType::Put, &mut block);
        assert_eq!(block, b"\0\0\0\x18\0\0\0\x0f\0\0\0\x01\0\x01r\x01dq\0\0\0\0\0\0\0\x01\x04v");
        assert_eq!(Cell::decode(&block), Some((CELL, &[][..])));
    }

    #[test]
    fn a_damaged_block_is_an_error_or_holds_the_cells_it_claims() {
        let mut block = Vec::new();
        (0..3).for_each(|_| CELL.encode(CellType::Put, &mut block));
        for size in 0..block.len() {
            assert!(Row::take(&mut Bytes::copy_from_slice(&block[..size]), 3).is_err());
        }
        assert!(Row::take(&mut block.clone().into(), u32::MAX).is_err());

        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let mut damaged = block.clone();
            damaged[random.usize(..block.len())] = random.u8(..);
            if let Ok(row) = Row::take(&mut damaged.into(), 3) {
                assert_eq!(row.unwrap().cells().count(), 3);
            }
        }
    }
}
