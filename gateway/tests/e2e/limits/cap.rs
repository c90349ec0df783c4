//! A real cap on a process's memory.

use std::path::PathBuf;
use std::{fmt, fs};

use rustix::process::{Pid, Resource, Rlimit, prlimit};

pub struct MemoryCap {
    bytes: u64,
    /// Without one, the cap is on writable mappings, which is stricter: it counts untouched pages too.
    cgroup: Option<PathBuf>,
}

impl MemoryCap {
    pub fn new(bytes: u64) -> Self {
        Self { bytes, cgroup: child_cgroup(bytes) }
    }

    pub fn apply(&self, process: Pid) {
        if let Some(cgroup) = &self.cgroup {
            fs::write(cgroup.join("cgroup.procs"), process.as_raw_nonzero().to_string()).unwrap();
        } else {
            let limit = Rlimit { current: Some(self.bytes), maximum: Some(self.bytes) };
            prlimit(Some(process), Resource::Data, limit).unwrap();
        }
    }
}

/// Below the test's own, so that the machine's limits still hold. Only version 1 lets a group have both
/// processes and children.
fn child_cgroup(bytes: u64) -> Option<PathBuf> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let (_, own) = groups.lines().find_map(|line| line.split_once(":memory:"))?;
    let cgroup =
        PathBuf::from(format!("/sys/fs/cgroup/memory{own}/saltline-{}", std::process::id()));
    fs::create_dir(&cgroup).ok()?;
    fs::write(cgroup.join("memory.limit_in_bytes"), bytes.to_string()).unwrap();
    fs::write(cgroup.join("memory.swappiness"), "0").unwrap();
    Some(cgroup)
}

pub fn peak(process: Pid) -> String {
    let status = fs::read_to_string(format!("/proc/{}/status", process.as_raw_nonzero())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    format!("at most {} resident so far", peak.expect("the gateway has ended").trim())
}

impl fmt::Display for MemoryCap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.cgroup.is_some() { "a cgroup" } else { "an RLIMIT_DATA" };
        write!(formatter, "{kind} of {} MiB", self.bytes >> 20)
    }
}

impl Drop for MemoryCap {
    fn drop(&mut self) {
        let _ = self.cgroup.as_ref().map(fs::remove_dir);
    }
}
