//! What tables and JSON rows share: which columns finish the time, and which name the metric.

use std::borrow::Cow;

use anyhow::bail;
use itertools::Itertools;
use jiff::civil::Time;
use jiff::tz::Offset;
use saltline_sdk::check_metric_name;

use super::column::{Column, SampledRows, listed, named};
use super::labels::{self, Label, Long};
use super::reader::{Fault, shown};
use super::times::Times;
use super::{names, zones};
use crate::base::csv_text;
use crate::base::time::instant;
use crate::decode::dates;
use crate::decode::time::{ParsedTime, TimeFault};

pub struct Layout {
    pub times: Times,
    fraction: Option<Fraction>,
    zone: Option<usize>,
    pub long: Option<Long>,
    /// Empty after the first pass.
    labels: Vec<Label>,
}

impl Layout {
    /// `columns` hold neither the time nor the device. Those that hold no values either are removed.
    pub fn find(
        columns: &mut Vec<Column<'_>>,
        rows: &SampledRows<'_>,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Self> {
        let mut times = rows.options.times();
        if rows.titles.iter().any(|title| names::is_epoch(title)) {
            times.trust_epochs();
        }
        let short = |text| dates::parse_short_year(text).map(ParsedTime::Calendar);
        let parsed = rows.times.iter().filter_map(|it| times.parse(it).ok().or_else(|| short(it)));
        let parsed = parsed.collect_vec();
        let fraction = fraction(columns, &parsed, rows)?;
        let is_local = |time: &_| matches!(time, ParsedTime::Calendar(it) if it.is_local());
        let in_title = rows.titles.iter().find_map(|&it| Some((zones::in_title(it)?, it)));
        let mut zone = None;
        if let Some((named, text)) = in_title.or(rows.zone.clone()) {
            times.set_own_zone(Some(named), text);
        } else if parsed.iter().any(is_local)
            && let Some(column) = zone_column(columns, rows)?
        {
            times.set_own_zone(None, &column.name());
            zone = Some(column.index);
        }
        let counter = fraction.as_ref().map(|it| it.index);
        if let Some(column) = columns.iter().find(|it| Some(it.index) == counter) {
            notes.push(format!("the fraction of each second is read from {}", listed([column])));
        }
        columns.retain(|column| ![zone, counter].contains(&Some(column.index)));

        let (long, labels) = labels::find(columns, rows, notes)?;
        if let Some(long) = &long {
            columns.retain(|column| !long.metric.contains(&column.index));
        }
        Ok(Self { times, fraction, zone, long, labels })
    }

    /// The column that holds the value of each row's own metric.
    pub fn value(&self) -> Option<usize> {
        self.long.as_ref()?.value
    }

    /// The columns that it reads, beside any value's.
    pub fn used(&self) -> impl Iterator<Item = usize> {
        let metric = self.long.iter().flat_map(|long| long.metric.iter().copied());
        metric.chain(self.zone).chain(self.fraction.as_ref().map(|it| it.index))
    }

    /// The time of a row whose `text` says `stated`. `cell` gives its other columns.
    #[inline]
    pub fn time<'a>(
        &mut self,
        (text, stated): (&str, Result<ParsedTime, TimeFault>),
        device: &str,
        line: u64,
        cell: impl Fn(usize) -> &'a str,
    ) -> Result<i64, Fault> {
        if let Some(index) = self.zone {
            self.times.set_row_zone(cell(index))?;
        }
        // Each metric's rows have an order of their own.
        let metric = self.long.iter().flat_map(|long| &long.metric).map(|&index| cell(index));
        let series = metric.fold(Cow::Borrowed(device), |series, part| series + "\0" + part);
        let time = self.times.place(text, stated, &series, line)?;
        self.fraction.as_ref().map_or(Ok(time), |it| it.add_to(time, cell(it.index)))
    }

    /// Leaves in `metric` what the row names, if rows name their metric.
    #[inline]
    pub fn metric<'a>(
        &mut self,
        metric: &mut String,
        device: &str,
        line: u64,
        cell: impl Fn(usize) -> &'a str,
    ) -> Result<(), Fault> {
        metric.clear();
        if let Some(long) = &self.long {
            for part in long.metric.iter().map(|&index| cell(index)).filter(|it| !it.is_empty()) {
                metric.extend([if metric.is_empty() { "" } else { "." }, csv_text::plain(part)]);
            }
            check_metric_name(metric)
                .map_err(|why| Fault::Row(format!("the metric name {} {why}", shown(metric))))?;
        }
        self.labels
            .iter_mut()
            .try_for_each(|label| label.check(device, metric, cell(label.index), line))
    }

    /// Ends the first pass.
    pub fn settle(&mut self, notes: &mut Vec<String>) -> anyhow::Result<()> {
        self.labels.clear();
        self.times.settle(notes)
    }
}

/// A column that counts thousandths, millionths or billionths of a second.
struct Fraction {
    index: usize,
    nanos: u32,
}

/// The cells as whole numbers, if all are below `limit`.
fn counts(column: &Column<'_>, limit: u32) -> Option<Vec<u32>> {
    let count = |cell: &&str| if cell.is_empty() { Some(0) } else { cell.parse().ok() };
    column.cells.iter().map(|cell| count(cell).filter(|&count| count < limit)).collect()
}

/// `times` are those of the sampled rows that can be read.
fn fraction(
    columns: &[Column<'_>],
    times: &[ParsedTime],
    rows: &SampledRows<'_>,
) -> anyhow::Result<Option<Fraction>> {
    if let (_, Some(name)) = rows.options.time_columns() {
        let index = named(columns, name)?.index;
        return Ok(names::fraction_nanos(name).map(|nanos| Fraction { index, nanos }));
    }
    let may_ask = rows.options.time_columns.is_empty() && !rows.has_own_time();
    let ask = |column: &Column<'_>, part| {
        bail!(
            "{name} may be the {part} of the time, or a metric; name each column of the time with \
             a --time-column, or give --numbers {name}",
            name = listed([column])
        )
    };
    let is_used = |counts: &Vec<u32>| counts.iter().any(|&count| count > 0);
    let clock = |time: &ParsedTime| match time {
        ParsedTime::Epoch(time) => Offset::UTC.to_datetime(instant(*time)).time(),
        ParsedTime::Calendar(spelled) => spelled.clock.unwrap_or_default(),
    };
    let all = |test: &dyn Fn(Time) -> bool| !times.is_empty() && times.iter().map(clock).all(test);
    for column in columns.iter().filter(|column| rows.is_open(column)) {
        if let Some((part, length, limit)) = names::clock_part(column.title).filter(|_| may_ask)
            && all(&|clock| {
                clock.duration_since(Time::midnight()).as_millis() % (1000 * length) == 0
            })
            && column.cells.iter().any(|cell| cell.parse().is_ok_and(|it: f64| it > 0.0))
            && column.cells.iter().all(|cell| !cell.parse().is_ok_and(|it: f64| it > limit))
        {
            return ask(column, part);
        }
        let Some(nanos) = names::fraction_nanos(column.title) else { continue };
        let Some(counts) = counts(column, 1_000_000_000 / nanos).filter(is_used) else { continue };
        if !all(&|clock| clock.subsec_nanosecond() == 0) {
            continue;
        }
        // Where rows share a second, its fractions run one way.
        let devices = rows.devices.iter().chain(std::iter::repeat(&""));
        let seconds = devices.zip(rows.times).zip(counts).into_group_map();
        let steps = seconds.values().flat_map(|counts| counts.iter().tuple_windows());
        let ways = steps.filter(|(one, next)| one != next).map(|(one, next)| one < next);
        if ways.unique().count() == 1 {
            return Ok(Some(Fraction { index: column.index, nanos }));
        }
        if may_ask {
            return ask(column, "fraction of a second");
        }
    }
    Ok(None)
}

/// The column that names the zone of times that have none.
fn zone_column<'a>(
    columns: &'a [Column<'a>],
    rows: &SampledRows<'_>,
) -> anyhow::Result<Option<&'a Column<'a>>> {
    let mut unread = None;
    for column in columns.iter().filter(|it| rows.is_open(it) && names::may_be_zone(it.title)) {
        let cells = || column.cells.iter().filter(|cell| !cell.is_empty()).dedup();
        // A `zone` may be a room, and an `offset` of -5 a calibration.
        let is_zone = |cell: &&str| match names::is_zone(column.title) {
            true => zones::parse_cell(cell).is_some(),
            false => !super::numbers::is_number(cell) && zones::parse(cell).is_some(),
        };
        if cells().any(is_zone) {
            return Ok(Some(column));
        }
        unread = unread
            .or(cells().next().filter(|_| names::is_zone(column.title)).map(|it| (column, it)));
    }
    let Some((column, cell)) = unread else { return Ok(None) };
    bail!(
        "{name} seems to hold the zone of the times, but {} is none such as Europe/Berlin or +01:00; \
         name the zone with --timezone, and keep the column as a metric with --text {name}",
        shown(cell),
        name = listed([column])
    )
}

impl Fraction {
    fn add_to(&self, time: i64, cell: &str) -> Result<i64, Fault> {
        let count = cell.parse::<u32>().ok().filter(|&count| count < 1_000_000_000 / self.nanos);
        let time = count.and_then(|count| time.checked_add((count * self.nanos).into()));
        time.filter(|&time| time < i64::MAX)
            .ok_or_else(|| Fault::Row(format!("{} is no fraction of a second", shown(cell))))
    }
}
