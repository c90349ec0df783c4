//! Which columns hold the time, the device and the metrics.

use anyhow::{anyhow, bail, ensure};
use itertools::Itertools;
use saltline_engine::Shape;

use super::header::{Head, has_date};
use super::records::Record;
use crate::decode::file::column::{Column, Kind, SampledRows, listed, named};
use crate::decode::file::layout::Layout;
use crate::decode::file::reader::shown;
use crate::decode::file::zones::{self, Named};
use crate::decode::file::{Options, names, twins};
use crate::decode::value::glob_matches;

/// What a Flux query adds to a table.
const FLUX_COLUMNS: [&str; 4] = ["result", "table", "_start", "_stop"];

const SAMPLE_CELLS_MAX: usize = 1 << 20;

pub struct Columns {
    /// Joined with a space.
    pub time: Vec<usize>,
    pub device: Option<usize>,
    /// With their names.
    pub values: Vec<(usize, String)>,
    /// How many fields a row has at least, and how many may hold something.
    pub width: std::ops::RangeInclusive<usize>,
}

impl Columns {
    pub fn find(
        head: &Head,
        options: &Options,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<(Self, Layout)> {
        let mut titles: Vec<_> = head.header.fields().collect();
        let is_known = |title: &&str| {
            names::is_time(title) || names::is_device(title) || names::is_year(title)
        };
        if let Some(title) = titles[0].strip_prefix('#').filter(is_known) {
            titles[0] = title.trim_start();
        }
        let rows = head
            .rows
            .iter()
            .filter(|row| !row.field(0).starts_with("# ") && row.width() > 1)
            .take(SAMPLE_CELLS_MAX.div_ceil(titles.len()))
            .collect_vec();
        // R writes no name above its row numbers, and pandas an empty one.
        let is_one_wider = rows.iter().all(|row| row.width() == titles.len() + 1)
            && rows.iter().any(|row| !row.field(titles.len()).is_empty());
        let first = Column::new(0, "", rows.iter().map(|row| row.field(0)).collect());
        let is_numbered = has_row_numbers(head) && first.kind != Kind::Epoch;
        if is_numbered && is_one_wider {
            titles.insert(0, "");
        }
        let column = |(index, title)| {
            Column::new(index, title, rows.iter().map(|row| row.field(index)).collect())
        };
        let mut columns = titles.iter().copied().enumerate().map(column).collect_vec();
        if is_numbered && matches!(titles[0], "" | "#") {
            columns.remove(0);
            notes.push("the first column holds row numbers, and is left out".into());
        }
        if titles.contains(&"_time") && titles.contains(&"table") {
            columns.retain(|column| !FLUX_COLUMNS.contains(&column.title));
        }

        let device = device_column(&columns, options)?.map(|column| column.index);
        columns.retain(|column| Some(column.index) != device);
        let twins = twins::unnumbered(&titles);
        let is_tag = |column: &Column<'_>| {
            titles.starts_with(&["device", "ts"])
                && column.title.starts_with(names::TAG_PREFIX)
                && twins[column.index].is_none()
                && !options.claims(column.title)
        };
        let tags = listed(columns.iter().filter(|column| is_tag(column)));
        notes.extend((!tags.is_empty()).then(|| format!("the devices' tags are left out: {tags}")));
        columns.retain(|column| !is_tag(column));
        let time: Vec<_> = match options.time_columns().0 {
            [] => time_columns(&columns)?,
            given => {
                given.iter().map(|name| named(&columns, name).map(|it| it.index)).try_collect()?
            }
        };
        columns.retain(|column| !time.contains(&column.index));
        let time_titles = time.iter().map(|&index| titles[index]).collect_vec();
        notes.push(format!(
            "the time is read from {}",
            time_titles.iter().map(|it| shown(it)).join(", ")
        ));

        // A footer or a repeated header must not pass for what a column holds.
        let joined = |row: &Record| time.iter().map(|&index| row.field(index)).join(" ");
        let timed = rows.iter().map(|&row| (row, joined(row)));
        let (rows, times): (Vec<_>, Vec<_>) = timed.filter(|(_, time)| has_date(time)).unzip();
        let cells = |index| rows.iter().map(|row| row.field(index)).collect_vec();
        columns.iter_mut().for_each(|column| column.cells = cells(column.index));
        let devices = device.map(cells).unwrap_or_default();
        let times = times.iter().map(String::as_str).collect_vec();
        let zone = zone_around_header(head, &time);
        let rows =
            SampledRows { options, titles: &time_titles, zone, times: &times, devices: &devices };
        let all = listed(&columns);
        let layout = Layout::find(&mut columns, &rows, notes)?;

        let name =
            |column: &Column<'_>| twins[column.index].map_or_else(|| column.name(), Into::into);
        let values = columns.iter().map(|column| (column.index, name(column))).collect_vec();
        Shape::new(values.iter().map(|(_, name)| name))
            .map_err(|error| anyhow!("line {}: {error}; rename that column", head.header.line))?;
        for given in options.named_metrics().filter(|_| layout.long.is_none()) {
            let is_found = values.iter().any(|(_, name)| glob_matches(given, name));
            ensure!(is_found, "there is no column {} of values; there are {all}", shown(given));
        }
        let last_named = titles.iter().rposition(|title| !title.is_empty()).unwrap_or(0);
        Ok((Self { time, device, values, width: last_named + 1..=titles.len() }, layout))
    }
}

fn has_row_numbers(head: &Head) -> bool {
    let numbers = head.rows.iter().filter(|row| !row.is_comment());
    let numbers: Option<Vec<u64>> = numbers.map(|row| row.field(0).parse().ok()).collect();
    numbers.is_some_and(|numbers| !numbers.is_empty() && numbers.iter().all_unique())
}

/// With `--device` too, so that it becomes no metric.
fn device_column<'a>(
    columns: &'a [Column<'a>],
    options: &Options,
) -> anyhow::Result<Option<&'a Column<'a>>> {
    if let Some(name) = &options.device_column {
        return named(columns, name).map(Some);
    }
    let free =
        || columns.iter().filter(|it| !(options.device.is_some() && options.claims(it.title)));
    let exact = free().find(|column| column.title == "device");
    let found =
        exact.or_else(|| free().filter(|it| it.is_named(names::is_device)).exactly_one().ok());
    if found.is_some() || options.device.is_some() {
        return Ok(found);
    }
    let is_likely =
        |column: &&Column<'_>| column.kind == Kind::Text || names::is_label(column.title);
    let likely = listed(columns.iter().filter(is_likely));
    let hint = if likely.is_empty() { likely } else { format!(" (perhaps {likely})") };
    bail!("say whose rows these are, with --device ID or with --device-column NAME{hint}")
}

/// A zone in the place of the time's unit, or one that a title names.
fn zone_around_header<'a>(head: &'a Head, time: &[usize]) -> Option<(Named, &'a str)> {
    let units = head.units.iter().flat_map(|row| time.iter().map(|&index| row.field(index)));
    let as_unit = units.filter_map(|cell| Some((zones::in_title(cell)?, cell)));
    let in_titles = head.titles.iter().enumerate().flat_map(|(at, row)| {
        let below = move |index| head.titles.get(at + 1).map_or("", |next| next.field(index));
        (0..row.width()).filter_map(move |index| {
            let cell = row.field(index);
            Some((zones::in_remark(cell, [row.field(index + 1), below(index)])?, cell))
        })
    });
    as_unit.chain(in_titles).next()
}

/// The columns to join into the time, in their order, where the user has not said.
fn time_columns(columns: &[Column<'_>]) -> anyhow::Result<Vec<usize>> {
    let is_own = |column: &Column<'_>| {
        column.title == "ts" && !matches!(column.kind, Kind::Clock | Kind::Date)
    };
    if let Some(column) = only(columns, is_own)? {
        return Ok(vec![column.index]);
    }
    let mut time = by_signs(columns)?;
    let halves = || columns.iter().filter(|column| column.kind == Kind::HalfDay);
    match halves().exactly_one() {
        _ if time[0].kind == Kind::Epoch => {}
        Ok(half)
            if half.is_named(names::is_half_day)
                && (time.len() > 1 || time[0].kind != Kind::Date) =>
        {
            time.push(half);
        }
        _ => rule_out(halves())?,
    }
    Ok(time.iter().map(|column| column.index).collect())
}

/// Goes from the surest sign to the weakest, and stops where two columns have an equal claim.
fn by_signs<'a>(columns: &'a [Column<'a>]) -> anyhow::Result<Vec<&'a Column<'a>>> {
    let signs: [fn(&str) -> bool; 3] = [names::is_time, names::hints_at_time, |_| true];
    for (strength, sign) in signs.into_iter().enumerate() {
        let is_last = strength == signs.len() - 1;
        if is_last && parts(columns, 0..3).len() == 3 {
            return Ok([parts(columns, 0..3), clock(columns)?].concat());
        }
        // Any large number looks like an epoch time, so there the name must agree.
        let is_instant = |kind| kind == Kind::DateTime || (kind == Kind::Epoch && !is_last);
        if let Some(found) =
            only(columns, |column| is_instant(column.kind) && column.is_named(sign))?
        {
            // A spreadsheet writes a date as its midnight.
            let is_midnight = found.is_midnight();
            rule_out(columns.iter().filter(|column| is_midnight && is_named_clock(column)))?;
            return Ok(vec![found]);
        }
        if let Some(date) =
            only(columns, |column| column.kind == Kind::Date && column.is_named(sign))?
        {
            return Ok([vec![date], clock(columns)?].concat());
        }
        // Its name leaves no doubt, so its cells say what is wrong with them, or fit `--time-format`.
        let is_unread = |column: &Column<'_>| column.kind != Kind::Clock && column.is_named(sign);
        if strength == 0
            && let Some(found) = only(columns, is_unread)?
        {
            return Ok([found].into_iter().chain(only(columns, is_named_clock)?).collect());
        }
    }
    bail!(
        "no column clearly holds the time; name it with --time-column. There are {}",
        listed(columns)
    )
}

/// What goes with a date. A time of day under any other name may be a sunrise or a duration.
fn clock<'a>(columns: &'a [Column<'a>]) -> anyhow::Result<Vec<&'a Column<'a>>> {
    if let Some(named) = only(columns, is_named_clock)? {
        return Ok(vec![named]);
    }
    let found = parts(columns, 3..6);
    let has_maximum = columns.iter().any(|column| names::plain(column.title) == "max");
    rule_out(columns.iter().filter(|column| match (found.len(), column.kind) {
        (0, Kind::Clock) => true,
        (0, Kind::Other | Kind::Text) => column.is_named(names::hints_at_clock),
        (1, _) => column.is_named(names::hints_at_minute) && !has_maximum,
        _ => false,
    }))?;
    Ok(found)
}

fn is_named_clock(column: &Column<'_>) -> bool {
    column.kind == Kind::Clock && column.is_named(names::is_time)
}

/// The columns for these [parts of a time](names::time_part), up to the first that is missing.
fn parts<'a>(columns: &'a [Column<'a>], range: std::ops::Range<usize>) -> Vec<&'a Column<'a>> {
    let is_part = |title: &str, part| names::time_part(title) == Some(part);
    let find = |part| columns.iter().find(|column| column.is_named(|title| is_part(title, part)));
    range.map_while(find).collect()
}

fn only<'a>(
    columns: &'a [Column<'a>],
    test: impl Fn(&Column<'_>) -> bool,
) -> anyhow::Result<Option<&'a Column<'a>>> {
    let found: Vec<_> = columns.iter().filter(|column| test(column)).collect();
    ensure!(
        found.len() < 2,
        "several columns could hold the time ({}); name it, or each of its parts, with a --time-column",
        listed(found)
    );
    Ok(found.first().copied())
}

/// Stops if there is a column without which the time of day could be wrong.
fn rule_out<'a>(doubtful: impl Iterator<Item = &'a Column<'a>>) -> anyhow::Result<()> {
    let doubtful = listed(doubtful);
    ensure!(
        doubtful.is_empty(),
        "{doubtful} may belong to the time of day; name each column of the time with a \
         --time-column, and an unusual spelling with --time-format, such as '%Y-%m-%d %H%M'"
    );
    Ok(())
}
