//! The start of a table: its separator, its header, and the titles and rows of units around that.

use std::cmp::Reverse;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;

use super::records::{Record, Records, Separator};
use super::spaces::Spacing;
use crate::decode::dates;
use crate::decode::file::column::commonest;
use crate::decode::file::numbers::is_number;
use crate::decode::file::reader::{Sample, Text};
use crate::decode::file::{Options, names, times, zones};

/// Commas last, since numbers and names in the other formats have them too.
const SEPARATORS: [u8; 4] = *b"\t;|,";
const SAMPLE_ROWS: usize = 1000;
const UNIT_ROWS_MAX: usize = 3;

/// The start of a table.
pub struct Head {
    pub separator: Separator,
    /// The rows above the header.
    pub titles: Vec<Record>,
    pub header: Record,
    /// The rows below the header that hold units or the like.
    pub units: Vec<Record>,
    /// The first rows of data.
    pub rows: Vec<Record>,
}

impl Head {
    pub fn find(start: &Sample, options: &Options) -> anyhow::Result<Self> {
        let sample = |separator| sample(start, options, separator);
        let samples = SEPARATORS.map(|byte| (byte, sample(Separator::Byte(byte))));
        let best = samples.into_iter().min_by_key(|(_, (rows, _))| Reverse(fitness(rows)));
        let (byte, (rows, fault)) = best.context("there is no separator to try")?;
        let index = header_index(&rows, options, false);
        let is_split = |index: usize| {
            rows[index].width() > 1
                && (index + 1 == rows.len() || rows[index + 1..].iter().any(|it| it.width() > 1))
        };
        let index_is_split = index.is_some_and(is_split);
        // A title with a comma, above numbers with decimal commas, passes for a header too.
        let names_no_time = index.is_none_or(|index| !names_time(&rows[index], options));
        let is_unsplit = |line| rows.iter().any(|row| row.line == line && row.width() == 1);
        if !index_is_split || names_no_time {
            let (words, _) = sample(Separator::Spaces(Spacing::default()));
            if let Some(index) =
                header_index(&words, options, true).filter(|&at| is_table(&words, at, options))
                && (!index_is_split
                    || (names_time(&words[index], options) && is_unsplit(words[index].line)))
            {
                return Self::new(Separator::Spaces(Spacing::default()), words, index, options)?
                    .with_spacing(start);
            }
        }
        if index.is_none() {
            fault?;
        }
        if let (Some(line), None) = (options.header_line, index) {
            bail!(
                "line {line} is empty, or beyond the end or the first MiB of the file, so it cannot be the header"
            );
        }
        ensure!(
            rows.iter().any(|row| row.width() > 1) || rows.iter().any(|row| row.field(0) == "ts"),
            "this is neither JSON, line protocol, nor a table with a header and with commas, \
             semicolons, tabs, bars or spaces between its columns"
        );
        let index = index.context(
            "the table has no header; add a first line that names its columns, or give --header-line",
        )?;
        Self::new(Separator::Byte(byte), rows, index, options)
    }

    fn new(
        separator: Separator,
        mut titles: Vec<Record>,
        index: usize,
        options: &Options,
    ) -> anyhow::Result<Self> {
        let mut rows = titles.split_off(index + 1);
        let header = titles.remove(index);
        let is_named =
            |row: &Record| row.width() > 1 && !row.is_comment() && names_time(row, options);
        let earlier = titles.iter().position(is_named);
        if let Some(at) =
            earlier.filter(|&at| titles[at..].iter().take(UNIT_ROWS_MAX + 2).any(has_reading))
        {
            bail!(
                "lines {} and {} both start a table; import each from a file of its own, or name \
                 the last with --header-line",
                titles[at].line,
                header.line
            );
        }
        let is_units = |row: &&Record| {
            row.fields().all(|it| {
                (!is_number(it) && !has_date(it))
                    || it.starts_with(['U', 'G']) && zones::parse(it).is_some()
            })
        };
        let units = rows.iter().take_while(is_units).count();
        let units = if units <= UNIT_ROWS_MAX && units < rows.len() { units } else { 0 };
        Ok(Self { separator, titles, header, units: rows.drain(..units).collect(), rows })
    }

    /// Splits the rows again, now that it is known which is the header.
    fn with_spacing(mut self, start: &Sample) -> anyhow::Result<Self> {
        let (mut text, mut lines) = (start.text(), Vec::new());
        let last = self.rows.last().unwrap_or(&self.header).line;
        while text.line <= last && text.read_line(&mut lines)?.is_some() {}
        let lines = String::from_utf8_lossy(&lines);
        let lines = lines.split('\n').collect_vec();
        let line = |row: &Record| lines.get(row.line as usize - 1).copied().unwrap_or_default();
        let is_data = |row: &&Record| {
            !row.is_comment() && row.fields().any(|it| is_number(it) || has_date(it))
        };
        let rows = self.rows.iter().filter(is_data).map(line).collect_vec();
        let (spacing, titles) = Spacing::find(line(&self.header), &rows);
        self.header.set(titles);
        for row in &mut self.rows {
            row.split(line(row), &spacing);
        }
        Ok(Self { separator: Separator::Spaces(spacing), ..self })
    }

    /// The records below the header and the units.
    pub fn records<'a>(&self, mut text: Text<'a>) -> anyhow::Result<Records<'a>> {
        // By lines, since a title may have a quote that is never closed.
        text.skip_to(self.header.line)?;
        let mut records = Records::new(text, self.separator.clone());
        for _ in 0..=self.units.len() {
            records.read(&mut Record::default())?;
        }
        Ok(records)
    }
}

/// The first records, and what cut them short.
fn sample(
    start: &Sample,
    options: &Options,
    separator: Separator,
) -> (Vec<Record>, anyhow::Result<()>) {
    let (mut text, mut rows) = (start.text(), Vec::new());
    if let Err(error) = text.skip_to(options.header_line.unwrap_or(1)) {
        return (rows, Err(error));
    }
    let mut records = Records::new(text, separator);
    while rows.len() < SAMPLE_ROWS {
        let mut record = Record::default();
        match records.read(&mut record) {
            Ok(true) => rows.push(record),
            end => return (rows, end.map(drop)),
        }
    }
    (rows, Ok(()))
}

/// The right separator sets dates apart, and gives most rows one width.
fn fitness(rows: &[Record]) -> (bool, usize) {
    let split =
        || rows.iter().take(2 * TITLE_ROWS_MAX).filter(|row| row.width() > 1 && !row.is_comment());
    let agreeing = split().map(Record::width).counts().into_values().max().unwrap_or(0);
    let dated = split().filter(|row| row.fields().any(is_time)).count();
    (2 * dated > agreeing, agreeing)
}

/// Any text has spaces, so they part columns only where a time is named or seen.
fn is_table(rows: &[Record], header: usize, options: &Options) -> bool {
    let below = &rows[header + 1..];
    let has_digits =
        |row: &Record| row.width() > 1 && row.fields().any(|it| is_number(it) || has_date(it));
    rows[header].width() > 1
        && below.iter().any(has_digits)
        && (names_time(&rows[header], options)
            || options.header_line.is_some()
            || below.iter().any(has_reading))
}

const TITLE_ROWS_MAX: usize = 200;

fn names_time(row: &Record, options: &Options) -> bool {
    row.fields().any(|field| match &options.time_columns[..] {
        [] => names::is_time(field) || names::is_year(field),
        given => given.iter().any(|name| names::plain(name) == names::plain(field)),
    })
}

/// What a field is made of. A header differs from the rows in this.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum FieldKind {
    Other,
    Number,
    /// A time in any spelling, or an address.
    Digits,
}

impl FieldKind {
    fn of(field: &str) -> Self {
        let digits = field.bytes().filter(u8::is_ascii_digit).count();
        let is_date =
            || field.starts_with(char::is_numeric) && dates::looks_like_date_and_clock(field);
        match is_number(field) {
            true => Self::Number,
            false if 2 * digits >= field.len().max(7) || is_date() => Self::Digits,
            false => Self::Other,
        }
    }
}

/// A header has no dates, names the time if any row does, and has the most words.
fn header_index(rows: &[Record], options: &Options, has_spaces: bool) -> Option<usize> {
    if let Some(line) = options.header_line {
        return rows.first().filter(|row| row.line == line).map(|_| 0);
    }
    let content = || rows.iter().filter(|row| !row.is_comment());
    let width = commonest(content().map(Record::width)).unwrap_or_default().0;
    // The rows of data are known by the column that has a time in most, or else by the first with a number.
    let last = content().filter(|row| row.width() == width).rev().take(9).collect_vec();
    let kinds = (0..width).filter_map(|at| {
        Some((at, commonest(last.iter().map(|it| FieldKind::of(it.field(at))))?.0))
    });
    let key = kinds
        .filter(|&(_, kind)| kind != FieldKind::Other)
        .min_by_key(|&(at, kind)| (Reverse(kind), at));
    let is_like_data =
        |row: &Record| key.is_some_and(|(at, kind)| FieldKind::of(row.field(at)) == kind);
    let is_data = |row: &Record| {
        !row.is_comment()
            && (has_reading(row)
                || (row.width() == width
                    && is_like_data(row)
                    && row.field(0).starts_with(char::is_numeric)))
    };
    let first_data = rows.iter().position(is_data).unwrap_or(rows.len());

    let rank = |index: usize| {
        let row = &rows[index];
        let is_named = names_time(row, options);
        let words = row
            .fields()
            .filter(|it| !it.is_empty() && FieldKind::of(it) == FieldKind::Other)
            .count();
        let is_possible = words > 0
            && !row.fields().any(is_time)
            && (is_named || (index < first_data && !is_like_data(row)));
        let is_wide = row.width() > 1 && row.width() + 1 >= width;
        let heads_time = key.is_some_and(|(at, _)| names::may_head_time(row.field(at)));
        // Among words, a title has the most, and the header is the nearest to the rows.
        is_possible.then_some(match has_spaces {
            true => (index < first_data, row.width() > 1, is_named, false, 0, false, index as i64),
            false => {
                (true, is_wide, is_named, !row.is_comment(), words, heads_time, -(index as i64))
            }
        })
    };
    let (mut index, best) = (0..rows.len().min(TITLE_ROWS_MAX))
        .filter_map(|it| Some((it, rank(it)?)))
        .max_by_key(|it| it.1)?;
    // Or that was a row of units.
    let is_alike = |above: usize| {
        rows[above].width() == rows[above + 1].width()
            && rank(above).is_some_and(|it| it.2 == best.2)
    };
    while has_spaces && index > 0 && is_alike(index - 1) {
        index -= 1;
    }
    Some(index)
}

fn has_reading(row: &Record) -> bool {
    row.fields().any(is_time) && row.fields().any(is_number)
}

fn is_time(field: &str) -> bool {
    match is_number(field) {
        true => times::is_likely_epoch(field),
        false => {
            dates::parse(field).is_some()
                || dates::parse_short_year(field).is_some_and(|it| it.clock.is_some())
        }
    }
}

/// Also in spellings that only `--time-format` can read. Units such as `m3/h` have fewer digits.
pub fn has_date(field: &str) -> bool {
    field.bytes().filter(u8::is_ascii_digit).count() >= 4
}
