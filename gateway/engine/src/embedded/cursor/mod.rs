//! Reading one device's points in order, from wherever they are.

mod deletes;
mod lazy_chunk;
mod merging;
mod query;

pub use self::deletes::{Deletes, covers, hidden_times, hiding};
pub use self::lazy_chunk::{Cursor, LazyChunk};
pub use self::merging::{Source, merging};
pub use self::query::{Effort, aggregate_step, scan_step};
