//! The file as UTF-8 text, as often as it is needed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Seek};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::limits::IMPORT_ROW_BYTES_MAX;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const HEAD_BYTES: u64 = 1 << 20;
const BUFFER_BYTES: usize = 64 << 10;

pub struct Source {
    file: File,
    /// As it was when opened, so that every pass over a growing log sees the same rows.
    length: u64,
    encoding: Option<&'static Encoding>,
    /// The start of the text, from which its layout is worked out.
    pub head: Vec<u8>,
}

/// One pass over the text.
pub struct Text<'a> {
    pub reader: Box<dyn BufRead + 'a>,
    /// `\r` for old Mac files, else `\n`.
    pub line_end: u8,
    /// The number of the line that the reader is in.
    pub line: u64,
}

impl Source {
    /// `-` is standard input.
    pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> anyhow::Result<Self> {
        let file = if path == "-" {
            ensure!(!io::stdin().is_terminal(), "name a file, or pipe one in");
            copy_aside(io::stdin().lock())?
        } else {
            let file = File::open(path)?;
            let kind = file.metadata()?.file_type();
            ensure!(!kind.is_dir(), "this is a folder; name one file");
            if kind.is_file() { file } else { copy_aside(file)? }
        };
        let mut source = Self { length: file.metadata()?.len(), file, encoding, head: Vec::new() };
        let mut head = Vec::new();
        source.text(None)?.reader.take(HEAD_BYTES).read_to_end(&mut head)?;
        ensure!(!head.trim_ascii().is_empty(), "the file is empty");
        ensure!(
            !head.iter().take(16).any(|&byte| byte == 0) && !head.starts_with(b"PK\x03\x04"),
            "this is not text: save a workbook as CSV, unpack an archive, or name the encoding, \
             as in --encoding utf-16le"
        );
        source.head = head;
        Ok(source)
    }

    /// Starts a pass. With an `activity`, a terminal shows its progress.
    pub fn text(&self, activity: Option<&'static str>) -> anyhow::Result<Text<'_>> {
        (&self.file).rewind()?;
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
        let bar = activity.map_or_else(ProgressBar::hidden, |activity| {
            ProgressBar::new(self.length).with_message(activity)
        });
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        let mut bytes =
            BufReader::with_capacity(BUFFER_BYTES, bar.wrap_read((&self.file).take(self.length)));
        let bytes: Box<dyn Read> = if bytes.fill_buf()?.starts_with(GZIP_MAGIC) {
            Box::new(Gzip(MultiGzDecoder::new(bytes)))
        } else {
            Box::new(bytes)
        };
        let text = DecodeReaderBytesBuilder::new()
            .encoding(self.encoding)
            .bom_override(true)
            .strip_bom(true)
            .utf8_passthru(true)
            .build(bytes);
        Ok(self.reading(BufReader::with_capacity(BUFFER_BYTES, text)))
    }

    /// A pass over the whole lines of the head.
    pub fn sample(&self) -> Text<'_> {
        let is_cut = self.head.len() as u64 == HEAD_BYTES;
        let last_break = memchr::memrchr2(b'\n', b'\r', &self.head).filter(|_| is_cut);
        self.reading(&self.head[..last_break.unwrap_or(self.head.len())])
    }

    fn reading<'a>(&self, reader: impl BufRead + 'a) -> Text<'a> {
        let is_mac = !self.head.contains(&b'\n') && self.head.contains(&b'\r');
        Text { reader: Box::new(reader), line_end: if is_mac { b'\r' } else { b'\n' }, line: 1 }
    }
}

impl Text<'_> {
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

/// A pipe can be read only once.
fn copy_aside(mut pipe: impl Read) -> anyhow::Result<File> {
    let copy =
        tempfile::tempfile().and_then(|mut file| io::copy(&mut pipe, &mut file).map(|_| file));
    copy.context("cannot copy the input to a temporary file; TMPDIR sets its folder")
}

/// Says that it is the gzip which is at fault.
struct Gzip<R>(R);

impl<R: Read> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let explain =
            |error| io::Error::other(format!("the gzip is damaged or cut short: {error}"));
        self.0.read(buffer).map_err(explain)
    }
}
