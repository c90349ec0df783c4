//! The routes that manage the gateway.

pub mod boards;
pub mod enrollment;
pub mod lifecycle;
pub mod losses;
pub mod rejects;
pub mod repairs;
pub mod tokens;
