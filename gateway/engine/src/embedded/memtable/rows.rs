//! Recent points. Each device's rows are appended as they come, and sorted only when read.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use foldhash::HashMap;

use super::ids::{DeviceNumber, IdList, Ids};
use super::shared_rows::{CACHE_LINE_BYTES, SharedRows, rows_in};
use crate::embedded::cursor::Deletes;
use crate::model::{Deletion, Row, ShapeTable, Write};

/// The most bytes that a row takes besides its cells.
const ROW_HEADER_BYTES_MAX: usize = 16;
/// A busy device's rows are in pages of this size. One growing buffer would be copied again and
/// again, and leave the allocator with free memory in every size that it had passed through.
const PAGE_BYTES: usize = 2048;
/// A reader copies the last page, so a row this large ends its page at once.
const LARGE_ROW_BYTES: usize = 256 << 10;
const LOOK_UPS_AT_ONCE: usize = 128;
const DELETION_BYTES: usize = 160;

pub struct Memtable {
    /// The logs that it holds. Their end is known once it is frozen.
    pub logs: RangeInclusive<u64>,
    /// What it has taken of them.
    pub logged_bytes: u64,
    pub deletes: Deletes,
    /// Every device that has a row or a delete here.
    ids: Ids,
    devices: Vec<Device>,
    /// The pages before the last, for the devices that have any.
    full: HashMap<DeviceNumber, FullPages>,
    /// Shared with readers, and copied if it changes while one has it.
    shapes: Arc<ShapeTable>,
    bytes: usize,
    largest_device_bytes: usize,
    /// No row is older.
    oldest: i64,
}

struct Device {
    last_seen: i64,
    last_page: Vec<u8>,
}

impl Device {
    #[inline]
    fn note(&mut self, arrival: i64) {
        self.last_seen = arrival.max(self.last_seen);
    }
}

#[derive(Default)]
struct FullPages {
    pages: Vec<Arc<Vec<u8>>>,
    bytes: usize,
}

impl Memtable {
    /// Growing to `devices` would hold up the writer.
    pub fn new(first_log: u64, devices: usize) -> Self {
        Self {
            logs: first_log..=first_log,
            logged_bytes: 0,
            deletes: Deletes { log: first_log, ..Deletes::default() },
            ids: Ids::with_capacity(devices),
            devices: Vec::with_capacity(devices),
            full: HashMap::default(),
            shapes: Arc::default(),
            bytes: 0,
            largest_device_bytes: 0,
            oldest: i64::MAX,
        }
    }

    pub fn write(&mut self, write: &Write) {
        let mut points = write.points.iter_bytes().peekable();
        let mut group = Vec::with_capacity(write.points.len().min(LOOK_UPS_AT_ONCE));
        let (mut last_shape, mut shape, mut next) = (None, 0, 0);
        // In a large fleet each look-up misses the cache, and only in a short loop do those waits overlap.
        while points.peek().is_some() {
            group.extend(points.by_ref().take(LOOK_UPS_AT_ONCE).map(|(id, row)| (id, 0, row)));
            for (id, device, row) in &mut group {
                // A collector reports its devices in the same order each time, which spares the look-up.
                let is_next = next < self.devices.len() && self.ids.get(next) == *id;
                *device = if is_next { next } else { self.number(id) };
                self.devices[*device].note(write.seen(row.time));
                next = *device + 1;
            }
            for (_, device, row) in group.drain(..) {
                // Each thread makes its own copy of a shape, so finding it means comparing all its names.
                if last_shape.replace(Arc::as_ptr(row.shape)) != Some(Arc::as_ptr(row.shape)) {
                    shape = self.shape_number(row);
                }
                self.append(device, shape, row);
            }
        }
    }

    /// Notes that a point of `id` arrived, and adds the device if it is new here.
    #[inline]
    pub fn touch(&mut self, id: &[u8], arrival: i64) -> DeviceNumber {
        let device = self.number(id);
        self.devices[device].note(arrival);
        device
    }

    #[inline]
    fn number(&mut self, id: &[u8]) -> DeviceNumber {
        self.ids.find(id).unwrap_or_else(|| {
            self.bytes += id.len() + Ids::OVERHEAD_BYTES + size_of::<Device>();
            self.devices.push(Device { last_seen: i64::MIN, last_page: Vec::new() });
            self.ids.add(id)
        })
    }

    pub fn push(&mut self, device: DeviceNumber, row: Row<'_>) {
        let shape = self.shape_number(row);
        self.append(device, shape, row);
    }

    fn shape_number(&mut self, row: Row<'_>) -> usize {
        let known = self.shapes.find(row.shape);
        known.unwrap_or_else(|| Arc::make_mut(&mut self.shapes).number(row.shape))
    }

    #[inline]
    fn append(&mut self, device: DeviceNumber, shape: usize, row: Row<'_>) {
        let (page, needed) =
            (&self.devices[device].last_page, ROW_HEADER_BYTES_MAX + row.cells.len());
        if page.capacity() - page.len() < needed {
            self.make_room(device, needed);
        }
        self.oldest = self.oldest.min(row.time);
        row.encode(shape, &mut self.devices[device].last_page);
        if needed > LARGE_ROW_BYTES {
            self.end_page(device, 0);
        }
    }

    fn make_room(&mut self, device: DeviceNumber, needed: usize) {
        let page = &mut self.devices[device].last_page;
        let whole_rows = (PAGE_BYTES / needed).max(1) * needed;
        if page.is_empty() || page.len() + needed <= whole_rows {
            // A fleet's pages all grow at the same moment, and doubling would overshoot the budget.
            let before = page.capacity();
            page.reserve_exact(needed + (page.len() / 4).max(page.len().min(needed)));
            self.bytes += page.capacity() - before;
        } else {
            self.end_page(device, whole_rows);
        }
    }

    fn end_page(&mut self, device: DeviceNumber, next_bytes: usize) {
        let (page, full) =
            (&mut self.devices[device].last_page, self.full.entry(device).or_default());
        full.bytes += page.len();
        full.pages.push(std::mem::replace(page, Vec::with_capacity(next_bytes)).into());
        self.bytes += next_bytes;
        self.largest_device_bytes = self.largest_device_bytes.max(full.bytes + next_bytes);
    }

    pub fn delete(&mut self, deletion: &Deletion) {
        let device = self.touch(deletion.device.as_bytes(), i64::MIN);
        self.remove(device, &deletion.times);
        if deletion.times == (0..i64::MAX) {
            self.devices[device].last_seen = i64::MIN;
        }
        self.deletes.add(deletion);
        self.bytes += DELETION_BYTES;
    }

    pub fn expire(&mut self, before: i64) {
        if self.oldest < before {
            (0..self.devices.len()).for_each(|device| self.remove(device, &(0..before)));
            self.oldest = before;
        }
        self.deletes.expired_before = self.deletes.expired_before.max(before);
    }

    fn remove(&mut self, device: DeviceNumber, times: &Range<i64>) {
        if !self.rows(device).any(|row| times.contains(&row.time)) {
            return;
        }
        let mut pages = self.full.remove(&device).unwrap_or_default().pages;
        pages.push(std::mem::take(&mut self.devices[device].last_page).into());
        self.bytes -= pages.iter().map(|page| page.capacity()).sum::<usize>();
        let shapes = self.shapes.clone();
        let rows = rows_in(pages.iter().map(|page| &page[..]), &shapes);
        rows.filter(|row| !times.contains(&row.time)).for_each(|row| self.push(device, row));
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.shapes.bytes()
    }

    pub fn largest_device_bytes(&self) -> usize {
        self.largest_device_bytes
    }

    pub fn device_count(&self) -> usize {
        self.devices.len()
    }

    pub fn find(&self, id: &str) -> Option<DeviceNumber> {
        self.ids.find(id.as_bytes())
    }

    pub fn id(&self, device: DeviceNumber) -> &[u8] {
        self.ids.get(device)
    }

    pub fn ids(&self) -> IdList {
        self.ids.list()
    }

    /// `i64::MIN` if nothing of it has arrived.
    pub fn last_seen(&self, device: DeviceNumber) -> i64 {
        self.devices[device].last_seen
    }

    /// In write order.
    pub fn rows(&self, device: DeviceNumber) -> impl Iterator<Item = Row<'_>> + Clone {
        let full = self.full_pages(device).iter().map(|page| &page[..]);
        rows_in(full.chain([&self.devices[device].last_page[..]]), &self.shapes)
    }

    /// The device's rows, to be read after the lock is released.
    pub fn share_rows(&self, device: DeviceNumber) -> SharedRows {
        let last = Arc::new(self.devices[device].last_page.clone());
        let pages = self.full_pages(device).iter().cloned().chain([last]).collect();
        SharedRows { shapes: self.shapes.clone(), pages }
    }

    /// Has the processor fetch the ids and some rows of all `devices` at once, rather than wait for each in turn.
    pub fn prefetch(&self, devices: impl Iterator<Item = DeviceNumber>) {
        for device in devices {
            std::hint::black_box(self.id(device).first().copied());
            for line in 0..4 {
                let byte = self.devices[device].last_page.get(line * CACHE_LINE_BYTES);
                std::hint::black_box(byte.copied());
            }
        }
    }

    fn full_pages(&self, device: DeviceNumber) -> &[Arc<Vec<u8>>] {
        self.full.get(&device).map_or(&[], |full| &full.pages)
    }
}
