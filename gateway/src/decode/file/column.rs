//! A table's column or a JSON key, as the file's first rows show it.

use anyhow::anyhow;
use itertools::Itertools;
use jiff::civil::Time;

use super::numbers::is_number;
use super::reader::shown;
use super::zones::Named;
use super::{Options, times};
use crate::base::csv_text;
use crate::decode::dates;

/// How many rows decide what a column holds.
const JUDGED_ROWS: usize = 50;
const NAMES_LISTED_MAX: usize = 30;

pub struct Column<'a> {
    pub index: usize,
    /// As the header has it. One with an apostrophe is always a metric.
    pub title: &'a str,
    pub kind: Kind,
    /// One for each sampled row.
    pub cells: Vec<&'a str>,
}

/// What is known of a file's first rows before their other columns are looked at.
pub struct SampledRows<'a> {
    pub options: &'a Options,
    /// Of the columns that hold the time.
    pub titles: &'a [&'a str],
    /// A zone that the file names elsewhere, with the text that does.
    pub zone: Option<(Named, &'a str)>,
    /// One for each row.
    pub times: &'a [&'a str],
    /// The same, or none if no column names them.
    pub devices: &'a [&'a str],
}

impl SampledRows<'_> {
    /// Whether the time is `ts`, as in what the gateway writes. There, any text may stand beside a `value`.
    pub fn has_own_time(&self) -> bool {
        self.titles == ["ts"]
    }

    /// Whether neither the file nor the user has said that a column is a metric.
    pub fn is_open(&self, column: &Column<'_>) -> bool {
        !column.is_marked() && !self.options.declares(column.title)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Other,
    Text,
    /// AM or PM.
    HalfDay,
    Clock,
    Date,
    Epoch,
    DateTime,
}

impl Kind {
    fn of(cell: &str) -> Self {
        if is_number(cell) || csv_text::is_no_reading(cell) {
            return if times::is_likely_epoch(cell) { Self::Epoch } else { Self::Other };
        }
        // With dots or dashes and no clock, it may as well be a version.
        let short =
            || dates::parse_short_year(cell).filter(|it| it.clock.is_some() || cell.contains('/'));
        match dates::parse(cell).or_else(short) {
            Some(spelled) if spelled.clock.is_some() => Self::DateTime,
            Some(_) => Self::Date,
            None if dates::is_clock(cell) => Self::Clock,
            None if dates::is_half_day(cell) => Self::HalfDay,
            None => Self::Text,
        }
    }
}

impl<'a> Column<'a> {
    pub fn new(index: usize, title: &'a str, cells: Vec<&'a str>) -> Self {
        let judged = cells.iter().take(JUDGED_ROWS).filter(|cell| !cell.is_empty());
        let kind =
            commonest(judged.map(|cell| Kind::of(cell))).map_or(Kind::Other, |(kind, _)| kind);
        Self { index, title, kind, cells }
    }

    pub fn name(&self) -> String {
        match self.title {
            "" => format!("column {}", self.index + 1),
            // A spreadsheet's header cell may wrap its text.
            title => csv_text::unmarked(title).unwrap_or(title).lines().join(" "),
        }
    }

    pub fn is_marked(&self) -> bool {
        self.title.starts_with('\'')
    }

    pub fn is_named(&self, test: impl Fn(&str) -> bool) -> bool {
        !self.is_marked() && test(self.title)
    }

    /// Whether it holds dates that all have the time 00:00.
    pub fn is_midnight(&self) -> bool {
        let judged = self.cells.iter().take(JUDGED_ROWS);
        let mut clocks = judged.filter_map(|cell| dates::parse(cell)?.clock);
        self.kind == Kind::DateTime && clocks.all(|clock| clock == Time::midnight())
    }
}

pub fn listed<'a>(columns: impl IntoIterator<Item = &'a Column<'a>>) -> String {
    columns.into_iter().take(NAMES_LISTED_MAX).map(|column| shown(&column.name())).join(", ")
}

/// The column that the user means: by its exact name, or else in any letter case.
pub fn named<'a>(columns: &'a [Column<'a>], name: &str) -> anyhow::Result<&'a Column<'a>> {
    let exact = columns.iter().find(|column| column.title == name);
    let is_alike =
        |column: &&Column<'_>| column.name().to_lowercase() == name.trim().to_lowercase();
    let column = exact.or_else(|| columns.iter().filter(is_alike).exactly_one().ok());
    column
        .ok_or_else(|| anyhow!("there is no column {}; there are {}", shown(name), listed(columns)))
}

/// The item that comes most often, or the greatest of several, and how often.
pub fn commonest<T: Copy + Ord + std::hash::Hash>(
    all: impl Iterator<Item = T>,
) -> Option<(T, usize)> {
    all.counts().into_iter().max_by_key(|&(item, count)| (count, item))
}
