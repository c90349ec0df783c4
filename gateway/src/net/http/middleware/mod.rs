//! What every request passes before its handler.

pub mod auth;
pub mod limits;
pub mod measure;
pub mod origin;
pub mod upgrade;
