//! The record of what was found damaged: a folder of the files, and a report that outlasts restarts.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use saltline_log::{Error as FileError, create_folder, sync_folder};

use crate::model::Error;

pub struct DamageLog {
    folder: PathBuf,
    report: PathBuf,
    lines: Mutex<Vec<String>>,
}

impl DamageLog {
    /// Reads the report of the data folder `root`, and changes nothing.
    pub fn open(root: &Path) -> Self {
        let (folder, report) = (root.join("damaged"), root.join("damaged/REPORT.txt"));
        let text = fs::read(&report).unwrap_or_default();
        let lines = Vec::from_iter(String::from_utf8_lossy(&text).lines().map(String::from));
        Self { folder, report, lines: lines.into() }
    }

    pub fn lines(&self) -> Vec<String> {
        self.lines.lock().clone()
    }

    pub fn report(&self, line: String) {
        if self.lines.lock().contains(&line) {
            return;
        }
        tracing::error!("{line}");
        let note = || -> Result<(), FileError> {
            create_folder(&self.folder)?;
            let file = fs::File::options().create(true).append(true).open(&self.report);
            file.and_then(|mut file| writeln!(file, "{line}").and_then(|()| file.sync_data()))
                .map_err(FileError::at(&self.report))?;
            sync_folder(&self.folder)
        };
        if let Err(error) = note() {
            tracing::warn!("the damage could not be noted: {error}");
        }
        self.lines.lock().push(line);
    }

    /// Puts `path` among the damaged files with `transfer`, by a name of its own, and returns that.
    pub fn keep(
        &self,
        path: &Path,
        transfer: impl FnOnce(&Path, &Path) -> io::Result<()>,
    ) -> Result<PathBuf, Error> {
        create_folder(&self.folder)?;
        let name = path.file_name().unwrap_or_default().display();
        let mut names = (1..).map(|copy| self.folder.join(format!("{name}.{copy}")));
        let kept = names.find(|kept| !kept.exists()).unwrap_or_default();
        transfer(path, &kept).map_err(FileError::at(&kept))?;
        sync_folder(&self.folder)?;
        Ok(kept)
    }

    /// Moves a damaged tree of the catalog away.
    pub fn keep_catalog(&self, folder: &Path, lost: &str) -> Result<(), Error> {
        let report_and_move = |from: &Path, kept: &Path| {
            // The report is first, so that no crash leaves an empty catalog without one.
            let (part, copy) = (from.display(), kept.display());
            self.report(format!(
                "the catalog in {part} was damaged, and is kept as {copy}: {lost} are lost"
            ));
            fs::rename(from, kept)
        };
        self.keep(folder, report_and_move).map(drop)
    }
}
