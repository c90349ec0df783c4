//! Saltline alone, at its extremes.

mod alerts;
mod connections;
mod device;
mod volume;

use super::Experiment;

pub const EXPERIMENTS: &[Experiment] = &[
    Experiment { rows: &["million", "million-memory", "million-disk"], run: volume::million },
    Experiment { rows: &["connected", "connected-memory", "reconnect"], run: connections::many },
    Experiment { rows: &["history-query", "history-ingest"], run: volume::history },
    Experiment { rows: &["late"], run: volume::late },
    Experiment { rows: &["alerts"], run: alerts::ingest },
    Experiment { rows: &["alerts-notice"], run: alerts::notices },
    Experiment { rows: &["recovery"], run: connections::recovery },
    Experiment {
        rows: &["write-point", "device-size", "device-memory", "device-idle", "device-wire"],
        run: device::run,
    },
];
