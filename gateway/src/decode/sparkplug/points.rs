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
/// Between the values of a metric that changes within its millisecond.
const STEP_NANOS: i64 = 1000;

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
        self.emit(device, PointTime::Arrival);
    }

    pub fn readings(&mut self, device: &str, readings: &[Reading]) {
        let mut points = BTreeMap::<_, Vec<&Reading>>::new();
        // The last value of each metric at each time, and how many came before it.
        let mut last = HashMap::<_, (&Reading, i64)>::default();
        for reading in readings {
            let key = (reading.time, &*reading.name);
            let earlier = match last.get(&key) {
                Some((other, _)) if other.is_part != reading.is_part => {
                    let reason = format!("two metrics would be {}", quoted(key.1.as_bytes()));
                    self.fail(device, Cause::new(Code::InvalidMetric, reason));
                    continue;
                }
                Some((other, _)) if other.cell == reading.cell => continue,
                Some((_, earlier)) => earlier + 1,
                None => 0,
            };
            last.insert(key, (reading, earlier));
            points.entry((reading.time, earlier)).or_default().push(reading);
        }
        for ((time, earlier), readings) in points {
            let at = |millis| wire::nanos(millis).saturating_add(earlier * STEP_NANOS);
            for part in readings.chunks(POINT_METRICS_MAX) {
                for Reading { name, cell, .. } in part {
                    self.fields.push(name.as_bytes(), cell.borrowed());
                }
                self.emit(device, time.map(at).map_or(PointTime::Arrival, PointTime::At));
            }
        }
    }

    pub fn fail(&mut self, device: &str, cause: Cause) {
        self.sink.fail_point(self.index, Some(device), cause);
        self.index += 1;
    }

    fn emit(&mut self, device: &str, time: PointTime) {
        match self.fields.emit(self.sink, device, time, Duplicates::default()) {
            Ok(()) => self.index += 1,
            Err(cause) => self.fail(device, cause),
        }
        self.fields.clear();
    }
}
