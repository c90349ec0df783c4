//! Readings that share a time become one point.

use std::collections::BTreeMap;

use foldhash::HashMap;
use saltline_engine::Cell;
use saltline_sdk::limits::POINT_METRICS_MAX;

use super::readings::Reading;
use super::wire;
use crate::decode::time::PointTime;
use crate::decode::{Cause, Code, Duplicates, Fields, PointSink, quoted};

/// The metric that births and deaths set.
const ONLINE: &str = "sparkplug.online";
/// No more events fit in one millisecond, so later ones need not be compared.
const EVENTS_MAX: usize = 1000;

/// Hands the points of one message to its sink.
pub struct Points<'a> {
    sink: &'a mut dyn PointSink,
    fields: Fields,
    /// Of the next point.
    index: usize,
}

impl<'a> Points<'a> {
    pub fn new(sink: &'a mut dyn PointSink) -> Self {
        Self { sink, fields: Fields::default(), index: 0 }
    }

    /// By the gateway's clock, since a will has no other, and births and deaths must keep their order.
    pub fn presence(&mut self, device: &str, is_online: bool) {
        self.fields.push(ONLINE.as_bytes(), Cell::Bool(is_online));
        self.emit(device, PointTime::Arrival, 0);
    }

    pub fn readings(&mut self, device: &str, readings: &[Reading]) {
        let mut points = BTreeMap::<_, Vec<&Reading>>::new();
        // The values that each metric takes at each time.
        let mut changes = HashMap::<_, Vec<&Reading>>::default();
        for reading in readings {
            let earlier = changes.entry((reading.time, &*reading.name)).or_default();
            match earlier.last() {
                Some(other) if other.is_part != reading.is_part => {
                    let name = quoted(reading.name.as_bytes());
                    let reason = format!("two metrics would be {name}");
                    self.fail(device, Cause::new(Code::InvalidMetric, reason));
                }
                Some(other) if other.cell == reading.cell => {}
                _ => {
                    points.entry((reading.time, earlier.len())).or_default().push(reading);
                    earlier.push(reading);
                }
            }
        }
        for ((time, place), readings) in points {
            for part in readings.chunks(POINT_METRICS_MAX) {
                let mut alike = Vec::from_iter(0..if place < EVENTS_MAX { place } else { 0 });
                for Reading { name, cell, .. } in part {
                    self.fields.push(name.as_bytes(), cell.borrowed());
                    alike.retain(|&at| changes[&(time, name.as_str())][at].cell == *cell);
                }
                let time = time.map(wire::nanos).map_or(PointTime::Arrival, PointTime::At);
                self.emit(device, time, alike.len() as u16);
            }
        }
    }

    pub fn fail(&mut self, device: &str, cause: Cause) {
        self.sink.fail_point(self.index, Some(device), cause);
        self.index += 1;
    }

    fn emit(&mut self, device: &str, time: PointTime, repeats: u16) {
        // A metric can change many times within a millisecond.
        let duplicates = Duplicates { keep_both: true, repeats, copies: None };
        match self.fields.emit(self.sink, device, time, duplicates) {
            Ok(()) => self.index += 1,
            Err(cause) => self.fail(device, cause),
        }
        self.fields.clear();
    }
}
