//! Which engine the gateway stores in.

use std::str::FromStr;

use anyhow::Context;
use saltline_engine::embedded;
use saltline_engine::hbase::{HBase, Location};
use serde::{Deserialize, Deserializer, de};

use crate::store::keys::BULK_PREFIXES;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EngineChoice {
    /// In the data folder.
    Embedded,
    HBase(Box<Location>),
}

impl FromStr for EngineChoice {
    type Err = <Location as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().eq_ignore_ascii_case("embedded") {
            Ok(Self::Embedded)
        } else {
            Ok(Self::HBase(Box::new(text.parse()?)))
        }
    }
}

impl<'de> Deserialize<'de> for EngineChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

pub fn embedded_options() -> embedded::Options {
    embedded::Options { bulk_prefixes: BULK_PREFIXES, ..Default::default() }
}

pub async fn open_hbase(location: &Location) -> anyhow::Result<HBase> {
    HBase::open(location).await.with_context(|| format!("cannot open {location}"))
}
