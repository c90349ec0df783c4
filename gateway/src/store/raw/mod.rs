//! The original messages, for as long as `keep_raw` says.
//!
//! A write adds one *bundle* for each device that it has messages of. Later they are packed into larger
//! ones, which compress. A message about several devices is stored once, and their bundles point to it.

mod bundle;
mod log;
mod message;
mod upkeep;

pub use self::bundle::Bundle;
pub use self::log::{RawLog, Revisions, SEVERAL};
pub use self::message::{Made, Message};
