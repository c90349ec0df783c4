//! Saltline alone, at its extremes.

mod connections;
mod device;
mod volume;

use super::Group;
use crate::report::{Bound, Row};
use crate::servers::gateway::SALTLINE;

pub const GROUPS: &[Group] = &[
    Group { rows: &["million", "million-memory", "million-disk"], run: volume::million },
    Group { rows: &["connected", "connected-memory", "reconnect"], run: connections::many },
    Group { rows: &["history-query", "history-ingest"], run: volume::history },
    Group { rows: &["late"], run: volume::late },
    Group { rows: &["recovery"], run: connections::recovery },
    Group {
        rows: &["write-point", "device-size", "device-memory", "device-idle", "device-wire"],
        run: device::run,
    },
];

/// Gives each row its limit for Saltline's own figure.
fn limited<const COUNT: usize>(rows: [(Row, f64); COUNT]) -> [Row; COUNT] {
    rows.map(|(mut row, most)| {
        row.limit(SALTLINE, Bound::AtMost(most));
        row
    })
}
