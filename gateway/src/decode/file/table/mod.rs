//! CSV and its relatives.

mod columns;
mod header;
mod records;
mod spaces;

use self::columns::Columns;
use self::header::Head;
pub use self::records::{Record, Records, Separator};
use super::layout::Layout;
use super::reader::{self, Fault, Sample, Sink, Text};
use super::values::Values;
use super::{GivenDevice, Options, Rows};
use crate::base::csv_text;
use crate::decode::Fields;

pub struct Table<'a> {
    given: GivenDevice<'a>,
    head: Head,
    columns: Columns,
    layout: Layout,
    values: Values<'a>,
    time_text: String,
    /// The metric that the row names, if rows do.
    metric: String,
    /// How many rows are comments, and the line of the first.
    comments: Option<(u64, u64)>,
}

impl<'a> Table<'a> {
    pub fn new(
        start: &Sample,
        options: &'a Options,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Self> {
        let head = Head::find(start, options)?;
        if !head.titles.is_empty() {
            notes.push(format!(
                "the header is on line {}, and what is above it is left out",
                head.header.line
            ));
        }
        for Record { line, .. } in &head.units {
            notes.push(format!("line {line} has no data, like a row of units, and is left out"));
        }
        let (columns, layout) = Columns::find(&head, options, notes)?;
        let mut values = Values::new(options);
        for (_, name) in columns.values.iter().filter(|_| layout.long.is_none()) {
            values.place(name, name)?;
        }
        Ok(Self {
            given: GivenDevice::of(options),
            head,
            columns,
            layout,
            values,
            time_text: String::new(),
            metric: String::new(),
            comments: None,
        })
    }

    /// The row's device and time. `None` for a row that is no data.
    fn identify<'r>(&mut self, record: &'r Record) -> Result<Option<(&'r str, i64)>, Fault>
    where
        'a: 'r,
    {
        let own = self.columns.device.map_or("", |index| csv_text::plain(record.field(index)));
        // A device id or a text such as `#ff0000` can start like a comment, and then its row has a time.
        if record.field(0).starts_with("# ") && self.columns.device != Some(0) {
            self.comments.get_or_insert((0, record.line)).0 += 1;
            return Ok(None);
        }
        match self.time(record, own) {
            Ok(time) => {
                let device = self.given.replace(own)?;
                self.layout.metric(&mut self.metric, device, record.line, |at| record.field(at))?;
                Ok(Some((device, time)))
            }
            Err(Fault::Row(_)) if record.is_comment() && !self.is_like_data(record) => {
                self.comments.get_or_insert((0, record.line)).0 += 1;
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

    fn time(&mut self, record: &Record, device: &str) -> Result<i64, Fault> {
        record.check_width(&self.columns.width, *self.columns.width.start())?;
        self.time_text.clear();
        for &index in &self.columns.time {
            let part = record.field(index);
            if part.is_empty() {
                return Err(Fault::Row(format!("the row has no time in column {}", index + 1)));
            }
            self.time_text.extend((!self.time_text.is_empty()).then_some(' '));
            self.time_text.push_str(part);
        }
        let stated = self.layout.times.parse(&self.time_text);
        self.layout.time((&self.time_text, stated), device, record.line, |at| record.field(at))
    }

    fn read_values(&mut self, record: &Record, fields: &mut Fields) -> anyhow::Result<()> {
        let length = self.metric.len();
        for (mut place, (index, title)) in self.columns.values.iter().enumerate() {
            let (mut name, text) = (title, record.field(*index));
            if let Some(long) = self.layout.long.as_ref().filter(|_| !text.is_empty()) {
                self.metric.truncate(length);
                if long.value != Some(*index) {
                    self.metric.extend([".", title]);
                }
                (name, place) = (&self.metric, self.values.place(&self.metric, title)?);
            }
            if let Some(cell) = self.values.read(place, text, record.line) {
                fields.push(name.as_bytes(), cell);
            }
        }
        Ok(())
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
        let mut records = self.head.records(text)?;
        let (mut record, mut readings) = (Record::default(), Fields::default());
        while records.read(&mut record)? {
            let line = record.line;
            match self.identify(&record) {
                Ok(Some((device, time))) => {
                    readings.clear();
                    self.read_values(&record, &mut readings)?;
                    reader::emit(&mut readings, line, device, time, sink)?;
                }
                Ok(None) => {}
                Err(fault) => fault.report(line, sink)?,
            }
        }
        Ok(())
    }

    fn settle(&mut self, notes: &mut Vec<String>) -> anyhow::Result<()> {
        self.layout.settle(notes)?;
        if let Some((count, line)) = self.comments {
            notes.push(format!("rows left out as comments: {count}, first line {line}"));
        }
        self.values.settle(matches!(self.head.separator, Separator::Byte(b',')), notes)
    }
}
