//! The queue as a segment log. Each segment is named after the number of its first point.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use saltline_log::{self as log, SegmentWriter, Syncer, segment_path};

use super::Record;
use super::queue::Queue;
use super::segment::{Entry, Segment, remove};
use crate::{BootId, Error, Recovery};

const CURSOR_FILE: &str = "cursor";
const INDEXED_SEGMENTS_MAX: usize = 4;

pub(super) struct DiskQueue {
    folder: PathBuf,
    segments: VecDeque<Segment>,
    bytes: u64,
    /// Appends to the last of `segments`.
    writer: Option<SegmentWriter>,
    segment_bytes: u64,
    syncer: Syncer,
    cursor: File,
    /// The latest that it held when it was opened.
    pub(super) found_uptime: Option<(BootId, i64)>,
}

impl DiskQueue {
    /// Returns the queue and the numbers of the points that it should hold.
    pub(super) fn open(
        folder: &Path,
        segment_bytes: u64,
        syncer: Syncer,
        recovery: &mut Recovery,
    ) -> Result<(Self, Range<u64>), Error> {
        let numbers = log::list_segments(folder)?;
        let path = folder.join(CURSOR_FILE);
        let confirmed = Record::from_file(&path)?.map_or(0, |cursor| cursor.first);
        let cursor = File::options().create(true).write(true).truncate(false).open(&path);
        let mut queue = Self {
            folder: folder.to_owned(),
            segments: VecDeque::new(),
            bytes: 0,
            writer: None,
            segment_bytes,
            syncer,
            found_uptime: None,
            cursor: cursor.map_err(log::Error::at(&path))?,
        };
        let head = confirmed.max(numbers.first().copied().unwrap_or(0));
        let mut points = head..head;
        for number in numbers {
            queue.recover_segment(number, &mut points, recovery)?;
        }
        if let Some(Segment { path, .. }) = queue.segments.back() {
            // A killed process may have written it without a sync, and only synced points are sent.
            Syncer::default().sync_path(path)?;
        }
        queue.free_to(head);
        Ok((queue, points))
    }

    fn recover_segment(
        &mut self,
        number: u64,
        points: &mut Range<u64>,
        recovery: &mut Recovery,
    ) -> Result<(), Error> {
        let path = segment_path(&self.folder, number);
        let bytes = fs::metadata(&path).map_err(log::Error::at(&path))?.len();
        let mut segment = Segment { path, bytes, start: number, end: number, index: None };
        let (found, uptime) = segment.scan()?;
        self.found_uptime = uptime.or(self.found_uptime);
        recovery.torn_bytes += found.torn_bytes;
        if !found.damage.is_empty() {
            recovery.damaged_bytes += found.damage.iter().map(|damage| damage.bytes).sum::<u64>();
            recovery.set_aside.push(log::set_aside(&self.folder, &segment.path)?);
        }
        let index = segment.index.take().unwrap_or_default();
        for held in
            std::iter::once(number..number).chain(index.into_iter().map(|entry| entry.points))
        {
            recovery.lost_points += held.start.saturating_sub(points.end);
            recovery.points += held.end.saturating_sub(points.end.max(held.start));
            points.end = points.end.max(held.end);
            segment.end = held.end;
        }
        if segment.end == number {
            // It has no intact record, and the next segment may need its name.
            return remove(&segment.path);
        }
        self.bytes += bytes;
        self.segments.push_back(segment);
        Ok(())
    }

    /// Cuts off what a failed write left. The records are still in memory, and go to a new segment.
    fn abandon(&self, number: u64, synced_bytes: u64) {
        let path = segment_path(&self.folder, number);
        // If this fails too, the same points are in two segments, which reading allows for.
        let _ = File::options().write(true).open(path).and_then(|file| file.set_len(synced_bytes));
    }

    fn start_segment(&mut self, first: u64) -> Result<SegmentWriter, Error> {
        // Only a failed attempt to write these same points can have left a file of this name.
        remove(&segment_path(&self.folder, first))?;
        if self.segments.len() > INDEXED_SEGMENTS_MAX {
            self.segments.iter_mut().next_back().into_iter().for_each(|last| last.index = None);
        }
        Ok(SegmentWriter::create(&self.folder, first, self.syncer.clone())?)
    }
}

impl Queue for DiskQueue {
    fn append(&mut self, records: &[Record]) -> Result<usize, Error> {
        let mut writer = match self.writer.take() {
            Some(writer) => writer,
            None => self.start_segment(records[0].first)?,
        };
        let synced_bytes = writer.size();
        let mut entries = Vec::new();
        for record in records {
            let offset = writer.append(|out| record.encode(out))?;
            entries.push(Entry { points: record.first..record.end(), offset });
            if writer.size() >= self.segment_bytes {
                break;
            }
        }
        writer.sync().inspect_err(|_| self.abandon(writer.number(), synced_bytes))?;

        if synced_bytes == log::HEADER_BYTES {
            let path = segment_path(&self.folder, writer.number());
            let (start, index) = (writer.number(), Some(Vec::new()));
            self.segments.push_back(Segment { path, bytes: 0, start, end: 0, index });
        }
        let kept = entries.len();
        if let Some(segment) = self.segments.back_mut() {
            self.bytes += writer.size() - segment.bytes;
            (segment.bytes, segment.end) = (writer.size(), records[kept - 1].end());
            segment.index.iter_mut().for_each(|index| index.append(&mut entries));
        }
        self.writer = Some(writer).filter(|writer| writer.size() < self.segment_bytes);
        Ok(kept)
    }

    fn read(&mut self, point: u64) -> Result<Option<Record>, Error> {
        // The loss is counted whether or not there is room for the copy.
        let keep_copy = |segment: &Segment| drop(log::set_aside(&self.folder, &segment.path));
        for segment in self.segments.iter_mut().filter(|segment| segment.end > point) {
            if let Some(record) = segment.read(point, keep_copy)? {
                return Ok(Some(record));
            }
            // The file is damaged or gone, so nothing more may be added to it.
            self.writer = None;
        }
        Ok(None)
    }

    /// Failures only leave confirmed points to be sent again, in order, which changes nothing. For
    /// the same reason the cursor needs no sync.
    fn free_to(&mut self, point: u64) {
        let cursor = Record { first: point, ..Record::default() };
        let _ = self.cursor.rewind().and_then(|()| self.cursor.write_all(&cursor.to_file()));
        while self.segments.len() > usize::from(self.writer.is_some()) {
            let oldest = &self.segments[0];
            // Each removal is synced before the next: an old segment that outlived a newer one
            // would be sent again without its corrections.
            if oldest.end > point
                || remove(&oldest.path).is_err()
                || log::sync_folder(&self.folder).is_err()
            {
                break;
            }
            self.bytes -= oldest.bytes;
            self.segments.pop_front();
        }
    }

    fn start(&self) -> Option<u64> {
        self.segments.front().map(|segment| segment.start)
    }

    fn oldest_end(&self) -> Option<u64> {
        self.segments.front().map(|segment| segment.end)
    }

    fn bytes(&self) -> u64 {
        self.bytes
    }
}
