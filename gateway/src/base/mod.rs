//! What every layer uses: times and zones, limits, the clock, memory budgets and counters.

pub mod budget;
pub mod clock;
pub mod csv_text;
pub mod entries;
pub mod limits;
pub mod metrics;
pub mod scale;
pub mod secret;
pub mod shards;
pub mod tag;
pub mod time;
pub mod topic;
