//! An Apache HBase, run by `examples/hbase/cluster.sh`.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use saltline_engine::hbase::Location;
use saltline_hbase::{Address, Client, TableName};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::base::build::checkout;
use crate::base::process::cpu_seconds;
use crate::config::Config;
use crate::report::ServerInfo;

/// The script's ports lie this far from its first.
const PORT_OFFSETS: Range<u16> = 0..70;

/// Killed and removed when dropped.
pub struct HBase {
    pub client: Client,
    /// Runs the client on the calling thread.
    pub runtime: Runtime,
    port: u16,
    options: Vec<String>,
    folder: TempDir,
}

impl HBase {
    pub fn info() -> Result<ServerInfo> {
        let pom = fs::read_to_string(checkout().join("examples/hbase/pom.xml"))?;
        let version =
            pom.split_once("<hbase.version>").and_then(|(_, rest)| rest.split('<').next());
        let promise =
            "Standalone on the local file system. With FSYNC_WAL, its log entry is synced to disk.";
        let version = version.context("no HBase version in pom.xml")?;
        Ok(ServerInfo::new("Apache HBase", version, promise))
    }

    pub fn start(config: &Config) -> Result<Self> {
        Self::start_with(config, &[])
    }

    /// `options` are those of `cluster.sh start`.
    pub fn start_with(config: &Config, options: &[&str]) -> Result<Self> {
        let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        let mut ports = std::iter::repeat_with(|| fastrand::u16(17_000..20_000)).take(100);
        let port = ports
            .find(|first| PORT_OFFSETS.into_iter().all(|offset| is_free(first + offset)))
            .context("no free ports")?;
        let address = format!("127.0.0.1:{port}");
        let hbase = Self {
            client: Client::new(&[address.parse()?], "bench"),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            port,
            options: options.iter().map(ToString::to_string).collect(),
            folder: config.scratch()?,
        };
        hbase.revive()?;
        Ok(hbase)
    }

    /// Starts every process that is not running.
    pub fn revive(&self) -> Result<()> {
        let mut start = self.script();
        start.arg("start").args(&self.options).stdout(Stdio::null());
        ensure!(start.status().context("cannot run cluster.sh")?.success(), "HBase did not start");
        Ok(())
    }

    pub fn script(&self) -> Command {
        let mut script = Command::new(checkout().join("examples/hbase/cluster.sh"));
        script.env("SALTLINE_HBASE_DIR", self.folder.path());
        script.env("SALTLINE_HBASE_PORT", self.port.to_string());
        script
    }

    /// `table` may have options after it.
    pub fn url(&self, table: &str) -> String {
        format!("hbase://127.0.0.1:{}/{table}", self.port)
    }

    pub fn location(&self, table: &str) -> Result<Location> {
        self.url(table).parse().map_err(anyhow::Error::msg)
    }

    /// The script's name for a region server's process.
    pub fn server_name(&self, server: &Address) -> String {
        format!("server-{}", server.port - self.port - 19)
    }

    /// The folder in /proc of one of the script's processes, if it runs.
    fn process(&self, name: &str) -> Result<(Pid, PathBuf)> {
        let pid = fs::read_to_string(self.folder.path().join(format!("{name}.pid")))?;
        let folder = Path::new("/proc").join(pid.trim());
        // The id may have gone to another process since.
        let mark = format!("saltline.process={name}@{}", self.folder.path().display());
        ensure!(fs::read_to_string(folder.join("cmdline"))?.contains(&mark), "{name} has ended");
        Ok((Pid::from_raw(pid.trim().parse()?).context("no process id")?, folder))
    }

    pub fn signal(&self, name: &str, signal: Signal) -> Result<()> {
        Ok(kill_process(self.process(name)?.0, signal)?)
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds(&self.process("master")?.1)
    }

    /// It has a folder for each region, and in that one for each column family.
    pub fn table_folder(&self, table: &TableName) -> PathBuf {
        self.folder.path().join(format!("hbase/data/default/{table}"))
    }
}

impl Drop for HBase {
    fn drop(&mut self) {
        let _ = self.script().arg("kill").status();
    }
}
