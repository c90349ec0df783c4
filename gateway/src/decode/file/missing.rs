//! Values that stand for "no reading": those that the user names, and usual codes that need a question.

use saltline_engine::Cell;

use super::reader::shown;

/// What loggers, archives and sensors write where they have no reading, beside runs of nines.
const CODES: [f64; 13] = [
    -200.0, -127.0, -999.25, -888.0, -888.88, -8888.0, -7777.0, -6999.0, 6999.0, -7999.0, 7999.0,
    -1e30, 1e30,
];
/// The ends of 16-bit integers, also in tenths and hundredths.
const SHORT_LIMITS: [f64; 10] =
    [-32768.0, -32767.0, 32767.0, 65535.0, -3276.8, 3276.7, 6553.5, -327.68, 327.67, 655.35];
const LONG_LIMITS: [f64; 3] = [i32::MIN as f64, i32::MAX as f64, u32::MAX as f64];
/// 99 is an everyday reading too, so it takes more to suspect it.
const EVERYDAY_MAX: f64 = 100.0;
const EVERYDAY_COUNT_MIN: u64 = 3;
const SUSPECTS_MAX: usize = 64;

/// The values of `--missing` or `--not-missing` that apply to one metric.
#[derive(Default)]
pub struct Listed<'a> {
    pub texts: Vec<&'a str>,
    pub numbers: Vec<f64>,
}

/// The range of a metric's ordinary numbers, and the codes that lay outside it when they came.
#[derive(Clone)]
pub struct NumberRange {
    least: f64,
    most: f64,
    suspects: Vec<Suspect>,
}

#[derive(Clone)]
struct Suspect {
    code: f64,
    count: u64,
    /// Of the first.
    line: u64,
}

impl Listed<'_> {
    #[inline]
    pub fn has_number(&self, number: Cell<&str>) -> bool {
        !self.numbers.is_empty() && number.as_f64().is_some_and(|it| self.numbers.contains(&it))
    }
}

impl Default for NumberRange {
    fn default() -> Self {
        Self { least: f64::INFINITY, most: f64::NEG_INFINITY, suspects: Vec::new() }
    }
}

impl NumberRange {
    #[inline]
    pub fn add(&mut self, number: f64, line: u64) {
        if number < self.least || number > self.most {
            self.add_outlying(number, line);
        }
    }

    #[cold]
    fn add_outlying(&mut self, number: f64, line: u64) {
        if !is_code(number) {
            (self.least, self.most) = (self.least.min(number), self.most.max(number));
        } else if let Some(suspect) = self.suspects.iter_mut().find(|it| it.code == number) {
            suspect.count += 1;
        } else if self.suspects.len() < SUSPECTS_MAX {
            self.suspects.push(Suspect { code: number, count: 1, line });
        }
    }

    pub fn merge(&mut self, other: Self) {
        (self.least, self.most) = (self.least.min(other.least), self.most.max(other.most));
        self.suspects.extend(other.suspects);
    }

    /// The codes that stand far outside the other numbers, each with a sentence that says so.
    pub fn codes(&self, metric: &str) -> impl Iterator<Item = (f64, String)> {
        let others = match self.least <= self.most {
            true => format!(
                "whose other numbers are from {} to {}",
                spell(self.least),
                spell(self.most)
            ),
            false => "which has no ordinary number".into(),
        };
        let far = self.suspects.iter().filter(|suspect| self.is_far(suspect));
        far.map(move |&Suspect { code, line, .. }| {
            (code, format!("{} on line {line}, in {}, {others},", spell(code), shown(metric)))
        })
    }

    fn is_far(&self, &Suspect { code, count, .. }: &Suspect) -> bool {
        let Self { least, most, .. } = *self;
        if least > most {
            // A sensor that never worked, unless it is a setting or a visibility of 9999.
            return (code < -EVERYDAY_MAX && is_nines(code)) || is_fill(code);
        }
        let gap = (least - code).max(code - most);
        let scale = (most - least).max(least.abs()).max(most.abs());
        if code > 0.0 && code < EVERYDAY_MAX {
            return code > most && gap > 2.0 * scale && count >= EVERYDAY_COUNT_MIN;
        }
        gap > scale / 2.0 || (code < 0.0 && least >= 0.0)
    }
}

pub fn spell(number: f64) -> String {
    if number.abs() < 1e15 { number.to_string() } else { format!("{number:e}") }
}

fn is_code(number: f64) -> bool {
    let mut listed = CODES.iter().chain(&SHORT_LIMITS).chain(&LONG_LIMITS);
    number.abs() >= 99.0 && (is_fill(number) || is_nines(number) || listed.any(|it| *it == number))
}

/// Near the largest that a float or a double holds, as netCDF's 9.96921e36 and SCPI's 9.9e37 are.
fn is_fill(number: f64) -> bool {
    (9e36..3.5e38).contains(&number.abs()) || number.abs() >= 1e308
}

/// `-999`, `9999.9`, `99.99`.
fn is_nines(number: f64) -> bool {
    // Most numbers fail here, and a counter's every value is a new largest.
    let whole = number.abs() as u64;
    whole % 100 == 99 && number.abs().to_string().bytes().all(|byte| matches!(byte, b'9' | b'.'))
}
