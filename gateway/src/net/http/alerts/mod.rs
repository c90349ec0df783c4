//! The routes of alerts and their incidents.

pub mod definitions;
pub mod incidents;
