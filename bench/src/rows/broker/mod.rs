//! Saltline as a broker, beside Mosquitto with persistence on.

mod absent;
mod delivery;

use super::Experiment;

pub const EXPERIMENTS: &[Experiment] = &[
    Experiment { rows: &["relay", "relay-persistent"], run: delivery::relay },
    Experiment {
        rows: &["fan-out-1", "fan-out-30", "fan-out-1000", "fan-out-persistent"],
        run: delivery::fan_out,
    },
    Experiment { rows: &["broker-memory"], run: absent::memory },
];
