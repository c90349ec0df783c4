//! Points that damage has cost, and what a read does about them.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

/// Points that the store had, and may no longer have. It is recorded until an admin accepts it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub id: u64,
    /// When it was found.
    pub found: i64,
    /// The file, and what is wrong with it.
    pub cause: String,
    /// All the lost points are within these.
    pub times: Range<i64>,
    /// Each device that may have lost points, with their times, sorted by id. `None` if any may have.
    pub devices: Option<Vec<(Arc<str>, Range<i64>)>>,
}

/// The part of a [`Loss`] that concerns one device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub loss: u64,
    pub device: Arc<str>,
    pub times: Range<i64>,
}

impl Loss {
    pub(crate) fn gap_of(&self, device: &Arc<str>) -> Option<Gap> {
        let times = match &self.devices {
            Some(named) => &named[named.binary_search_by(|(id, _)| id.cmp(device)).ok()?].1,
            None => &self.times,
        };
        Some(Gap { loss: self.id, device: device.clone(), times: times.clone() })
    }

    /// The devices and times in words, with at most `names_max` devices.
    pub fn extent(&self, names_max: usize) -> String {
        let Some(devices) = &self.devices else {
            return format!("any device {}", Times(&self.times));
        };
        let named = devices.iter().map(|(id, times)| format!("{id:?} {}", Times(times)));
        let more = (devices.len() > names_max)
            .then(|| format!("{} more devices", devices.len() - names_max));
        Vec::from_iter(named.take(names_max).chain(more)).join(", ")
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} {} (loss {})", self.device, Times(&self.times), self.loss)
    }
}

/// Prints the first and the last time of a range.
struct Times<'a>(&'a Range<i64>);

impl fmt::Display for Times<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let date = |time: i64| jiff::Timestamp::from_nanosecond(time.into()).unwrap_or_default();
        match *self.0 {
            Range { start: ..=0, end: i64::MAX } => formatter.write_str("at any time"),
            Range { start, end } => write!(formatter, "from {} to {}", date(start), date(end - 1)),
        }
    }
}

/// Lets reads go on past losses, and gathers the gaps that they met. Its clones share them.
#[derive(Clone, Debug, Default)]
pub struct Partial(Arc<Mutex<GapsByDeviceAndLoss>>);

type GapsByDeviceAndLoss = BTreeMap<(Arc<str>, u64), Gap>;

impl Partial {
    /// It keeps no more than these.
    pub const GAPS_MAX: usize = 1000;

    pub fn note(&self, gap: Gap) {
        let mut gaps = self.0.lock();
        if gaps.len() < Self::GAPS_MAX {
            gaps.insert((gap.device.clone(), gap.loss), gap);
        }
    }

    /// By device. If there are none once a read has ended, its answer is whole.
    pub fn gaps(&self) -> Vec<Gap> {
        self.0.lock().values().cloned().collect()
    }
}
