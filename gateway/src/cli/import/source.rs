//! The file as UTF-8 text, as often as it is needed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, ensure};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::decode::file::{Sample, Text, parquet};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const BUFFER_BYTES: usize = 64 << 10;

pub struct Source {
    pub file: File,
    /// As it was when opened, so that every pass over a growing log sees the same rows.
    length: u64,
    encoding: Option<&'static Encoding>,
    pub sample: Sample,
    pub is_parquet: bool,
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
        let mut start = [0; 5];
        // A header may start with the same letters, but not go on with a control character.
        let is_parquet = file.read_exact_at(&mut start, 0).is_ok()
            && start.starts_with(parquet::MAGIC)
            && start[4].is_ascii_control()
            && !start[4].is_ascii_whitespace();
        let length = file.metadata()?.len();
        let mut source = Self { length, file, encoding, sample: Sample::default(), is_parquet };
        if is_parquet {
            return Ok(source);
        }
        let mut head = Vec::new();
        source.text(None)?.reader.take(Sample::BYTES).read_to_end(&mut head)?;
        ensure!(!head.trim_ascii().is_empty(), "the file is empty");
        ensure!(!head.starts_with(b"PAR1\x15"), "unpack this Parquet file first");
        ensure!(
            !head.iter().take(16).any(|&byte| byte == 0) && !head.starts_with(b"PK\x03\x04"),
            "this is not text: save a workbook as CSV, unpack an archive, or name the encoding, \
             as in --encoding utf-16le"
        );
        source.sample.bytes = head;
        Ok(source)
    }

    /// Starts a pass. With an `activity`, a terminal shows its progress.
    pub fn text(&self, activity: Option<&'static str>) -> anyhow::Result<Text<'_>> {
        (&self.file).rewind()?;
        let bar = progress(activity, self.length, "{bytes}/{total_bytes}")?;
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
        Ok(self.sample.text_of(BufReader::with_capacity(BUFFER_BYTES, text)))
    }
}

/// Shown on a terminal, if there is an `activity`. `count` is the template of how far it is.
pub fn progress(
    activity: Option<&'static str>,
    length: u64,
    count: &str,
) -> anyhow::Result<ProgressBar> {
    let style =
        ProgressStyle::with_template(&format!("{{msg}} {{wide_bar}} {count}, {{eta}} left"))?;
    let bar = activity.map_or_else(ProgressBar::hidden, |activity| {
        ProgressBar::new(length).with_message(activity)
    });
    Ok(bar.with_style(style).with_finish(ProgressFinish::AndClear))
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
