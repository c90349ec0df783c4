//! What the reader of every format takes and gives: a file's text, and an entry for each row.

use std::io::{BufRead, Read};

use anyhow::{anyhow, bail};
use saltline_engine::Row;

use crate::base::limits::IMPORT_ROW_BYTES_MAX;
use crate::base::time::Unit;
use crate::decode::{Cause, Fields, quoted};

pub enum Entry<'a> {
    Point {
        device: &'a str,
        row: Row<'a>,
    },
    /// Line protocol, which ends in a line break, and whose strings may hold more. Without a unit,
    /// the size of its time gives one.
    Line(&'a [u8], Option<Unit>),
    /// The lines that follow are from this database.
    Database(&'a str),
    /// A time, and no value.
    NoReadings,
    Rejected(String),
}

/// Takes each row with its line number.
pub type Sink<'a> = dyn FnMut(u64, Entry<'_>) -> anyhow::Result<()> + 'a;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub enum Fault {
    /// The row is rejected, and the others are not affected.
    Row(String),
    /// The file cannot be read without the user's help.
    File(String),
}

impl Fault {
    pub fn report(self, line: u64, sink: &mut Sink<'_>) -> anyhow::Result<()> {
        match self {
            Self::Row(reason) => sink(line, Entry::Rejected(reason)),
            Self::File(reason) => anyhow::bail!("line {line}: {reason}"),
        }
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self::Row(cause.reason)
    }
}

/// A file's text, to go into a message.
pub fn shown(text: &str) -> String {
    quoted(text.as_bytes())
}

/// Hands a row on, as a point if it makes one.
pub fn emit(
    fields: &mut Fields,
    line: u64,
    device: &str,
    time: i64,
    sink: &mut Sink<'_>,
) -> anyhow::Result<()> {
    match fields.finish().and_then(|point| Cause::check_device(device).map(|()| point)) {
        Ok(Some((shape, cells))) => {
            sink(line, Entry::Point { device, row: Row::new(time, &shape, cells) })
        }
        Ok(None) => sink(line, Entry::NoReadings),
        Err(cause) => sink(line, Entry::Rejected(cause.reason)),
    }
}

/// The reader of a format that is text.
pub trait Rows {
    /// One pass over the file.
    fn read(&mut self, text: Text<'_>, sink: &mut Sink<'_>) -> anyhow::Result<()>;
    /// Ends the first pass, and fails if it has left a question open.
    fn settle(&mut self, notes: &mut Vec<String>) -> anyhow::Result<()>;
}

/// The start of the text, from which its layout is worked out.
#[derive(Default)]
pub struct Sample {
    pub bytes: Vec<u8>,
}

/// One pass over the text.
pub struct Text<'a> {
    pub reader: Box<dyn BufRead + 'a>,
    /// `\r` for old Mac files, else `\n`.
    pub line_end: u8,
    /// The number of the line that the reader is in.
    pub line: u64,
}

impl Sample {
    pub const BYTES: u64 = 1 << 20;

    /// A pass over its whole lines.
    pub fn text(&self) -> Text<'_> {
        let is_cut = self.bytes.len() as u64 == Self::BYTES;
        let last_break = memchr::memrchr2(b'\n', b'\r', &self.bytes).filter(|_| is_cut);
        self.text_of(&self.bytes[..last_break.unwrap_or(self.bytes.len())])
    }

    /// A pass over the text that it is the start of.
    pub fn text_of<'a>(&self, reader: impl BufRead + 'a) -> Text<'a> {
        let is_mac = !self.bytes.contains(&b'\n') && self.bytes.contains(&b'\r');
        Text { reader: Box::new(reader), line_end: if is_mac { b'\r' } else { b'\n' }, line: 1 }
    }
}

impl Text<'_> {
    /// Goes on to the start of a line, or to the end.
    pub fn skip_to(&mut self, line: u64) -> anyhow::Result<()> {
        while self.line < line && self.read_line(&mut Vec::new())?.is_some() {}
        Ok(())
    }

    /// Appends a line, which then ends in `\n`, and returns its number.
    pub fn read_line(&mut self, out: &mut Vec<u8>) -> anyhow::Result<Option<u64>> {
        let mut limited = self.reader.by_ref().take(IMPORT_ROW_BYTES_MAX as u64 + 1);
        match limited.read_until(self.line_end, out)? {
            0 => return Ok(None),
            length if length > IMPORT_ROW_BYTES_MAX => bail!(too_long(self.line)),
            _ => {}
        }
        out.pop_if(|last| *last == self.line_end);
        out.push(b'\n');
        self.line += 1;
        Ok(Some(self.line - 1))
    }
}

pub fn utf8(bytes: &[u8], line: u64) -> anyhow::Result<&str> {
    str::from_utf8(bytes).map_err(|_| {
        anyhow!("line {line} is not UTF-8; name the file's encoding, as in --encoding windows-1252")
    })
}

pub fn too_long(line: u64) -> String {
    format!("the row on line {line} is over the limit of {IMPORT_ROW_BYTES_MAX} bytes")
}
