//! What the gateway asks of an engine. `tests/contract` holds every engine to it.

mod admin;
mod catalog;
mod points;

pub use self::admin::{Admin, Backup, BackupFile, Upkeep};
pub use self::catalog::Catalog;
pub use self::points::Points;

/// A store of points, with a small ordered catalog for everything else.
pub trait Engine: Points + Catalog + Admin + 'static {}

impl<T: Points + Catalog + Admin + 'static> Engine for T {}
