//! A disk that can lose power, fill up and fail, mounted with FUSE.
//!
//! It sees every change that a program makes, and from which thread. So a fault can be set to fire
//! in the middle of a checkpoint, a merge or a recovery.

mod fuse;
mod state;
mod tree;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use fastrand::Rng;
use fuser::{BackgroundSession, Config};
use itertools::Itertools;
use parking_lot::Mutex;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use self::state::State;
pub use self::state::{Effect, Failpoint, Ignored, Stage};
use self::tree::Node;

/// Unmounted when dropped, so its users must have ended by then.
pub struct Disk {
    state: Arc<Mutex<State>>,
    pub path: PathBuf,
    session: Option<BackgroundSession>,
}

impl Disk {
    pub fn mount(path: PathBuf, ignored: Option<Ignored>) -> Result<Self> {
        fs::create_dir(&path)?;
        let state = Arc::new(Mutex::new(State { ignored, ..State::default() }));
        let mut disk = Self { state, path, session: None };
        disk.remount().map(|()| disk)
    }

    /// The same disk, for use while its host is busy. Dropping it unmounts nothing.
    pub fn handle(&self) -> Self {
        Self { state: self.state.clone(), path: self.path.clone(), session: None }
    }

    /// Starts the disk's user with `spawn`. No failpoint fires before its id is known.
    pub fn start_user<T>(&self, spawn: impl FnOnce() -> Result<(T, Pid)>) -> Result<T> {
        let mut state = self.state.lock();
        let (process, id) = spawn()?;
        state.owner = Some(pidfd_open(id, PidfdFlags::empty())?);
        Ok(process)
    }

    pub fn arm(&self, failpoint: Failpoint) {
        self.state.lock().failpoint = Some(failpoint);
    }

    /// Has `effect` hold from now until the disk is healed.
    pub fn impose(&self, effect: Effect) {
        self.state.lock().fired = Some(effect);
    }

    /// Kills the user now, wherever it is.
    pub fn kill_user(&self) {
        self.state.lock().kill_owner();
    }

    pub fn has_fired(&self) -> bool {
        self.state.lock().fired.is_some()
    }

    /// Removes the failpoint and its effect, and tells whether it had fired.
    pub fn heal(&self) -> bool {
        let mut state = self.state.lock();
        state.failpoint = None;
        state.fired.take().is_some()
    }

    /// The disk's user must have ended.
    pub fn cut_power(&mut self, tear: bool, random: &mut Rng) -> Result<()> {
        self.state.lock().tree.cut_power(tear, random);
        self.remount()
    }

    /// Flips a bit in a file that `is_eligible` accepts, and returns the file and the byte's offset.
    pub fn flip(
        &self,
        is_eligible: impl Fn(&Path) -> bool,
        random: &mut Rng,
    ) -> Option<(PathBuf, usize)> {
        let tree = &mut self.state.lock().tree;
        // Bits rot long after they were written.
        tree.nodes.iter_mut().for_each(Node::sync);
        let mut files = tree.files();
        files.retain(|(path, file)| is_eligible(path) && !tree.nodes[*file].bytes.is_empty());
        // A folder first, so that the one with most files does not get most flips.
        // The many folders below `data/bulk` count as one.
        let folder_of = |path: &Path| {
            PathBuf::from_iter(path.parent().into_iter().flat_map(Path::iter).take(2))
        };
        let folders = files.iter().map(|(path, _)| folder_of(path)).unique().collect_vec();
        let folder = random.choice(folders)?;
        let files = files.iter().filter(|(path, _)| folder_of(path) == folder).collect_vec();
        let (path, file) = random.choice(files)?;
        Some((path.clone(), tree.flip(*file, random)))
    }

    /// A file's text, which is empty if there is no such file.
    pub fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(self.state.lock().tree.read(path.as_ref()).unwrap_or_default())
            .into()
    }

    /// Copies the files to an ordinary folder.
    pub fn export(&self, folder: &Path) -> Result<()> {
        let tree = &self.state.lock().tree;
        for (path, file) in tree.files() {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, &tree.nodes[file].bytes)?;
        }
        Ok(())
    }

    /// The kernel forgets all that it has cached.
    fn remount(&mut self) -> Result<()> {
        self.session.take().map(BackgroundSession::umount_and_join).transpose()?;
        let session =
            fuser::spawn_mount(fuse::Fuse(self.state.clone()), &self.path, &Config::default());
        self.session =
            Some(session.context("cannot mount: it takes /dev/fuse, and root or fusermount3")?);
        Ok(())
    }
}
