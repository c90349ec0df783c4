//! Messages made by patching digits into a template, since the sender shares its cores with the server.

use std::ops::Range;

use itertools::Itertools;
use saltline_sdk::{Client, Error, Timestamp};

use super::generator::{Generator, Publishes};
use super::series::Series;
use super::{ID_DIGITS, MEASUREMENT, METRICS, Point, Timing, Workload};
use crate::base::mqtt::{TOPIC, append_publish};

const VALUE: &str = "##.##";

pub struct Template {
    bytes: Vec<u8>,
    device_digits: Range<usize>,
    time_digits: Range<usize>,
    /// Nanoseconds in one unit of the written time.
    time_unit: i64,
    /// The time that `bytes` holds now.
    time: i64,
    values_at: [usize; METRICS.len()],
}

impl Template {
    /// `plant,device=dev-0000001 temp=21.50,… 1700000000000000000`, and a line end.
    pub fn line(workload: &Workload) -> Self {
        let fields = METRICS.iter().map(|name| format!("{name}={VALUE}")).join(",");
        let (id, time) = (workload.device_id(0), blank_time(1));
        Self::new(format!("{MEASUREMENT},device={id} {fields} {time}\n").into(), &id, 1)
    }

    /// A QoS 1 PUBLISH of `{"ts":1700000000000,"temp":21.50,…}`, and the offset of its packet id.
    pub fn publish(workload: &Workload) -> (Self, usize) {
        let (id, mut bytes) = (workload.device_id(0), Vec::new());
        let time_unit = if workload.timing == Timing::Jittered { 1 } else { 1_000_000 };
        let members = METRICS.iter().map(|name| format!("\"{name}\":{VALUE}")).join(",");
        let json = format!("{{\"ts\":{},{members}}}", blank_time(time_unit));
        append_publish(&TOPIC.replace("{}", &id), [0, 0], &[&json], &mut bytes);
        let id_at = bytes.len() - json.len() - 2;
        (Self::new(bytes, &id, time_unit), id_at)
    }

    /// Finds the device's `id` and the blanks in `bytes`.
    fn new(bytes: Vec<u8>, id: &str, time_unit: i64) -> Self {
        let find = |text: &str| {
            let starts = bytes.windows(text.len()).positions(|part| part == text.as_bytes());
            starts.map(|start| start..start + text.len()).collect_vec()
        };
        let (id_end, values) = (find(id)[0].end, find(VALUE));
        Self {
            device_digits: id_end - ID_DIGITS..id_end,
            time_digits: find(&blank_time(time_unit)).remove(0),
            time_unit,
            time: 0,
            values_at: std::array::from_fn(|metric| values[metric].start),
            bytes,
        }
    }

    /// The length of every message.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn append(&mut self, point: &Point, out: &mut Vec<u8>) {
        write_digits(&mut self.bytes[self.device_digits.clone()], point.device.into());
        if point.time != self.time {
            self.time = point.time;
            let digits = &mut self.bytes[self.time_digits.clone()];
            write_digits(digits, (point.time / self.time_unit) as u64);
        }
        for (&at, &value) in self.values_at.iter().zip(&point.hundredths) {
            self.bytes[at..at + VALUE.len()].copy_from_slice(&value_digits(value));
        }
        out.extend_from_slice(&self.bytes);
    }
}

pub(super) fn value_digits(hundredths: u16) -> [u8; VALUE.len()] {
    let digit = |place: u16| b'0' + (hundredths / place % 10) as u8;
    [digit(1000), digit(100), b'.', digit(10), digit(1)]
}

fn blank_time(unit: i64) -> String {
    // Every time from September 2001 on has 19 digits of nanoseconds.
    "@".repeat(19 - unit.ilog10() as usize)
}

impl Generator for Workload {
    fn fleet(&self) -> &Workload {
        self
    }

    fn metrics(&self) -> &[&str] {
        &METRICS
    }

    fn series(&self, device: u32, rounds: u32) -> Series {
        let mut columns = METRICS.map(|_| Vec::with_capacity(rounds as usize));
        for point in self.readings(device).take(rounds as usize) {
            for (column, (_, value)) in columns.iter_mut().zip(point.metrics()) {
                column.push((point.time, value));
            }
        }
        METRICS.into_iter().zip(columns).collect()
    }

    fn value_count(&self, _: u32, rounds: u32) -> u64 {
        u64::from(rounds) * METRICS.len() as u64
    }

    fn lines(&self, devices: &[u32]) -> impl FnMut(&mut Vec<u8>) -> bool {
        let (mut points, mut template) = (self.points_of(devices), Template::line(self));
        move |out| points.next().map(|point| template.append(&point, out)).is_some()
    }

    fn publishes(&self, devices: &[u32]) -> Publishes {
        let (mut points, (mut template, id_at)) =
            (self.points_of(devices), Template::publish(self));
        Box::new(move |id, out| {
            let Some(point) = points.next() else { return };
            let id_at = out.len() + id_at;
            template.append(&point, out);
            out[id_at..id_at + 2].copy_from_slice(&id);
        })
    }

    fn writes(&self) -> impl FnMut(&Client) -> Result<(), Error> {
        let ids: Vec<_> = (0..self.devices).map(|device| self.device_id(device)).collect();
        let mut points = self.in_turn();
        move |client| {
            let Some(point) = points.next() else { return Ok(()) };
            let time = Timestamp::from_nanos(point.time);
            client.write_point(&ids[point.device as usize], time, point.metrics())
        }
    }
}

fn write_digits(digits: &mut [u8], mut number: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_holds_its_point() {
        let hundredths = [1000, 2150, 9999, 1001, 1234, 5678, 4000, 4001, 4010, 4100];
        let point = Point { device: 42, time: 1_700_000_000_000_000_007, hundredths };
        let mut line = Vec::new();
        Template::line(&Workload::new(50, 1)).append(&point, &mut line);
        assert_eq!(
            String::from_utf8(line).unwrap(),
            "plant,device=dev-0000042 temp=10.00,hum=21.50,bar=99.99,volt=10.01,amp=12.34,\
             watt=56.78,flow=40.00,level=40.01,rpm=40.10,co2=41.00 1700000000000000007\n"
        );
    }
}
