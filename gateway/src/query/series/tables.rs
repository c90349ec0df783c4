//! A table for each layout, with a row of symbols for each device. A search is a pass over plain integers.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::databases::Scope;
use super::layout::{Field, ID, Kind, Layout, Series, TELEMETRY};
use super::symbols::{Symbol, Symbols};
use crate::decode::line::read_back::split_labels;

#[derive(Default)]
pub struct Tables {
    pub symbols: Symbols,
    tables: Vec<Table>,
    /// The numbers of the tables, by their layouts.
    numbers: HashTable<u32>,
    hasher: RandomState,
    /// By the symbol of a device's id.
    places: Vec<Place>,
    /// A bit for each of those: whether the device has been set since the sweep began.
    swept: Vec<u64>,
    /// Of the layouts and the rows.
    bytes: usize,
    devices: usize,
    series: usize,
    /// Rows that are gone, and may have left symbols and tables behind.
    removals: usize,
}

struct Table {
    layout: Layout<'static>,
    cells: Vec<Symbol>,
}

/// A device's row, and the table that it belongs in.
pub(super) struct Entry {
    table: u32,
    pub row: Vec<Symbol>,
}

#[derive(Clone, Copy, PartialEq)]
struct Place {
    table: u32,
    row: u32,
}

const NOWHERE: Place = Place { table: u32::MAX, row: 0 };

impl Tables {
    pub(super) fn entry(&mut self, layout: &Layout<'_>, row: &[impl AsRef<str>]) -> Entry {
        let row = row.iter().map(|text| self.symbols.intern(text.as_ref())).collect();
        Entry { table: self.number_of(layout), row }
    }

    /// Adds or replaces a device, and tells whether it had another layout before.
    pub(super) fn set(&mut self, entry: &Entry) -> bool {
        let (table, row, id) = (entry.table, &entry.row[..], entry.row[ID] as usize);
        self.places.resize(self.places.len().max(id + 1), NOWHERE);
        self.swept.resize(self.swept.len().max(id / 64 + 1), 0);
        self.swept[id / 64] |= 1 << (id % 64);
        let old = self.places[id];
        if old.table == table {
            let cells = &mut self.tables[table as usize].cells[old.row as usize * row.len()..];
            self.removals += usize::from(!cells.starts_with(row));
            cells[..row.len()].copy_from_slice(row);
            return false;
        }
        self.remove_symbol(row[ID]);
        let cells = &mut self.tables[table as usize].cells;
        self.places[id] = Place { table, row: (cells.len() / row.len()) as u32 };
        cells.extend_from_slice(row);
        self.bytes += size_of_val(row);
        self.devices += 1;
        self.series += self.tables[table as usize].layout.series.len();
        old != NOWHERE
    }

    fn number_of(&mut self, layout: &Layout<'_>) -> u32 {
        let Self { tables, numbers, hasher, bytes, .. } = self;
        let hash = hasher.hash_one(layout);
        if let Some(&number) = numbers.find(hash, |&one| tables[one as usize].layout == *layout) {
            return number;
        }
        *bytes += layout.bytes();
        tables.push(Table { layout: layout.to_static(), cells: Vec::new() });
        let number = tables.len() as u32 - 1;
        numbers.insert_unique(hash, number, |&one| hasher.hash_one(&tables[one as usize].layout));
        number
    }

    /// Tells whether it had the device.
    pub(super) fn remove(&mut self, id: &str) -> bool {
        self.symbols.find(id).is_some_and(|id| self.remove_symbol(id))
    }

    fn remove_symbol(&mut self, id: Symbol) -> bool {
        let Some(&place) = self.places.get(id as usize).filter(|place| **place != NOWHERE) else {
            return false;
        };
        let Table { layout, cells } = &mut self.tables[place.table as usize];
        let last = cells.len() - layout.width;
        self.places[cells[last + ID] as usize] = place;
        self.places[id as usize] = NOWHERE;
        cells.copy_within(last.., place.row as usize * layout.width);
        cells.truncate(last);
        self.bytes -= layout.width * size_of::<Symbol>();
        self.devices -= 1;
        self.series -= layout.series.len();
        self.removals += 1;
        true
    }

    pub(super) fn begin_sweep(&mut self) {
        self.swept.fill(0);
    }

    /// Removes the devices that have not been set since it began, and shows them to `removed`.
    pub(super) fn end_sweep(&mut self, mut removed: impl FnMut(&str)) {
        for id in 0..self.places.len() {
            if self.swept[id / 64] & 1 << (id % 64) == 0 && self.remove_symbol(id as Symbol) {
                removed(self.symbols.get(id as Symbol));
            }
        }
    }

    /// Drops what removed rows have left behind, once that may be much. Every device then counts as swept.
    pub(super) fn compact(&mut self) {
        if self.removals <= 1000 + self.devices {
            return;
        }
        let old = std::mem::take(self);
        for Table { layout, cells } in &old.tables {
            for row in cells.chunks_exact(layout.width) {
                let entry = self
                    .entry(layout, &Vec::from_iter(row.iter().map(|&cell| old.symbols.get(cell))));
                self.set(&entry);
            }
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes + self.symbols.bytes() + size_of_val(&self.places[..])
    }

    pub(super) fn series_count(&self) -> usize {
        self.series
    }

    /// Those of a scope's database. The token may be able to read none of a part's rows.
    pub fn parts<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = Part<'a>> {
        let tables = self.tables.iter().filter(|Table { layout, cells }| {
            let prefix = scope.database_prefix.as_deref();
            !cells.is_empty() && prefix.is_none_or(|prefix| prefix == layout.prefix)
        });
        tables.flat_map(move |table| {
            let part = move |series| Part { symbols: &self.symbols, table, series, scope };
            table.layout.series.iter().map(part)
        })
    }
}

/// Series of one measurement that have the same tag keys and fields. Each is a row.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub symbols: &'a Symbols,
    table: &'a Table,
    series: &'a Series<'static>,
    scope: &'a Scope,
}

impl<'a> Part<'a> {
    /// The column of the device's id.
    pub const ID: usize = ID;

    pub fn measurement(self) -> &'a str {
        &self.series.measurement
    }

    /// Whether it is the built-in `telemetry` of devices that have nothing but lines of that very measurement.
    pub fn is_repeat(self) -> bool {
        let is_line = |one: &&Series<'_>| !one.has_full_names && one.measurement == TELEMETRY;
        let lines = self.table.layout.series.iter().filter(is_line);
        self.series.has_full_names
            && lines.map(|line| line.fields.len()).sum::<usize>() == self.series.fields.len()
    }

    /// Those that the token may read.
    pub fn rows(self) -> impl Iterator<Item = &'a [Symbol]> {
        let (readable, rows) =
            (&self.scope.readable, self.table.cells.chunks_exact(self.table.layout.width));
        rows.filter(move |row| {
            readable.is_empty() || self.symbols.get(row[ID]).starts_with(readable)
        })
    }

    /// Each key with its column, sorted.
    pub fn tags(self) -> impl Iterator<Item = (&'a str, usize)> {
        // Across databases, only the whole id tells devices apart.
        let hidden = self.scope.database_prefix.is_none().then_some(self.table.layout.own_id);
        let shown = move |column| if Some(column) == hidden { ID } else { column };
        self.series.tags.iter().map(move |(key, column)| (&**key, shown(*column)))
    }

    pub fn column(self, key: &str) -> Option<usize> {
        self.tags().find(|(known, _)| *known == key).map(|(_, column)| column)
    }

    /// The fields that may have this name, each with the labels that a row must have for that.
    pub fn fields_named(self, name: &str) -> Vec<(&'a Field<'static>, Option<Symbol>)> {
        let Series { fields, has_full_names, .. } = self.series;
        let called = |name: &str| {
            let first = fields.partition_point(|field| *field.name < *name);
            &fields[first..first + fields[first..].partition_point(|field| field.name == name)]
        };
        let whole = called(name).iter().filter(|field| !has_full_names || field.labels.is_none());
        let mut found = Vec::from_iter(whole.map(|field| (field, None)));
        if *has_full_names
            && let (stem, suffix) = split_labels(name)
            && !suffix.is_empty()
            && let Some(labels) = self.symbols.find(suffix)
        {
            let stems = called(stem).iter();
            found.extend(stems.filter(|one| one.labels.is_some()).map(|one| (one, Some(labels))));
        }
        found
    }

    /// Shows `visit` each field that one of `rows` has, perhaps more than once.
    pub fn try_each_field<'r, E>(
        self,
        rows: impl Iterator<Item = &'r [Symbol]>,
        mut visit: impl FnMut(&str, Kind) -> Result<(), E>,
    ) -> Result<(), E> {
        let (Series { fields, has_full_names, .. }, mut rows) = (self.series, rows.peekable());
        if rows.peek().is_none() {
            return Ok(());
        }
        let columns = fields.iter().filter_map(|field| field.labels).filter(|_| *has_full_names);
        let mut suffixes = BTreeMap::from_iter(columns.map(|column| (column, HashSet::default())));
        if !suffixes.is_empty() {
            let mut each = Vec::from_iter(&mut suffixes);
            rows.for_each(|row| {
                each.iter_mut().for_each(|(column, met)| _ = met.insert(row[**column]))
            });
        }
        // A line of that very measurement is listed under its own fields, and not twice.
        let is_repeated = |name: &str| {
            *has_full_names && name.split_once('.').is_some_and(|(first, _)| first == TELEMETRY)
        };
        for Field { name, labels, kind, .. } in
            fields.iter().filter(|field| !is_repeated(&field.name))
        {
            let Some(distinct) = labels.and_then(|column| suffixes.get(&column)) else {
                visit(name, *kind)?;
                continue;
            };
            for &suffix in distinct {
                visit(&format!("{name}{}", self.symbols.get(suffix)), *kind)?;
            }
        }
        Ok(())
    }
}
