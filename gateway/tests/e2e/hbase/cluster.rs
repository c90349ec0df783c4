//! An HBase of one test's own, which it may break.

use std::fs;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::harness::Port;

pub const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/hbase");
/// Where `cluster.sh` puts the master, ZooKeeper, the KDC, and two region servers with their web pages, from its first port.
const PORT_OFFSETS: [u16; 7] = [0, 10, 20, 21, 11, 30, 31];

pub fn script() -> Command {
    let mut command = Command::new(format!("{EXAMPLES}/cluster.sh"));
    command.stderr(Stdio::inherit());
    command
}

pub struct Cluster {
    folder: TempDir,
    ports: Vec<Port>,
    shape: &'static [&'static str],
}

impl Cluster {
    pub fn start(shape: &'static [&'static str]) -> Self {
        let reserve = |first: u16| {
            PORT_OFFSETS.iter().map(|offset| Port::try_reserve(first + offset)).collect()
        };
        let ports = (28_000..30_000).find_map(reserve).unwrap();
        let cluster = Self { folder: tempfile::tempdir().unwrap(), ports, shape };
        cluster.revive();
        cluster
    }

    /// Starts every process that is not running.
    pub fn revive(&self) {
        let output = self.script().arg("start").args(self.shape).output().unwrap();
        assert!(output.status.success());
        assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{}\n", self.url()));
    }

    pub fn url(&self) -> String {
        format!("hbase://{}", self.ports[0].address())
    }

    /// One of those that the script has made.
    pub fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    pub fn server_name(&self, port: u16) -> String {
        format!("server-{}", port - self.ports[2].number + 1)
    }

    pub fn kill(&self, name: &str) {
        self.signal(name, Signal::KILL);
    }

    pub fn signal(&self, name: &str, signal: Signal) {
        let pid = fs::read_to_string(self.folder.path().join(format!("{name}.pid"))).unwrap();
        kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), signal).unwrap();
    }

    fn script(&self) -> Command {
        let mut command = script();
        command
            .env("SALTLINE_HBASE_DIR", self.folder.path())
            .env("SALTLINE_HBASE_PORT", self.ports[0].number.to_string());
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.script().arg("kill").status();
    }
}
