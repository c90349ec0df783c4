//! Which columns hold the time, the device and the metrics.

use anyhow::{anyhow, bail};
use itertools::Itertools;
use jiff::civil::Time;
use saltline_engine::Shape;

use super::header::{Head, is_number};
use super::time_columns;
use crate::csv_text;
use crate::import::point::shown;
use crate::import::{Options, dates, names, times};

/// How many rows decide what a column holds.
const JUDGED_ROWS: usize = 50;
const NAMES_LISTED_MAX: usize = 30;

pub struct Columns {
    /// Joined with a space.
    pub time: Vec<usize>,
    pub device: Option<usize>,
    pub metrics: Vec<(usize, String)>,
    /// The metrics' columns that `--numbers` names.
    pub numbers: Vec<usize>,
    /// How many fields a row has at least, and how many may hold something.
    pub width: std::ops::RangeInclusive<usize>,
}

pub struct Column<'a> {
    pub index: usize,
    /// As the header has it. One with an apostrophe is always a metric.
    pub title: &'a str,
    pub kind: Kind,
    /// Whether it holds dates that all have the time 00:00.
    pub is_midnight: bool,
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

impl Columns {
    pub fn find(head: &Head, options: &Options, notes: &mut Vec<String>) -> anyhow::Result<Self> {
        let mut titles: Vec<_> = head.header.fields().collect();
        if let Some(title) = titles[0].strip_prefix('#').filter(|title| names::is_time(title)) {
            titles[0] = title.trim_start();
        }
        // R writes no name above its row numbers, and pandas an empty one.
        let is_one_wider = head.rows.iter().all(|row| row.width() == titles.len() + 1)
            && head.rows.iter().any(|row| !row.field(titles.len()).is_empty());
        let mut columns = describe(head, &titles);
        let is_numbered = has_row_numbers(head) && columns[0].kind != Kind::Epoch;
        if is_numbered && is_one_wider {
            titles.insert(0, "");
            columns = describe(head, &titles);
        }
        if is_numbered && titles[0].is_empty() {
            columns.remove(0);
            notes.push("the unnamed first column holds row numbers, and is left out".into());
        }

        let device = match (&options.device, &options.device_column) {
            (Some(_), _) => None,
            (None, Some(name)) => Some(named(&columns, name)?),
            (None, None) => Some(device_column(&columns)?),
        };
        columns.retain(|column| Some(column.index) != device);
        let time: Vec<_> = match &options.time_columns[..] {
            [] => time_columns::find(&columns)?,
            given => given.iter().map(|name| named(&columns, name)).try_collect()?,
        };
        columns.retain(|column| !time.contains(&column.index));
        let title = |&index: &usize| shown(titles[index]);
        notes.push(format!("the time is read from {}", time.iter().map(title).join(", ")));

        let metrics: Vec<_> = columns.iter().map(|column| (column.index, column.name())).collect();
        Shape::new(metrics.iter().map(|(_, name)| name))
            .map_err(|error| anyhow!("line {}: {error}; rename that column", head.header.line))?;
        let numbers = options.numbers.iter().map(|name| named(&columns, name)).try_collect()?;
        let last_named = titles.iter().rposition(|title| !title.is_empty()).unwrap_or(0);
        Ok(Self { time, device, metrics, numbers, width: last_named + 1..=titles.len() })
    }
}

impl Column<'_> {
    fn name(&self) -> String {
        match self.title {
            "" => format!("column {}", self.index + 1),
            // A spreadsheet's header cell may wrap its text.
            title => csv_text::unmarked(title).unwrap_or(title).lines().join(" "),
        }
    }

    pub fn is_named(&self, test: impl Fn(&str) -> bool) -> bool {
        !self.title.starts_with('\'') && test(self.title)
    }
}

fn describe<'a>(head: &Head, titles: &[&'a str]) -> Vec<Column<'a>> {
    let kind = |field: &str| match dates::parse(field) {
        _ if times::is_likely_epoch(field) => Kind::Epoch,
        _ if is_number(field) || csv_text::is_no_reading(field) => Kind::Other,
        Some(spelled) if spelled.clock.is_some() => Kind::DateTime,
        Some(_) => Kind::Date,
        None if dates::is_clock(field) => Kind::Clock,
        None if dates::is_half_day(field) => Kind::HalfDay,
        None => Kind::Text,
    };
    let column = |(index, &title)| {
        let fields = head.rows.iter().take(JUDGED_ROWS).map(|row| row.field(index));
        let kinds = fields.clone().filter(|field| !field.is_empty()).map(kind).counts();
        let commonest = kinds.into_iter().max_by_key(|&(kind, count)| (count, kind));
        let kind = commonest.map_or(Kind::Other, |(kind, _)| kind);
        let mut clocks = fields.filter_map(|field| dates::parse(field)?.clock);
        let is_midnight = kind == Kind::DateTime && clocks.all(|clock| clock == Time::midnight());
        Column { index, title, kind, is_midnight }
    };
    titles.iter().enumerate().map(column).collect()
}

fn has_row_numbers(head: &Head) -> bool {
    let numbers = head.rows.iter().filter(|row| !row.is_comment());
    let numbers: Option<Vec<u64>> = numbers.map(|row| row.field(0).parse().ok()).collect();
    numbers.is_some_and(|numbers| !numbers.is_empty() && numbers.iter().all_unique())
}

pub fn listed<'a>(columns: impl IntoIterator<Item = &'a Column<'a>>) -> String {
    columns.into_iter().take(NAMES_LISTED_MAX).map(|column| shown(&column.name())).join(", ")
}

/// The column that the user means: by its exact name, or else in any letter case.
fn named(columns: &[Column<'_>], name: &str) -> anyhow::Result<usize> {
    let exact = columns.iter().find(|column| column.title == name);
    let is_alike =
        |column: &&Column<'_>| column.name().to_lowercase() == name.trim().to_lowercase();
    let column = exact.or_else(|| columns.iter().filter(is_alike).exactly_one().ok());
    let missing = || anyhow!("there is no column {}; there are {}", shown(name), listed(columns));
    column.map(|column| column.index).ok_or_else(missing)
}

fn device_column(columns: &[Column<'_>]) -> anyhow::Result<usize> {
    let exact = columns.iter().find(|column| column.title == "device");
    let mut alike = columns.iter().filter(|column| column.is_named(names::is_device));
    if let Some(column) = exact.or_else(|| alike.by_ref().exactly_one().ok()) {
        return Ok(column.index);
    }
    let is_likely =
        |column: &&Column<'_>| column.kind == Kind::Text || names::is_label(column.title);
    let likely = listed(columns.iter().filter(is_likely));
    let hint = if likely.is_empty() { likely } else { format!(" (perhaps {likely})") };
    bail!("say whose rows these are, with --device ID or with --device-column NAME{hint}")
}
