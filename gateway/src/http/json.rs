//! Times and values within answers that serde writes.

use saltline_engine::Cell;
use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::time::{self, Unit};

/// RFC 3339, or an epoch number in the unit that was asked for.
#[derive(Clone, Copy)]
pub struct Time(pub i64, pub Option<Unit>);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut text = Vec::with_capacity(32);
        let Some(unit) = self.1 else {
            time::write_rfc3339(self.0, &mut text);
            return serializer.serialize_str(str::from_utf8(&text).map_err(Error::custom)?);
        };
        time::write_epoch(self.0, unit, &mut text);
        verbatim(&text, serializer)
    }
}

/// A number, a boolean or a text.
pub struct Value(pub Cell);

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut text = Vec::with_capacity(32);
        self.0.write_json(&mut text);
        verbatim(&text, serializer)
    }
}

/// Writes JSON as it is, since serde's numbers would round it.
pub fn verbatim<S: Serializer>(json: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_slice::<&RawValue>(json).map_err(Error::custom)?.serialize(serializer)
}
