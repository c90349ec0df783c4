//! One `SELECT`. It takes its series group after group, and keeps the state of one group.

use std::sync::Arc;

use saltline_engine::aggregate::Summary;

use super::consumer::{Consumer, Tags};
use super::fill::as_kind;
use super::track::{Met, Track};
use crate::query::influxql::error::{Result, invalid};
use crate::query::influxql::memory::{Memory, Share};
use crate::query::influxql::plan::{Origin, Plan, Type};
use crate::query::influxql::syntax::Fill;
use crate::query::influxql::value::{Rows, Value};

/// It hands over rows in pieces of about so many values.
const PIECE_VALUES: usize = 16 << 10;

pub struct Stage {
    plan: Arc<Plan>,
    next: Box<dyn Consumer>,
    group: Option<(Arc<str>, Tags)>,
    /// The group's rows, where they must be sorted first.
    unsorted: Option<Rows>,
    /// For each call.
    tracks: Vec<Track>,
    met: Vec<Met>,
    /// The values of the row in the making, which `fill(previous)` leaves in place.
    inputs: Vec<Value>,
    calls: Vec<Value>,
    /// How many rows the group has had, if there is no call.
    passed: usize,
    memory: Memory,
    share: Share,
}

impl Stage {
    pub fn new(plan: Arc<Plan>, next: Box<dyn Consumer>, memory: &Memory) -> Self {
        let comes_in_order = match &plan.origin {
            Origin::Measurements(..) => true,
            Origin::Subqueries(inner) => {
                matches!(&inner[..], [only] if only.group_by == plan.group_by)
            }
        };
        Self {
            next,
            group: None,
            unsorted: (plan.needs_order() && !comes_in_order).then(Rows::default),
            tracks: plan.calls.iter().map(|_| Track::default()).collect(),
            met: vec![Met::default(); plan.calls.len()],
            inputs: vec![Value::Null; plan.inputs.len()],
            calls: vec![Value::Null; plan.calls.len()],
            passed: 0,
            memory: memory.clone(),
            share: memory.share(),
            plan,
        }
    }

    /// Whether more rows of this group would change nothing.
    pub fn is_full(&self) -> bool {
        let end = self.plan.rows.end();
        match &self.tracks[..] {
            [] => self.passed >= end,
            tracks => self.plan.streams() && tracks.iter().all(|track| track.passed >= end),
        }
    }

    pub fn take_summaries(&mut self, input: usize, series: &[(i64, Summary)]) -> Result<()> {
        let Self { plan, tracks, met, .. } = self;
        for (at, call) in plan.calls.iter().enumerate().filter(|(_, call)| call.input == input) {
            tracks[at].add_summaries((plan, call), series, &mut met[at]);
        }
        self.count_memory()
    }

    fn count_memory(&mut self) -> Result<()> {
        self.share.resize(self.tracks.iter().map(Track::bytes).sum())
    }

    fn take_sorted(&mut self, rows: &Rows) -> Result<()> {
        let plan = self.plan.clone();
        if plan.calls.is_empty() {
            let mut out = Rows::default();
            for (time, row) in rows.iter() {
                if plan.rows.contains(self.passed) {
                    self.set_inputs(row);
                    self.add_row(time, &mut out)?;
                }
                self.passed += 1;
            }
            return self.next.take(out);
        }
        let is_ordered = plan.needs_order();
        for ((track, call), met) in self.tracks.iter_mut().zip(&plan.calls).zip(&mut self.met) {
            track.add((&plan, call), rows, is_ordered, met);
        }
        if plan.streams() {
            self.join_tracks()?;
        }
        Ok(())
    }

    fn set_inputs(&mut self, row: &[Value]) {
        for (at, (slot, input)) in self.inputs.iter_mut().zip(&self.plan.inputs).enumerate() {
            set(slot, row.get(at), &self.plan.fill, input.kind);
        }
    }

    fn add_row(&mut self, time: i64, out: &mut Rows) -> Result<()> {
        let values = self.plan.columns.iter().map(|column| {
            match column.term.value(&self.inputs, &self.calls) {
                Value::Float(float) if !float.is_finite() => Value::Null,
                value => value,
            }
        });
        out.push(time, values);
        if out.values.len() >= PIECE_VALUES {
            self.next.take(std::mem::take(out))?;
        }
        Ok(())
    }

    /// Makes a row for each time at which a call has a point ready.
    fn join_tracks(&mut self) -> Result<()> {
        let (plan, mut out) = (self.plan.clone(), Rows::default());
        let ready = self
            .tracks
            .iter_mut()
            .map(|track| std::mem::take(&mut track.ready).into_iter().peekable());
        let mut ready = Vec::from_iter(ready);
        loop {
            let times = ready.iter_mut().filter_map(|points| Some(points.peek()?.time));
            let Some(time) = (if plan.is_descending { times.max() } else { times.min() }) else {
                return self.next.take(out);
            };
            for (at, (points, call)) in ready.iter_mut().zip(&plan.calls).enumerate() {
                let point = points.next_if(|point| point.time == time);
                if call.kind != Type::Unknown {
                    set(
                        &mut self.calls[at],
                        point.as_ref().map(|point| &point.value),
                        &plan.fill,
                        call.kind,
                    );
                }
                if let Some(point) = point.filter(|_| plan.keeps_rows) {
                    self.set_inputs(&point.row);
                }
            }
            self.add_row(time, &mut out)?;
        }
    }

    fn end_group(&mut self) -> Result<()> {
        if self.group.take().is_none() {
            return Ok(());
        }
        if let Some(rows) = self.unsorted.as_mut().map(std::mem::take) {
            self.take_sorted(&rows.sorted(self.plan.is_descending))?;
        }
        let mut filling = self.memory.share();
        for (track, call) in self.tracks.iter_mut().zip(&self.plan.calls) {
            track.finish((&self.plan, call), &mut filling)?;
        }
        self.join_tracks()?;
        self.tracks.fill_with(Track::default);
        self.inputs.fill(Value::Null);
        self.calls.fill(Value::Null);
        self.passed = 0;
        self.share.resize(0)
    }
}

/// A value that is missing or null takes the fill's.
fn set(slot: &mut Value, value: Option<&Value>, fill: &Fill, kind: Type) {
    match (value.filter(|value| !value.is_null()), fill) {
        (Some(value), _) => slot.clone_from(value),
        (None, Fill::Previous) => {}
        (None, Fill::Number(number)) => *slot = as_kind(number, kind),
        (None, _) => *slot = Value::Null,
    }
}

impl Consumer for Stage {
    fn begin(&mut self, name: &Arc<str>, tags: &[Arc<str>]) -> Result<()> {
        let tags = &tags[..self.plan.group_by.len()];
        if self.group.as_ref().is_some_and(|group| group.0 == *name && group.1 == tags) {
            return Ok(());
        }
        self.end_group()?;
        self.group = Some((name.clone(), tags.into()));
        self.next.begin(name, tags)
    }

    fn take(&mut self, mut rows: Rows) -> Result<()> {
        let Some(unsorted) = &mut self.unsorted else {
            return self.take_sorted(&rows).and_then(|()| self.count_memory());
        };
        // Sorting takes as much again.
        self.share.grow(2 * rows.bytes())?;
        let count = rows.len();
        unsorted.take_from(&mut rows, count);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.end_group()?;
        for (call, met) in self.plan.calls.iter().zip(&self.met) {
            let input = &self.plan.inputs[call.input];
            // A sensor that reports a fault as text now and then still has a mean.
            if let Some(name) = &call.for_numbers
                && matches!(input.kind, Type::Text | Type::Tag)
                && met.texts
                && !met.numbers
            {
                return Err(invalid(format_args!(
                    "{name}() takes numbers, and {:?} is text",
                    input.name
                )));
            }
        }
        self.next.finish()
    }
}
