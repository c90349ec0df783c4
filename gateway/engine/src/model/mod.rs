//! Points on their way in and out, and the other values that pass between the gateway and an engine.

mod batch;
mod chunk;
mod chunk_builder;
mod column;
mod commit;
pub mod encoding;
mod error;
mod feed;
mod loss;
mod read;
mod row;
mod shape;
pub(crate) mod steps;
mod write;

pub use saltline_sdk::wire::{Cell, NumberError};

pub use self::batch::Batch;
pub use self::chunk::{CHUNK_BYTES_MAX, Chunk};
pub use self::chunk_builder::ChunkBuilder;
pub use self::column::{Column, Rows, Values};
pub use self::commit::Commit;
pub(crate) use self::commit::{Ack, WriteQueue};
pub(crate) use self::encoding::{Malformed, Put, Reader};
pub use self::error::Error;
pub use self::feed::{Fed, Feed};
pub use self::loss::{Gap, Loss, Partial};
pub use self::read::{CatalogEntry, ChunkStream, Device, Latest, LatestScan, Order, Scan, Written};
pub use self::row::{Cells, Places, Row};
pub(crate) use self::shape::ShapeTable;
pub use self::shape::{Shape, ShapeError};
pub(crate) use self::write::ALL_KEYS;
pub use self::write::{CatalogChange, Deletion, Observer, Write};
