//! The routes that tell how the gateway is.

pub mod health;
pub mod influx_probes;
pub mod monitoring;
