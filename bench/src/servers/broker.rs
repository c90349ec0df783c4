//! MQTT servers that only acknowledge: Mosquitto with no subscriber, and the ceiling.

use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::base::process::{Process, free_addresses};
use crate::config::Config;
use crate::report::ServerInfo;

pub const MOSQUITTO: &str = "Mosquitto";
pub const MOSQUITTO_NO_DELAY: &str = "Mosquitto (no delay)";
pub const CEILING: &str = "Ceiling";
pub const SYNCED_CEILING: &str = "Ceiling with a sync";

pub struct Broker {
    pub process: Process,
    pub address: SocketAddr,
    pub info: ServerInfo,
    _folder: TempDir,
}

impl Broker {
    /// `name` tells whether it sends each acknowledgement at once, which costs or pays by the load.
    pub fn mosquitto(config: &Config, name: &str) -> Result<Self> {
        // Debian puts it in a folder that only root has on the path.
        let debian = "/usr/sbin/mosquitto";
        let program = if Path::new(debian).exists() { debian } else { "mosquitto" };
        let help = Command::new(program).arg("-h").output();
        let help = help.context("not installed (see bench/install-peers.sh)")?.stdout;
        let help = String::from_utf8_lossy(&help);
        let version = help.split_whitespace().nth(2).unwrap_or_default();
        let info =
            ServerInfo::new(MOSQUITTO, version, "Received. With no subscriber it is then dropped.");

        let (folder, [address]) = (config.scratch()?, free_addresses()?);
        let settings = folder.path().join("mosquitto.conf");
        let listener = format!("listener {} {}", address.port(), address.ip());
        let no_delay = name == MOSQUITTO_NO_DELAY;
        let text = format!("{listener}\nallow_anonymous true\nset_tcp_nodelay {no_delay}\n");
        fs::write(&settings, text)?;
        Self::start(Command::new(program).arg("-c").arg(settings), address, info, folder)
    }

    /// The bench's own program, acknowledging without parsing. `name` tells whether it syncs first.
    pub fn ceiling(config: &Config, name: &str) -> Result<Self> {
        let (folder, [address]) = (config.scratch()?, free_addresses()?);
        let mut command = Command::new(env::current_exe()?);
        command.args(["ceiling", &address.port().to_string()]);
        let promise = if name == SYNCED_CEILING {
            command.arg(folder.path().join("packets"));
            "The packet's bytes are synced to a file, in groups. Nothing can read them."
        } else {
            "Nothing: it finds the packet id and answers. No server can do less."
        };
        let info = ServerInfo::new(name, env!("CARGO_PKG_VERSION"), promise);
        Self::start(&mut command, address, info, folder)
    }

    fn start(
        command: &mut Command,
        address: SocketAddr,
        info: ServerInfo,
        folder: TempDir,
    ) -> Result<Self> {
        let mut process = Process::spawn(command, folder.path().join("log"))?;
        process.wait_for(|_| TcpStream::connect(address).ok())?;
        Ok(Self { process, address, info, _folder: folder })
    }
}
