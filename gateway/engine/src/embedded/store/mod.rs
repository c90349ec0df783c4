//! The open store, and the reads and changes that span its parts.

pub mod checkpoint;
mod commit;
mod fleet;
mod latest;
pub mod merge;
mod options;
pub mod purge;
mod state;
pub mod table_update;
mod view;

pub use self::fleet::Fleet;
pub use self::options::Options;
pub use self::state::Store;
