//! Getting spooled points to the gateway.
//!
//! `window` is the resend and receipt protocol, with no I/O. `courier` joins it to the spool. Both
//! take the time as an argument, so that `simulation` can run them. `link` is the MQTT driver.

mod address;
mod courier;
mod link;
mod parcel;
mod retry;
mod settle;
#[cfg(test)]
mod simulation;
mod window;

pub(crate) use address::Address;
pub use address::is_loopback_host;
pub(crate) use courier::Courier;
pub(crate) use link::{Event, Link, Login};
pub(crate) use parcel::BatchLimits;
pub(crate) use retry::Backoff;
pub(crate) use settle::OnRefusal;
