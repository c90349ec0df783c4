//! What a Flux CSV without annotations shows of its columns. A pass over the whole file finds it.

use anyhow::bail;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::line_writer::Type;
use super::table::{Column, Role, Table};
use crate::base::csv_text;
use crate::decode::file::conventions::Example;
use crate::decode::file::numbers;
use crate::decode::file::reader::shown;
use crate::decode::file::table::Record;

const NOTES_MAX: usize = 30;

#[derive(Default)]
pub struct Profile {
    /// By measurement, and by field or column.
    fields: HashMap<String, HashMap<String, Seen>>,
    /// The columns whose value changes within a table, as no tag's does.
    varying: HashSet<String>,
    /// The id of the table being read.
    table: String,
    /// The value that each column has in it.
    values: HashMap<String, String>,
}

/// The first values of each kind. A field has one type throughout.
#[derive(Default)]
struct Seen {
    has_number: bool,
    text: Option<Example>,
    /// Such as `n/a`.
    no_reading: Option<Example>,
    /// A number as a spreadsheet spells it, and InfluxDB does not.
    respelled: Option<Example>,
}

impl Seen {
    fn is_text(&self) -> bool {
        self.text.is_some()
            || self.respelled.is_some()
            || (self.no_reading.is_some() && !self.has_number)
    }
}

impl Profile {
    pub fn note_row(&mut self, table: &Table, record: &Record) {
        let (id, measurement) = (table.id(record), table.find(Role::Measurement, record));
        if id != self.table {
            self.values.clear();
            self.table = id;
        }
        for (field, column) in table.fields(record).filter(|(_, column)| column.kind.is_none()) {
            let value = table.cell(column, record);
            self.note_value(measurement, field, value, record.line);
            match self.values.get(field) {
                _ if column.role != Role::TagOrField => {}
                None => drop(self.values.insert(field.into(), value.into())),
                Some(known) if known == value || self.varying.contains(field) => {}
                Some(_) => drop(self.varying.insert(field.into())),
            }
        }
    }

    fn note_value(&mut self, measurement: &str, field: &str, value: &str, line: u64) {
        let seen =
            self.fields.entry(measurement.into()).or_default().entry(field.into()).or_default();
        let slot = match Type::of(value) {
            _ if value.is_empty() => return,
            Type::Text if csv_text::is_no_reading(value) => &mut seen.no_reading,
            Type::Text if numbers::is_number(value) && !numbers::is_padded(value) => {
                &mut seen.respelled
            }
            Type::Text => &mut seen.text,
            _ => return seen.has_number = true,
        };
        Example::keep_first(slot, line, value);
    }

    /// Ends the pass. `is_declared` says of a name whether the user has said what it is.
    pub fn finish(
        &self,
        is_declared: impl Fn(&str) -> bool,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<()> {
        let fields = self.fields.values().flatten().filter(|(name, _)| !is_declared(name));
        for (name, seen) in fields.sorted_by_key(|(name, _)| *name) {
            let name = shown(name);
            match (&seen.text, &seen.respelled) {
                (None, Some(first)) => bail!(
                    "{first} is no number as InfluxDB writes them; if {name} holds text, give \
                     --text {name}, and else import the file as it was before a spreadsheet saved it"
                ),
                (Some(first), _) if seen.has_number && notes.len() < NOTES_MAX => {
                    notes.push(format!(
                        "all values of {name} are kept as text, since it holds {first}"
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn is_text(&self, measurement: &str, field: &str) -> bool {
        self.fields.get(measurement).and_then(|fields| fields.get(field)).is_some_and(Seen::is_text)
    }

    /// Makes a tag or a field of each column that is still open, and returns the names of those tags.
    ///
    /// A query puts the tags before the fields, and starts a new table wherever a tag changes.
    pub fn settle(&self, columns: &mut [Column]) -> anyhow::Result<Vec<String>> {
        let mut open: Vec<_> =
            columns.iter_mut().filter(|column| column.role == Role::TagOrField).collect();
        if let Some(name) = open.iter().find(|column| column.kind.is_some()).map(|it| &it.name) {
            bail!(
                "the table is not grouped by series, so {name} may be a tag or a field; say which \
                 with --tag-column {name} or --text {name}",
                name = shown(name)
            );
        }
        let holds_text = |name: &String| {
            self.fields.values().any(|fields| fields.get(name).is_some_and(Seen::is_text))
        };
        let steady = open.iter().take_while(|column| !self.varying.contains(&column.name)).count();
        // A row has at least one field.
        let steady = steady.min(open.len().saturating_sub(1));
        let first_text = open[..steady].iter().position(|column| holds_text(&column.name));
        let tags = first_text.map_or(0, |first| {
            first + open[first..steady].iter().take_while(|it| holds_text(&it.name)).count()
        });
        // Text after a number may as well be a field that never changes, after another.
        if let Some(first) = first_text.filter(|&first| first > 0) {
            bail!(
                "without annotations, {one} and {other} may be tags or fields; name each tag with \
                 --tag-column and each field of text with --text, or export with annotations",
                one = shown(&open[0].name),
                other = shown(&open[first].name)
            );
        }
        for (place, column) in open.iter_mut().enumerate() {
            column.role = if place < tags { Role::Tag } else { Role::Field };
        }
        Ok(open[..tags].iter().map(|column| column.name.clone()).collect())
    }
}
