//! Varints, length-prefixed bytes and cells, from which the stored formats are built.

use saltline_sdk::Decimal;
use saltline_sdk::wire::Cell;
use saltline_sdk::wire::varint::{put_varint, take_varint, unzigzag, zigzag};

use super::error::Error;

// Tags up to `Decimal::SCALE_MAX` are decimals of that scale.
const TAG_UINT: u8 = 0x20;
const TAG_FLOAT: u8 = 0x21;
const TAG_FALSE: u8 = 0x22;
const TAG_TRUE: u8 = 0x23;
const TAG_TEXT: u8 = 0x24;
/// No cell: it starts a sparse row.
pub(super) const TAG_PLACES: u8 = 0x25;

/// The bytes end early or hold something impossible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a record is malformed")]
pub struct Malformed;

impl From<Malformed> for Error {
    fn from(malformed: Malformed) -> Self {
        Self::Damaged(malformed.to_string())
    }
}

/// Appends values for a [`Reader`] to read back.
pub trait Put {
    /// LEB128.
    fn put_varint(&mut self, number: u64);
    /// Zigzag, then LEB128.
    fn put_signed(&mut self, number: i64);
    /// A varint length, then the bytes.
    fn put_sized(&mut self, bytes: &[u8]);
    /// A tag byte, then the value.
    fn put_cell(&mut self, cell: Cell<&str>);
}

impl Put for Vec<u8> {
    #[inline(always)]
    fn put_varint(&mut self, number: u64) {
        put_varint(self, number);
    }

    #[inline(always)]
    fn put_signed(&mut self, number: i64) {
        self.put_varint(zigzag(number));
    }

    #[inline]
    fn put_sized(&mut self, bytes: &[u8]) {
        self.put_varint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    #[inline(always)]
    fn put_cell(&mut self, cell: Cell<&str>) {
        match cell {
            // The usual lengths in one step.
            Cell::Decimal(decimal) => match (decimal.scale(), zigzag(decimal.mantissa())) {
                (scale, code @ ..0x80) => self.extend_from_slice(&[scale, code as u8]),
                (scale, code @ ..0x4000) => {
                    self.extend_from_slice(&[scale, code as u8 | 0x80, (code >> 7) as u8]);
                }
                (scale, code) => {
                    self.push(scale);
                    self.put_varint(code);
                }
            },
            Cell::UInt(integer) => {
                self.push(TAG_UINT);
                self.extend(integer.to_le_bytes());
            }
            Cell::Float(float) => {
                self.push(TAG_FLOAT);
                self.extend(float.to_le_bytes());
            }
            Cell::Bool(boolean) => self.push(if boolean { TAG_TRUE } else { TAG_FALSE }),
            Cell::Text(text) => {
                self.push(TAG_TEXT);
                self.put_sized(text.as_bytes());
            }
        }
    }
}

/// The unread rest of some bytes.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// What follows the first byte of `value`, which must be `version`. `what` names the value in a refusal.
    pub fn versioned(value: &'a [u8], version: u8, what: &str) -> Result<Self, Error> {
        match value.split_first().ok_or(Malformed)? {
            (&found, rest) if found == version => Ok(Self(rest)),
            (found, _) => Err(Error::Refused(format!(
                "{what} has format version {found}, but this release reads version {version}"
            ))),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or(Malformed)
    }

    #[inline]
    pub fn bytes(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.bytes(N)?.try_into().map_err(|_| Malformed)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Malformed> {
        take_varint(&mut self.0).ok_or(Malformed)
    }

    /// A varint that counts or numbers something in memory.
    #[inline(always)]
    pub fn count(&mut self) -> Result<usize, Malformed> {
        self.varint()?.try_into().map_err(|_| Malformed)
    }

    #[inline(always)]
    pub fn signed(&mut self) -> Result<i64, Malformed> {
        self.varint().map(unzigzag)
    }

    #[inline(always)]
    pub fn sized(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.count()?;
        self.bytes(length)
    }

    #[inline]
    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.sized()?).map_err(|_| Malformed)
    }

    /// Reads the next cell only if it is a decimal, which unlike a whole cell stays in registers.
    #[inline(always)]
    pub(crate) fn decimal_cell(&mut self) -> Option<Decimal> {
        let mut rest = *self;
        let scale = rest.byte().ok().filter(|&tag| tag <= Decimal::SCALE_MAX)?;
        let decimal = Decimal::new(rest.signed().ok()?, scale)?;
        *self = rest;
        Some(decimal)
    }

    #[inline(always)]
    pub fn cell(&mut self) -> Result<Cell<&'a str>, Malformed> {
        Ok(match self.byte()? {
            TAG_UINT => Cell::UInt(u64::from_le_bytes(self.array()?)),
            TAG_FLOAT => Cell::Float(f64::from_le_bytes(self.array()?)),
            TAG_FALSE => Cell::Bool(false),
            TAG_TRUE => Cell::Bool(true),
            TAG_TEXT => Cell::Text(self.text()?),
            scale => Cell::Decimal(Decimal::new(self.signed()?, scale).ok_or(Malformed)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use saltline_sdk::Value;

    use super::*;

    #[test]
    fn any_float_survives_json_and_bytes() {
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..20_000 {
            let float = if round % 2 == 0 {
                f64::from_bits(random.u64(..))
            } else {
                f64::from(random.i32(..)) / 1e3
            };
            let Some(cell) = Cell::<&str>::from_f64(float) else { continue };
            let (mut json, mut bytes) = (Vec::new(), Vec::new());
            cell.write_json(&mut json);
            bytes.put_cell(cell);
            assert_eq!(Cell::<&str>::parse_number(&json).unwrap().to_value(), Value::Float(float));
            assert_eq!(Reader(&bytes).cell().unwrap().to_value(), Value::Float(float));
        }
    }
}
