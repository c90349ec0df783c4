//! The data folder: its files, its free space, and its record of damage.

mod damage;
mod layout;
mod space;

pub use self::damage::DamageLog;
pub use self::layout::{BULK_SHARDS, Contents, FORMAT_FILE, Folder, RESTORING, SegmentName, list};
pub use self::space::{Space, free_bytes, keep_reserve, release_reserve};
