//! JSON points: an object of metrics, perhaps with a time, or an array of such objects.

use std::cell::RefCell;

use jiter::{Jiter, Peek};
use saltline_engine::Cell;

use super::admission::Admission;
use super::cause::{Cause, Code, quoted};
use super::fields::Fields;
use super::json_syntax::{self, Unreadable};
use crate::limits::JSON_DEPTH_MAX;
use crate::time::{self, TimeError};

thread_local! {
    static SCRATCH: RefCell<(Fields, Vec<u8>)> = RefCell::default();
}

pub fn decode(device: &str, payload: &[u8], admission: &mut Admission<'_>) {
    let decoded = SCRATCH.with_borrow_mut(|(fields, path)| {
        json_syntax::read(payload, |json| {
            admission.start_over();
            fields.clear();
            Decoder { json, admission, device, fields, path }.message()
        })
    });
    if let Err(cause) = decoded {
        admission.fail_message(Some(device), cause);
    }
}

/// A top-level `timestamp` or `time`: the point's time if it has no `ts` and this is valid, else a metric.
struct TimeCandidate {
    name: &'static str,
    time: Option<i64>,
    value: Cell,
}

struct Decoder<'a, 'b> {
    json: Jiter<'a>,
    admission: &'a mut Admission<'b>,
    device: &'a str,
    fields: &'a mut Fields,
    /// The flattened name of the value being read.
    path: &'a mut Vec<u8>,
}

impl Decoder<'_, '_> {
    fn message(&mut self) -> Result<(), Unreadable> {
        match self.json.peek()? {
            Peek::Array => {
                let (mut next, mut index) = (self.json.known_array()?, 0);
                while let Some(peek) = next {
                    self.point(peek, index)?;
                    (next, index) = (self.json.array_step()?, index + 1);
                }
            }
            peek => self.point(peek, 0)?,
        }
        Ok(self.json.finish()?)
    }

    fn point(&mut self, peek: Peek, index: usize) -> Result<(), Unreadable> {
        let time = if peek == Peek::Object {
            self.members_of_point()?
        } else {
            self.json.known_skip(peek)?;
            self.fields.fail(|| {
                Cause::new(Code::InvalidJson, r#"a point must be an object, such as {"temp":21.5}"#)
            });
            None
        };
        if let Err(cause) = self.fields.admit(self.admission, self.device, time) {
            self.admission.fail_point(index, Some(self.device), cause);
        }
        Ok(())
    }

    /// Returns the point's time.
    fn members_of_point(&mut self) -> Result<Option<i64>, Unreadable> {
        let (mut time, mut has_metrics, mut candidates) = (None, false, Vec::new());
        let mut next = self.json.known_object()?;
        while let Some(key) = next {
            self.path.clear();
            self.path.extend_from_slice(key.as_bytes());
            let peek = self.json.peek()?;
            has_metrics |= *self.path != b"ts";
            match &self.path[..] {
                b"ts" => time = self.stated_time(peek, time)?,
                b"metrics" | b"values" if peek == Peek::Object => {
                    self.path.clear();
                    self.members(1)?;
                }
                name @ (b"timestamp" | b"time")
                    if candidates.len() < 2 && (peek == Peek::String || peek.is_num()) =>
                {
                    let name = if name == b"time" { "time" } else { "timestamp" };
                    candidates.extend(self.time_candidate(name, peek)?);
                }
                _ => self.value(peek, 1)?,
            }
            next = self.json.next_key()?;
        }
        if !has_metrics {
            self.fields.fail(|| Cause::new(Code::NoMetrics, "the point has no metrics"));
        }
        candidates.sort_by_key(|candidate| candidate.name == "time");
        for candidate in candidates {
            if time.is_none() && candidate.time.is_some() {
                time = candidate.time;
            } else {
                self.fields.push(candidate.name.as_bytes(), candidate.value.borrowed());
            }
        }
        Ok(time)
    }

    fn stated_time(&mut self, peek: Peek, earlier: Option<i64>) -> Result<Option<i64>, Unreadable> {
        if earlier.is_some() {
            self.fields.fail(|| Cause::new(Code::InvalidTime, r#"the point has "ts" twice"#));
        }
        let start = self.json.current_index();
        let time = match peek {
            Peek::Null => return Ok(self.json.known_null().map(|()| None)?),
            Peek::String => {
                time::parse_time(self.json.known_str()?, self.admission.settings.timezone.as_ref())
            }
            _ if peek.is_num() => time::parse_epoch(self.json.known_number_bytes(peek)?, None),
            _ => self.json.known_skip(peek).map(|()| Err(TimeError::Syntax))?,
        };
        if let Err(error) = time {
            let text = self.json.slice_to_current(start);
            let text =
                text.strip_prefix(b"\"").and_then(|text| text.strip_suffix(b"\"")).unwrap_or(text);
            self.fields.fail(|| Cause::bad_time(text, error));
        }
        Ok(time.ok())
    }

    fn time_candidate(
        &mut self,
        name: &'static str,
        peek: Peek,
    ) -> Result<Option<TimeCandidate>, Unreadable> {
        let (time, value) = if peek == Peek::String {
            let text = self.json.known_str()?;
            (
                time::parse_time(text, self.admission.settings.timezone.as_ref()),
                Some(Cell::Text(text.into())),
            )
        } else {
            let digits = self.json.known_number_bytes(peek)?;
            (
                time::parse_epoch(digits, None),
                number(digits, name.as_bytes(), self.fields).map(|cell| cell.owned()),
            )
        };
        // An uptime is a metric. A real time that is expired or ahead must not pass for "now".
        let is_uptime = |&time: &i64| {
            self.admission.check_time(time).is_err_and(|cause| cause.code == Code::TimeTooOld)
        };
        let time = time.ok().filter(|time| !is_uptime(time));
        Ok(value.map(|value| TimeCandidate { name, time, value }))
    }

    #[inline]
    fn value(&mut self, peek: Peek, depth: usize) -> Result<(), Unreadable> {
        match peek {
            Peek::Null => self.json.known_null()?,
            Peek::True | Peek::False => {
                self.fields.push(self.path, Cell::Bool(self.json.known_bool(peek)?))
            }
            Peek::String => self.fields.push(self.path, Cell::Text(self.json.known_str()?)),
            Peek::Object | Peek::Array => {
                if depth == JSON_DEPTH_MAX {
                    return Err(Unreadable::TooDeep);
                }
                self.path.push(b'.');
                return if peek == Peek::Object {
                    self.members(depth + 1)
                } else {
                    self.elements(depth + 1)
                };
            }
            _ if peek.is_num() => {
                if let Some(cell) =
                    number(self.json.known_number_bytes(peek)?, self.path, self.fields)
                {
                    self.fields.push(self.path, cell);
                }
            }
            // Not a value at all, and skipping it gives the error that says so.
            _ => self.json.known_skip(peek)?,
        }
        Ok(())
    }

    fn members(&mut self, depth: usize) -> Result<(), Unreadable> {
        let prefix = self.path.len();
        let mut next = self.json.known_object()?;
        while let Some(key) = next {
            self.path.truncate(prefix);
            self.path.extend_from_slice(key.as_bytes());
            let peek = self.json.peek()?;
            self.value(peek, depth)?;
            next = self.json.next_key()?;
        }
        Ok(())
    }

    fn elements(&mut self, depth: usize) -> Result<(), Unreadable> {
        let prefix = self.path.len();
        let (mut next, mut index) = (self.json.known_array()?, 0_usize);
        while let Some(peek) = next {
            self.path.truncate(prefix);
            self.path.extend_from_slice(itoa::Buffer::new().format(index).as_bytes());
            self.value(peek, depth)?;
            (next, index) = (self.json.array_step()?, index + 1);
        }
        Ok(())
    }
}

/// `None` for NaN and the infinities, and for a number that fails the point.
#[inline]
pub fn number(digits: &[u8], name: &[u8], fields: &mut Fields) -> Option<Cell<&'static str>> {
    if !digits.last()?.is_ascii_digit() {
        return None;
    }
    let invalid = |error| {
        Cause::new(
            Code::InvalidValue,
            format!("the value {} of {} {error}", quoted(digits), quoted(name)),
        )
    };
    Cell::parse_number(digits).map_err(|error| fields.fail(|| invalid(error))).ok()
}

#[cfg(test)]
mod tests {
    use saltline_engine::Batch;

    use super::*;
    use crate::settings::Settings;

    const ARRIVAL: i64 = 1_800_000_000_000_000_000;

    /// Each point as `time name=value …`, then each failure as `!code`.
    fn decoded(payload: &str) -> String {
        let (settings, mut batch) = (Settings::default(), Batch::default());
        let mut admission = Admission::new(&settings, &mut batch, ARRIVAL);
        decode("d", payload.as_bytes(), &mut admission);
        let verdict = admission.finish();
        let points = batch.iter().map(|(_, row)| {
            let mut line = if row.time < ARRIVAL {
                row.time.to_string()
            } else {
                format!("+{}", row.time - ARRIVAL)
            }
            .into_bytes();
            for (name, cell) in row.metrics() {
                line.extend(format!(" {name}=").bytes());
                cell.write_json(&mut line);
            }
            String::from_utf8(line).unwrap()
        });
        let failures =
            verdict.failures.iter().map(|failure| format!("!{}", failure.cause.code.as_str()));
        points.chain(failures).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn every_form_of_point() {
        let timed = "1700000000000000000 temp=21.5";
        assert_eq!(decoded(r#"{"temp":21.5}"#), "+0 temp=21.5");
        assert_eq!(decoded(r#"{"temp":21.5,"ts":1700000000000}"#), timed);
        assert_eq!(decoded(r#"{"ts":"2023-11-14T22:13:20Z","metrics":{"temp":21.5}}"#), timed);
        assert_eq!(decoded("\u{feff} [{\"values\":{\"temp\":21.5},\"ts\":1.7e9}]\n"), timed);
        assert_eq!(decoded(r#"[{"a":1},{"a":2,"ts":null}]"#), "+0 a=1; +1 a=2");
        assert_eq!(
            decoded(r#"{"env":{"t":1},"current":[2,[3]]}"#),
            "+0 env.t=1 current.0=2 current.1.0=3"
        );
        assert_eq!(decoded(r#"{"metrics":{"ts":1},"values":[2]}"#), "+0 ts=1 values.0=2");
        assert_eq!(decoded("[]"), "");
    }

    #[test]
    fn values_keep_their_type() {
        let payload = r#"{"a":21.0,"b":"0042","c":true,"d":18446744073709551615,"\u00e9":"\n"}"#;
        assert_eq!(decoded(payload), r#"+0 a=21 b="0042" c=true d=18446744073709551615 é="\n""#);
        assert_eq!(decoded(r#"{"a":null,"b":NaN,"c":-Infinity,"d":1}"#), "+0 d=1");
        assert_eq!(decoded(r#"{"a":null}"#), "");
        let bare = r#"[{"a":1},{"a":nan,"b":-NAN,"c":[Inf,+inf,-infinity],"\"nan":"nan, inf"}]"#;
        assert_eq!(decoded(bare), r#"+0 a=1; +1 "nan="nan, inf""#);
    }

    #[test]
    fn timestamp_and_time_are_the_time_only_if_valid() {
        assert_eq!(decoded(r#"{"time":"2023-11-14T22:13:20Z","a":1}"#), "1700000000000000000 a=1");
        assert_eq!(
            decoded(r#"{"time":1600000000,"timestamp":1700000000}"#),
            "1700000000000000000 time=1600000000"
        );
        assert_eq!(
            decoded(r#"{"time":1600000000,"ts":1700000000}"#),
            "1700000000000000000 time=1600000000"
        );
        assert_eq!(
            decoded(r#"{"time":12.5,"timestamp":"noon"}"#),
            r#"+0 timestamp="noon" time=12.5"#
        );
    }

    #[test]
    fn a_bad_point_costs_only_itself() {
        let rejects = |point: &str, code: &str| {
            assert_eq!(
                decoded(&format!(r#"[{point},{{"ok":1}}]"#)),
                format!("+1 ok=1; !{code}"),
                "{point}"
            );
        };
        rejects("21.5", "invalid_json");
        rejects(r#"{"ts":1700000000}"#, "no_metrics");
        rejects(r#"{"ts":5,"a":1}"#, "time_too_old");
        rejects(r#"{"ts":1800000601,"a":1}"#, "time_in_future");
        rejects(r#"{"ts":"2025-03-14T10:26:53","a":1}"#, "invalid_time");
        rejects(r#"{"timestamp":1800000601,"a":1}"#, "time_in_future");
        rejects(r#"{"ts":true,"a":1}"#, "invalid_time");
        rejects(r#"{"a":18446744073709551616}"#, "invalid_value");
        rejects(r#"{"a.b":1,"a":{"b":2}}"#, "invalid_metric");
        rejects(r#"{"_saltline.x":1}"#, "invalid_metric");
        rejects(&format!(r#"{{"{}":1}}"#, "x".repeat(256)), "invalid_metric");
        rejects(&format!(r#"{{"a":[{}0]}}"#, "0,".repeat(10_000)), "too_large");
    }

    #[test]
    fn an_unreadable_message_stores_nothing() {
        for payload in
            ["", "hello", r#"[{"a":1},{"a":"#, r#"{"a":1} x"#, r#"{"a":}"#, r#"{"a":nano}"#]
        {
            assert_eq!(decoded(payload), "!invalid_json", "{payload}");
        }
        assert_eq!(decoded(&r#"{"a":"#.repeat(100_000)), "!too_large");
    }
}
