//! A disk's files, and the fault that waits for one of their changes.

use std::fs;
use std::os::fd::OwnedFd;

use fuser::Errno;
use rustix::process::{Signal, pidfd_send_signal};

use super::tree::Tree;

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
    pub(super) fn of_thread(id: u32) -> Self {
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

/// Lets `skip` changes of `stage` pass, and fires at the next.
#[derive(Clone, Copy, Debug)]
pub struct Failpoint {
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
pub(super) struct State {
    pub tree: Tree,
    /// The harness's child that uses the disk, until it is killed.
    pub owner: Option<OwnedFd>,
    pub failpoint: Option<Failpoint>,
    pub fired: Option<Effect>,
    pub ignored: Option<Ignored>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    Grow,
    Sync,
    Other,
}

impl State {
    /// Called before each change. An error means that it is not made.
    pub fn admit(&mut self, thread: u32, change: Change) -> Result<(), Errno> {
        if let Some(failpoint) = &mut self.failpoint
            && (failpoint.effect != Effect::FailSync || change == Change::Sync)
            && failpoint.stage == Stage::of_thread(thread)
        {
            if failpoint.skip > 0 {
                failpoint.skip -= 1;
            } else {
                self.fired = self.failpoint.take().map(|failpoint| failpoint.effect);
                match self.fired {
                    Some(Effect::Kill) => self.kill_owner(),
                    Some(Effect::FailSync) => return Err(Errno::EIO),
                    _ => {}
                }
            }
        }
        match self.fired {
            Some(Effect::Kill) => Err(Errno::EINTR),
            Some(Effect::Fill) if change == Change::Grow => Err(Errno::ENOSPC),
            _ => Ok(()),
        }
    }

    pub fn kill_owner(&mut self) {
        self.owner.take().into_iter().for_each(|owner| _ = pidfd_send_signal(owner, Signal::KILL));
    }
}
