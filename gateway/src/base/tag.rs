//! Tags: the keys and values that describe a device.

use std::collections::BTreeMap;
use std::str::FromStr;

use saltline_sdk::{InvalidName, check_device_id};

pub type Tags = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag {
    pub key: String,
    pub value: String,
}

#[derive(Debug, thiserror::Error)]
pub enum TagError {
    #[error("{0:?} is not KEY:VALUE, such as site:north")]
    Syntax(String),
    #[error("a tag's key {0}")]
    Key(InvalidName),
    #[error("the value of the tag {0:?} {1}")]
    Value(String, InvalidName),
}

impl FromStr for Tag {
    type Err = TagError;

    /// Reads `key:value`.
    fn from_str(text: &str) -> Result<Self, TagError> {
        let (colon, _) = text
            .match_indices(':')
            .find(|(at, _)| !text[..*at].ends_with('\\'))
            .ok_or_else(|| TagError::Syntax(text.into()))?;
        let tag = Self { key: text[..colon].replace("\\:", ":"), value: text[colon + 1..].into() };
        check(&tag.key, Some(&tag.value)).map(|()| tag)
    }
}

/// Checks a tag's key, and its value if it has one.
pub fn check(key: &str, value: Option<&str>) -> Result<(), TagError> {
    let fault = |text| check_device_id(text).err().filter(|error| *error != InvalidName::Dots);
    match (fault(key), value.and_then(fault)) {
        (Some(error), _) => Err(TagError::Key(error)),
        (_, Some(error)) => Err(TagError::Value(key.into(), error)),
        _ => Ok(()),
    }
}
