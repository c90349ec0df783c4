//! Segments: small immutable files of pages in key order, and the runs that they form.

mod cache;
mod index;
mod points_writer;
mod quantiles;
mod reader;
mod run;
mod salvage;
mod writer;

pub use self::index::Index;
pub use self::points_writer::PointsWriter;
pub use self::reader::{Extent, Segment, SegmentFiles};
pub use self::run::Run;
pub use self::salvage::{Hole, Salvaged};
pub use self::writer::{PAGE_BYTES, RunWriter};
