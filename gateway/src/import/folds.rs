//! The hour that repeats when clocks go back. The order of a device's rows tells its two rounds apart.

use foldhash::HashMap;
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};

#[derive(Default)]
pub struct Folds {
    tracks: HashMap<String, Track>,
    is_newest_first: bool,
}

/// One device's way through the file.
#[derive(Default)]
struct Track {
    /// The last row's time, and the length of the fold that it is in.
    last: Option<(DateTime, Option<SignedDuration>)>,
    /// The last time that was in a fold, and whether in its second round.
    last_folded: Option<(DateTime, bool)>,
    /// The days on which rows in or next to a fold are closer together than it is long.
    frequent_days: Vec<Date>,
}

impl Folds {
    /// Takes each row in turn. `fold` is the length of the fold that its time is in, if any.
    /// Says whether the time is the later of its two meanings, or `None` if the order leaves that open.
    pub fn is_later(
        &mut self,
        device: &str,
        local: DateTime,
        fold: Option<SignedDuration>,
    ) -> Option<bool> {
        let track = match self.tracks.get_mut(device) {
            Some(track) => track,
            None => self.tracks.entry(device.into()).or_default(),
        };
        track.note_step(local, fold);
        if fold.is_none() {
            return Some(false);
        }
        Some(track.is_second_round(local, self.is_newest_first)? != self.is_newest_first)
    }

    /// Starts the second pass, which still knows where rows are frequent.
    pub fn rewind(&mut self, is_newest_first: bool) {
        self.is_newest_first = is_newest_first;
        for track in self.tracks.values_mut() {
            (track.last, track.last_folded) = (None, None);
        }
    }
}

impl Track {
    fn note_step(&mut self, local: DateTime, fold: Option<SignedDuration>) {
        let Some(last) = self.last.replace((local, fold)) else { return };
        for (time, fold) in [last, (local, fold)] {
            let is_short = |length| local != last.0 && last.0.duration_until(local).abs() < length;
            if fold.is_some_and(is_short) && !self.frequent_days.contains(&time.date()) {
                self.frequent_days.push(time.date());
            }
        }
    }

    /// The second round starts where the device's clock steps back.
    fn is_second_round(&mut self, local: DateTime, is_newest_first: bool) -> Option<bool> {
        let is_near =
            |(last, _): &(DateTime, bool)| last.duration_until(local).as_hours().abs() < 24;
        let is_second = match self.last_folded.filter(is_near) {
            None => false,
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
        self.last_folded = Some((local, is_second));
        Some(is_second)
    }
}
