//! What an aggregate asks.

use std::ops::Range;
use std::sync::Arc;

use saltline_engine::Partial;
use saltline_engine::aggregate::{Hold, Spread, StandIn, Test};
use serde::{Deserialize, Serialize};

use super::{Buckets, Function};
use crate::base::time;
use crate::query::{Condition, Selection};

pub const DEFAULT_HOLD_NANOS: i64 = 24 * 3_600_000_000_000;

pub struct Aggregate {
    pub selection: Selection,
    /// Sorted and distinct. Empty means all.
    pub metrics: Vec<Arc<str>>,
    pub times: Range<i64>,
    pub buckets: Buckets,
    pub functions: Vec<Function>,
    /// From [`Fill::span`](super::Fill::span).
    pub fill: Option<Range<i64>>,
    /// Tag keys. Without them, each device stands alone.
    pub group_by: Option<Vec<String>>,
    /// Of devices or groups.
    pub limit: Option<usize>,
    /// The last device or group of the page before.
    pub after: Option<Subject>,
    pub partial: Option<Partial>,
    pub holding: Holding,
}

/// How values hold, for the functions and fills that ask.
pub struct Holding {
    /// The longest silence of a device that its values outlast. Above 0.
    pub length: i64,
    /// The same for every step of the query.
    pub now: i64,
    /// What `duration` asks of a value. They all name one metric.
    pub conditions: Arc<[Condition]>,
    pub stand_in: Option<StandIn>,
}

impl Default for Holding {
    fn default() -> Self {
        let (length, conditions) = (DEFAULT_HOLD_NANOS, Arc::default());
        Self { length, now: time::now(), conditions, stand_in: None }
    }
}

/// Whose series something is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Subject {
    Device(String),
    /// The value of each `group_by` tag.
    Group(Vec<Option<String>>),
}

impl Aggregate {
    pub fn needs_increase(&self) -> bool {
        self.functions.iter().any(|function| function.needs_increase())
    }

    pub(super) fn needs_hold(&self) -> bool {
        self.holding.stand_in.is_some() || self.functions.iter().any(|one| one.needs_hold())
    }

    pub(super) fn hold(&self) -> Option<Arc<Hold>> {
        let Holding { length, now, ref conditions, stand_in } = self.holding;
        let test = conditions.first().map(|first| {
            let all = conditions.clone();
            let test: Test = Box::new(move |value| all.iter().all(|one| one.passes(value)));
            (first.metric().into(), test)
        });
        let counts_steps = self.functions.iter().any(|function| function.needs_steps());
        self.needs_hold().then(|| Hold { length, now, counts_steps, test, stand_in }.into())
    }

    /// An empty one of the kind that the functions need.
    pub(super) fn spread(&self) -> Option<Spread> {
        let stddev = self.functions.contains(&Function::Stddev);
        let percentiles = self.functions.iter().any(|one| matches!(one, Function::Percentile(_)));
        (stddev || percentiles).then(|| Spread::new(stddev, percentiles))
    }
}
