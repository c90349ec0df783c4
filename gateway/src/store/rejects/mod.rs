//! The reject log: every message that could not be stored, kept in the catalog with its cause.

mod by_device;
pub mod deletions;
mod eviction;
mod listing;
mod log;
mod origin;
mod record;

pub use self::listing::Listing;
pub use self::log::RejectLog;
pub use self::origin::Origin;
pub use self::record::Reject;
