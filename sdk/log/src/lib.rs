//! The checksummed segment log under Saltline's spool and embedded engine.
//!
//! A log is a folder of numbered segment files, each a header and a run of records. Records are
//! only appended, and space is freed a whole segment at a time. The caller decides when to sync,
//! when to start a new segment and when to delete an old one. `docs/formats.md` has the bytes.
//!
//! After a crash, read each segment with [`recover`] and continue in a new one: a segment is never
//! appended to twice, so a torn tail stays at the end of its file.

#![warn(missing_docs)]

mod error;
mod files;
mod format;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub use error::Error;
pub use files::{
    FolderLock, create_folder, list_segments, replace_file, segment_path, set_aside, sync_folder,
};
pub use format::{HEADER_BYTES, RECORD_OVERHEAD_BYTES, VERSION};
pub use reader::{Damage, Record, Recovery, check_record, is_header, read_record, recover};
pub use writer::{SegmentWriter, Syncer};
