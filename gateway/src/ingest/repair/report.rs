//! What a repair has changed, or would.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use saltline_engine::Cell;

const EXAMPLES_MAX: usize = 5;
const EXAMPLE_TEXT_BYTES_MAX: usize = 200;

#[derive(Default)]
pub struct Report {
    /// Those in which something changes.
    pub devices: HashSet<Arc<str>>,
    pub values: u64,
    /// From the first of those to just after the last.
    pub times: Option<Range<i64>>,
    pub conflicts: u64,
    /// Values that were scaled this way before, or messages that cannot be read today.
    pub skipped: u64,
    /// Kept messages that are deleted, or read in another way.
    pub messages: u64,
    pub examples: Vec<Example>,
    pub conflict_examples: Vec<Example>,
}

pub struct Example {
    pub device: Arc<str>,
    pub time: i64,
    pub metric: Arc<str>,
    pub before: Option<Cell>,
    pub after: Option<Cell>,
}

/// A value's device, time and metric, and what it is before and after.
pub(super) type Change<'a> =
    (&'a Arc<str>, &'a (i64, Arc<str>), Option<&'a Cell>, Option<&'a Cell>);

impl Report {
    pub(super) fn add(&mut self, change @ (device, &(time, _), ..): Change<'_>) {
        self.add_many(device, 1, time..time + 1);
        note(&mut self.examples, change);
    }

    pub(super) fn add_many(&mut self, device: &Arc<str>, values: u64, times: Range<i64>) {
        if !self.devices.contains(device) {
            self.devices.insert(device.clone());
        }
        self.values += values;
        let known = self.times.take().unwrap_or(times.clone());
        self.times = Some(known.start.min(times.start)..known.end.max(times.end));
    }

    pub(super) fn add_conflict(&mut self, change: Change<'_>) {
        self.conflicts += 1;
        note(&mut self.conflict_examples, change);
    }
}

fn note(examples: &mut Vec<Example>, (device, (time, metric), before, after): Change<'_>) {
    let shortened = |cell: &Cell| match cell {
        Cell::Text(text) if text.len() > EXAMPLE_TEXT_BYTES_MAX => Cell::Text(
            format!("{}…", &text[..text.floor_char_boundary(EXAMPLE_TEXT_BYTES_MAX)]).into(),
        ),
        other => other.clone(),
    };
    if examples.len() < EXAMPLES_MAX {
        let (before, after) = (before.map(shortened), after.map(shortened));
        examples.push(Example {
            device: device.clone(),
            time: *time,
            metric: metric.clone(),
            before,
            after,
        });
    }
}
