//! Changing what is stored: renaming, scaling, deleting and reprocessing, each with a dry run.

mod device;
mod metric;
mod removal;
mod report;
mod reprocess;
mod request;
mod run;
mod work;

pub use self::report::{Example, Report};
pub use self::request::{Action, Conflicts, Repair};
