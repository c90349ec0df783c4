//! Getting spooled points to the gateway.
//!
//! `window` is the resend and receipt protocol, with no I/O. `sender` joins it to the spool. Both
//! take the time as an argument, so that `simulation` can run them. `link` is the MQTT driver.

mod address;
mod commands;
mod link;
mod message;
mod outcomes;
mod sender;
#[cfg(test)]
mod simulation;
mod timekeeper;
mod window;

pub(crate) use address::Address;
pub use address::is_loopback_host;
pub use commands::Command;
pub(crate) use commands::{Inbox, OnCommand};
pub(crate) use link::{Event, Link, LinkError, Login};
pub(crate) use message::BatchLimits;
pub(crate) use outcomes::OnRefusal;
pub(crate) use sender::Sender;
pub(crate) use timekeeper::Timekeeper;
