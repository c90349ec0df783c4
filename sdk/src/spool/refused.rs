//! Points that the gateway refuses for now.
//!
//! Invariant: no value here has been replaced by a write that has left the queue. Before a batch
//! leaves it, the values that the batch replaces are removed from here. So these files
//! can be retried in any order, as long as the queue's points follow them.

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use saltline_log::{self as log, segment_path};

use super::point_set::{PointSet, device_hash};
use super::{Record, segment};
use crate::wire::{self, Batch, BatchBuilder, Timing};
use crate::{Error, Recovery, Timestamp, UnsentPoint};

const FOLDER: &str = "refused";
const EXTENSION: &str = "batch";
/// A file is rewritten with more points until it is this large before compression.
const SMALL_FILE_BYTES: usize = 16 << 10;
const FILE_BYTES_MAX: usize = 256 << 10;
/// In the place of a first number, until a flush has reported the file's points.
const UNREPORTED: u64 = 1;

#[derive(Default)]
pub(crate) struct RefusedStore {
    /// The spool's folder, if it has one.
    root: Option<PathBuf>,
    files: BTreeMap<u64, BatchFile>,
    points: u64,
    bytes: u64,
    /// How many flushes have reported refused points.
    reports: u64,
    /// Points in files that were damaged while the client was open.
    pub(crate) lost: u64,
    /// Points that were left with no value.
    pub(crate) superseded: u64,
    pub(crate) discarded: u64,
}

struct BatchFile {
    points: u64,
    bytes: u64,
    is_small: bool,
    timing: Timing,
    /// The `reports` when its points were first refused. `None` if an earlier client has reported them.
    age: Option<u64>,
    bounds: Bounds,
    /// Kept here only when there is no folder.
    record: Option<Record>,
}

/// Enough about a batch to rule out, mostly, that it shares a point with another.
struct Bounds {
    times: RangeInclusive<Timestamp>,
    devices: Vec<u32>,
}

impl Bounds {
    fn of(batch: &Batch) -> Self {
        let (mut oldest, mut newest, mut devices) =
            (Timestamp::MAX, Timestamp::from_nanos(i64::MIN), Vec::new());
        batch.for_each_point(|point| {
            (oldest, newest) = (oldest.min(point.time), newest.max(point.time));
            devices.push(device_hash(point.device));
        });
        devices.sort_unstable();
        devices.dedup();
        devices.shrink_to_fit();
        Self { times: oldest..=newest, devices }
    }

    fn may_overlap(&self, other: &Self) -> bool {
        self.times.start() <= other.times.end()
            && other.times.start() <= self.times.end()
            && self.devices.iter().any(|device| other.devices.binary_search(device).is_ok())
    }
}

impl RefusedStore {
    pub(super) fn open(root: &Path, recovery: &mut Recovery) -> Result<Self, Error> {
        let mut store = Self { root: Some(root.to_owned()), ..Self::default() };
        let folder = root.join(FOLDER);
        log::create_folder(&folder)?;
        // A killed client may have removed a value and not synced; it must not return after its correction.
        log::sync_folder(&folder)?;
        for entry in fs::read_dir(&folder).map_err(log::Error::at(&folder))? {
            let entry = entry.map_err(log::Error::at(&folder))?;
            let (name, path) = (entry.file_name(), entry.path());
            let Some((number, EXTENSION)) = name.to_str().and_then(|name| name.split_once('.'))
            else {
                continue;
            };
            match (number.parse(), Record::from_file(&path)?) {
                (Ok(number), Some(record)) => {
                    let age = (record.first == UNREPORTED).then_some(0);
                    store.index(number, record, age)?;
                }
                (Ok(_), None) => {
                    recovery.damaged_bytes += entry.metadata().map_or(0, |file| file.len());
                    recovery.set_aside.push(log::set_aside(root, &path)?);
                    segment::remove(&path)?;
                }
                (Err(_), _) => {}
            }
        }
        recovery.points += store.points;
        Ok(store)
    }

    pub(crate) fn points(&self) -> u64 {
        self.points
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The first file whose number is at least this, or else the first of all.
    pub(crate) fn file_from(&self, number: u64) -> Option<u64> {
        self.files.range(number..).chain(&self.files).next().map(|(&number, _)| number)
    }

    /// `None` if the file has been damaged, and is now removed.
    pub(crate) fn read(&mut self, number: u64) -> Result<Option<Batch>, Error> {
        let record = match &self.root {
            None => self.files.get(&number).and_then(|file| file.record.clone()),
            Some(root) => {
                let path = path_of(root, number);
                let record = Record::from_file(&path)?;
                if record.is_none() && path.exists() {
                    log::set_aside(root, &path)?;
                }
                record
            }
        };
        if record.is_none() {
            self.lost += self.remove(number)?;
        }
        record.map(|record| record.batch()).transpose()
    }

    /// How many of its points were refused after so many `reports`.
    pub(crate) fn points_since(&self, reports: u64) -> u64 {
        self.files.values().filter(|file| file.age >= Some(reports)).map(|file| file.points).sum()
    }

    /// Notes that a flush has reported all its points, and returns the new number of `reports`.
    pub(crate) fn note_reported(&mut self) -> u64 {
        let news = self.files.iter().filter(|(_, file)| file.age == Some(self.reports));
        let numbers = Vec::from_iter(news.map(|(&number, _)| number));
        self.reports += 1;
        for number in numbers {
            // After a failure, the next client reports them again.
            let _ = self.points_in(number).and_then(|points| self.replace(number, &points));
        }
        self.reports
    }

    pub(crate) fn add(
        &mut self,
        timing: Timing,
        mut points: Vec<UnsentPoint>,
    ) -> Result<(), Error> {
        if points.is_empty() {
            return Ok(());
        }
        let (mut number, age) = (self.unused_number(), Some(self.reports));
        let has_room = |(_, file): &(_, &BatchFile)| file.is_small && file.timing == timing;
        let last = self.files.iter().rev().take(2).take_while(has_room);
        match Vec::from_iter(last.map(|(&number, file)| (number, file.age)))[..] {
            [(last, its_age), ..] if its_age == age => {
                points.splice(..0, self.points_in(last)?);
                number = last;
            }
            // New points stay apart until a flush has reported them. Then they join the older ones.
            [(last, its_age), (before, _)] => {
                let joined = [self.points_in(before)?, self.points_in(last)?].concat();
                self.write_all(before, timing, its_age, &joined)?;
                self.remove(last)?;
                number = self.unused_number();
            }
            _ => {}
        }
        self.write_all(number, timing, age, &points)
    }

    /// The first `limit` of its points.
    pub(crate) fn list(&mut self, limit: usize) -> Result<Vec<UnsentPoint>, Error> {
        let (mut points, mut numbers) = (Vec::new(), self.numbers().into_iter());
        while points.len() < limit
            && let Some(number) = numbers.next()
        {
            points.extend(self.points_in(number)?);
        }
        points.truncate(limit);
        Ok(points)
    }

    /// Removes the chosen points, durably, and returns how many.
    pub(crate) fn discard(
        &mut self,
        mut is_chosen: impl FnMut(&UnsentPoint) -> bool,
    ) -> Result<u64, Error> {
        let before = self.discarded;
        for number in self.numbers() {
            let mut points = self.points_in(number)?;
            let chosen = points.extract_if(.., |point| is_chosen(point)).count() as u64;
            if chosen > 0 {
                self.replace(number, &points)?;
                self.discarded += chosen;
            }
        }
        Ok(self.discarded - before)
    }

    pub(crate) fn points_in(&mut self, number: u64) -> Result<Vec<UnsentPoint>, Error> {
        Ok(self.read(number)?.map_or(Vec::new(), |batch| PointSet::of(&batch).into_points()))
    }

    fn numbers(&self) -> Vec<u64> {
        self.files.keys().copied().collect()
    }

    /// Removes the values that `later` replaces, with those of its points for which `counts` holds.
    pub(crate) fn supersede(
        &mut self,
        later: &Batch,
        counts: impl Fn(usize) -> bool,
    ) -> Result<(), Error> {
        let bounds = Bounds::of(later);
        let near = self.files.iter().filter(|(_, file)| file.bounds.may_overlap(&bounds));
        for number in near.map(|(&number, _)| number).collect::<Vec<_>>() {
            let Some(batch) = self.read(number)? else { continue };
            let (mut points, mut places) = (PointSet::of(&batch), 0..);
            later.for_each_point(|point| {
                if places.next().is_some_and(&counts) {
                    points.supersede(later, point);
                }
            });
            if points.changed {
                let emptied = points.emptied;
                self.replace(number, &points.into_points())?;
                self.superseded += emptied;
            }
        }
        Ok(())
    }

    /// Gives a file new points, durably. One that has been found damaged is gone, with all its points.
    pub(crate) fn replace(&mut self, number: u64, points: &[UnsentPoint]) -> Result<(), Error> {
        let Some(file) = self.files.get(&number) else { return Ok(()) };
        self.write_all(number, file.timing, file.age, points)
    }

    /// Those that do not fit go to new files.
    fn write_all(
        &mut self,
        number: u64,
        timing: Timing,
        age: Option<u64>,
        points: &[UnsentPoint],
    ) -> Result<(), Error> {
        let (mut records, mut builder) = (Vec::new(), BatchBuilder::with_timing(timing));
        for (place, point) in points.iter().enumerate() {
            point.push_to(&mut builder);
            let is_full = builder.size() >= FILE_BYTES_MAX || builder.len() == wire::POINTS_MAX;
            if is_full || place + 1 == points.len() {
                records.push(Record::new(
                    if age == Some(self.reports) { UNREPORTED } else { 0 },
                    &builder,
                ));
                builder.clear();
            }
        }
        let Some(last) = records.pop() else { return self.remove(number).map(drop) };
        // The file itself changes last, so that a crash repeats points and loses none.
        for record in records {
            self.write(self.unused_number().max(number + 1), record, age)?;
        }
        self.write(number, last, age)
    }

    /// Removes a file, durably, and returns how many points it held.
    pub(super) fn remove(&mut self, number: u64) -> Result<u64, Error> {
        if let Some(root) = &self.root {
            segment::remove(&path_of(root, number))?;
            log::sync_folder(&root.join(FOLDER))?;
        }
        Ok(self.unindex(number))
    }

    fn write(&mut self, number: u64, record: Record, age: Option<u64>) -> Result<(), Error> {
        if let Some(root) = &self.root {
            log::replace_file(&path_of(root, number), &record.to_file())?;
        }
        self.index(number, record, age)
    }

    fn index(&mut self, number: u64, record: Record, age: Option<u64>) -> Result<(), Error> {
        let batch = record.batch()?;
        let file = BatchFile {
            points: record.points.into(),
            bytes: record.compressed.len() as u64,
            is_small: wire::body_bytes(&record.compressed) < Some(SMALL_FILE_BYTES),
            timing: batch.timing(),
            age,
            bounds: Bounds::of(&batch),
            record: self.root.is_none().then_some(record),
        };
        self.unindex(number);
        self.points += file.points;
        self.bytes += file.bytes;
        self.files.insert(number, file);
        Ok(())
    }

    fn unindex(&mut self, number: u64) -> u64 {
        let Some(file) = self.files.remove(&number) else { return 0 };
        self.points -= file.points;
        self.bytes -= file.bytes;
        file.points
    }

    fn unused_number(&self) -> u64 {
        self.files.last_key_value().map_or(0, |(last, _)| last + 1)
    }
}

fn path_of(root: &Path, number: u64) -> PathBuf {
    segment_path(&root.join(FOLDER), number).with_extension(EXTENSION)
}
