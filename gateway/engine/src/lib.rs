//! Saltline's storage engines, and the [`Engine`] trait through which the gateway uses them.

pub mod aggregate;
mod batch;
mod cell;
mod chunk;
mod commit;
pub mod embedded;
pub mod encoding;
mod engine;
pub mod hbase;
mod migrate;
mod shape;

pub use batch::{Batch, Cells, Row};
pub use cell::{Cell, NumberError};
pub use chunk::{Chunk, ChunkBuilder, Column, Rows, Values};
pub use commit::{Ack, Commit, Observer, WriteQueue};
pub use engine::{
    CatalogChange, CatalogEntry, ChunkStream, Device, Engine, Error, Latest, Order, Scan, Write,
};
pub use migrate::{Migrated, migrate};
pub use shape::{Shape, ShapeError};
