//! The values of one metric within a batch.
//!
//! Each value starts with a varint tag. From `DELTA` up, the tag is the whole value: the change in
//! mantissa since the same series' previous decimal, at the column's current scale.

use super::varint::{put_varint, take_varint, unzigzag, zigzag};
use crate::model::{Cell, Decimal};

const FALSE: u64 = 0;
const TRUE: u64 = 1;
const FLOAT: u64 = 2;
const UINT: u64 = 3;
const TEXT: u64 = 4;
const SCALE: u64 = 5;
const DELTA: u64 = 6;

/// A value in a batch. Decoding does not check that it is [canonical](Cell::canonical), or finite.
pub type Reading<'a> = Cell<&'a str>;

#[derive(Debug, Default)]
pub(super) struct ColumnWriter {
    pub(super) bytes: Vec<u8>,
    scale: u8,
}

impl ColumnWriter {
    #[inline]
    pub(super) fn push(&mut self, reading: Reading<'_>, previous: &mut i64) {
        match reading {
            Reading::Decimal(decimal) => {
                self.push_decimal(decimal.rescaled(self.scale).unwrap_or(decimal), previous);
            }
            Reading::Float(float) => {
                match Decimal::from_f64_at(float, self.scale).or_else(|| Decimal::from_f64(float)) {
                    Some(decimal) => self.push_decimal(decimal, previous),
                    None => self.push_word(FLOAT, float.to_bits()),
                }
            }
            Reading::UInt(integer) => self.push_word(UINT, integer),
            Reading::Bool(boolean) => {
                put_varint(&mut self.bytes, if boolean { TRUE } else { FALSE })
            }
            Reading::Text(text) => {
                put_varint(&mut self.bytes, TEXT);
                put_varint(&mut self.bytes, text.len() as u64);
                self.bytes.extend_from_slice(text.as_bytes());
            }
        }
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        // One long text must not pin its memory for the life of the client.
        self.bytes.shrink_to(128 << 10);
        self.scale = 0;
    }

    #[inline]
    fn push_decimal(&mut self, decimal: Decimal, previous: &mut i64) {
        match zigzag(decimal.mantissa().wrapping_sub(*previous)).checked_add(DELTA) {
            Some(tag) if decimal.scale() == self.scale => put_varint(&mut self.bytes, tag),
            _ => {
                self.scale = decimal.scale();
                self.bytes.extend([SCALE as u8, self.scale]);
                put_varint(&mut self.bytes, zigzag(decimal.mantissa()));
            }
        }
        *previous = decimal.mantissa();
    }

    fn push_word(&mut self, tag: u64, word: u64) {
        put_varint(&mut self.bytes, tag);
        self.bytes.extend(word.to_le_bytes());
    }
}

pub(super) struct ColumnReader<'a> {
    pub(super) rest: &'a [u8],
    scale: u8,
}

impl<'a> ColumnReader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, scale: 0 }
    }

    #[inline(always)]
    pub(super) fn read(&mut self, previous: &mut i64) -> Option<Reading<'a>> {
        match take_varint(&mut self.rest)? {
            tag @ DELTA.. => *previous = previous.wrapping_add(unzigzag(tag - DELTA)),
            SCALE => {
                self.scale = *self.rest.split_off_first()?;
                *previous = unzigzag(take_varint(&mut self.rest)?);
            }
            FALSE => return Some(Reading::Bool(false)),
            TRUE => return Some(Reading::Bool(true)),
            FLOAT => return self.word().map(f64::from_bits).map(Reading::Float),
            UINT => return self.word().map(Reading::UInt),
            TEXT => {
                let length = usize::try_from(take_varint(&mut self.rest)?).ok()?;
                return str::from_utf8(self.rest.split_off(..length)?).ok().map(Reading::Text);
            }
        }
        Decimal::new(*previous, self.scale).map(Reading::Decimal)
    }

    fn word(&mut self) -> Option<u64> {
        self.rest.split_off(..8)?.try_into().ok().map(u64::from_le_bytes)
    }
}

/// Appends `value` as its change since `previous`, and returns the bytes that took.
#[inline]
pub(super) fn put_delta(out: &mut Vec<u8>, value: i64, previous: &mut i64) -> usize {
    let before = out.len();
    put_varint(out, zigzag(value.wrapping_sub(*previous)));
    *previous = value;
    out.len() - before
}

#[inline]
pub(super) fn take_delta(input: &mut &[u8], previous: &mut i64) -> Option<i64> {
    *previous = previous.wrapping_add(unzigzag(take_varint(input)?));
    Some(*previous)
}
