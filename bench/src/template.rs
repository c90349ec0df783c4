//! Messages made by patching digits into a template, since the sender shares its cores with the server.

use crate::workload::{ID_DIGITS, METRICS, Point, Timing, Workload};

/// The line-protocol measurement of all that the bench sends.
pub const MEASUREMENT: &str = "plant";
const VALUE: &str = "00.00";

#[derive(Clone, Default)]
pub struct Template {
    bytes: Vec<u8>,
    device_end: usize,
    time_end: usize,
    time_digits: usize,
    /// Nanoseconds in one unit of the written time.
    time_unit: i64,
    /// The time that `bytes` holds now.
    time: i64,
    values_at: [usize; METRICS.len()],
}

impl Template {
    /// `plant,device=dev-0000001 temp=21.50,… 1700000000000000000`, and a line end.
    pub fn line(workload: &Workload) -> Self {
        let mut template = Self::default();
        template.text(&format!("{MEASUREMENT},device="));
        template.device(workload);
        for (index, name) in METRICS.iter().enumerate() {
            template.text(&format!("{}{name}=", if index == 0 { ' ' } else { ',' }));
            template.value(index);
        }
        template.text(" ");
        template.time(1);
        template.text("\n");
        template
    }

    /// A QoS 1 PUBLISH of `{"ts":1700000000000,"temp":21.50,…}`, and the offset of its packet id.
    pub fn publish(workload: &Workload) -> (Self, usize) {
        let mut template = Self { bytes: vec![0x32, 0, 0, 0, 0], ..Self::default() };
        template.text("devices/");
        template.device(workload);
        template.text("/telemetry");
        let id_at = template.bytes.len();
        template.text("\0\0{\"ts\":");
        template.time(if workload.timing == Timing::Jittered { 1 } else { 1_000_000 });
        for (index, name) in METRICS.iter().enumerate() {
            template.text(&format!(",\"{name}\":"));
            template.value(index);
        }
        template.text("}");
        let remaining = template.bytes.len() - 3;
        assert!((128..16_384).contains(&remaining), "the remaining length takes two bytes");
        template.bytes[1..3].copy_from_slice(&[remaining as u8 | 0x80, (remaining >> 7) as u8]);
        template.bytes[3..5].copy_from_slice(&(id_at as u16 - 5).to_be_bytes());
        (template, id_at)
    }

    /// The length of every message.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn append(&mut self, point: &Point, out: &mut Vec<u8>) {
        write_digits(
            &mut self.bytes[self.device_end - ID_DIGITS..self.device_end],
            point.device.into(),
        );
        if point.time != self.time {
            self.time = point.time;
            let digits = &mut self.bytes[self.time_end - self.time_digits..self.time_end];
            write_digits(digits, (point.time / self.time_unit) as u64);
        }
        for (&at, &value) in self.values_at.iter().zip(&point.hundredths) {
            let digit = |place: u16| b'0' + (value / place % 10) as u8;
            let text = [digit(1000), digit(100), b'.', digit(10), digit(1)];
            self.bytes[at..at + VALUE.len()].copy_from_slice(&text);
        }
        out.extend_from_slice(&self.bytes);
    }

    fn text(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
    }

    fn device(&mut self, workload: &Workload) {
        self.text(&workload.device_id(0));
        self.device_end = self.bytes.len();
    }

    fn time(&mut self, unit: i64) {
        // Every time from September 2001 on has 19 digits of nanoseconds.
        self.time_digits = 19 - unit.ilog10() as usize;
        self.text(&"0".repeat(self.time_digits));
        (self.time_end, self.time_unit) = (self.bytes.len(), unit);
    }

    fn value(&mut self, index: usize) {
        self.values_at[index] = self.bytes.len();
        self.text(VALUE);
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
