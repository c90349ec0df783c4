//! Where a store is, its tables, and how points are laid out in them. `points` is the seam between the two layouts.

mod client;
mod durability;
mod expired;
mod location;
pub mod packed;
mod partitions;
pub mod plain;
pub mod points;
mod rows;
mod schema;
mod tables;
mod ttl;

pub use self::client::client_of;
pub use self::durability::check_durability;
pub use self::location::{Layout, Location, LocationError, TlsFiles};
pub use self::rows::{NANOS_PER_MS, Point, key_of, last_seen};
pub use self::schema::{IfMissing, ensure_tables, shell_commands};
pub use self::tables::{FAMILY, LONG_TIMEOUT, READ_TIMEOUT, Tables, store, store_if_full};
pub use self::ttl::Ttl;
