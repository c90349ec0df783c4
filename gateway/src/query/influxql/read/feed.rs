//! Handing what has been read to a stage, off the async workers and a few milliseconds at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use saltline_engine::aggregate::Series;
use saltline_engine::{Chunk, Order, Scan};

use super::selection::{Selection, Source};
use crate::query::influxql::compute::{Consumer, Stage};
use crate::query::influxql::error::Result;
use crate::query::influxql::plan::Plan;
use crate::query::influxql::session::Session;
use crate::query::influxql::value::{Rows, Value};

/// What is gathered before it is computed.
const WAITING_BYTES_MAX: usize = 1 << 20;
/// A chunk becomes rows of about so many values at a time.
const PIECE_VALUES: usize = 32 << 10;
const PIECE_COST: usize = 1 << 20;
const TURN: Duration = Duration::from_millis(10);

pub enum Event {
    Chunk(Source, Chunk),
    /// Of the source's group.
    Rows(Source, Rows),
    /// Of sources of one group, each with its input.
    Summaries(Vec<(Source, usize, Series)>),
}

/// A plan, and the series of one of its measurements.
pub struct Reading {
    pub plan: Arc<Plan>,
    pub selection: Selection,
}

pub struct Feed<'a> {
    pub session: &'a Session,
    pub reading: Arc<Reading>,
    stage: Arc<Mutex<Stage>>,
    waiting: VecDeque<Event>,
    waiting_bytes: usize,
    /// The source of the last event that was computed.
    current: Option<Source>,
}

impl<'a> Feed<'a> {
    pub fn new(session: &'a Session, reading: Reading, stage: Arc<Mutex<Stage>>) -> Self {
        let (reading, waiting) = (Arc::new(reading), VecDeque::new());
        Self { session, reading, stage, waiting, waiting_bytes: 0, current: None }
    }

    pub async fn push(&mut self, event: Event) -> Result<()> {
        self.waiting_bytes += 256
            + match &event {
                Event::Chunk(_, chunk) => chunk.bytes(),
                Event::Rows(_, rows) => rows.bytes(),
                // Their reader bounds them, and flushes.
                Event::Summaries(_) => 0,
            };
        self.waiting.push_back(event);
        if self.waiting_bytes >= WAITING_BYTES_MAX { self.flush().await } else { Ok(()) }
    }

    /// Whether the group of `source` is known to have all the rows that it shows.
    pub fn is_full(&self, source: Source) -> bool {
        let is_current = |current| self.reading.selection.are_of_one_group(current, source);
        self.current.is_some_and(is_current) && self.stage.lock().is_full()
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.waiting_bytes = 0;
        while !self.waiting.is_empty() {
            let (reading, stage, answer) =
                (self.reading.clone(), self.stage.clone(), self.session.answer.clone());
            let (mut waiting, mut current) = (std::mem::take(&mut self.waiting), self.current);
            let work = move || {
                let (mut stage, started) = (stage.lock(), Instant::now());
                while reading.compute_next(&mut waiting, &mut current, &mut stage)?
                    && !answer.lock().is_due()
                    && started.elapsed() < TURN
                {}
                Ok((waiting, current))
            };
            (self.waiting, self.current) = self.session.compute(work).await?;
        }
        Ok(())
    }
}

impl Reading {
    /// False if nothing waits.
    fn compute_next(
        &self,
        waiting: &mut VecDeque<Event>,
        current: &mut Option<Source>,
        stage: &mut Stage,
    ) -> Result<bool> {
        let selection = &self.selection;
        let mut begin = |source: Source, stage: &mut Stage| match current.replace(source) {
            Some(last) if selection.are_of_one_group(last, source) => Ok(()),
            _ => stage.begin(&selection.name, &selection.group(source)),
        };
        match waiting.pop_front() {
            None => return Ok(false),
            Some(Event::Rows(source, rows)) => {
                begin(source, stage).and_then(|()| stage.take(rows))?
            }
            Some(Event::Chunk(source, mut chunk)) => {
                let piece = self.first_of(
                    &mut chunk,
                    self.rows_in(PIECE_VALUES).min(PIECE_COST.div_ceil(self.plan.row_cost)),
                );
                if !chunk.is_empty() {
                    waiting.push_front(Event::Chunk(source, chunk));
                }
                begin(source, stage)?;
                stage.take(self.rows_of(source, &piece))?;
            }
            Some(Event::Summaries(all)) => {
                let Some(&(source, ..)) = all.first() else { return Ok(true) };
                begin(source, stage)?;
                let mut joined = std::collections::BTreeMap::<usize, Series>::new();
                all.into_iter()
                    .for_each(|(_, input, series)| join(joined.entry(input).or_default(), series));
                joined
                    .iter()
                    .try_for_each(|(input, series)| stage.take_summaries(*input, series))?;
            }
        }
        Ok(true)
    }

    /// How many rows have about so many values.
    pub fn rows_in(&self, values: usize) -> usize {
        values.div_ceil(self.plan.inputs.len().max(1))
    }

    /// Takes up to `count` points out of `chunk`: the first in the answer's order.
    pub fn first_of(&self, chunk: &mut Chunk, count: usize) -> Chunk {
        if self.plan.is_descending {
            return chunk.split_off(chunk.len().saturating_sub(count));
        }
        let rest = chunk.split_off(chunk.len().min(count));
        std::mem::replace(chunk, rest)
    }

    /// In the answer's order, and with a limit where no later point of the source can be shown.
    pub fn scan(&self, source: Source, times: Range<i64>) -> Scan {
        let (plan, metrics) = (&self.plan, self.selection.metrics(source));
        let is_limited = source.passes && plan.calls.is_empty() && plan.has_no_cast();
        Scan {
            metrics: if source.passes { metrics.selected.clone() } else { metrics.all.clone() },
            order: if plan.is_descending { Order::Descending } else { Order::Ascending },
            limit: Some(plan.rows.end()).filter(|&end| is_limited && end < usize::MAX),
            ..Scan::new(self.selection.device(source), times)
        }
    }

    /// The points that pass the condition and have a selected field, in the answer's order.
    pub fn rows_of(&self, source: Source, chunk: &Chunk) -> Rows {
        let Self { plan, selection } = self;
        let (width, last) = (plan.inputs.len(), chunk.len().saturating_sub(1));
        let place = |row: usize| if plan.is_descending { last - row } else { row };
        let mut rows =
            Rows { times: chunk.times.clone(), values: vec![Value::Null; chunk.len() * width] };
        if plan.is_descending {
            rows.times.reverse();
        }
        for (metric, at) in &selection.metrics(source).inputs {
            let input = &plan.inputs[*at];
            for (row, cell) in chunk.column(metric).into_iter().flat_map(|column| column.iter()) {
                rows.values[place(row) * width + at] = input.cast(Value::from_cell(cell));
            }
        }
        for (at, input) in plan.inputs.iter().enumerate().filter(|(_, input)| input.is_tag) {
            let key = selection.keys.iter().position(|key| *key == input.name);
            if let Some(tag) =
                key.map(|key| selection.tag(source, key)).filter(|tag| !tag.is_empty())
            {
                let tag = Value::from(tag);
                rows.values
                    .iter_mut()
                    .skip(at)
                    .step_by(width)
                    .for_each(|value| value.clone_from(&tag));
            }
        }
        if !source.passes || !plan.has_no_cast() {
            let is_selected = |row: &[Value]| {
                let mut inputs = plan.inputs.iter().zip(row);
                inputs.any(|(input, value)| input.is_selected && !input.is_tag && !value.is_null())
            };
            rows.retain(|row| {
                is_selected(row) && plan.condition.as_ref().is_none_or(|all| all.holds(row))
            });
        }
        rows
    }
}

/// Of values at the same time, InfluxDB takes the greatest as both the first and the last.
fn join(ours: &mut Series, theirs: Series) {
    if ours.is_empty() {
        *ours = theirs;
        return;
    }
    let (known, mut at) = (ours.len(), 0);
    for (start, mut summary) in theirs {
        if at < known && ours[at].0 < start {
            at += ours[at..known].partition_point(|(other, _)| *other < start);
        }
        let Some((_, own)) = ours[..known].get_mut(at).filter(|(other, _)| *other == start) else {
            ours.push((start, summary));
            continue;
        };
        if own.count > 0 && summary.count > 0 {
            for (own, other) in
                [(&mut own.first, &mut summary.first), (&mut own.last, &mut summary.last)]
            {
                if own.time == other.time {
                    let greater =
                        if own.value.compare(other.value).is_lt() { *other } else { *own };
                    (*own, *other) = (greater, greater);
                }
            }
        }
        own.join(summary);
        at += 1;
    }
    if ours.len() > known {
        ours.sort_by_key(|(start, _)| *start);
    }
}
