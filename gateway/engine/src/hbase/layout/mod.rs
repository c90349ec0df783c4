//! Where a store is, its tables, and how points are laid out in them. Only `plain` knows a point's cells.

mod location;
pub mod plain;
mod schema;
mod tables;

pub use self::location::{Location, LocationError};
pub use self::schema::{IfMissing, ensure_tables, shell_commands};
pub use self::tables::{FAMILY, LONG_TIMEOUT, READ_TIMEOUT, Tables, store, store_if_full};
