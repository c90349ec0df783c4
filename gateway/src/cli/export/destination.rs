//! Where an export goes. A file gets its name only once it is whole and synced.

use std::fs::{File, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::TempPath;

use crate::cli::output::printable;

/// An unclosed quote, which readers of CSV and JSON refuse, where Parquet would have its footer.
const SPOILER: &[u8] = b"\n\"this export failed and is incomplete\n";

pub struct Destination {
    file: File,
    /// Its name for now, and the one it will get. `None` for a stream.
    names: Option<(TempPath, PathBuf)>,
}

impl Destination {
    pub fn open(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else {
            return Ok(Self {
                file: io::stdout().as_fd().try_clone_to_owned()?.into(),
                names: None,
            });
        };
        Self::create(path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn create(path: &Path) -> io::Result<Self> {
        let existing = path.metadata().ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Ok(Self { file: File::options().write(true).open(path)?, names: None });
        }
        // A link keeps pointing at the export, and a replaced file keeps its permissions.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let (file, partial) = tempfile::Builder::new()
            .prefix("saltline-export-")
            .suffix(".partial")
            .permissions(existing.map_or(Permissions::from_mode(0o666), |file| file.permissions()))
            .tempfile_in(path.parent().unwrap_or(&path))?
            .into_parts();
        Ok(Self { file, names: Some((partial, path)) })
    }

    /// A nameless file on the export's own disk, since the system's temporary folder may be memory.
    pub fn scratch_file(&self) -> io::Result<File> {
        let folder = self.names.as_ref().and_then(|(_, path)| path.parent());
        folder.map_or_else(tempfile::tempfile, tempfile::tempfile_in)
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    /// Writes whole lines of text: exactly, or made printable for a terminal.
    pub fn write_lines(&mut self, lines: &[u8]) -> io::Result<()> {
        if !self.is_terminal() {
            return self.write_all(lines);
        }
        String::from_utf8_lossy(lines)
            .lines()
            .try_for_each(|line| writeln!(self.file, "{}", printable(line)))
    }

    /// Marks a stream as failed, since the shell's `> file` stays.
    pub fn spoil(&mut self) {
        if !self.is_terminal() {
            let _ = self.file.write_all(SPOILER);
        }
    }

    pub fn keep(self) -> anyhow::Result<()> {
        let Some((partial, path)) = self.names else { return Ok(()) };
        let kept = self.file.sync_all().and_then(|()| Ok(partial.persist(&path)?));
        kept.with_context(|| format!("cannot write {}", path.display()))
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
