//! Varints and length-prefixed bytes, from which the stored formats are built.

use crate::Error;

/// The bytes end early or hold something impossible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a record is malformed")]
pub struct Malformed;

impl From<Malformed> for Error {
    fn from(malformed: Malformed) -> Self {
        Self::Damaged(malformed.to_string())
    }
}

/// Interleaves the signs, so that a number near zero is small.
#[inline(always)]
pub(crate) fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

#[inline(always)]
pub(crate) fn unzigzag(code: u64) -> i64 {
    (code >> 1) as i64 ^ -((code & 1) as i64)
}

/// Appends values for a [`Reader`] to read back.
pub trait Put {
    /// LEB128.
    fn put_varint(&mut self, number: u64);
    /// Zigzag, then LEB128.
    fn put_signed(&mut self, number: i64);
    /// A varint length, then the bytes.
    fn put_sized(&mut self, bytes: &[u8]);
}

impl Put for Vec<u8> {
    #[inline(always)]
    fn put_varint(&mut self, mut number: u64) {
        if (0x80..0x4000).contains(&number) {
            return self.extend_from_slice(&[number as u8 | 0x80, (number >> 7) as u8]);
        }
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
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
        let (number, rest) = match *self.0 {
            [low @ ..0x80, ref rest @ ..] => (u64::from(low), rest),
            [low, high @ ..0x80, ref rest @ ..] => {
                (u64::from(low & 0x7f) | u64::from(high) << 7, rest)
            }
            _ => self.long_varint()?,
        };
        self.0 = rest;
        Ok(number)
    }

    /// By value, so that a caller's reader can stay in registers.
    fn long_varint(mut self) -> Result<(u64, &'a [u8]), Malformed> {
        let mut number = 0;
        let mut shift = 0;
        while shift < 64 {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((number, self.0));
            }
            shift += 7;
        }
        Err(Malformed)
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
}
