//! What is kept in memory: the rows and deletes since a checkpoint, and the ids of their devices.

mod column_buffer;
mod ids;
pub mod latest;
mod rows;
mod shared_rows;

pub use self::column_buffer::ColumnBuffer;
pub use self::ids::IdList;
pub use self::latest::LatestRow;
pub use self::rows::Memtable;
pub use self::shared_rows::SharedRows;
