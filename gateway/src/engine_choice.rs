//! Which engine the gateway stores in.

use std::str::FromStr;
use std::sync::Arc;

use anyhow::Context;
use saltline_engine::Engine;
use saltline_engine::embedded::{self, Embedded};
use saltline_engine::hbase::{HBase, Location};
use serde::{Deserialize, Deserializer, de};

use crate::Settings;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EngineChoice {
    /// In the data folder.
    Embedded,
    HBase(Location),
}

impl FromStr for EngineChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("embedded") {
            Ok(Self::Embedded)
        } else {
            text.parse().map(Self::HBase)
        }
    }
}

impl<'de> Deserialize<'de> for EngineChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

pub async fn open(settings: &Settings) -> anyhow::Result<Arc<dyn Engine>> {
    Ok(match &settings.engine {
        EngineChoice::Embedded => {
            let min_free_bytes = settings.min_free.map(|size| size.as_u64());
            let options = embedded::Options { min_free_bytes, ..Default::default() };
            Arc::new(Embedded::open(&settings.data, options).await?)
        }
        EngineChoice::HBase(location) => Arc::new(open_hbase(location).await?),
    })
}

pub async fn open_hbase(location: &Location) -> anyhow::Result<HBase> {
    HBase::open(location).await.with_context(|| format!("cannot open {location}"))
}
