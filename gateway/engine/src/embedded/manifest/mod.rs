//! What the store consists of, and the file that says so. Replacing that file commits a change.

mod file;
mod merges;
mod unlisted;
mod version;

pub use self::file::{read, write};
pub use self::merges::Merge;
pub use self::unlisted::{OldDevices, from_segments};
pub use self::version::Version;
