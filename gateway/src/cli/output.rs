//! Printing for a person or for a pipe. Senders' text never reaches a terminal as control codes.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Read, StdoutLock, Write};

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::csv_text;

/// A table takes its column widths from this many rows, and streams the rest.
const MEASURED_ROWS: usize = 1000;
/// One long cell pushes its own row along instead of widening every row.
const COLUMN_WIDTH_MAX: usize = 60;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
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
            self.widths
                .iter_mut()
                .zip(row)
                .for_each(|(width, cell)| *width = cell.width().min(COLUMN_WIDTH_MAX).max(*width));
        }
        for row in self.held.drain(..) {
            let padded = row.iter().zip(&self.widths).map(|(cell, width)| {
                cell.clone() + &" ".repeat(width.saturating_sub(cell.width()))
            });
            writeln!(self.out, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        self.out.flush()
    }
}

/// Prints JSON objects, as they come, in any format. JSON is `{"<name>":[…]}`; the others show `columns`.
pub struct List {
    format: Format,
    columns: &'static [&'static str],
    table: Table,
    count: usize,
}

impl List {
    pub fn begin(
        format: Format,
        name: &str,
        columns: &'static [&'static str],
    ) -> anyhow::Result<Self> {
        let mut list = Self { format, columns, table: Table::default(), count: 0 };
        match format {
            Format::Table => list.table.row(columns)?,
            Format::Json => list.print(&format!("{{\"{name}\":["))?,
            Format::Csv => list.print(&columns.join(","))?,
        }
        Ok(list)
    }

    pub fn push(&mut self, item: &Value) -> anyhow::Result<()> {
        self.count += 1;
        let cells = self.columns.iter().map(|column| &item[column]);
        match self.format {
            Format::Table => Ok(self.table.row(cells.map(plain))?),
            Format::Json => self.print(&format!("{}{item}", if self.count > 1 { "," } else { "" })),
            Format::Csv => {
                let mut line = Vec::new();
                for cell in cells {
                    match cell {
                        Value::Null | Value::Number(_) | Value::Bool(_) => {
                            line.extend(plain(cell).bytes())
                        }
                        Value::Object(members) if members.is_empty() => {}
                        _ => csv_text::write_field(&plain(cell), &mut line),
                    }
                    line.push(b',');
                }
                line.pop();
                self.print(&String::from_utf8_lossy(&line))
            }
        }
    }

    /// Returns how many items there were.
    pub fn end(mut self) -> anyhow::Result<usize> {
        if self.format == Format::Json {
            self.print("]}")?;
        }
        self.table.flush()?;
        Ok(self.count)
    }

    fn print(&mut self, line: &str) -> anyhow::Result<()> {
        let line =
            if self.table.out.get_ref().is_terminal() { printable(line) } else { line.into() };
        Ok(writeln!(self.table.out, "{line}")?)
    }
}

/// A value without JSON's quotes. An object reads `key=value key=value`.
pub fn plain(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        Value::Object(members) => members
            .iter()
            .map(|(key, value)| format!("{key}={}", plain(value)))
            .collect::<Vec<_>>()
            .join(" ")
            .into(),
        other => other.to_string().into(),
    }
}
