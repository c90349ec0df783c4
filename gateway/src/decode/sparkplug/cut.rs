//! Taking the values of some times out of a payload. Its metrics stay, with no value, so a birth still declares them.

use super::wire::{self, Field, METRICS, Metric, Payload, Unreadable, Value};
use crate::base::limits::TEMPLATE_DEPTH_MAX;

#[derive(Default)]
pub struct Cut {
    pub payload: Vec<u8>,
    pub has_removed: bool,
    pub has_kept: bool,
}

/// A payload that cannot be read counts as one value at its arrival.
pub fn without_times(payload: &[u8], arrival: i64, is_covered: &dyn Fn(i64) -> bool) -> Cut {
    let mut cutter = Cutter { is_covered, cut: Cut::default() };
    let rest = Payload::parse(payload).and_then(|payload| {
        cutter.metrics(&payload.bytes, payload.timestamp.map_or(arrival, wire::nanos), 0)
    });
    match rest {
        Ok(payload) => Cut { payload, ..cutter.cut },
        Err(_) if is_covered(arrival) => Cut { has_removed: true, ..Cut::default() },
        Err(_) => Cut { payload: payload.into(), has_removed: false, has_kept: true },
    }
}

struct Cutter<'a> {
    is_covered: &'a dyn Fn(i64) -> bool,
    cut: Cut,
}

impl Cutter<'_> {
    /// What stays of a payload or a template.
    fn metrics(&mut self, message: &[u8], time: i64, depth: usize) -> Result<Vec<u8>, Unreadable> {
        if depth > TEMPLATE_DEPTH_MAX {
            return Err(Unreadable::TooDeep);
        }
        let mut rest = Vec::new();
        for field in wire::fields(message) {
            match field? {
                (METRICS, field) => {
                    Field::Bytes(&self.metric(field.bytes()?, time, depth)?)
                        .put(METRICS, &mut rest);
                }
                // A template's parameter, or a payload's body.
                (3 | 5, Field::Bytes(_)) if !self.keeps(time) => {}
                (number, field) => field.put(number, &mut rest),
            }
        }
        Ok(rest)
    }

    fn metric(&mut self, message: &[u8], time: i64, depth: usize) -> Result<Vec<u8>, Unreadable> {
        let (metric, mut rest) = (Metric::parse(message)?, Vec::new());
        let time = metric.timestamp.map_or(time, wire::nanos);
        for field in wire::fields(message) {
            match (field?, metric.value) {
                ((18, field), Some(Value::Template(_))) => {
                    Field::Bytes(&self.metrics(field.bytes()?, time, depth + 1)?)
                        .put(18, &mut rest);
                }
                ((7, _), _) if metric.is_null && !self.keeps(time) => {}
                ((10..=19, _), _) if !self.keeps(time) => {}
                ((number, field), _) => field.put(number, &mut rest),
            }
        }
        Ok(rest)
    }

    fn keeps(&mut self, time: i64) -> bool {
        let is_covered = (self.is_covered)(time);
        self.cut.has_removed |= is_covered;
        self.cut.has_kept |= !is_covered;
        !is_covered
    }
}
