//! Route, admit, write, then tell the listeners. Every point is stored through [`Ingest`].

mod admission;
mod delete;
mod dismiss;
mod dry_run;
mod error;
mod expiry;
mod forget;
mod listener;
mod memory;
mod permits;
mod quota;
mod raw;
pub mod repair;
mod replay;
mod reread;
mod service;
mod step;
mod tagging;
#[cfg(test)]
mod tests;
mod values;
mod write;

pub use self::admission::{Failure, MessageContext, Outcome};
pub use self::delete::Purged;
pub use self::dismiss::Dismissal;
pub use self::dry_run::DryRun;
pub use self::error::EditError;
pub use self::listener::{Stored, WriteListener};
pub use self::memory::{Databases, Delivery, DeviceMemory};
pub use self::permits::DecodePermit;
pub use self::replay::Replayed;
pub use self::service::{Ingest, Options};
pub use self::tagging::Retagging;
pub use self::write::{PendingWrite, Published, Sender};
