//! Times and values within answers that serde writes.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use saltline_engine::Cell;
use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use utoipa::openapi::schema::SchemaType;
use utoipa::openapi::{Object, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use super::formats::write_json_time;
use crate::base::time::Unit;

/// RFC 3339, or an epoch number in the unit that was asked for.
#[derive(Clone, Copy, Debug)]
pub struct Time(pub i64, pub Option<Unit>);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        verbatim(serializer, |out| write_json_time(self.0, self.1, out))
    }
}

impl ToSchema for Time {}

impl PartialSchema for Time {
    fn schema() -> RefOr<Schema> {
        let meaning =
            "RFC 3339, or an epoch number. An answer has numbers only if `epoch` asks for them.";
        any_of([Type::String, Type::Number], meaning)
    }
}

/// A number, a boolean or a text.
pub struct MetricValue(pub Cell);

impl Serialize for MetricValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        verbatim(serializer, |out| self.0.write_json(out))
    }
}

impl ToSchema for MetricValue {}

impl PartialSchema for MetricValue {
    fn schema() -> RefOr<Schema> {
        let meaning =
            "Integers are exact to 64 bits, signed or not, which is more than a double holds.";
        any_of([Type::Number, Type::Boolean, Type::String], meaning)
    }
}

fn any_of(types: impl IntoIterator<Item = Type>, description: &str) -> RefOr<Schema> {
    Object::builder()
        .schema_type(types.into_iter().collect::<SchemaType>())
        .description(Some(description))
        .into()
}

/// Takes JSON as `write` spells it, since serde's numbers would round it.
fn verbatim<S: Serializer>(
    serializer: S,
    write: impl FnOnce(&mut Vec<u8>),
) -> Result<S::Ok, S::Error> {
    let mut json = Vec::with_capacity(32);
    write(&mut json);
    serde_json::from_slice::<&RawValue>(&json).map_err(Error::custom)?.serialize(serializer)
}

/// A payload as JSON can hold it, and its encoding.
pub fn payload_text(payload: Vec<u8>) -> (String, &'static str) {
    match String::from_utf8(payload) {
        Ok(text) => (text, "utf8"),
        Err(binary) => (BASE64_STANDARD.encode(binary.as_bytes()), "base64"),
    }
}
