//! Devices' tags, in the engine's catalog.
//!
//! A tag is written without reading what it replaces, so the index can name a device that has lost
//! the tag. Readers check what it finds against the device's own entries.

mod entries;
mod index;
pub mod kept;
mod known;
mod staged;
pub mod timeline;

pub use self::entries::{of, of_each, of_neighbours};
pub use self::index::candidates;
pub use self::known::KnownTags;
pub use self::staged::StagedTags;
pub use self::timeline::Timeline;
