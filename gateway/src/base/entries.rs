//! Lists in the configuration file, which may also be written as their only item.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{self, DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// A `[[table]]` that is checked as it is read, so that an error names its line.
pub trait Entry: TryFrom<Self::Written, Error: fmt::Display> {
    type Written: DeserializeOwned;
    /// The key that a bare text stands for.
    const MAIN_KEY: &str;
}

/// A table, a text, or a list of them.
pub fn entries<'de, D: Deserializer<'de>, T: Entry>(deserializer: D) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_any(Entries(Vec::new())).map(|entries| entries.0)
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Texts(#[serde(deserialize_with = "one_or_many")] pub Vec<String>);

/// A text, or a list of them.
pub fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a text in quotes, or a list of them")]
    enum Texts {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Texts::deserialize(deserializer)? {
        Texts::One(text) => vec![text],
        Texts::Many(texts) => texts,
    })
}

struct Entries<T>(Vec<T>);

impl<'de, T: Entry> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de, T: Entry> Visitor<'de> for Entries<T> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "tables with the key {}", T::MAIN_KEY)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(item) = list.next_element::<Self>()? {
            self.0.extend(item.0);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, table: A) -> Result<Self, A::Error> {
        let written = T::Written::deserialize(MapAccessDeserializer::new(table))?;
        self.0.push(T::try_from(written).map_err(de::Error::custom)?);
        Ok(self)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        self.visit_map(MapDeserializer::new([(T::MAIN_KEY, text)].into_iter()))
    }
}
