//! One device's numbers, and how what came back differs from what was acknowledged.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::{Add, Range};

use anyhow::{Result, ensure};
use itertools::{EitherOrBoth, Itertools};

use crate::base::figure;

/// What a server has acknowledged, and so must hold.
pub struct Expected<'a> {
    pub ids: Vec<String>,
    /// Holds the time of every point.
    pub range: Range<i64>,
    /// If not, points take their arrival time, and only their order is known.
    pub has_times: bool,
    pub values: u64,
    /// Of the device at this place in `ids`.
    pub series: Box<dyn Fn(usize) -> Series + Sync + 'a>,
}

/// A JSON value as a series holds it. A text is compared by its hash.
pub fn number(value: &serde_json::Value) -> Option<f64> {
    let hash = |text| BuildHasherDefault::<DefaultHasher>::new().hash_one(text) as f64;
    value.as_f64().or_else(|| value.as_str().map(hash))
}

/// For each metric, its times and values, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series(BTreeMap<String, Vec<(i64, f64)>>);

/// A metric may come in several pieces, in any order.
impl<Name: Into<String>> FromIterator<(Name, Vec<(i64, f64)>)> for Series {
    fn from_iter<Pieces: IntoIterator<Item = (Name, Vec<(i64, f64)>)>>(pieces: Pieces) -> Self {
        let mut columns = BTreeMap::<String, Vec<_>>::new();
        for (name, readings) in pieces {
            columns.entry(name.into()).or_default().extend(readings);
        }
        columns.values_mut().for_each(|column| column.sort_by_key(|&(time, _)| time));
        Self(columns)
    }
}

impl Series {
    pub fn columns(&self) -> impl Iterator<Item = (&str, &[(i64, f64)])> {
        self.0.iter().map(|(name, column)| (name.as_str(), column.as_slice()))
    }

    pub fn values(&self) -> u64 {
        self.0.values().map(|column| column.len() as u64).sum()
    }

    /// With every time cut down to a multiple of `step`.
    pub fn truncated(mut self, step: i64) -> Self {
        self.0.values_mut().flatten().for_each(|(time, _)| *time -= *time % step);
        self
    }

    /// With each value's place in its column for its time.
    pub fn without_times(mut self) -> Self {
        let places = self.0.values_mut().flat_map(|column| column.iter_mut().zip(0..));
        places.for_each(|((time, _), place)| *time = place);
        self
    }

    /// Compares `stored` with these values, bit for bit.
    pub fn check(&self, stored: &Self) -> Diff {
        let mut diff = Diff { checked: self.values(), ..Diff::default() };
        let mut found = 0;
        for (name, sent) in &self.0 {
            let kept = stored.0.get(name).into_iter().flatten();
            for pair in sent.iter().merge_join_by(kept, |sent, kept| sent.0.cmp(&kept.0)) {
                match pair {
                    EitherOrBoth::Both(sent, kept) => {
                        found += 1;
                        diff.changed += u64::from(sent.1.to_bits() != kept.1.to_bits());
                    }
                    EitherOrBoth::Left(_) => diff.missing += 1,
                    EitherOrBoth::Right(_) => {}
                }
            }
        }
        Diff { extra: stored.values() - found, ..diff }
    }
}

/// Counts of values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Diff {
    pub checked: u64,
    pub missing: u64,
    pub changed: u64,
    /// Stored twice, or stored and never acknowledged.
    pub extra: u64,
    pub sample: Option<Sample>,
}

/// Only one device in `step` was compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub step: usize,
    /// The stored values of all devices.
    pub counted: u64,
}

impl Diff {
    /// Fails unless exactly the acknowledged values came back.
    pub fn exact(self) -> Result<Self> {
        ensure!(self.extra == 0, "read-back failed: {self}");
        self.nothing_lost()
    }

    /// Allows extra values, since a sender that was cut off misses its last acknowledgements.
    pub fn nothing_lost(self) -> Result<Self> {
        ensure!(self.checked > 0, "read-back failed: nothing was acknowledged");
        ensure!(self.missing + self.changed == 0, "read-back failed: {self}");
        Ok(self)
    }
}

impl Add for Diff {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            checked: self.checked + other.checked,
            missing: self.missing + other.missing,
            changed: self.changed + other.changed,
            extra: self.extra + other.extra,
            sample: self.sample.or(other.sample),
        }
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults = [(self.missing, "missing"), (self.changed, "changed"), (self.extra, "extra")]
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{} {what}", figure::count(*count)))
            .join(", ");
        let faults = if faults.is_empty() { "exact" } else { &faults };
        if let Some(Sample { step, counted }) = self.sample {
            write!(formatter, "holds {}; of 1 device in {step}, ", figure::count(counted))?;
        }
        write!(formatter, "{} values compared: {faults}", figure::count(self.checked))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_difference_is_counted() {
        let sent = Series::from_iter([("a", vec![(1, 1.0), (2, 2.0)]), ("b", vec![(1, 0.0)])]);
        let differs = |stored: &[(&str, Vec<(i64, f64)>)], missing, changed, extra| {
            let diff = sent.check(&stored.iter().cloned().collect());
            assert_eq!(
                diff,
                Diff { checked: 3, missing, changed, extra, sample: None },
                "{stored:?}"
            );
            assert_eq!(diff.exact().is_ok(), missing + changed + extra == 0);
        };
        let b = || ("b", vec![(1, 0.0)]);
        differs(&[("a", vec![(2, 2.0)]), b(), ("a", vec![(1, 1.0)])], 0, 0, 0);
        differs(&[b()], 2, 0, 0);
        differs(&[("a", vec![(1, 1.0), (2, 2f64.next_up())]), b()], 0, 1, 0);
        differs(&[("a", vec![(1, 1.0), (3, 2.0)]), b()], 1, 0, 1);
        differs(&[("a", vec![(1, 1.0), (2, 2.0)]), b(), b(), ("c", vec![(1, 1.0)])], 0, 0, 2);
    }
}
