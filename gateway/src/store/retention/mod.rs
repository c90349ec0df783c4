//! How long points are kept. The setting lives in the store, so every gateway on it agrees.
//!
//! Queries leave out what has expired by the system clock, which can be undone. Erasing follows a slower clock.

mod cautious_clock;
mod policy;
mod unexpired;

pub use self::policy::{Keep, Retention};
pub use self::unexpired::UnexpiredView;
