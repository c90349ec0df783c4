//! The real times of uptimes.
//!
//! Each *anchor* says when a boot began, as far as was known at one uptime. Crystals drift, so an anchor holds only for
//! a while, and later uptimes wait for the next. Invariant: once an uptime can be placed, no later anchor moves it. So
//! a resend has the same times, and replaces its earlier copy.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use saltline_log as log;

use super::record::{VERSION, check_version, checked, read_file, with_checksum};
use crate::{BootId, Error, Recovery, Timestamp};

const FILE: &str = "times";
const SECOND: i64 = 1_000_000_000;
/// A poor crystal drifts by a fifth of a second in this time.
const HOLDS_FOR: i64 = 1800 * SECOND;
const ANCHOR_BYTES: usize = 37;
/// The file is written again once so many anchors are no longer needed.
const STALE_MAX: usize = 32;

#[derive(Clone, Copy, Debug)]
struct Anchor {
    boot: BootId,
    uptime: i64,
    /// The real time of uptime 0.
    start: i64,
    /// Where the queue ended then.
    end: u64,
}

#[derive(Default)]
pub(crate) struct Timeline {
    /// `None` if the spool has no folder.
    path: Option<PathBuf>,
    /// Oldest first.
    anchors: Vec<Anchor>,
    /// Where the next goes in the file.
    bytes: u64,
    has_file: bool,
}

impl Timeline {
    pub(super) fn open(root: &Path, recovery: &mut Recovery) -> Result<Self, Error> {
        let path = root.join(FILE);
        let contents = read_file(&path)?;
        let (mut timeline, mut damaged) = (Self::default(), 0);
        for (slot, end) in contents.chunks(ANCHOR_BYTES).zip((1..).map(|it| it * ANCHOR_BYTES)) {
            if let Some(bytes) = checked(slot) {
                check_version(bytes, &path)?;
                timeline.anchors.extend(Anchor::decode(bytes));
                timeline.bytes = end as u64;
            } else if slot.len() == ANCHOR_BYTES && !slot.ends_with(&[0; 2]) && slot[0] != 0 {
                // A write that a power cut has torn is short, or has a blank end or start.
                damaged += ANCHOR_BYTES as u64;
            }
        }
        if damaged > 0 {
            recovery.damaged_bytes += damaged;
            recovery.set_aside.push(log::set_aside(root, &path)?);
        }
        (timeline.path, timeline.has_file) = (Some(path), !contents.is_empty());
        if !timeline.anchors.is_empty() {
            // The last may be from a process that was killed before its sync, or whose sync failed.
            let at = timeline.bytes as usize - ANCHOR_BYTES;
            timeline.write_at(at as u64, &contents[at..timeline.bytes as usize])?;
        }
        if damaged > 0 {
            timeline.rewrite(0)?;
        }
        Ok(timeline)
    }

    /// Takes room on the disk for the first anchors. A disk that is full of waiting points could not be emptied without.
    pub(super) fn reserve(&mut self) -> Result<(), Error> {
        if let Some(path) = self.path.as_ref().filter(|_| !self.has_file) {
            log::replace_file(path, &[0; ANCHOR_BYTES])?;
            self.has_file = true;
        }
        Ok(())
    }

    pub(crate) fn knows(&self, boot: BootId) -> bool {
        self.anchors.iter().any(|anchor| anchor.boot == boot)
    }

    /// Whether the running `boot` can place uptimes up to this one.
    pub(crate) fn covers(&self, boot: BootId, uptime: i64) -> bool {
        let last = self.anchors.iter().rfind(|anchor| anchor.boot == boot);
        last.is_some_and(|last| uptime <= last.uptime + HOLDS_FOR)
    }

    /// Gives a boot's uptimes their real times. Those after its last anchor are placed by that, as no other will come.
    pub(crate) fn of(&self, boot: BootId) -> Option<impl Fn(i64) -> Timestamp + use<>> {
        let own = Vec::from_iter(self.anchors.iter().filter(|it| it.boot == boot).copied());
        let last = own.len().checked_sub(1)?;
        Some(move |uptime: i64| {
            let at = own.partition_point(|anchor| anchor.uptime + HOLDS_FOR < uptime).min(last);
            let start = match at.checked_sub(1) {
                Some(before) => own[at].start_after(&own[before], uptime),
                None => own[at].start,
            };
            Timestamp::from_nanos(start.saturating_add(uptime))
        })
    }

    /// Notes, durably, that it was `time` at `uptime`. `stored` are the points that a crash could make it send again.
    pub(super) fn add(
        &mut self,
        boot: BootId,
        uptime: i64,
        time: Timestamp,
        stored: std::ops::Range<u64>,
    ) -> Result<(), Error> {
        if self.covers(boot, uptime) {
            return Ok(());
        }
        let anchor = Anchor { boot, uptime, start: time.as_nanos() - uptime, end: stored.end };
        self.reserve()?;
        self.write_at(self.bytes, &anchor.encode())?;
        self.bytes += ANCHOR_BYTES as u64;
        self.anchors.push(anchor);
        // An anchor bears on points until just after the next, and those are in the queue before the one after that.
        let stale =
            self.anchors.iter().skip(2).take_while(|later| later.end <= stored.start).count();
        if stale >= STALE_MAX {
            let _ = self.rewrite(stale);
        }
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        let Some(path) = &self.path else { return Ok(()) };
        let written = File::options().write(true).open(path).and_then(|mut file| {
            file.seek(SeekFrom::Start(offset))?;
            file.write_all(bytes)?;
            file.sync_data()
        });
        written.map_err(log::Error::at(path))?;
        // After a failed rewrite, the name may not be durable yet.
        Ok(path.parent().map_or(Ok(()), log::sync_folder)?)
    }

    fn rewrite(&mut self, stale: usize) -> Result<(), Error> {
        let contents = Vec::from_iter(self.anchors[stale..].iter().flat_map(Anchor::encode));
        if let Some(path) = &self.path {
            log::replace_file(path, &contents)?;
        }
        self.anchors.drain(..stale);
        (self.bytes, self.has_file) = (contents.len() as u64, !contents.is_empty());
        Ok(())
    }
}

impl Anchor {
    /// The start that holds at an `uptime` for which `before` no longer does.
    fn start_after(&self, before: &Self, uptime: i64) -> i64 {
        let (from, change) = (before.uptime + HOLDS_FOR, self.start - before.start);
        // No clock drifts so far: one of the two was told a wrong time, and more likely the earlier.
        if change.abs() > 10 * SECOND + (self.uptime - before.uptime) / 100 {
            return self.start;
        }
        // Drift is spread over the time in which it arose, and never so steeply that points would change places.
        let length = (self.uptime - from).max(10 * change.abs());
        let passed = i128::from((uptime - from).min(length));
        before.start + (i128::from(change) * passed / i128::from(length.max(1))) as i64
    }

    fn encode(&self) -> Vec<u8> {
        let words = [self.boot.0, self.uptime as u64, self.start as u64, self.end];
        with_checksum([&[VERSION], words.map(u64::to_le_bytes).as_flattened()].concat())
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let words: [[u8; 8]; 4] = bytes.get(1..)?.as_chunks().0.try_into().ok()?;
        let [boot, uptime, start, end] = words.map(u64::from_le_bytes);
        Some(Self { boot: BootId(boot), uptime: uptime as i64, start: start as i64, end })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOOT: BootId = BootId(1);
    const START: i64 = 1_700_000_000 * SECOND;

    fn add(timeline: &mut Timeline, uptime: i64, error: i64, stored: std::ops::Range<u64>) {
        timeline.add(BOOT, uptime, Timestamp::from_nanos(START + uptime + error), stored).unwrap();
    }

    #[test]
    fn a_later_anchor_moves_no_placed_uptime_and_keeps_the_order() {
        let (mut timeline, mut random) = (Timeline::default(), fastrand::Rng::with_seed(1));
        let (mut placed, mut uptime) = (Vec::new(), 0);
        for _ in 0..2000 {
            uptime +=
                [SECOND / 100, HOLDS_FOR / 3, HOLDS_FOR + 1, 40 * HOLDS_FOR][random.usize(..4)];
            add(&mut timeline, uptime, random.i64(-SECOND..SECOND), 0..1);
            placed.push((uptime, timeline.of(BOOT).unwrap()(uptime)));
        }
        let place = timeline.of(BOOT).unwrap();
        assert!(placed.iter().all(|&(uptime, time)| place(uptime) == time));
        assert!(placed.is_sorted_by(|one, next| one.1 < next.1));
    }

    #[test]
    fn drift_is_spread_over_a_week_offline_and_a_wrong_time_is_not() {
        let (mut timeline, week) = (Timeline::default(), 7 * 86_400 * SECOND);
        add(&mut timeline, 0, 0, 0..1);
        add(&mut timeline, week, 30 * SECOND, 0..1);
        add(&mut timeline, 2 * week, week, 0..1);
        let error = |uptime| timeline.of(BOOT).unwrap()(uptime).as_nanos() - START - uptime;
        assert!((error(week / 2) - 15 * SECOND).abs() < SECOND / 10);
        assert_eq!(error(week + week / 2), week);
    }

    #[test]
    fn anchors_outlive_a_torn_write_and_go_with_their_points() {
        let (folder, mut recovery) = (tempfile::tempdir().unwrap(), Recovery::default());
        let path = folder.path().join(FILE);
        for number in 0..100 {
            let mut timeline = Timeline::open(folder.path(), &mut recovery).unwrap();
            assert_eq!(timeline.covers(BOOT, number * 2 * HOLDS_FOR - HOLDS_FOR), number > 0);
            let end = number as u64;
            add(&mut timeline, number * 2 * HOLDS_FOR, 0, end.saturating_sub(5)..end);
            let mut file = File::options().append(true).open(&path).unwrap();
            file.write_all(&timeline.anchors[0].encode()[..number as usize % ANCHOR_BYTES])
                .unwrap();
        }
        let mut contents = std::fs::read(&path).unwrap();
        assert!(contents.len() < (STALE_MAX + 9) * ANCHOR_BYTES && recovery == Recovery::default());

        contents[5] ^= 1;
        std::fs::write(&path, contents).unwrap();
        assert!(Timeline::open(folder.path(), &mut recovery).unwrap().knows(BOOT));
        assert_eq!((recovery.damaged_bytes, recovery.set_aside.len()), (37, 1));
    }
}
