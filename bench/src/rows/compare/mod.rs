//! Saltline beside its peers.

mod busy_query;
mod dashboard;
mod disk;
mod mqtt;
mod mqtt_tls;
mod sparse;
mod stores;
mod sustained;

use super::Experiment;

pub const EXPERIMENTS: &[Experiment] = &[
    Experiment { rows: &["mqtt"], run: mqtt::pipelined },
    Experiment { rows: &["mqtt-jitter"], run: mqtt::jittered },
    Experiment { rows: &["mqtt-real"], run: mqtt::real },
    Experiment { rows: &["mqtt-single"], run: mqtt::one_in_flight },
    Experiment { rows: &["mqtt-tls"], run: mqtt_tls::run },
    Experiment { rows: &["mqtt-tasmota", "mqtt-zigbee", "mqtt-zigbee-timed"], run: mqtt::firmware },
    Experiment { rows: &["slow-sync"], run: mqtt::slow_sync },
    Experiment { rows: &["lines", "sdk", "memory"], run: sustained::regular },
    Experiment { rows: &["lines-jitter", "sdk-jitter"], run: sustained::jittered },
    Experiment { rows: &["lines-real", "sdk-real"], run: sustained::real },
    Experiment { rows: &["sparse-lines"], run: sparse::by_lines },
    Experiment { rows: &["sparse-mqtt"], run: sparse::by_mqtt },
    Experiment { rows: &["hour-query", "means", "disk"], run: stores::regular },
    Experiment { rows: &["dashboard"], run: dashboard::run },
    Experiment { rows: &["busy-query"], run: busy_query::run },
    Experiment { rows: &["disk-jitter"], run: stores::jittered },
    Experiment { rows: &["disk-occupancy", "disk-beijing", "disk-nyc"], run: disk::real },
];
