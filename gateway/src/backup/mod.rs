//! The continuous backup of the embedded engine. `docs/formats.md` has the layout of its target.
//!
//! A *run* is an unbroken stream of one gateway's changes. Now and then it adds a *generation*: the files of
//! the data folder, in parts that are named by their contents. A restore takes a generation, and replays the
//! changes that followed it.

mod changes;
mod expiry;
mod generation;
mod location;
mod mount;
mod restore;
mod runs;
mod service;
mod target;

pub use self::location::Location;
pub use self::restore::{generation_times, restore};
pub use self::service::{ContinuousBackup, Options};
