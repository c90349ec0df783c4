//! Sparkplug's protobuf messages, read in place: a tree of them could be a hundred times the size of their bytes.

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use saltline_engine::encoding::{Malformed, Put, Reader};

use crate::base::limits::{
    BIRTH_BYTES_MAX, DECODED_BYTES_MAX, MESSAGE_BYTES_MAX, TEMPLATE_DEPTH_MAX,
};
use crate::decode::{Cause, Code};

/// The number of the field that has the metrics of a payload or a template.
pub const METRICS: u64 = 2;

/// Why nothing of a message can be stored.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the payload is not Sparkplug B's protobuf")]
    Malformed,
    #[error("the payload says that it is compressed, and is neither gzip nor zlib")]
    Compression,
    #[error("the payload is over {MESSAGE_BYTES_MAX} bytes once it is decompressed")]
    Inflated,
    #[error("templates are nested more than {TEMPLATE_DEPTH_MAX} deep")]
    TooDeep,
    #[error("the message decodes to over {DECODED_BYTES_MAX} bytes")]
    TooLarge,
    #[error("the birth declares over {BIRTH_BYTES_MAX} bytes of metrics")]
    LargeBirth,
}

impl From<Malformed> for Unreadable {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

impl From<Unreadable> for Cause {
    fn from(fault: Unreadable) -> Self {
        let is_invalid = matches!(fault, Unreadable::Malformed | Unreadable::Compression);
        let code = if is_invalid { Code::InvalidSparkplug } else { Code::TooLarge };
        Self::new(code, fault.to_string())
    }
}

#[derive(Clone, Copy)]
pub enum Field<'a> {
    Varint(u64),
    Fixed64([u8; 8]),
    Bytes(&'a [u8]),
    Fixed32([u8; 4]),
}

/// The fields of a message, with their numbers. Nothing may be read after an error.
pub fn fields(message: &[u8]) -> impl Iterator<Item = Result<(u64, Field<'_>), Malformed>> {
    fn next<'a>(reader: &mut Reader<'a>) -> Result<(u64, Field<'a>), Malformed> {
        let key = reader.varint()?;
        let field = match key & 7 {
            _ if key < 8 => return Err(Malformed),
            0 => Field::Varint(reader.varint()?),
            1 => Field::Fixed64(reader.array()?),
            2 => Field::Bytes(reader.sized()?),
            5 => Field::Fixed32(reader.array()?),
            _ => return Err(Malformed),
        };
        Ok((key >> 3, field))
    }
    let mut reader = Reader(message);
    std::iter::from_fn(move || (!reader.is_empty()).then(|| next(&mut reader)))
}

/// The texts or messages in the field `number`.
pub fn each(message: &[u8], number: u64) -> impl Iterator<Item = Result<&[u8], Malformed>> {
    fields(message).filter_map(move |field| match field {
        Ok((found, field)) => (found == number).then(|| field.bytes()),
        Err(error) => Some(Err(error)),
    })
}

/// The value of the numeric field `number`.
pub fn number(message: &[u8], number: u64) -> Result<Option<u64>, Malformed> {
    fields(message).try_fold(None, |last, field| match field? {
        (found, field) if found == number => field.varint().map(Some),
        _ => Ok(last),
    })
}

impl<'a> Field<'a> {
    pub fn varint(self) -> Result<u64, Malformed> {
        if let Self::Varint(number) = self { Ok(number) } else { Err(Malformed) }
    }

    pub fn bytes(self) -> Result<&'a [u8], Malformed> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(Malformed) }
    }

    pub fn put(self, number: u64, message: &mut Vec<u8>) {
        let wire_type = match self {
            Self::Varint(_) => 0,
            Self::Fixed64(_) => 1,
            Self::Bytes(_) => 2,
            Self::Fixed32(_) => 5,
        };
        message.put_varint(number << 3 | wire_type);
        match self {
            Self::Varint(number) => message.put_varint(number),
            Self::Fixed64(bytes) => message.extend(bytes),
            Self::Bytes(bytes) => message.put_sized(bytes),
            Self::Fixed32(bytes) => message.extend(bytes),
        }
    }
}

/// A value, as its field has it. It takes a datatype to say what an integer or bytes mean.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Int(u64),
    Long(u64),
    Float(f32),
    Double(f64),
    Bool(bool),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    DataSet(&'a [u8]),
    Template(&'a [u8]),
    Extension,
}

impl<'a> Value<'a> {
    /// Every message numbers its value fields in this order. `place` counts from the first.
    fn of(place: u64, field: Field<'a>) -> Result<Self, Malformed> {
        Ok(match (place, field) {
            (0, Field::Varint(number)) => Self::Int(number),
            (1, Field::Varint(number)) => Self::Long(number),
            (2, Field::Fixed32(bytes)) => Self::Float(f32::from_le_bytes(bytes)),
            (3, Field::Fixed64(bytes)) => Self::Double(f64::from_le_bytes(bytes)),
            (4, Field::Varint(number)) => Self::Bool(number != 0),
            (5, Field::Bytes(bytes)) => Self::Text(bytes),
            (6, Field::Bytes(bytes)) => Self::Bytes(bytes),
            (7, Field::Bytes(bytes)) => Self::DataSet(bytes),
            (8, Field::Bytes(bytes)) => Self::Template(bytes),
            (9, _) => Self::Extension,
            _ => return Err(Malformed),
        })
    }

    /// That of a parameter, a property or a data set's element, whose value fields start at `first`.
    pub fn scalar(message: &'a [u8], first: u64) -> Result<Option<Self>, Malformed> {
        fields(message).try_fold(None, |last, field| {
            let (number, field) = field?;
            match number.checked_sub(first) {
                Some(place @ 0..=5) => Self::of(place, field).map(Some),
                Some(_) => Ok(Some(Self::Extension)),
                None => Ok(last),
            }
        })
    }
}

#[derive(Default)]
pub struct Metric<'a> {
    pub name: Option<&'a [u8]>,
    pub alias: Option<u64>,
    pub timestamp: Option<u64>,
    pub datatype: Option<u64>,
    pub is_historical: bool,
    pub is_transient: bool,
    pub is_null: bool,
    pub properties: &'a [u8],
    /// `None` if it is null, or has none.
    pub value: Option<Value<'a>>,
}

impl<'a> Metric<'a> {
    /// Some encoders write an empty name, time 0 or datatype 0 where they have none.
    pub fn parse(message: &'a [u8]) -> Result<Self, Malformed> {
        let mut metric = Self::default();
        for field in fields(message) {
            match field? {
                (1, field) => metric.name = Some(field.bytes()?).filter(|name| !name.is_empty()),
                (2, field) => metric.alias = Some(field.varint()?),
                (3, field) => metric.timestamp = Some(field.varint()?).filter(|&time| time != 0),
                (4, field) => metric.datatype = Some(field.varint()?).filter(|&code| code != 0),
                (5, field) => metric.is_historical = field.varint()? != 0,
                (6, field) => metric.is_transient = field.varint()? != 0,
                (7, field) => metric.is_null = field.varint()? != 0,
                (9, field) => metric.properties = field.bytes()?,
                (number @ 10..=19, field) => metric.value = Some(Value::of(number - 10, field)?),
                _ => {}
            }
        }
        metric.value = metric.value.filter(|_| !metric.is_null);
        Ok(metric)
    }
}

pub struct Payload<'a> {
    /// Decompressed.
    pub bytes: Cow<'a, [u8]>,
    pub timestamp: Option<u64>,
    pub seq: Option<u8>,
    pub has_body: bool,
}

impl<'a> Payload<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self, Unreadable> {
        let last = |message, number| each(message, number).try_fold(&[][..], |_, bytes| bytes);
        let bytes = match last(message, 4)? {
            b"SPBV1.0_COMPRESSED" => Cow::Owned(inflate(last(message, 5)?)?),
            _ => Cow::Borrowed(message),
        };
        let (mut timestamp, mut seq, mut has_body) = (None, None, false);
        for field in fields(&bytes) {
            match field? {
                (1, field) => timestamp = Some(field.varint()?).filter(|&time| time != 0),
                (3, field) => seq = Some(field.varint()? as u8),
                (5, field) => has_body = !field.bytes()?.is_empty(),
                _ => {}
            }
        }
        Ok(Self { bytes, timestamp, seq, has_body })
    }
}

fn inflate(body: &[u8]) -> Result<Vec<u8>, Unreadable> {
    // No zlib stream starts as gzip does, so the metric `algorithm` adds nothing.
    let reader: Box<dyn Read + '_> = match body {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(body)),
        _ => Box::new(ZlibDecoder::new(body)),
    };
    let mut bytes = Vec::new();
    match reader.take(MESSAGE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes) {
        Ok(0) | Err(_) => Err(Unreadable::Compression),
        Ok(..=MESSAGE_BYTES_MAX) => Ok(bytes),
        Ok(_) => Err(Unreadable::Inflated),
    }
}

/// A time that is too large becomes one that admission refuses.
pub fn nanos(millis: u64) -> i64 {
    i64::try_from(millis).unwrap_or(i64::MAX).saturating_mul(1_000_000)
}
