//! Saltline beside its peers.

mod busy_query;
mod mqtt;
mod real_data;
mod stores;
mod sustained;

use super::Group;
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::servers::database::{Closed, Kind};
use crate::servers::gateway::SALTLINE;

pub const GROUPS: &[Group] = &[
    Group { rows: &["mqtt"], run: mqtt::pipelined },
    Group { rows: &["mqtt-jitter"], run: mqtt::jittered },
    Group { rows: &["mqtt-real"], run: mqtt::real },
    Group { rows: &["mqtt-single"], run: mqtt::one_in_flight },
    Group { rows: &["mqtt-rules"], run: mqtt::built_in_rules },
    Group { rows: &["slow-sync"], run: mqtt::slow_sync },
    Group { rows: &["lines", "sdk", "memory"], run: sustained::regular },
    Group { rows: &["lines-jitter", "sdk-jitter"], run: sustained::jittered },
    Group { rows: &["lines-real", "sdk-real"], run: sustained::real },
    Group { rows: &["hour-query", "means", "disk"], run: stores::regular },
    Group { rows: &["busy-query"], run: busy_query::run },
    Group { rows: &["disk-jitter"], run: stores::jittered },
    Group { rows: &["disk-occupancy", "disk-beijing", "disk-nyc"], run: real_data::disk },
];

const JITTER: &str = ", nanosecond times with 10 ms of jitter";
const REAL: &str = ", NYC's values";

fn set_disk_target(row: &mut Row) {
    row.compare(SALTLINE, AtMost(1.0), Kind::Victoria.name());
}

fn record_disk(row: &mut Row, kind: Kind, closed: &Closed, values: u64) {
    let per_value = |bytes: u64| bytes as f64 / values as f64;
    row.record(kind.name(), per_value(closed.bytes)).note(&closed.check);
    if let Some(index) = closed.index_bytes {
        row.record(&without_index(kind), per_value(closed.bytes - index));
    }
}

fn without_index(kind: Kind) -> String {
    format!("{} less its index", kind.name())
}
