//! A table's records with their line numbers, in bounded memory.

use std::ops::RangeInclusive;

use anyhow::{bail, ensure};
use csv_core::ReadRecordResult::{End, InputEmpty, OutputEndsFull, OutputFull, Record as Complete};
use memchr::memchr_iter;

use super::spaces::Spacing;
use crate::base::limits::IMPORT_ROW_BYTES_MAX;
use crate::decode::file::reader::{Fault, Text, too_long, utf8};

#[derive(Clone)]
pub enum Separator {
    Byte(u8),
    Spaces(Spacing),
}

pub struct Records<'a> {
    text: Text<'a>,
    separator: Separator,
    parser: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub line: u64,
    text: String,
    ends: Vec<usize>,
}

impl<'a> Records<'a> {
    pub fn new(text: Text<'a>, separator: Separator) -> Self {
        let byte = if let Separator::Byte(byte) = separator { byte } else { b' ' };
        let parser = csv_core::ReaderBuilder::new().delimiter(byte).build();
        Self { text, separator, parser, bytes: vec![0; 1024], ends: vec![0; 64] }
    }

    /// Reads the next record that is not blank. False at the end.
    pub fn read(&mut self, record: &mut Record) -> anyhow::Result<bool> {
        while self.read_any(record)? {
            if record.fields().any(|field| !field.is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read_any(&mut self, record: &mut Record) -> anyhow::Result<bool> {
        if let Separator::Spaces(spacing) = &self.separator {
            self.bytes.clear();
            let Some(line) = self.text.read_line(&mut self.bytes)? else { return Ok(false) };
            record.line = line;
            record.split(utf8(&self.bytes, line)?, spacing);
            return Ok(true);
        }
        self.skip_line_ends()?;
        let line = self.text.line;
        let (mut taken, mut length, mut count, mut quotes) = (0, 0, 0, 0);
        loop {
            let input = self.text.reader.fill_buf()?;
            let (state, read, written, ended) =
                self.parser.read_record(input, &mut self.bytes[length..], &mut self.ends[count..]);
            self.text.line += memchr_iter(self.text.line_end, &input[..read]).count() as u64;
            quotes += memchr_iter(b'"', &input[..read]).count();
            self.text.reader.consume(read);
            (taken, length, count) = (taken + read, length + written, count + ended);
            ensure!(taken <= IMPORT_ROW_BYTES_MAX, "{}; is a quote not closed?", too_long(line));
            match state {
                InputEmpty => {}
                OutputFull => self.bytes.resize(2 * self.bytes.len(), 0),
                OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                Complete => break,
                End => return Ok(false),
            }
        }
        // The parser forgives this, and would make one text of all the rows up to the next quote.
        if quotes % 2 == 1 && self.bytes[..length].contains(&self.text.line_end) {
            bail!("line {line}: a quote is not closed");
        }
        record.line = line;
        record.text.clear();
        record.text.push_str(utf8(&self.bytes[..length], line)?);
        record.ends.clear();
        record.ends.extend_from_slice(&self.ends[..count]);
        Ok(true)
    }

    /// The parser would skip them too, but then the record's line would be unknown.
    fn skip_line_ends(&mut self) -> anyhow::Result<()> {
        while let Some(&byte @ (b'\r' | b'\n')) = self.text.reader.fill_buf()?.first() {
            self.text.line += u64::from(byte == self.text.line_end);
            self.text.reader.consume(1);
        }
        Ok(())
    }
}

impl Record {
    pub fn split(&mut self, line: &str, spacing: &Spacing) {
        self.set([]);
        spacing.split(line, |field| self.push(field));
    }

    pub fn set(&mut self, fields: impl IntoIterator<Item = String>) {
        self.text.clear();
        self.ends.clear();
        fields.into_iter().for_each(|field| self.push(&field));
    }

    fn push(&mut self, field: &str) {
        self.text.push_str(field);
        self.ends.push(self.text.len());
    }

    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// A field with the spaces around it. Empty past the end.
    #[inline]
    pub fn raw(&self, index: usize) -> &str {
        let Some(&end) = self.ends.get(index) else { return "" };
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.text.get(start..end).unwrap_or("\u{fffd}")
    }

    /// A field without the spaces around it, unless an apostrophe protects them.
    #[inline]
    pub fn field(&self, index: usize) -> &str {
        let field = self.raw(index);
        match field.as_bytes() {
            [] | [b'\'', ..] | [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => field,
            // After a space, the parser takes quotes for text.
            [b' ', b'"', .., b'"'] => &field[2..field.len() - 1],
            _ => field.trim(),
        }
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|index| self.field(index))
    }

    /// Fails unless it has the least `width`, and holds nothing beyond the most.
    #[inline]
    pub fn check_width(&self, width: &RangeInclusive<usize>, usual: usize) -> Result<(), Fault> {
        let found = self.width();
        if found >= *width.start() && (*width.end()..found).all(|at| self.field(at).is_empty()) {
            return Ok(());
        }
        Err(Fault::Row(format!("the row has {found} fields, where {usual} are expected")))
    }

    pub fn is_comment(&self) -> bool {
        ["#", "//", "```"].iter().any(|start| self.field(0).starts_with(start))
    }
}
