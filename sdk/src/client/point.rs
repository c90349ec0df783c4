//! Taking a point from the program, and checking it.

use std::cell::Cell;
use std::collections::VecDeque;

use crate::wire::ShapeKey;
use crate::{InvalidPoint, Timestamp, Value, check_device_id, check_metric_name, limits};

/// A metric's name and value: a pair such as `("temp", 71.5)`, or a reference to one.
pub trait Metric {
    /// Splits it.
    fn into_parts(self) -> (impl AsRef<str>, Value);
}

impl<Name: AsRef<str>, Reading: Into<Value>> Metric for (Name, Reading) {
    #[inline]
    fn into_parts(self) -> (impl AsRef<str>, Value) {
        (self.0, self.1.into())
    }
}

impl<Name: AsRef<str>, Reading: Clone + Into<Value>> Metric for &(Name, Reading) {
    #[inline]
    fn into_parts(self) -> (impl AsRef<str>, Value) {
        (&self.0, self.1.clone().into())
    }
}

/// Lists metrics of mixed types, for [`Client::write_point`](crate::Client::write_point).
///
/// ```
/// use saltline_sdk::{Value, metrics};
///
/// let metrics = metrics! { "temp" => 71.5, "starts" => 12, "lit" => true, "mode" => "eco" };
/// assert_eq!(metrics[2], ("lit", Value::Bool(true)));
/// ```
#[macro_export]
macro_rules! metrics {
    ($($name:expr => $value:expr),+ $(,)?) => {
        [$(($name, $crate::Value::from($value))),+]
    };
}

const CHECKED_KEYS_MAX: usize = 8;

thread_local! {
    static SPARE: Cell<Option<Box<Staged>>> = const { Cell::new(None) };
}

/// A point's readings, gathered before any lock is taken: the program's iterator may be slow, or panic.
#[derive(Default)]
pub(super) struct Staged {
    pub(super) key: ShapeKey,
    pub(super) values: Vec<Value>,
    /// The lists of names that last passed the checks. A program mostly writes the same few again.
    checked_keys: VecDeque<ShapeKey>,
    name_hashes: Vec<u128>,
}

impl Staged {
    /// Lends this thread's buffers.
    pub(super) fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let mut staged = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let outcome = work(&mut staged);
        staged.key.clear();
        staged.values.clear();
        let _ = SPARE.try_with(|spare| spare.set(Some(staged)));
        outcome
    }

    /// Keeps the metrics that are readings.
    pub(super) fn fill(
        &mut self,
        metrics: impl IntoIterator<Item: Metric>,
    ) -> Result<(), InvalidPoint> {
        let (mut count, mut bytes) = (0, 0);
        for metric in metrics {
            let (name, value) = metric.into_parts();
            let (name, text_bytes) = (name.as_ref(), value.as_str().map_or(0, str::len));
            count += 1;
            bytes += name.len() + text_bytes;
            if count > limits::POINT_METRICS_MAX {
                return Err(InvalidPoint::TooManyMetrics);
            } else if text_bytes > limits::TEXT_BYTES_MAX {
                return Err(InvalidPoint::TextTooLong(shown(name)));
            } else if bytes > limits::POINT_BYTES_MAX {
                return Err(InvalidPoint::TooLarge);
            } else if value.is_reading() {
                self.key.push(name);
                self.values.push(value);
            }
        }
        if count == 0 { Err(InvalidPoint::NoMetrics) } else { self.check_names() }
    }

    fn check_names(&mut self) -> Result<(), InvalidPoint> {
        if self.checked_keys.contains(&self.key) {
            return Ok(());
        }
        let hash = |name: &str| xxhash_rust::xxh3::xxh3_128(name.as_bytes());
        let names = || self.key.names().map(|name| str::from_utf8(name).unwrap_or_default());
        self.name_hashes.clear();
        for name in names() {
            check_metric_name(name)
                .map_err(|fault| InvalidPoint::MetricName(shown(name), fault))?;
            self.name_hashes.push(hash(name));
        }
        self.name_hashes.sort_unstable();
        if let Some(twins) = self.name_hashes.windows(2).find(|pair| pair[0] == pair[1]) {
            let name = names().find(|name| hash(name) == twins[0]).unwrap_or_default();
            return Err(InvalidPoint::RepeatedMetric(shown(name)));
        }
        let is_full = self.checked_keys.len() == CHECKED_KEYS_MAX;
        let mut checked = self.checked_keys.pop_front_if(|_| is_full).unwrap_or_default();
        checked.copy_from(&self.key);
        self.checked_keys.push_back(checked);
        Ok(())
    }
}

pub(super) fn check_identity(
    device: &str,
    time: Option<Timestamp>,
    backfill: bool,
) -> Result<(), InvalidPoint> {
    check_device_id(device).map_err(InvalidPoint::DeviceId)?;
    let Some(time) = time else { return Ok(()) };
    if !time.is_storable() {
        Err(InvalidPoint::TimeOutOfRange)
    } else if time < Timestamp::EARLIEST_PLAUSIBLE && !backfill {
        Err(InvalidPoint::UnsetClock(time))
    } else {
        Ok(())
    }
}

/// As much of a name as an error message should show.
fn shown(name: &str) -> String {
    name[..name.floor_char_boundary(crate::NAME_BYTES_MAX)].to_owned()
}
