//! One quantity, measured for each contender, and the targets set for it.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::base::figure::{median, rounded};
use crate::base::process::Usage;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// What selects the row on the command line.
    pub name: String,
    pub work: String,
    pub unit: String,
    pub entries: Vec<Entry>,
    pub targets: Vec<Target>,
}

/// One contender's runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    pub contender: String,
    pub median: Option<f64>,
    pub runs: Vec<f64>,
    pub usage: Vec<Usage>,
    /// What was really stored, or why there is no figure. Runs that differ each have their say.
    pub note: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub subject: String,
    /// With a peer, the bound is on the ratio of the subject's median to the peer's.
    pub peer: Option<String>,
    pub bound: Bound,
    pub measured: Option<f64>,
    /// Absent where nothing was measured, or the run was too small to judge.
    pub met: Option<bool>,
}

impl Row {
    pub fn new(name: &str, work: impl Into<String>, unit: &str) -> Self {
        let (name, work, unit) = (name.into(), work.into(), unit.into());
        Self { name, work, unit, entries: Vec::new(), targets: Vec::new() }
    }

    /// Adds one run, and shows it as progress.
    pub fn record(&mut self, contender: &str, value: f64) -> &mut Entry {
        eprintln!("{}: {contender}: {} {}", self.name, rounded(value), self.unit);
        let entry = self.entry(contender);
        entry.runs.push(value);
        entry.median = median(entry.runs.iter().copied());
        entry
    }

    pub fn not_run(&mut self, contender: &str, cause: &anyhow::Error) {
        eprintln!("{}: {contender}: not run: {cause:#}", self.name);
        self.entry(contender).note(format_args!("{cause:#}"));
    }

    pub fn median(&self, contender: &str) -> Option<f64> {
        self.entries.iter().find(|entry| entry.contender == contender)?.median
    }

    /// Sets a target for the median of `subject`.
    pub fn limit(&mut self, subject: &str, bound: Bound) {
        self.add_target(subject, None, bound);
    }

    /// Sets a target for the median of `subject` over that of `peer`.
    pub fn compare(&mut self, subject: &str, bound: Bound, peer: &str) {
        self.add_target(subject, Some(peer), bound);
    }

    /// Compares `subject` with the other contender that makes `bound` hardest to meet.
    pub fn compare_with_best(&mut self, subject: &str, bound: Bound) {
        self.compare_with_best_of(subject, bound, |contender| contender != subject);
    }

    /// The same, among the contenders that `is_peer` accepts.
    pub fn compare_with_best_of(
        &mut self,
        subject: &str,
        bound: Bound,
        is_peer: impl Fn(&str) -> bool,
    ) {
        let sign = if matches!(bound, Bound::AtLeast(_)) { 1.0 } else { -1.0 };
        let peers = self.entries.iter().filter(|entry| is_peer(&entry.contender));
        // A peer that did not run may be the best.
        let score = |entry: &Entry| entry.median.map_or(f64::INFINITY, |median| sign * median);
        let best = peers.max_by(|left, right| score(left).total_cmp(&score(right)));
        let best = best.map_or("the best peer".into(), |entry| entry.contender.clone());
        self.compare(subject, bound, &best);
    }

    fn add_target(&mut self, subject: &str, peer: Option<&str>, bound: Bound) {
        let unit = peer.map_or(Some(1.0), |peer| self.median(peer));
        let measured = self.median(subject).zip(unit).map(|(ours, unit)| ours / unit);
        let met = measured.map(|measured| match bound {
            Bound::AtLeast(limit) => measured >= limit,
            Bound::AtMost(limit) => measured <= limit,
        });
        let (subject, peer) = (subject.into(), peer.map(Into::into));
        self.targets.push(Target { subject, peer, bound, measured, met });
    }

    pub fn entry(&mut self, contender: &str) -> &mut Entry {
        let known = self.entries.iter().position(|entry| entry.contender == contender);
        let at = known.unwrap_or_else(|| {
            self.entries.push(Entry { contender: contender.into(), ..Entry::default() });
            self.entries.len() - 1
        });
        &mut self.entries[at]
    }
}

impl Entry {
    pub fn usage(&mut self, usage: Usage) -> &mut Self {
        self.usage.push(usage);
        self
    }

    pub fn note(&mut self, note: impl Display) -> &mut Self {
        let note = note.to_string();
        if !self.note.split(" / ").any(|earlier| earlier == note) {
            self.note += &if self.note.is_empty() { note } else { format!(" / {note}") };
        }
        self
    }
}

impl Target {
    pub fn verdict(&self) -> &'static str {
        match (self.measured, self.met) {
            (None, _) => "not run",
            (_, None) => "not judged",
            (_, Some(true)) => "met",
            (_, Some(false)) => "missed",
        }
    }
}

impl Display for Bound {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(limit) => write!(formatter, "at least {limit}"),
            Self::AtMost(limit) => write!(formatter, "at most {limit}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_judged_on_medians_against_the_hardest_peer() {
        let mut row = Row::new("row", "Work", "units");
        for (contender, value) in
            [("us", 6.0), ("us", 100.0), ("us", 5.0), ("low", 2.0), ("high", 4.0)]
        {
            row.record(contender, value);
        }
        row.compare_with_best("us", Bound::AtLeast(2.0));
        row.compare_with_best("us", Bound::AtMost(3.0));
        row.not_run("absent", &anyhow::anyhow!("not installed"));
        row.compare_with_best("us", Bound::AtLeast(1.0));
        row.limit("us", Bound::AtMost(5.9));
        let judged: Vec<_> =
            row.targets.iter().map(|target| (target.measured, target.verdict())).collect();
        assert_eq!(
            judged,
            [(Some(1.5), "missed"), (Some(3.0), "met"), (None, "not run"), (Some(6.0), "missed")]
        );
    }
}
