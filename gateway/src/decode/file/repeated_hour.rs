//! The hour that repeats when clocks go back. The order of a device's rows tells its two occurrences apart.

use foldhash::HashMap;
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};

#[derive(Default)]
pub struct RepeatedHours {
    series: HashMap<String, Series>,
    is_newest_first: bool,
}

/// One device's way through the file.
#[derive(Default)]
struct Series {
    /// The last row's time, and the length of the repeated hour that it is in.
    last: Option<(DateTime, Option<SignedDuration>)>,
    /// The last time that was in a repeated hour, and whether in its second occurrence.
    last_repeated: Option<(DateTime, bool)>,
    /// The days on which rows in or next to a repeated hour are closer together than it is long.
    frequent_days: Vec<Date>,
    opening: Option<Opening>,
}

/// The rows that a series starts with, if they are in a repeated hour. No earlier row says in which occurrence.
#[derive(Default)]
struct Opening {
    day: Date,
    /// Whether a step among them was down, level or up.
    steps: [bool; 3],
    /// Whether the row after them is near enough to show that the repeated hour was ending. `None` until there is one.
    runs_out: Option<bool>,
}

impl RepeatedHours {
    /// Takes each row in turn. `repeated` is the length of the repeated hour that its time is in, if any.
    /// Says whether the time is the later of its two meanings, or `None` if the order leaves that open.
    pub fn is_later(
        &mut self,
        device: &str,
        local: DateTime,
        repeated: Option<SignedDuration>,
    ) -> Option<bool> {
        let series = match self.series.get_mut(device) {
            Some(series) => series,
            None => self.series.entry(device.into()).or_default(),
        };
        series.note_step(local, repeated);
        if repeated.is_none() {
            return Some(false);
        }
        Some(series.is_second_occurrence(local, self.is_newest_first)? != self.is_newest_first)
    }

    /// Starts the second pass, which still knows where rows are frequent.
    pub fn rewind(&mut self, is_newest_first: bool) {
        self.is_newest_first = is_newest_first;
        for series in self.series.values_mut() {
            (series.last, series.last_repeated) = (None, None);
            series.opening.iter_mut().for_each(|it| it.runs_out = it.runs_out.or(Some(false)));
        }
    }
}

impl Series {
    fn note_step(&mut self, local: DateTime, repeated: Option<SignedDuration>) {
        let Some(last) = self.last.replace((local, repeated)) else {
            if repeated.is_some() {
                self.opening.get_or_insert(Opening { day: local.date(), ..Opening::default() });
            }
            return;
        };
        if let Some(opening) = self.opening.as_mut().filter(|it| it.runs_out.is_none()) {
            let step = last.0.duration_until(local).abs();
            match last.1 {
                Some(length) if repeated.is_none() || step > length => {
                    opening.runs_out = Some(step <= length)
                }
                _ => opening.steps[(local.cmp(&last.0) as i8 + 1) as usize] = true,
            }
        }
        for (time, repeated) in [last, (local, repeated)] {
            let is_short = |length| local != last.0 && last.0.duration_until(local).abs() < length;
            if repeated.is_some_and(is_short) && !self.frequent_days.contains(&time.date()) {
                self.frequent_days.push(time.date());
            }
        }
    }

    fn starts_in_second_occurrence(&self, day: Date, is_newest_first: bool) -> Option<bool> {
        let Some(opening) = self.opening.as_ref().filter(|opening| opening.day == day) else {
            return Some(false);
        };
        let [down, level, up] = opening.steps;
        let steps_back = if is_newest_first { up } else { down };
        if steps_back || (level && !self.frequent_days.contains(&day)) {
            return Some(false);
        }
        opening.runs_out.filter(|&runs_out| runs_out)
    }

    /// The second occurrence starts where the device's clock steps back.
    fn is_second_occurrence(&mut self, local: DateTime, is_newest_first: bool) -> Option<bool> {
        let is_near =
            |(last, _): &(DateTime, bool)| last.duration_until(local).as_hours().abs() < 24;
        let is_second = match self.last_repeated.filter(is_near) {
            None => self.starts_in_second_occurrence(local.date(), is_newest_first)?,
            Some((last, was_second)) => {
                // Hourly rows repeat their one time. Among more frequent ones, a repeat is a duplicate.
                let steps_back = if local == last {
                    !self.frequent_days.contains(&local.date())
                } else {
                    (local < last) != is_newest_first
                };
                if steps_back && was_second {
                    return None;
                }
                steps_back || was_second
            }
        };
        self.last_repeated = Some((local, is_second));
        Some(is_second)
    }
}
