//! JSON Lines, arrays of objects, and the answers of `saltline query`.

mod keys;
mod split;

use saltline_engine::{Cell, Row};

use super::conventions::Example;
use super::layout::Layout;
use super::reader::{self, Fault, Sample, Sink, Text, utf8};
use super::values::{Values, is_like_number};
use super::{GivenDevice, Options, Rows};
use crate::decode::Fields;
use crate::decode::flatten::Flattener;
use crate::decode::json::{Document, Kind, Node};
use crate::decode::value::{ValueOptions, glob_matches};

pub fn is_json(head: &[u8]) -> bool {
    split::content_lines(head).next().is_some_and(|line| match line {
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'{' | b']', ..]),
        line => line.starts_with(b"{"),
    })
}

pub struct Json<'a> {
    options: &'a Options,
    split: split::Split,
    given: GivenDevice<'a>,
    layout: Layout,
    /// By the numbers that the layout has for them.
    keys: Vec<String>,
    /// How the keys are read, and how the one is that holds the value of a row's own metric.
    types: [ValueOptions; 2],
    flattener: Flattener,
    values: Values<'a>,
    /// The row's metrics that `values` has kept.
    kept: Fields,
    is_settled: bool,
    quoted_number: Option<Example>,
    has_tags: bool,
}

impl<'a> Json<'a> {
    pub fn new(
        start: &Sample,
        options: &'a Options,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Self> {
        let split =
            if split::is_one_per_line(&start.bytes) { split::lines } else { split::document };
        let (layout, keys) = keys::layout(start, split, options, notes)?;
        let value_key = layout.value().map(|index| &*keys[index]);
        let names = |given: &[String], is_value: bool| match value_key {
            Some(key) if is_value && given.iter().any(|it| glob_matches(it, key)) => {
                vec!["*".into()]
            }
            _ if is_value || layout.long.is_none() => given.to_vec(),
            _ => given.iter().flat_map(|key| [key.clone(), format!("*.{key}")]).collect(),
        };
        let types = [false, true].map(|is_value| ValueOptions {
            numbers: names(&options.numbers, is_value),
            text: names(&options.text, is_value),
            ..ValueOptions::default()
        });
        Ok(Self {
            options,
            split,
            given: GivenDevice::of(options),
            layout,
            keys,
            types,
            flattener: Flattener::default(),
            values: Values::new(options),
            kept: Fields::default(),
            is_settled: false,
            quoted_number: None,
            has_tags: false,
        })
    }

    /// Fills the flattener, and returns the row's device and time.
    fn point<'r>(
        &mut self,
        row: Node<'r>,
        around: Option<&'r str>,
        line: u64,
    ) -> Result<(&'r str, i64), Fault>
    where
        'a: 'r,
    {
        let Self { flattener, layout, keys, has_tags, .. } = self;
        flattener.clear();
        let found = keys::identify(row, around, self.options, &layout.times, &mut flattener.used)?;
        if keys::is_own(row) {
            layout.times.trust_epochs();
            for tags in row.children().filter(|it| it.key() == "tags" && it.kind() == Kind::Object)
            {
                flattener.used.extend(tags.children().map(Node::id));
                *has_tags = true;
            }
        }
        let member = |index: usize| keys::member(row, &keys[index]);
        let cell = |index| member(index).and_then(Node::scalar).unwrap_or_default();
        let own = found.device;
        let time = layout.time((&found.time, found.stated), own, line, cell)?;
        let device = self.given.replace(own)?;
        flattener.used.extend(layout.used().filter_map(member).map(Node::id));

        // A file may mix rows that name their metric with others.
        let is_long = layout.long.as_ref().is_some_and(|long| {
            long.metric.iter().copied().chain(long.value).any(|index| member(index).is_some())
        });
        if is_long || layout.long.is_none() {
            layout.metric(&mut flattener.name, device, line, cell)?;
        }
        if let Some(value) =
            layout.value().and_then(member).filter(|value| value.scalar().is_some())
        {
            flattener.add_here(&self.types[1], value);
            flattener.used.push(value.id());
        }
        flattener.add_point(&self.types[0], row);
        Ok((device, time))
    }

    /// Hands the row's metrics to `values`, and returns those that are readings.
    fn readings(&mut self, is_own: bool, line: u64) -> anyhow::Result<&mut Fields> {
        let Self { flattener, values, kept, options, .. } = self;
        let keeps_all =
            options.missing.is_empty() && options.numbers.is_empty() && self.layout.long.is_none();
        if keeps_all && (is_own || self.is_settled) {
            return Ok(&mut flattener.fields);
        }
        kept.clear();
        let (shape, cells) = match flattener.fields.finish() {
            Ok(Some(point)) => point,
            Ok(None) => return Ok(kept),
            Err(cause) => {
                kept.fail(|| cause);
                return Ok(kept);
            }
        };
        let value_key = self.layout.value().map(|index| &*self.keys[index]);
        for (name, cell) in Row::new(0, &shape, cells).metrics() {
            let key = match name.strip_prefix(&*flattener.name) {
                Some("") => value_key.unwrap_or(name),
                rest => rest.map_or(&**name, |rest| rest.strip_prefix('.').unwrap_or(rest)),
            };
            let place = values.place(name, key)?;
            let Some(cell) = values.take(place, cell, line) else { continue };
            if let (Cell::Text(text), None) = (cell, &self.quoted_number)
                && !values.is_text(place)
                && is_like_number(text)
            {
                self.quoted_number = Some(Example { line, text: text.into() });
            }
            kept.push(name.as_bytes(), cell);
        }
        Ok(kept)
    }
}

impl Rows for Json<'_> {
    fn read(&mut self, text: Text<'_>, sink: &mut Sink<'_>) -> anyhow::Result<()> {
        (self.split)(text, &mut |line, object, around| {
            let document = match Document::parse(utf8(object, line)?.as_bytes()) {
                Ok(document) => document,
                Err(cause) => return Fault::from(cause).report(line, sink),
            };
            let row = document.root();
            match self.point(row, around, line) {
                Ok((device, time)) => {
                    let readings = self.readings(keys::is_own(row), line)?;
                    reader::emit(readings, line, device, time, sink)
                }
                Err(fault) => fault.report(line, sink),
            }
        })
    }

    fn settle(&mut self, notes: &mut Vec<String>) -> anyhow::Result<()> {
        let note = |first| {
            format!(
                "numbers in quotes are kept as text, first {first}; --numbers NAME reads them as numbers"
            )
        };
        notes.extend(self.quoted_number.as_ref().map(note));
        notes.extend(self.has_tags.then(|| "the devices' tags are left out".into()));
        self.is_settled = true;
        self.layout.settle(notes)?;
        self.values.settle(true, notes)
    }
}
