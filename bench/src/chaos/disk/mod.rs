//! A disk that can lose power, fill up and fail, mounted with FUSE.
//!
//! It sees every change that a program makes, and from which thread. So a fault can be set to strike
//! in the middle of a checkpoint, a merge or a recovery.

mod fuse;
mod tree;

use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use fastrand::Rng;
use fuser::{BackgroundSession, Config, Errno};
use itertools::Itertools;
use parking_lot::Mutex;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use self::tree::{Node, Tree};

/// What a program is doing when it changes the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The engine's log, or the spool.
    Write,
    Checkpoint,
    Merge,
    Recovery,
}

impl Stage {
    fn of_thread(id: u32) -> Self {
        match fs::read_to_string(format!("/proc/{id}/comm")).unwrap_or_default().trim_end() {
            "saltline-log" | "saltline-spool" => Self::Write,
            // The kernel keeps 15 bytes of a name.
            "saltline-checkp" => Self::Checkpoint,
            "saltline-merge" => Self::Merge,
            _ => Self::Recovery,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Only shows that the stage was reached.
    Nothing,
    /// SIGKILL, before this change is made.
    Kill,
    /// This sync fails, and the next works.
    FailSync,
    /// Nothing can grow until the disk is healed.
    Fill,
    /// Writes work, but the free space is below the gateway's floor until the disk is healed.
    NearlyFill,
}

/// Lets `skip` changes of `stage` pass, and strikes at the next.
#[derive(Clone, Copy, Debug)]
pub struct Trap {
    pub stage: Stage,
    pub skip: u32,
    pub effect: Effect,
}

/// Syncs that the disk only pretends to do, as if the program had left them out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ignored {
    Folders,
    /// Those of files in the stage [`Stage::Write`].
    Appends,
}

#[derive(Default)]
struct State {
    tree: Tree,
    /// The harness's child that uses the disk, until it is killed.
    owner: Option<OwnedFd>,
    trap: Option<Trap>,
    sprung: Option<Effect>,
    ignored: Option<Ignored>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Grow,
    Sync,
    Other,
}

impl State {
    /// Called before each change. An error means that it is not made.
    fn admit(&mut self, thread: u32, change: Change) -> Result<(), Errno> {
        if let Some(trap) = &mut self.trap
            && (trap.effect != Effect::FailSync || change == Change::Sync)
            && trap.stage == Stage::of_thread(thread)
        {
            if trap.skip > 0 {
                trap.skip -= 1;
            } else {
                self.sprung = self.trap.take().map(|trap| trap.effect);
                match self.sprung {
                    Some(Effect::Kill) => self.kill_owner(),
                    Some(Effect::FailSync) => return Err(Errno::EIO),
                    _ => {}
                }
            }
        }
        match self.sprung {
            Some(Effect::Kill) => Err(Errno::EINTR),
            Some(Effect::Fill) if change == Change::Grow => Err(Errno::ENOSPC),
            _ => Ok(()),
        }
    }

    fn kill_owner(&mut self) {
        self.owner.take().into_iter().for_each(|owner| _ = pidfd_send_signal(owner, Signal::KILL));
    }
}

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

    /// Starts the disk's user with `spawn`. No trap springs before its id is known.
    pub fn lend<T>(&self, spawn: impl FnOnce() -> Result<(T, Pid)>) -> Result<T> {
        let mut state = self.state.lock();
        let (process, id) = spawn()?;
        state.owner = Some(pidfd_open(id, PidfdFlags::empty())?);
        Ok(process)
    }

    pub fn arm(&self, trap: Trap) {
        self.state.lock().trap = Some(trap);
    }

    /// Kills the user now, wherever it is.
    pub fn kill_user(&self) {
        self.state.lock().kill_owner();
    }

    pub fn has_sprung(&self) -> bool {
        self.state.lock().sprung.is_some()
    }

    /// Removes the trap and its effect, and tells whether it had sprung.
    pub fn heal(&self) -> bool {
        let mut state = self.state.lock();
        state.trap = None;
        state.sprung.take().is_some()
    }

    /// The disk's user must have ended.
    pub fn cut_power(&mut self, tear: bool, random: &mut Rng) -> Result<()> {
        self.state.lock().tree.cut_power(tear, random);
        self.remount()
    }

    /// Flips a bit in a file that `is_fair` accepts, and returns the file and the byte's offset.
    pub fn flip(
        &self,
        is_fair: impl Fn(&Path) -> bool,
        random: &mut Rng,
    ) -> Option<(PathBuf, usize)> {
        let tree = &mut self.state.lock().tree;
        // Bits rot long after they were written.
        tree.nodes.iter_mut().for_each(Node::sync);
        let mut files = tree.files();
        files.retain(|(path, file)| is_fair(path) && !tree.nodes[*file].bytes.is_empty());
        // A folder first, so that the one with most files does not get most flips.
        let folders = files.iter().map(|(path, _)| path.parent()).unique().collect_vec();
        let folder = random.choice(folders)?;
        let files = files.iter().filter(|(path, _)| path.parent() == folder).collect_vec();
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
