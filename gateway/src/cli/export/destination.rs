//! Where an export goes. A file gets its name only once it is whole and synced.

use std::fmt::Arguments;
use std::fs::{File, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use saltline_engine::Chunk;
use tempfile::TempPath;

use super::tags::Tagged;
use crate::cli::output::printable;

/// An unclosed quote, which readers of CSV and JSON refuse, where Parquet would have its footer.
const FAILURE_MARK: &[u8] = b"\n\"this export failed and is incomplete\n";
const BUFFER_BYTES: usize = 256 << 10;

/// Shows how far the export has got.
pub type Report<'a> = &'a mut dyn FnMut(Arguments<'_>);

/// One of the formats.
pub trait Sink {
    /// Takes a chunk, which was parsed from `text`.
    fn add(
        &mut self,
        device: &Tagged,
        chunk: &Chunk,
        text: &[u8],
        to: &mut Destination,
    ) -> Result<()>;

    /// `_losses` has the ids of those that make it partial.
    fn finish(
        &mut self,
        _losses: Option<String>,
        to: &mut Destination,
        _report: Report<'_>,
    ) -> Result<()> {
        Ok(to.write_lines()?)
    }
}

pub struct Destination {
    pub file: File,
    /// Text on its way out.
    pub lines: Vec<u8>,
    /// Its name for now, and the one it will get. `None` for a stream.
    names: Option<(TempPath, PathBuf)>,
}

impl Destination {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let (file, names) = match path {
            Some(path) => {
                create(path).with_context(|| format!("cannot write {}", path.display()))?
            }
            None => (io::stdout().as_fd().try_clone_to_owned()?.into(), None),
        };
        Ok(Self { file, lines: Vec::new(), names })
    }

    /// A nameless file on the export's own disk, since the system's temporary folder may be memory.
    pub fn scratch_file(&self) -> io::Result<File> {
        let folder = self.names.as_ref().and_then(|(_, path)| path.parent());
        folder.map_or_else(tempfile::tempfile, tempfile::tempfile_in)
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    #[inline]
    pub fn end_line(&mut self) -> io::Result<()> {
        self.lines.push(b'\n');
        if self.lines.len() >= BUFFER_BYTES { self.write_lines() } else { Ok(()) }
    }

    /// Exactly, or made printable for a terminal.
    fn write_lines(&mut self) -> io::Result<()> {
        if self.is_terminal() {
            let text = String::from_utf8_lossy(&self.lines);
            text.lines().try_for_each(|line| writeln!(self.file, "{}", printable(line)))?;
        } else {
            self.file.write_all(&self.lines)?;
        }
        self.lines.clear();
        Ok(())
    }

    /// Marks a stream as failed, since the shell's `> file` stays.
    pub fn mark_failed(&mut self) {
        if !self.is_terminal() {
            let _ = self.file.write_all(FAILURE_MARK);
        }
    }

    pub fn keep(self) -> Result<()> {
        let Some((partial, path)) = self.names else { return Ok(()) };
        let kept = self.file.sync_all().and_then(|()| Ok(partial.persist(&path)?));
        kept.with_context(|| format!("cannot write {}", path.display()))
    }
}

fn create(path: &Path) -> io::Result<(File, Option<(TempPath, PathBuf)>)> {
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return Ok((File::options().write(true).open(path)?, None));
    }
    // A link keeps pointing at the export, and a replaced file keeps its permissions.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let (file, partial) = tempfile::Builder::new()
        .prefix("saltline-export-")
        .suffix(".partial")
        .permissions(existing.map_or(Permissions::from_mode(0o666), |file| file.permissions()))
        .tempfile_in(path.parent().unwrap_or(&path))?
        .into_parts();
    Ok((file, Some((partial, path))))
}
