//! Recovering from a crash, finding and recording damage, and backups.

mod backup;
mod device_table;
mod losses;
mod recovery;
mod report;
mod scrub;
mod upgrade;
mod verify;

pub use self::backup::{Restoring, Snapshot, restore};
pub use self::device_table::{accept_loss, repair_device_table};
pub use self::losses::past_damage;
pub use self::recovery::recover;
pub use self::scrub::Scrub;
pub use self::verify::{Verified, verify};
