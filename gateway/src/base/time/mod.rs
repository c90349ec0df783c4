//! Times, durations and zones as people and devices spell them. Inside, a time is `i64` nanoseconds.

mod abbreviation;
mod bound;
mod digits;
mod duration;
mod instant;
mod zone;

pub use self::abbreviation::{AbbreviationError, abbreviated_offset, abbreviation, goes_by};
pub use self::bound::{parse_bound, parse_expiry};
pub use self::digits::{check_digits, read_digits};
pub use self::duration::{DurationError, Lookback, nanos, parse_duration, parse_long_duration};
pub use self::instant::{
    TimeError, Unit, instant, now, parse_epoch, parse_time, parse_whole_epoch, rfc3339,
    write_epoch, write_local, write_rfc3339,
};
pub use self::zone::{deserialize_zone, parse_zone};

pub const SECOND: i64 = 1_000_000_000;
