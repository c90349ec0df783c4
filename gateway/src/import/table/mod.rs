//! CSV and its relatives.

mod columns;
mod header;
mod numbers;
mod records;
mod time_columns;
mod values;

use self::columns::Columns;
use self::header::Head;
pub use self::numbers::DecimalMark;
use self::records::{Record, Records};
use self::values::Values;
use super::point::{Fault, Readings, Sink};
use super::source::{Source, Text};
use super::times::Times;
use super::{Options, Rows};
use crate::csv_text;

pub struct Table<'a> {
    options: &'a Options,
    head: Head,
    columns: Columns,
    times: Times,
    values: Values,
    time_text: String,
    comments: u64,
    first_comment_line: Option<u64>,
}

impl<'a> Table<'a> {
    pub fn new(
        source: &Source,
        options: &'a Options,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Self> {
        let head = Head::find(source, &options.time_columns)?;
        if head.title_rows > 0 {
            notes.push(format!(
                "the header is on line {}, and what is above it is left out",
                head.header.line
            ));
        }
        let unit_note =
            |line| format!("line {line} has no data, like a row of units, and is left out");
        notes.extend(head.unit_lines.iter().map(unit_note));
        let columns = Columns::find(&head, options, notes)?;
        let are_numeric = columns.metrics.iter().map(|(index, _)| columns.numbers.contains(index));
        let values = Values::new(are_numeric, options.decimal);
        Ok(Self {
            options,
            head,
            columns,
            times: options.times(),
            values,
            time_text: String::new(),
            comments: 0,
            first_comment_line: None,
        })
    }

    /// The row's device and time. `None` for a row that is no data.
    fn identify<'r>(&mut self, record: &'r Record) -> Result<Option<(&'r str, i64)>, Fault>
    where
        'a: 'r,
    {
        let device = match self.columns.device {
            Some(index) => csv_text::plain(record.field(index)),
            None => self.options.device.as_deref().unwrap_or_default(),
        };
        // A device id or a text such as `#ff0000` can start like a comment, and then its row has a time.
        if record.field(0).starts_with("# ") && self.columns.device != Some(0) {
            self.count_comment(record);
            return Ok(None);
        }
        match self.check_width(record).and_then(|()| self.time(record, device)) {
            Ok(time) => Ok(Some((device, time))),
            Err(Fault::Row(_)) if record.is_comment() && !self.is_like_data(record) => {
                self.count_comment(record);
                Ok(None)
            }
            Err(Fault::Row(_)) if self.repeats_header(record)? => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    /// Whether a faulty row that starts like a comment is rather that of a device such as `#2`.
    fn is_like_data(&self, record: &Record) -> bool {
        let Columns { time, device, width, .. } = &self.columns;
        let has_time = time.iter().any(|&index| header::has_date(record.field(index)));
        let is_full = record.width() >= *width.start()
            && !record.field(0).starts_with("# ")
            && !record.fields().any(super::names::is_time);
        record.field(0).starts_with('#')
            && !time.contains(&0)
            && (has_time || (is_full && *device == Some(0)))
    }

    fn count_comment(&mut self, record: &Record) {
        self.comments += 1;
        self.first_comment_line.get_or_insert(record.line);
    }

    fn check_width(&self, record: &Record) -> Result<(), Fault> {
        let (found, (least, most)) = (record.width(), self.columns.width.clone().into_inner());
        if found >= least && (most..found).all(|index| record.field(index).is_empty()) {
            return Ok(());
        }
        Err(Fault::Row(format!("the row has {found} fields, where {least} are expected")))
    }

    fn time(&mut self, record: &Record, device: &str) -> Result<i64, Fault> {
        self.time_text.clear();
        for &index in &self.columns.time {
            let part = record.field(index);
            if part.is_empty() {
                return Err(Fault::Row(format!("the row has no time in column {}", index + 1)));
            }
            self.time_text.extend((!self.time_text.is_empty()).then_some(' '));
            self.time_text.push_str(part);
        }
        self.times.read(&self.time_text, device, record.line)
    }

    /// Files that were joined have a header each. The rows below a different one would be misread.
    fn repeats_header(&self, record: &Record) -> Result<bool, Fault> {
        let header = &self.head.header;
        let plain =
            |field: &'_ str| field.trim_start_matches('\u{feff}').trim_matches('"').to_owned();
        if record.fields().map(plain).eq(header.fields().map(plain)) {
            return Ok(true);
        }
        let is_title = |field: &str| {
            super::names::is_time(field) && header.fields().any(|title| title == field)
        };
        if record.fields().any(is_title) {
            return Err(Fault::File(
                "another header starts here; import each table from a file of its own".into(),
            ));
        }
        Ok(false)
    }
}

impl Rows for Table<'_> {
    fn read(&mut self, text: Text<'_>, sink: &mut Sink<'_>) -> anyhow::Result<()> {
        let mut records = Records::new(text, self.head.separator);
        let (mut record, mut readings) = (Record::default(), Readings::default());
        let last_head_line = *self.head.unit_lines.last().unwrap_or(&self.head.header.line);
        while records.read(&mut record)? {
            let line = record.line;
            if line <= last_head_line {
                continue;
            }
            match self.identify(&record) {
                Ok(Some((device, time))) => {
                    readings.clear();
                    for (metric, (index, name)) in self.columns.metrics.iter().enumerate() {
                        if let Some(cell) = self.values.read(metric, record.field(*index), line) {
                            readings.push(name, cell);
                        }
                    }
                    readings.emit(line, device, time, sink)?;
                }
                Ok(None) => {}
                Err(fault) => fault.report(line, sink)?,
            }
        }
        Ok(())
    }

    fn settle(&mut self, notes: &mut Vec<String>) -> anyhow::Result<()> {
        self.times.settle(notes)?;
        notes.extend(self.first_comment_line.map(|line| {
            format!("rows left out as comments: {}, first line {line}", self.comments)
        }));
        let names = self.columns.metrics.iter().map(|(_, name)| name.as_str());
        self.values.settle(self.head.separator, names, notes)
    }
}
