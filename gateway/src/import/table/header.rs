//! Finding the separator and the header among titles, comments and rows of units.

use std::cmp::Reverse;

use anyhow::{Context, ensure};
use itertools::Itertools;

use super::numbers;
use super::records::{Record, Records};
use crate::import::source::Source;
use crate::import::{dates, names, times};

/// Commas last, since numbers and names in the other formats have them too.
const SEPARATORS: [u8; 4] = *b"\t;|,";
const SAMPLE_ROWS: usize = 1000;
const TITLE_ROWS_MAX: usize = 200;
const UNIT_ROWS_MAX: usize = 3;

/// The start of a table.
pub struct Head {
    pub separator: u8,
    pub header: Record,
    /// The lines below the header that hold units or the like.
    pub unit_lines: Vec<u64>,
    pub title_rows: usize,
    /// The first rows of data.
    pub rows: Vec<Record>,
}

impl Head {
    /// `time_columns` are the names that the user gave.
    pub fn find(source: &Source, time_columns: &[String]) -> anyhow::Result<Self> {
        let samples = SEPARATORS.map(|separator| (separator, sample(source, separator)));
        let best = samples.into_iter().min_by_key(|(_, (rows, _))| Reverse(fitness(rows)));
        let (separator, (mut rows, fault)) = best.context("there is no separator to try")?;
        let header = header_index(&rows, time_columns);
        if header.is_none() {
            fault?;
        }
        ensure!(
            rows.iter().any(|row| row.width() > 1) || rows.iter().any(|row| row.field(0) == "ts"),
            "this is neither JSON, line protocol, nor a table with commas, semicolons, tabs or bars between its columns"
        );
        let index =
            header.context("the table has no header; add a first line that names its columns")?;
        let mut below = rows.split_off(index + 1);
        let header = rows.remove(index);
        let is_units =
            |row: &&Record| row.fields().all(|field| !is_number(field) && !has_date(field));
        let units = below.iter().take_while(is_units).count();
        let units = if units <= UNIT_ROWS_MAX && units < below.len() { units } else { 0 };
        let unit_lines = below.drain(..units).map(|row| row.line).collect();
        Ok(Self { separator, header, unit_lines, title_rows: index, rows: below })
    }
}

/// The first records, and what cut them short.
fn sample(source: &Source, separator: u8) -> (Vec<Record>, anyhow::Result<()>) {
    let (mut records, mut rows) = (Records::new(source.sample(), separator), Vec::new());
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
    let split = || rows.iter().filter(|row| row.width() > 1 && !row.is_comment());
    let agreeing = split().map(Record::width).counts().into_values().max().unwrap_or(0);
    let dated = split().filter(|row| row.fields().any(is_time)).count();
    (2 * dated > agreeing, agreeing)
}

/// A header has no dates, names the time if any row does, and has the most words.
fn header_index(rows: &[Record], time_columns: &[String]) -> Option<usize> {
    let is_data = |row: &Record| row.fields().any(is_time) && row.fields().any(is_number);
    let first_data = rows.iter().position(is_data).unwrap_or(rows.len());
    let names_time = |field: &str| match time_columns {
        [] => names::is_time(field) || names::time_part(field) == Some(0),
        given => given.iter().any(|name| names::plain(name) == names::plain(field)),
    };
    let width = rows.iter().filter(|row| !row.is_comment()).map(Record::width).counts();
    let width = width
        .into_iter()
        .max_by_key(|&(width, count)| (count, width))
        .map_or(0, |(width, _)| width);
    let rank = |index: usize| {
        let row = &rows[index];
        let is_named = row.fields().any(names_time);
        let words = row.fields().filter(|field| !field.is_empty() && !is_number(field)).count();
        let is_possible =
            words > 0 && !row.fields().any(is_time) && (is_named || index < first_data);
        let is_wide = row.width() > 1 && row.width() + 1 >= width;
        is_possible.then_some((is_wide, is_named, !row.is_comment(), words, Reverse(index)))
    };
    let (.., Reverse(index)) = (0..rows.len().min(TITLE_ROWS_MAX)).filter_map(rank).max()?;
    Some(index)
}

pub fn is_number(field: &str) -> bool {
    numbers::meanings(field, &mut String::new()).iter().any(Option::is_some)
}

fn is_time(field: &str) -> bool {
    if is_number(field) { times::is_likely_epoch(field) } else { dates::parse(field).is_some() }
}

/// Also in spellings that only `--time-format` can read. Units such as `m3/h` have fewer digits.
pub fn has_date(field: &str) -> bool {
    field.bytes().filter(u8::is_ascii_digit).count() >= 4
}
