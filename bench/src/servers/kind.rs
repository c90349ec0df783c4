//! The time-series stores that are compared.

use std::fs;

use anyhow::Result;

use super::database::{Database, Schema};
use super::gateway::{Gateway, SALTLINE};
use super::influx::Influx;
use super::questdb::QuestDb;
use super::victoria::Victoria;
use crate::config::Config;
use crate::report::ServerInfo;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Saltline,
    Victoria,
    QuestDb,
    QuestDbSync,
    QuestDbIndexed,
    Influx,
}

impl Kind {
    pub const LOADED: [Self; 5] =
        [Self::Saltline, Self::Victoria, Self::QuestDb, Self::QuestDbSync, Self::Influx];

    /// QuestDB's index speeds some queries and slows others, and only costs a load.
    pub const QUERIED: [Self; 5] =
        [Self::Saltline, Self::Victoria, Self::QuestDb, Self::QuestDbIndexed, Self::Influx];

    /// QuestDB stores the same in both commit modes.
    pub const SIZED: [Self; 4] = [Self::Saltline, Self::Victoria, Self::QuestDb, Self::Influx];

    pub fn name(self) -> &'static str {
        match self {
            Self::Saltline => SALTLINE,
            Self::Victoria => "VictoriaMetrics",
            Self::QuestDb => "QuestDB",
            Self::QuestDbSync => "QuestDB (sync)",
            Self::QuestDbIndexed => "QuestDB (index)",
            Self::Influx => "InfluxDB",
        }
    }

    pub fn info(self, config: &Config) -> Result<ServerInfo> {
        let (file, promise) = match self {
            Self::Saltline => return Gateway::info(config),
            Self::Victoria => (
                "victoria-metrics",
                "In memory. A killed process loses it, and queries see it later.",
            ),
            Self::QuestDb | Self::QuestDbIndexed => (
                "questdb.jar",
                "In the page cache: it survives a killed process but not a power cut. Queries see it later.",
            ),
            Self::QuestDbSync => ("questdb.jar", "Synced to its log. Queries see it later."),
            Self::Influx => ("influxd", "Synced to its log, and the next query returns it."),
        };
        let version = fs::read_to_string(config.peer_file(&format!("{file}.version"))?)?;
        Ok(ServerInfo::new(self.name(), &version, promise))
    }

    pub fn start(self, config: &Config, schema: &Schema) -> Result<Box<dyn Database>> {
        Ok(match self {
            Self::Saltline => Box::new(Gateway::start(config)?),
            Self::Victoria => Box::new(Victoria::start(config)?),
            Self::QuestDb => Box::new(QuestDb::start(config, schema, "nosync", "")?),
            Self::QuestDbSync => Box::new(QuestDb::start(config, schema, "sync", "")?),
            Self::QuestDbIndexed => Box::new(QuestDb::start(config, schema, "nosync", "INDEX")?),
            Self::Influx => Box::new(Influx::start(config, schema)?),
        })
    }
}
