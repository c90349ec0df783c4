//! Why a question has no answer.

use itertools::Itertools;
use saltline_engine::Gap;

use crate::base::limits::{
    AGGREGATES_MAX, FILLED_BUCKETS_MAX, LIVE_READERS_MAX, RETAGGED_DEVICES_MAX,
};
use crate::base::time::rfc3339;

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("there is no device {0:?}")]
    UnknownDevice(String),
    #[error("{0} queries are running, which is the limit; ask again")]
    TooManyQueries(usize),
    #[error("{AGGREGATES_MAX} aggregates are running, which is the limit")]
    TooManyAggregates,
    #[error("the gateway has {LIVE_READERS_MAX} live readers, which is its limit")]
    TooManyReaders,
    /// The engine's error of this name has a single gap.
    #[error(
        "damage may have cost points of {}; ask for a partial answer (partial=true, --partial), \
         or have an admin accept the loss (saltline losses)", named(.0)
    )]
    Lost(Vec<Gap>),
    #[error(
        "a series would have {0} filled or held buckets, over the limit of {FILLED_BUCKETS_MAX}; \
         ask for longer buckets or a shorter range"
    )]
    TooMuchToFill(u64),
    #[error(
        "a bucket of {0:?} has more different values than a percentile has memory for, which is \
         about 400,000, or half that in a group; ask for shorter buckets or fewer devices"
    )]
    TooManyValues(String),
    #[error(
        "over {RETAGGED_DEVICES_MAX} of the devices have changed these tags since the range began; \
     narrow them down with a prefix, or begin later"
    )]
    TooManyRetagged,
    #[error("a sum of {0:?} is beyond the range of a 64-bit float")]
    Overflow(String),
    #[error(transparent)]
    Engine(#[from] saltline_engine::Error),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}

pub(super) fn named(gaps: &[Gap]) -> String {
    const NAMED_MAX: usize = 5;
    let name = |Gap { loss, device, times }: &Gap| {
        let device = if device.is_empty() { "any device".into() } else { format!("{device:?}") };
        format!("{device} from {} up to {} (loss {loss})", rfc3339(times.start), rfc3339(times.end))
    };
    let more = (gaps.len() > NAMED_MAX).then(|| "more".into());
    gaps.iter().take(NAMED_MAX).map(name).chain(more).join(", ")
}
