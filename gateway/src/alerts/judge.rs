//! From the values of one metric, in the order of their times, to the spans in which an alert fires. No I/O.

use saltline_engine::Cell;

use super::rule::Threshold;
use crate::base::limits::INCIDENT_TEXT_MAX;
use crate::store::alerts::{Ending, Incident};

/// A time in which the condition holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub since: i64,
    pub end: Option<(i64, Ending)>,
    /// The one that held when it fired.
    pub value: Cell,
    pub has_fired: bool,
}

pub struct Judge<'a> {
    pub threshold: &'a Threshold,
    /// No span starts before this.
    floor: i64,
    /// The time of the last value.
    pub last: i64,
    /// The time of the first value that was left unread, as it lies in the future.
    pub ahead: Option<i64>,
    pub open: Option<Span>,
    /// Only those that have fired.
    pub ended: Vec<Span>,
}

impl<'a> Judge<'a> {
    pub fn new(threshold: &'a Threshold, floor: i64) -> Self {
        Self { threshold, floor, last: 0, ahead: None, open: None, ended: Vec::new() }
    }

    pub fn read(&mut self, time: i64, value: Cell<&str>) {
        self.hold_until(time);
        self.last = time;
        if self.open.as_ref().is_some_and(|span| span.has_fired) {
            if self.threshold.clears(value) {
                self.end(time, Ending::Cleared);
            }
        } else if self.threshold.when.passes(value) {
            let since = self.open.as_ref().map_or(time.max(self.floor), |span| span.since);
            self.open = Some(Span { since, end: None, value: value.owned(), has_fired: false });
            self.hold_until(time);
        } else {
            self.open = None;
        }
    }

    /// The last value has held until `time`.
    pub fn hold_until(&mut self, time: i64) {
        if let Some(span) = &mut self.open {
            span.has_fired |= time - span.since >= self.threshold.lasting;
        }
    }

    pub fn end(&mut self, time: i64, ending: Ending) {
        self.hold_until(time);
        let fired = self.open.take().filter(|span| span.has_fired);
        self.ended.extend(fired.map(|span| Span { end: Some((time, ending)), ..span }));
    }

    /// All that have fired, oldest first.
    pub fn into_spans(self) -> impl Iterator<Item = Span> + use<> {
        self.ended.into_iter().chain(self.open.filter(|span| span.has_fired))
    }
}

impl Span {
    /// `i64::MAX` while it lasts.
    pub fn until(&self) -> i64 {
        self.end.map_or(i64::MAX, |(time, _)| time)
    }

    pub fn incident(&self, alert: &str, device: &str, metric: &str) -> Incident {
        let mut json = Vec::new();
        match self.value.borrowed() {
            Cell::Text(text) if text.chars().nth(INCIDENT_TEXT_MAX).is_some() => {
                let start = String::from_iter(text.chars().take(INCIDENT_TEXT_MAX).chain(['…']));
                json = serde_json::to_vec(&start).unwrap_or_default();
            }
            _ => self.value.write_json(&mut json),
        }
        let (metric, value) = (Some(metric.into()), String::from_utf8(json).ok());
        Incident { metric, value, end: self.end, ..Incident::new(alert, device, self.since) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::alerts::Rule;
    use crate::base::time::SECOND;

    /// `values` has a word for each second, and `_` where nothing is sent.
    fn spans(definition: &str, values: &str) -> String {
        let definition = serde_json::from_str(&format!(r#"{{"name":"a",{definition}}}"#)).unwrap();
        let rule = Rule::new(&definition, 0).unwrap();
        let mut judge = Judge::new(rule.threshold().unwrap(), 0);
        for (word, second) in values.split(' ').zip(0..) {
            match (word, Cell::<std::sync::Arc<str>>::parse_number(word.as_bytes())) {
                ("_", _) => judge.hold_until(second * SECOND),
                (_, Ok(number)) => judge.read(second * SECOND, number.borrowed()),
                _ => judge.read(second * SECOND, word.parse().map_or(Cell::Text(word), Cell::Bool)),
            }
        }
        let show = |span: Span| {
            let until = span.end.map(|(time, _)| (time / SECOND).to_string()).unwrap_or_default();
            let value = span.incident("a", "d", "m").value.unwrap();
            format!("{}..{until}={value}", span.since / SECOND)
        };
        Vec::from_iter(judge.into_spans().map(show)).join(" ")
    }

    #[test]
    fn a_condition_fires_once_it_has_held_and_ends_when_it_clears() {
        let lasting = r#""when":"m>5","for":"3s""#;
        assert_eq!(spans(lasting, "0 9 0 9 9 0"), "");
        assert_eq!(spans(lasting, "0 9 _ _"), "");
        assert_eq!(spans(lasting, "0 9 _ _ _"), "1..=9");
        assert_eq!(spans(lasting, "7 8 _ 0 6 7 8 9 10"), "0..3=8 4..=8");
        assert_eq!(spans(r#""when":"m>5""#, "6 5 6 4 6"), "0..1=6 2..3=6 4..=6");
        assert_eq!(spans(r#""when":"m>5","clear":"m<3""#, "6 5 6 error 2 4"), "0..4=6");
        assert_eq!(spans(r#""when":"m>5""#, "6 error 4"), "0..2=6");
        assert_eq!(spans(r#""when":"m>5","clear":"m<8""#, "6 7 5"), "0..2=6");
        assert_eq!(spans(r#""when":"m>5","for":"2s","clear":"m<3""#, "6 4 6 4"), "");
        assert_eq!(spans(r#""when":"m=true""#, "false ON true 0"), r#"1..3="ON""#);
        assert_eq!(spans(r#""when":"m!=ok","for":"1s""#, "ok jam hot ok"), r#"1..3="jam""#);
    }
}
