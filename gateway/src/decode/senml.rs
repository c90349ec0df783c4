//! SenML in JSON (RFC 8428).

use std::collections::{BTreeMap, BTreeSet};

use saltline_engine::Cell;
use saltline_sdk::NAME_BYTES_MAX;

use super::json::{Kind, Node};
use super::time::PointTime;
use super::{Cause, Code, Duplicates, Fields, PointSink};
use crate::base::time::{self, Unit};

const VERSION: f64 = 10.0;
/// A time below 2^28 seconds is relative to now.
const RELATIVE_NANOS_MAX: i64 = (1 << 28) * 1_000_000_000;
const SEPARATORS: [char; 5] = [':', '/', '.', '-', '_'];

/// The base fields, each of which holds until it is set again.
#[derive(Default)]
struct Base<'a> {
    name: &'a str,
    unit: &'a str,
    time: Option<&'a str>,
    value: Option<&'a str>,
    sum: Option<&'a str>,
}

/// The metrics of each device and time.
type Points = BTreeMap<(String, i64), Fields>;

/// Returns the devices that had points. A pack with a bad record stores nothing, since records lean on earlier ones.
pub fn read(
    device: Option<&str>,
    pack: Node<'_>,
    sink: &mut dyn PointSink,
) -> Result<BTreeSet<String>, Cause> {
    if pack.kind() != Kind::Array {
        return Err(invalid("a SenML pack must be an array"));
    }
    let (mut base, mut points) = (Base::default(), Points::new());
    for (index, record) in pack.children().enumerate() {
        base.add(record, device, sink.arrival(), &mut points).map_err(|cause| {
            Cause::new(cause.code, format!("SenML record {}: {}", index + 1, cause.reason))
        })?;
    }
    let mut devices = BTreeSet::new();
    for (index, ((device, time), mut fields)) in points.into_iter().enumerate() {
        match fields.emit(sink, &device, PointTime::At(time), Duplicates::default()) {
            Ok(()) => drop(devices.insert(device)),
            Err(cause) => sink.fail_point(index, Some(&device), cause),
        }
    }
    Ok(devices)
}

impl<'a> Base<'a> {
    fn add(
        &mut self,
        record: Node<'a>,
        device: Option<&str>,
        arrival: i64,
        points: &mut Points,
    ) -> Result<(), Cause> {
        if record.kind() != Kind::Object {
            return Err(invalid("it is not an object"));
        }
        let (mut name, mut unit, mut time) = ("", None, None);
        let (mut number, mut sum, mut other) = (None, None, None);
        for member in record.children() {
            let (label, text) = (member.key(), member.text());
            match (label, member.kind()) {
                ("bn", Kind::Text) => self.name = text,
                ("bu", Kind::Text) => self.unit = text,
                ("bt", Kind::Number) => self.time = Some(text),
                ("bv", Kind::Number) => self.value = Some(text),
                ("bs", Kind::Number) => self.sum = Some(text),
                ("bver", Kind::Number) if text.parse().is_ok_and(|found: f64| found <= VERSION) => {
                }
                ("bver", _) => return Err(invalid("its version is newer than 10")),
                ("n", Kind::Text) => name = text,
                ("u", Kind::Text) => unit = Some(text),
                ("t", Kind::Number) => time = Some(text),
                ("s", Kind::Number) => sum = Some(text),
                ("v" | "vs" | "vd" | "vb", _) if number.is_some() || other.is_some() => {
                    return Err(invalid("it has two values"));
                }
                ("v", Kind::Number) => number = Some(text),
                ("vs" | "vd", Kind::Text) => other = Some(Cell::Text(text)),
                ("vb", Kind::Bool) => other = Some(Cell::Bool(text == "true")),
                (_, Kind::Null) => {}
                (
                    "bn" | "bu" | "bt" | "bv" | "bs" | "n" | "u" | "t" | "s" | "v" | "vs" | "vd"
                    | "vb",
                    _,
                ) => return Err(invalid(format!("its {label:?} has the wrong type"))),
                _ if label.ends_with('_') => {
                    return Err(invalid("it has an unknown field that must be understood"));
                }
                _ => {}
            }
        }
        if self.name.len().max(self.unit.len()) > 2 * NAME_BYTES_MAX {
            return Err(Cause::new(Code::InvalidMetric, "its base name or unit is too long"));
        }
        let value = number.map(|digits| add_numbers(self.value, digits)).transpose()?.or(other);
        let sum = sum.map(|digits| add_numbers(self.sum, digits)).transpose()?;
        if value.is_none() && sum.is_none() {
            return Ok(());
        }
        let time = nanos(self.time)?.saturating_add(nanos(time)?);
        let time = if time < RELATIVE_NANOS_MAX { arrival.saturating_add(time) } else { time };
        let (device, metric) = self.split_name(device, name);
        // Some packs tell their readings apart by unit alone.
        let names = [&metric, unit.unwrap_or(self.unit)];
        let metric = names.into_iter().find(|name| !name.is_empty()).unwrap_or("value");
        let fields = points.entry((device, time)).or_default();
        value.into_iter().for_each(|cell| fields.push(metric.as_bytes(), cell));
        sum.into_iter().for_each(|cell| fields.push(format!("{metric}.sum").as_bytes(), cell));
        Ok(())
    }

    /// SenML does not mark where the device ends. The base name is the best guess.
    fn split_name(&self, device: Option<&str>, name: &str) -> (String, String) {
        let whole = [self.name, name].concat();
        let (device, metric) = match device {
            Some(device) => {
                let rest = whole.strip_prefix(device);
                let rest = rest.and_then(|rest| {
                    if rest.is_empty() { Some(rest) } else { rest.strip_prefix(SEPARATORS) }
                });
                (device, rest.unwrap_or(&whole))
            }
            None if self.name.is_empty() => name.rsplit_once(['/', ':']).unwrap_or((name, "")),
            None => (self.name.trim_end_matches(SEPARATORS), name.trim_start_matches(SEPARATORS)),
        };
        (device.into(), metric.into())
    }
}

fn invalid(reason: impl Into<String>) -> Cause {
    Cause::new(Code::InvalidJson, reason)
}

fn add_numbers(base: Option<&str>, digits: &str) -> Result<Cell<&'static str>, Cause> {
    let parse = |digits: &str| {
        Cell::<&str>::parse_number(digits.as_bytes())
            .map_err(|error| Cause::new(Code::InvalidValue, format!("a value {error}")))
    };
    let Some(base) = base else { return parse(digits) };
    if let (Ok(base), Ok(offset)) = (base.parse::<i128>(), digits.parse::<i128>()) {
        return parse(&base.saturating_add(offset).to_string());
    }
    let float = |digits| parse(digits).map(|cell| cell.as_f64().unwrap_or_default());
    Cell::from_f64(float(base)? + float(digits)?)
        .ok_or_else(|| Cause::new(Code::InvalidValue, "a value and its base add up to infinity"))
}

/// Seconds, which may be negative, read from their digits.
fn nanos(seconds: Option<&str>) -> Result<i64, Cause> {
    let text = seconds.unwrap_or("0");
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    time::parse_epoch(digits.as_bytes(), Some(Unit::Seconds))
        .map(|nanos| sign * nanos)
        .map_err(|error| Cause::bad_time(text.as_bytes(), error))
}
