//! The CSV of Flux queries and of `influx write`: any number of tables, with or without annotations.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;

use super::line_writer::{LineWriter, Type};
use super::profile::Profile;
use super::table::{Annotations, Role, Table, Tables, annotation};
use crate::base::csv_text;
use crate::base::time::Unit;
use crate::decode::file::Options;
use crate::decode::file::reader::{Entry, Fault, Rows, Sample, Sink, Text, shown};
use crate::decode::file::table::{Record, Records, Separator};
use crate::decode::file::times::Times;

const SAMPLE_ROWS: usize = 50;
const SAMPLE_BYTES: usize = 256 << 10;

pub struct FluxCsv<'a> {
    options: &'a Options,
    separator: u8,
    profile: Profile,
    times: Times,
    writer: LineWriter,
    /// The columns that the profile makes tags of. `None` until it is finished.
    tags: Option<BTreeSet<String>>,
    /// `None` after the first pass.
    tables: Option<Tables>,
}

/// What parts the columns, if the file's first table is one of InfluxDB's.
pub fn flux_separator(start: &Sample) -> Option<u8> {
    let first = &start.bytes[..start.bytes.len().min(SAMPLE_BYTES)];
    ["measurement", "reference"]
        .iter()
        .find_map(|word| memchr::memmem::find(first, word.as_bytes()))?;
    let is_flux = |record: &Record| {
        let has = |name| record.fields().any(|field| field == name);
        (has("_measurement") && has("_time"))
            || annotation(record)
                .is_some_and(|(_, first)| first == "measurement" || has("measurement"))
            || is_error_header(record)
    };
    [b',', b';', b'\t', b'|'].into_iter().find(|&separator| {
        let (mut records, mut record) =
            (Records::new(start.text(), Separator::Byte(separator)), Record::default());
        let mut rows = (0..SAMPLE_ROWS)
            .map_while(|_| records.read(&mut record).ok()?.then(|| is_flux(&record)));
        rows.any(|is_flux| is_flux)
    })
}

fn is_error_header(record: &Record) -> bool {
    record.fields().filter(|field| !field.is_empty()).eq(["error", "reference"])
}

fn is_header(record: &Record) -> bool {
    let has = |name| record.fields().any(|field| field == name);
    (has("_time") && has("_measurement"))
        || (0..2).any(|at| (record.field(at), record.field(at + 1)) == ("result", "table"))
}

impl<'a> FluxCsv<'a> {
    /// Takes a pass of its own over the `text`, to find out what annotations would have said.
    pub fn new(
        start: &Sample,
        text: Text<'_>,
        options: &'a Options,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Self> {
        let (separator, times) = (flux_separator(start).unwrap_or(b','), options.times());
        let (profile, writer, tags, tables) = Default::default();
        let mut file = Self { options, separator, profile, times, writer, tags, tables };
        file.times.trust_epochs();
        file.rows(text, |this, table, record| {
            this.profile.note_row(table, record);
            Ok(())
        })?;
        let declared = || options.text.iter().chain(&options.tag_columns);
        file.profile.finish(|name| declared().any(|it| it == name), notes)?;
        Ok(Self { tags: Some(BTreeSet::new()), tables: Some(Tables::default()), ..file })
    }

    /// Hands on each row of data with its table.
    fn rows(
        &mut self,
        text: Text<'_>,
        mut on_row: impl FnMut(&mut Self, &Table, &Record) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (mut records, mut record) =
            (Records::new(text, Separator::Byte(self.separator)), Record::default());
        let (mut annotations, mut table) = (Annotations::default(), None);
        while records.read(&mut record)? {
            let line = record.line;
            let place = || format!("line {line}");
            if annotations.add(&record).with_context(place)?
                || record.field(0).starts_with(['#', '`'])
            {
                continue;
            }
            if is_error_header(&record) {
                records.read(&mut record)?;
                let error = record.fields().find(|field| !field.is_empty()).unwrap_or_default();
                bail!("line {line}: the query that wrote the file failed with {}", shown(error));
            }
            if !annotations.is_empty() || is_header(&record) {
                let columns = std::mem::take(&mut annotations).columns(&record, self.options);
                let (mut columns, width) = (columns.with_context(place)?, record.width());
                if let Some(tags) = &mut self.tags {
                    tags.extend(self.profile.settle(&mut columns).with_context(place)?);
                }
                let is_padded = (0..width).any(|index| record.raw(index) != record.field(index));
                table = Some(Table { columns, width, is_padded });
            } else if let Some(table) = &table {
                on_row(self, table, &record)?;
            }
        }
        ensure!(table.is_some(), "no line names the columns _measurement and _time");
        Ok(())
    }

    /// Leaves the row's measurement and tags in the writer.
    fn write_series(&mut self, table: &Table, record: &Record) -> Result<(), Fault> {
        self.writer.start(table.find(Role::Measurement, record))?;
        let tags = table.columns.iter().filter(|column| column.role == Role::Tag);
        tags.map(|column| (&column.name, table.cell(column, record)))
            .filter(|(_, value)| !value.is_empty())
            .try_for_each(|(key, value)| self.writer.tag(key, value))
    }

    fn write(&mut self, table: &Table, record: &Record) -> Result<(), Fault> {
        let named = table.columns.iter().filter(|column| !column.name.is_empty());
        let least = named.filter_map(|column| column.index).max().map_or(0, |last| last + 1);
        record.check_width(&(least..=table.width), table.width)?;
        self.write_series(table, record)?;
        let time = table.find(Role::Time, record).trim();
        let time =
            self.times.place(time, self.times.parse(time), &self.writer.text, record.line)?;
        let measurement = table.find(Role::Measurement, record);
        for (field, column) in table.fields(record) {
            let value = table.cell(column, record);
            let kind = match column.kind {
                _ if value.is_empty() => continue,
                _ if self.options.text.iter().any(|name| name == field) => Type::Text,
                Some(kind) => kind,
                None if self.profile.is_text(measurement, field) => Type::Text,
                None if csv_text::is_no_reading(value) => continue,
                None => Type::of(value),
            };
            self.writer.field(field, value, kind)?;
        }
        self.writer.finish(time);
        Ok(())
    }
}

impl Rows for FluxCsv<'_> {
    fn read(&mut self, text: Text<'_>, sink: &mut Sink<'_>) -> anyhow::Result<()> {
        let (mut tables, mut current) = (self.tables.take(), String::new());
        self.rows(text, |this, table, record| {
            if let Some(tables) = &mut tables
                && let id = table.id(record)
                && id != current
                && this.write_series(table, record).is_ok()
            {
                tables.add(&this.writer.text, table, record)?;
                current = id;
            }
            let line = record.line;
            match this.write(table, record) {
                Ok(()) if this.writer.fields == 0 => sink(line, Entry::NoReadings),
                Ok(()) => sink(line, Entry::Line(this.writer.text.as_bytes(), Some(Unit::Nanos))),
                Err(fault) => fault.report(line, sink),
            }
        })
    }

    fn settle(&mut self, notes: &mut Vec<String>) -> anyhow::Result<()> {
        let tags = self.tags.iter().flatten().map(|name| shown(name)).join(", ");
        if !tags.is_empty() {
            notes.push(format!(
                "without annotations, {tags} are read as tags; --text NAME reads one as a field"
            ));
        }
        self.times.settle(notes)
    }
}
