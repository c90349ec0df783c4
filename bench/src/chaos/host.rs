//! A machine as its program sees it: a disk, a wall clock and a boot id, which the harness controls.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use super::disk::{Disk, Ignored};
use crate::base::process::{Process, remove_variables};

pub const CLOCK_LIBRARY: &str = include_str!("clock.c");

pub struct Host {
    pub process: Option<Process>,
    pub disk: Disk,
    pub name: String,
    /// Counts its power cuts.
    pub boot: u32,
    /// On the real disk.
    folder: PathBuf,
    clock: File,
    clock_library: PathBuf,
    starts: u32,
}

impl Host {
    pub fn new(
        parent: &Path,
        name: &str,
        clock_library: &Path,
        ignored: Option<Ignored>,
    ) -> Result<Self> {
        let folder = parent.join(name);
        std::fs::create_dir(&folder)?;
        let host = Self {
            process: None,
            disk: Disk::mount(folder.join("mount"), ignored)?,
            name: name.into(),
            clock: File::create(folder.join("clock"))?,
            clock_library: clock_library.into(),
            folder,
            boot: 0,
            starts: 0,
        };
        host.set_clock(0).map(|()| host)
    }

    /// Puts the wall clock so far from the true time.
    pub fn set_clock(&self, seconds: i64) -> Result<()> {
        Ok(self.clock.write_all_at(&seconds.to_ne_bytes(), 0)?)
    }

    pub fn is_new(&self) -> bool {
        self.starts == 0
    }

    pub fn start(&mut self, command: &mut Command, input: Stdio) -> Result<&mut Process> {
        self.kill();
        self.starts += 1;
        remove_variables(command, "SALTLINE_");
        std::fs::write(self.folder.join("boot"), format!("{} {}", self.name, self.boot))?;
        command
            .env("LD_PRELOAD", &self.clock_library)
            .env("CHAOS_BOOT", self.folder.join("boot"))
            .env("CHAOS_CLOCK", self.folder.join("clock"));
        let log = self.folder.join(format!("start-{:03}.log", self.starts));
        let process = self.disk.start_user(|| {
            let process = Process::spawn_with_input(command, input, log)?;
            let id = process.id();
            Ok((process, id))
        })?;
        Ok(self.process.insert(process))
    }

    pub fn kill(&mut self) {
        self.disk.kill_user();
        self.process = None;
    }

    /// Keeps the disk's files beside the logs.
    pub fn export(&self) -> Result<()> {
        self.disk.export(&self.folder.join("disk"))
    }
}
