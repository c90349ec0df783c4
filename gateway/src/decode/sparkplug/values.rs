//! Sparkplug's datatypes, as cells.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use saltline_engine::Cell;
use saltline_engine::encoding::{Malformed, Reader};

use super::wire::{self, Field, Value};

pub const BOOLEAN: u64 = 11;

/// Each follows the words `the value of …`.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum ValueError {
    #[error("has no datatype")]
    NoDatatype,
    #[error("does not fit its datatype, {0}")]
    Mismatch(u64),
    #[error("is not UTF-8")]
    Encoding,
    #[error("is of a kind that Sparkplug does not define")]
    Extension,
}

/// `None` is "no reading".
pub type Read = Result<Option<Cell>, ValueError>;

/// Whether it can be read in more than one way.
pub fn needs_datatype(value: Value<'_>) -> bool {
    matches!(value, Value::Int(_) | Value::Long(_) | Value::Bytes(_))
}

pub fn scalar(value: Value<'_>, datatype: Option<u64>) -> Read {
    let cell = match (value, datatype) {
        (Value::Extension, _) => return Err(ValueError::Extension),
        // The upper half of a negative number would be missing.
        (Value::Int(0x8000_0000..=0xffff_ffff), Some(4)) => return Err(ValueError::Mismatch(4)),
        (Value::Int(bits) | Value::Long(bits), Some(datatype @ (1..=8 | 13))) => {
            Some(integer(bits, datatype).ok_or(ValueError::Mismatch(datatype))?)
        }
        (Value::Float(float), None | Some(9 | 10)) => shortest(float),
        (Value::Double(float), None | Some(9 | 10)) => Cell::from_f64(float),
        (Value::Bool(boolean), None | Some(BOOLEAN)) => Some(Cell::Bool(boolean)),
        (Value::Text(text), None | Some(12 | 14 | 15)) => {
            Some(Cell::Text(str::from_utf8(text).map_err(|_| ValueError::Encoding)?.into()))
        }
        (Value::Bytes(bytes), Some(17 | 18)) => {
            Some(Cell::Text(BASE64_STANDARD.encode(bytes).into()))
        }
        (_, Some(datatype)) => return Err(ValueError::Mismatch(datatype)),
        (_, None) => return Err(ValueError::NoDatatype),
    };
    Ok(cell)
}

/// Of an integer datatype, in bytes.
fn width(datatype: u64) -> usize {
    if datatype == 13 { 8 } else { 1 << ((datatype - 1) % 4) }
}

/// Clients extend the sign of a negative number to 32 or 64 bits, or not at all.
fn integer(bits: u64, datatype: u64) -> Option<Cell> {
    let spare = 64 - 8 * width(datatype);
    let is_narrow = bits << spare >> spare == bits;
    if (5..=8).contains(&datatype) {
        return is_narrow.then(|| Cell::from_u64(bits));
    }
    let signed = (bits << spare) as i64 >> spare;
    let fits = is_narrow || bits == signed as u64 || bits == u64::from(signed as u32);
    fits.then(|| Cell::Decimal(signed.into()))
}

fn shortest(float: f32) -> Option<Cell> {
    Cell::from_f64(saltline_sdk::Value::from(float).as_f64()?)
}

/// The elements, if the datatype is that of an array.
pub fn array(bytes: &[u8], datatype: u64) -> Option<Box<dyn Iterator<Item = Read> + '_>> {
    let mismatch = || Box::new([Err(ValueError::Mismatch(datatype))].into_iter());
    let (element, size) = match datatype {
        22..=29 => (datatype - 21, width(datatype - 21)),
        30 => (9, 4),
        31 => (10, 8),
        34 => (13, 8),
        32 => {
            let Some((count, bits)) = bytes.split_first_chunk() else { return Some(mismatch()) };
            let count = u32::from_le_bytes(*count) as usize;
            if count.div_ceil(8) > bits.len() {
                return Some(mismatch());
            }
            let bit = move |at: usize| Ok(Some(Cell::Bool(bits[at / 8] & (0x80 >> (at % 8)) != 0)));
            return Some(Box::new((0..count).map(bit)));
        }
        33 => {
            let texts = bytes.split_inclusive(|&byte| byte == 0);
            let texts = texts.map(|text| text.strip_suffix(&[0]).unwrap_or(text));
            return Some(Box::new(texts.map(|text| scalar(Value::Text(text), None))));
        }
        _ => return None,
    };
    if !bytes.len().is_multiple_of(size) {
        return Some(mismatch());
    }
    Some(Box::new(bytes.chunks(size).map(move |little_endian| {
        let bits = little_endian.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let value = match element {
            9 => Value::Float(f32::from_bits(bits as u32)),
            10 => Value::Double(f64::from_bits(bits)),
            _ => Value::Long(bits),
        };
        scalar(value, Some(element))
    })))
}

/// The datatypes of a data set's first `count` columns. They may be packed or not.
pub fn column_types(data_set: &[u8], count: usize) -> Result<Vec<u64>, Malformed> {
    let mut types = Vec::new();
    for field in wire::fields(data_set) {
        match field? {
            (3, Field::Bytes(packed)) => {
                let mut packed = Reader(packed);
                while !packed.is_empty() && types.len() < count {
                    types.push(packed.varint()?);
                }
            }
            (3, field) if types.len() < count => types.push(field.varint()?),
            _ => {}
        }
    }
    Ok(types)
}

/// What goes after the name of a value whose property `Quality` is not good.
pub fn quality_suffix(properties: &[u8]) -> Result<Option<&'static str>, Malformed> {
    for (key, property) in wire::each(properties, 1).zip(wire::each(properties, 2)) {
        let (key, property) = (key?, property?);
        if key == b"Quality" {
            return Ok(match Value::scalar(property, 3)? {
                Some(Value::Int(192..=255) | Value::Long(192..=255)) => None,
                Some(Value::Int(500) | Value::Long(500)) => Some(".stale"),
                Some(Value::Int(_) | Value::Long(_)) => Some(".bad"),
                _ => None,
            });
        }
    }
    Ok(None)
}
