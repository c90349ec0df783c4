//! How long points are kept. The setting lives in the store, so every gateway on it agrees.
//!
//! Queries leave out what has expired by the system clock, which can be undone. Erasing follows a slower clock.

mod cautious_clock;
mod keep;
mod policy;
mod setting;
mod unexpired;

pub use self::keep::Keep;
pub use self::policy::{Policy, RetentionRule};
pub use self::setting::Retention;
pub use self::unexpired::UnexpiredView;
