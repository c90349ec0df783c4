//! Cuts JSON into the objects that are its rows, holding one at a time.

use anyhow::{bail, ensure};
use jiter::{Jiter, Peek};

use crate::base::limits::IMPORT_ROW_BYTES_MAX;
use crate::decode::file::reader::{Text, too_long};

/// Takes a row's line, its text, and the device that the document around it names.
pub type OnObject<'a> = dyn FnMut(u64, &[u8], Option<&str>) -> anyhow::Result<()> + 'a;

/// [`lines`] or [`document`].
pub type Split = fn(Text<'_>, &mut OnObject<'_>) -> anyhow::Result<()>;

/// Whether each line is a row. Such a file can be read on past a broken one.
pub fn is_one_per_line(head: &[u8]) -> bool {
    let mut lines = content_lines(head);
    let is_row =
        |line: &[u8]| line.len() > 1 && line.starts_with(b"{") && answer_device(line).is_none();
    lines.next().is_some_and(is_row) && lines.next().is_none_or(|line| !line.starts_with(b"\""))
}

pub fn content_lines(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    head.split(|byte| b"\r\n".contains(byte))
        .map(<[u8]>::trim_ascii)
        .filter(|line| !is_filler(line))
}

fn is_filler(line: &[u8]) -> bool {
    line.is_empty() || line.starts_with(b"#") || line.starts_with(b"//") || line.starts_with(b"```")
}

pub fn lines(mut text: Text<'_>, on_object: &mut OnObject<'_>) -> anyhow::Result<()> {
    let mut bytes = Vec::new();
    while let Some(line) = text.read_line(&mut bytes)? {
        let object = bytes.trim_ascii();
        if !is_filler(object) {
            on_object(line, object.strip_suffix(b",").unwrap_or(object), None)?;
        }
        bytes.clear();
    }
    Ok(())
}

/// Reads objects laid out in any way: bare, in an array, or as the `points` of a query's answer.
pub fn document(mut text: Text<'_>, on_object: &mut OnObject<'_>) -> anyhow::Result<()> {
    let mut splitter = Splitter::default();
    loop {
        let bytes = text.reader.fill_buf()?;
        for &byte in bytes {
            splitter.step(byte, text.line, on_object)?;
            text.line += u64::from(byte == text.line_end);
        }
        match bytes.len() {
            0 => break,
            length => text.reader.consume(length),
        }
    }
    ensure!(splitter.depth == 0, "the JSON is cut short on line {}", text.line);
    Ok(())
}

#[derive(Default)]
struct Splitter {
    depth: usize,
    /// How deep the rows are.
    row_depth: usize,
    in_string: bool,
    is_escaped: bool,
    row: Vec<u8>,
    row_line: u64,
    device: Option<String>,
}

impl Splitter {
    fn step(&mut self, byte: u8, line: u64, on_object: &mut OnObject<'_>) -> anyhow::Result<()> {
        if self.depth == self.row_depth {
            match byte {
                b'{' => self.row_line = line,
                b'[' if self.depth == 0 => self.row_depth = 1,
                b']' if self.depth > 0 => {}
                b',' | b' ' | b'\t' | b'\r' | b'\n' => return Ok(()),
                _ => {
                    bail!("line {line}: expected a JSON object, such as {{\"ts\":…,\"temp\":21.5}}")
                }
            }
        }
        let was_in_row = self.depth > self.row_depth;
        self.follow(byte);
        if was_in_row || self.depth > self.row_depth {
            self.row.push(byte);
            ensure!(self.row.len() <= IMPORT_ROW_BYTES_MAX, too_long(self.row_line));
        }
        if was_in_row && self.depth == self.row_depth {
            on_object(self.row_line, &self.row, self.device.as_deref())?;
            self.row.clear();
        } else if self.depth == 0 {
            (self.row_depth, self.device) = (0, None);
        } else if (byte, self.depth, self.row_depth, self.in_string) == (b'[', 2, 0, false)
            && let Some(device) = answer_device(&self.row)
        {
            (self.row_depth, self.device) = (2, Some(device));
            self.row.clear();
        }
        Ok(())
    }

    fn follow(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = self.in_string,
            b'"' => self.in_string = !self.in_string,
            b'{' | b'[' if !self.in_string => self.depth += 1,
            b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

/// The device of a text that starts `{"device":…,"points":[`.
fn answer_device(start: &[u8]) -> Option<String> {
    // Room for the longest id, all in escapes.
    let mut json = Jiter::new(&start[..start.len().min(2048)]);
    json.next_object().ok()?.filter(|&key| key == "device")?;
    let device = json.next_str().ok()?.to_owned();
    json.next_key().ok()?.filter(|&key| key == "points")?;
    (json.peek().ok()? == Peek::Array).then_some(device)
}
