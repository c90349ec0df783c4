//! The store's devices and metrics as InfluxDB's measurements, tags and fields, indexed in memory.
//!
//! The index is worked out from the store and never saved, so it fits whatever any release has stored.

mod databases;
mod filter;
mod inbox;
mod index;
mod layout;
mod pattern;
mod peers;
mod records;
mod symbols;
mod tables;

pub use self::databases::{Databases, Scope};
pub use self::filter::{Matcher, TagFilter, Truth};
pub use self::index::{IndexError, SeriesIndex};
pub use self::layout::{Kind, TELEMETRY};
pub use self::pattern::Pattern;
pub use self::symbols::{Symbol, Symbols};
pub use self::tables::{Part, Tables};
