//! Printing for a person or for a pipe. Senders' text never reaches a terminal as control codes.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Read, StdoutLock, Write, stderr};
use std::time::{Duration, Instant};

use anyhow::Context;
use itertools::Itertools;
use saltline_sdk::http;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::base::csv_text;

/// A table takes its column widths from this many rows, and streams the rest.
const MEASURED_ROWS: usize = 1000;
/// One long cell pushes its own row along instead of widening every row.
const COLUMN_WIDTH_MAX: usize = 60;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

/// `text` with its control characters spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let spell = |character: char| {
        if character.is_control() {
            character.escape_debug().collect()
        } else {
            String::from(character)
        }
    };
    text.chars().map(spell).collect::<String>().into()
}

/// Prints JSON or CSV as it comes: exactly for a pipe, and made printable for a terminal.
pub fn pass_through(mut answer: impl Read) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    if out.is_terminal() {
        for line in BufReader::new(answer).lines() {
            writeln!(out, "{}", printable(&line?))?;
        }
    } else {
        io::copy(&mut answer, &mut out)?;
    }
    Ok(out.flush()?)
}

/// Aligned columns on standard output.
pub struct Table {
    out: BufWriter<StdoutLock<'static>>,
    held: Vec<Vec<String>>,
    widths: Vec<usize>,
}

impl Default for Table {
    fn default() -> Self {
        Self { out: BufWriter::new(io::stdout().lock()), held: Vec::new(), widths: Vec::new() }
    }
}

impl Table {
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
        self.held
            .push(cells.into_iter().map(|cell| printable(cell.as_ref()).into_owned()).collect());
        if self.held.len() >= MEASURED_ROWS { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        for row in &self.held {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.width().min(COLUMN_WIDTH_MAX).max(*width);
            }
        }
        for row in self.held.drain(..) {
            let padded = row.iter().zip(&self.widths).map(|(cell, width)| {
                cell.clone() + &" ".repeat(width.saturating_sub(cell.width()))
            });
            writeln!(self.out, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        self.out.flush()
    }

    /// One that is not aligned.
    fn line(&mut self, line: &str) -> io::Result<()> {
        let line = if self.out.get_ref().is_terminal() { printable(line) } else { line.into() };
        writeln!(self.out, "{line}")
    }
}

/// Prints JSON objects, as they come, in any format. JSON is `{"<name>":[…]}`; the others show `columns`.
pub fn print_list(
    format: Format,
    name: &str,
    columns: &[&str],
    items: impl IntoIterator<Item = Result<Value, http::Error>>,
) -> anyhow::Result<()> {
    print_list_with(format, name, columns, items, String::new)
}

/// The same, with the members that `more` gives, each after a comma, at the end of JSON.
pub fn print_list_with(
    format: Format,
    name: &str,
    columns: &[&str],
    items: impl IntoIterator<Item = Result<Value, http::Error>>,
    more: impl FnOnce() -> String,
) -> anyhow::Result<()> {
    let mut table = Table::default();
    match format {
        Format::Table => table.row(columns)?,
        Format::Json => table.line(&format!("{{\"{name}\":["))?,
        Format::Csv => table.line(&columns.join(","))?,
    }
    for (index, item) in items.into_iter().enumerate() {
        let item = item?;
        let cells = columns.iter().map(|column| &item[column]);
        match format {
            Format::Table => table.row(cells.map(plain))?,
            Format::Json => table.line(&format!("{}{item}", if index > 0 { "," } else { "" }))?,
            Format::Csv => table.line(&cells.map(csv_field).join(","))?,
        }
    }
    if format == Format::Json {
        table.line(&format!("]{}}}", more()))?;
    }
    Ok(table.flush()?)
}

fn csv_field(value: &Value) -> String {
    let mut field = Vec::new();
    match value {
        Value::Null | Value::Number(_) | Value::Bool(_) => return plain(value).into(),
        Value::Object(members) if members.is_empty() => {}
        _ => csv_text::write_field(&plain(value), &mut field),
    }
    String::from_utf8_lossy(&field).into()
}

/// Prints an answer that is CSV, unless `format` is JSON. For a table with no rows it says `if_empty`.
pub fn print_answer(answer: impl Read, format: Format, if_empty: &str) -> anyhow::Result<()> {
    if format != Format::Table {
        return pass_through(answer).context("the answer is incomplete");
    }
    let (mut table, mut lines) = (Table::default(), 0);
    for record in csv::ReaderBuilder::new().has_headers(false).from_reader(answer).records() {
        let record = record.context("the answer is incomplete")?;
        table.row(record.iter().map(|field| csv_text::unmarked(field).unwrap_or(field)))?;
        lines += 1_u64;
    }
    table.flush()?;
    if lines <= 1 {
        eprintln!("{if_empty}");
    }
    Ok(())
}

/// A value without JSON's quotes. An object reads `key=value key=value`.
pub fn plain(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        Value::Array(items) if items.is_empty() => "".into(),
        Value::Object(members) => {
            members.iter().map(|(key, value)| format!("{key}={}", plain(value))).join(" ").into()
        }
        other => other.to_string().into(),
    }
}

/// How far a long command has got, on standard error: one line that is rewritten on a terminal,
/// and a new line now and then in a log.
#[derive(Default)]
pub struct Progress {
    shown: Option<Instant>,
}

const ERASE_LINE: &str = "\r\x1b[K";

impl Progress {
    pub fn show(&mut self, state: impl Display) {
        let is_terminal = stderr().is_terminal();
        let interval = Duration::from_millis(if is_terminal { 200 } else { 5_000 });
        if self.shown.is_none_or(|shown| shown.elapsed() >= interval) {
            self.shown = Some(Instant::now());
            let _ = if is_terminal {
                write!(stderr(), "{ERASE_LINE}{state}")
            } else {
                writeln!(stderr(), "{state}")
            };
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown.is_some() && stderr().is_terminal() {
            let _ = write!(stderr(), "{ERASE_LINE}");
        }
    }
}
