//! What became of a file's rows.

use anyhow::Context;
use itertools::Itertools;
use saltline_engine::Row;
use serde::Serialize;

use super::overwrites::{Mark, Overwrites};

const REASONS_MAX: usize = 20;
const RANGES_MAX: usize = 10_000;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub stored: u64,
    /// Rows of which a later row replaces a value.
    pub overwritten: u64,
    pub rejected: u64,
    /// Rows with a time and no value.
    pub empty: u64,
    /// The first and last line of each run of rejected rows.
    pub rejected_lines: Vec<[u64; 2]>,
    /// Rejected rows that `rejected_lines` lacks.
    pub unlisted: u64,
    /// Of the first rejected rows.
    pub reasons: Vec<Reason>,
    /// What the user should know of how the file was read.
    pub notes: Vec<String>,
    /// Whether the rows were read as line protocol.
    #[serde(skip)]
    pub is_lines: bool,
}

#[derive(Debug, Serialize, serde::Deserialize)]
pub struct Reason {
    pub line: u64,
    pub reason: String,
}

pub struct Counter<'a> {
    pub report: Report,
    preview: &'a mut dyn FnMut(&str, Row<'_>),
    overwrites: Overwrites,
    accepted: u64,
    taken_back: u64,
}

impl<'a> Counter<'a> {
    pub fn new(preview: &'a mut dyn FnMut(&str, Row<'_>)) -> Self {
        let (report, overwrites) = Default::default();
        Self { report, preview, overwrites, accepted: 0, taken_back: 0 }
    }

    /// Shows the preview a point, and [marks](Overwrites::mark) it.
    pub fn mark(&mut self, scope: u64, device: &str, row: Row<'_>) -> Mark {
        (self.preview)(device, row);
        self.overwrites.mark(scope, device, row)
    }

    pub fn accept(&mut self, mark: Mark) -> anyhow::Result<()> {
        self.accepted += 1;
        self.overwrites.add(mark).context("cannot write a temporary file; TMPDIR sets its folder")
    }

    pub fn reject(&mut self, line: u64, reason: &str) {
        let Report { rejected, rejected_lines, unlisted, reasons, .. } = &mut self.report;
        *rejected += 1;
        if reasons.len() < REASONS_MAX {
            reasons.push(Reason { line, reason: reason.into() });
        }
        let is_full = rejected_lines.len() == RANGES_MAX;
        match rejected_lines.last_mut() {
            Some([_, last]) if (*last..=*last + 1).contains(&line) => *last = line,
            _ if is_full => *unlisted += 1,
            _ => rejected_lines.push([line, line]),
        }
    }

    /// The gateway rejected `count` accepted rows, of which `listed` have been through [`reject`](Self::reject).
    pub fn take_back(&mut self, count: u64, listed: u64) {
        self.taken_back += count;
        self.report.rejected += count.saturating_sub(listed);
        self.report.unlisted += count.saturating_sub(listed);
    }

    pub fn finish(self) -> anyhow::Result<Report> {
        let Self { mut report, accepted, taken_back, overwrites, .. } = self;
        report.stored = accepted.saturating_sub(overwrites.count()? + taken_back);
        report.overwritten = accepted.saturating_sub(taken_back + report.stored);
        // The gateway's rejections come in later than those made here.
        report.rejected_lines.sort_unstable();
        let join = |one: [u64; 2], next: [u64; 2]| {
            if one[1] + 1 >= next[0] { Ok([one[0], one[1].max(next[1])]) } else { Err((one, next)) }
        };
        report.rejected_lines = report.rejected_lines.into_iter().coalesce(join).collect();
        report.reasons.sort_by_key(|reason| reason.line);
        Ok(report)
    }
}
