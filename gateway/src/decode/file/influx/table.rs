//! One table of a Flux CSV: what its header and annotations say of each column, and the check that
//! no two tables hold the same values.

use anyhow::{anyhow, bail, ensure};
use foldhash::HashMap;

use super::line_writer::Type;
use crate::decode::file::reader::shown;
use crate::decode::file::table::Record;
use crate::decode::file::{Options, names};

/// The columns of the rows that follow a header.
pub struct Table {
    pub columns: Vec<Column>,
    pub width: usize,
    /// Whether there are spaces around the header's names, and so around the values.
    pub is_padded: bool,
}

impl Table {
    pub fn cell<'a>(&self, column: &'a Column, record: &'a Record) -> &'a str {
        let text = |index| if self.is_padded { record.field(index) } else { record.raw(index) };
        column.index.map(text).filter(|text| !text.is_empty()).unwrap_or(&column.default)
    }

    /// The cell of the first column that has `role`.
    pub fn find<'a>(&'a self, role: Role, record: &'a Record) -> &'a str {
        let column = self.columns.iter().find(|column| column.role == role);
        column.map_or("", |column| self.cell(column, record))
    }

    /// Tells the row's table from the one before. One header may stand for many.
    pub fn id(&self, record: &Record) -> String {
        [Role::Result, Role::Table].map(|role| self.find(role, record)).join(",")
    }

    /// The name and column of each field that a row may have.
    pub fn fields<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = (&'a str, &'a Column)> {
        self.columns.iter().filter_map(|column| match column.role {
            Role::Value => Some((self.find(Role::FieldName, record), column)),
            Role::Field | Role::TagOrField => Some((&*column.name, column)),
            _ => None,
        })
    }
}

/// The first table of each series and field. A second would overwrite it.
#[derive(Default)]
pub struct Tables(HashMap<(String, String), FirstRow>);

struct FirstRow {
    line: u64,
    /// Its result, table, window and time.
    cells: [String; 4],
}

impl Tables {
    pub fn add(&mut self, series: &str, table: &Table, record: &Record) -> anyhow::Result<()> {
        let line = record.line;
        let cells = [Role::Result, Role::Table, Role::Start, Role::Time]
            .map(|role| table.find(role, record));
        let [result, number, start, time] = cells;
        let is_plain = table.columns.iter().all(|column| column.kind.is_none());
        for (field, column) in table.fields(record) {
            if table.cell(column, record).is_empty() {
                continue;
            }
            let first = self.0.entry((series.into(), field.into()));
            let first = first.or_insert_with(|| FirstRow { line, cells: cells.map(String::from) });
            let [first_result, first_number, first_start, first_time] = &first.cells;
            ensure!(
                first_result == result,
                "lines {} and {line} give {} of one series in two results, {} and {}, which would \
                 overwrite each other; export one result",
                first.line,
                shown(field),
                shown(first_result),
                shown(result)
            );
            let is_same_window = first_start == start && (!start.is_empty() || first_time == time);
            ensure!(
                !(is_plain && column.role == Role::Field && is_same_window)
                    || first_number == number,
                "lines {} and {line} start two tables of what seems one series, so a column of \
                 numbers must be a tag; name it with --tag-column, or export with annotations",
                first.line
            );
        }
        Ok(())
    }
}

/// The rows above a header.
#[derive(Default)]
pub struct Annotations {
    types: Vec<String>,
    groups: Vec<String>,
    defaults: Vec<String>,
    constants: Vec<Column>,
}

pub struct Column {
    pub name: String,
    pub role: Role,
    /// Of a field or `_value`, if the file or the user says.
    pub kind: Option<Type>,
    /// What an empty cell stands for.
    pub default: String,
    /// `None` for a constant.
    pub index: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ignored,
    /// The name of the query's result.
    Result,
    /// The table's number.
    Table,
    /// The start of the table's window.
    Start,
    Time,
    Measurement,
    FieldName,
    Value,
    Tag,
    Field,
    /// Only its values can tell.
    TagOrField,
}

/// The name of the annotation in a row's first cell, and the value that may follow it there.
pub fn annotation(record: &Record) -> Option<(&str, &str)> {
    let text = record.field(0).strip_prefix('#')?;
    let (name, value) = text.split_once(' ').unwrap_or((text, ""));
    let known = ["datatype", "group", "default", "constant", "timezone", "concat"];
    known.contains(&name).then_some((name, value.trim()))
}

impl Annotations {
    pub fn is_empty(&self) -> bool {
        [&self.types, &self.groups, &self.defaults].iter().all(|cells| cells.is_empty())
            && self.constants.is_empty()
    }

    /// Takes a row if it is an annotation.
    pub fn add(&mut self, record: &Record) -> anyhow::Result<bool> {
        let Some((name, first)) = annotation(record) else { return Ok(false) };
        let cells = [first].into_iter().chain(record.fields().skip(1)).map(String::from).collect();
        match name {
            "datatype" => self.types = cells,
            "group" => self.groups = cells,
            "default" => self.defaults = cells,
            "constant" => self.constants.push(constant(&cells)?),
            _ => bail!(
                "the annotation #{name} is not supported; remove it, and see --time-format and --timezone"
            ),
        }
        Ok(true)
    }

    pub fn columns(self, header: &Record, options: &Options) -> anyhow::Result<Vec<Column>> {
        let cell = |cells: &[String], index: usize| cells.get(index).cloned().unwrap_or_default();
        let place = |name: &str| header.fields().position(|title| title == name);
        let is_grouped = place("_measurement").is_some_and(|at| cell(&self.groups, at) == "true");
        // What is written for `influx write` calls each tag a tag.
        let is_from_query = place("_measurement").is_some() && !self.types.contains(&"tag".into());
        let is_pivoted = place("_value").is_none();

        let mut columns = Vec::new();
        for (index, name) in header.fields().enumerate() {
            let (declared, mut kind) = datatype(&cell(&self.types, index))?;
            let is_listed = |names: &[String]| names.iter().any(|listed| listed == name);
            let is_text = matches!(kind, None | Some(Type::Text));
            let role = match (name, declared) {
                ("" | "_stop", _) => Role::Ignored,
                // A tag or a field may have one of these names too, and then comes later.
                ("result", _)
                    if is_from_query && place(name) == Some(index) && place("table").is_some() =>
                {
                    Role::Result
                }
                ("table", _)
                    if is_from_query && place(name) == Some(index) && place("result").is_some() =>
                {
                    Role::Table
                }
                ("table", _) if is_from_query && index <= 1 => Role::Table,
                ("_start", _) => Role::Start,
                ("_time", _) => Role::Time,
                ("_measurement", _) => Role::Measurement,
                ("_field", _) => Role::FieldName,
                ("_value", _) => Role::Value,
                _ if is_listed(&options.tag_columns) => Role::Tag,
                (_, Some(Role::Time)) if place("_time").is_some() => {
                    kind = Some(Type::Text);
                    Role::Field
                }
                (_, Some(role)) => role,
                _ if cell(&self.groups, index) == "true" => Role::Tag,
                _ if !is_from_query || !is_text => Role::Field,
                _ if !is_pivoted => Role::Tag,
                _ if is_grouped || is_listed(&options.text) => Role::Field,
                _ if names::is_device(name) => Role::Tag,
                _ => Role::TagOrField,
            };
            let default = cell(&self.defaults, index);
            columns.push(Column { name: name.into(), role, kind, default, index: Some(index) });
        }
        columns.extend(self.constants);
        check(&columns)?;
        Ok(columns)
    }
}

/// `#constant measurement,cpu` or `#constant tag,host,h1`.
fn constant(cells: &[String]) -> anyhow::Result<Column> {
    let cells: Vec<_> = cells.iter().filter(|cell| !cell.is_empty()).collect();
    let malformed = || anyhow!("#constant needs a type, a name and a value");
    let (role, kind) = datatype(cells.first().ok_or_else(malformed)?)?;
    let (name, value) = match (role, &cells[1..]) {
        (Some(Role::Measurement | Role::Time), [value]) => ("", value),
        (_, [name, value]) => (name.as_str(), value),
        _ => return Err(malformed()),
    };
    let role = role.unwrap_or(Role::Field);
    Ok(Column { name: name.into(), role, kind, default: (*value).clone(), index: None })
}

fn datatype(text: &str) -> anyhow::Result<(Option<Role>, Option<Type>)> {
    Ok(match text {
        "" => (None, None),
        "double" => (None, Some(Type::Float)),
        "long" | "unsignedLong" => (None, Some(Type::Integer)),
        "boolean" => (None, Some(Type::Boolean)),
        "string" | "base64Binary" => (None, Some(Type::Text)),
        "field" | "duration" => (Some(Role::Field), None),
        "measurement" => (Some(Role::Measurement), None),
        "tag" => (Some(Role::Tag), None),
        "ignore" | "ignored" => (Some(Role::Ignored), None),
        "time" | "dateTime" | "dateTime:RFC3339" | "dateTime:RFC3339Nano" | "dateTime:number" => {
            (Some(Role::Time), None)
        }
        _ if text.starts_with("dateTime:") => bail!(
            "the #datatype {} is not supported; make it dateTime, and give its spelling with --time-format",
            shown(text)
        ),
        _ => bail!("the #datatype {} is not supported", shown(text)),
    })
}

fn check(columns: &[Column]) -> anyhow::Result<()> {
    let count = |role| columns.iter().filter(|column| column.role == role).count();
    for (role, name) in [(Role::Time, "_time"), (Role::Measurement, "_measurement")] {
        ensure!(count(role) > 0, "the table has no {name} column; keep it in the query");
        ensure!(count(role) == 1, "the table has several {name} columns");
    }
    ensure!(
        matches!((count(Role::FieldName), count(Role::Value)), (0, 0) | (1, 1)),
        "the table needs both _field and _value, or else a column for each field"
    );
    Ok(())
}
