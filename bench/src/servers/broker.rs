//! MQTT servers that store no points: Mosquitto, and the ceiling.

use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tempfile::TempDir;

use crate::base::mqtt::Login;
use crate::base::process::{Process, free_addresses};
use crate::base::tls::Certificate;
use crate::config::{Config, NOT_INSTALLED};
use crate::report::ServerInfo;

pub const MOSQUITTOS: [&str; 2] = ["Mosquitto", "Mosquitto (no delay)"];
pub const PERSISTENT_MOSQUITTOS: [&str; 2] =
    ["Mosquitto (persistence)", "Mosquitto (persistence, no delay)"];
pub const CEILING: &str = "Ceiling";
pub const SYNCED_CEILING: &str = "Ceiling with a sync";

/// With the default of 1,000 queued messages it would drop some, and with 20 in flight be slower.
const PERSISTENCE: &str =
    "persistence true\nmax_queued_messages 20000000\nmax_inflight_messages 1000";

pub struct Broker {
    pub process: Process,
    pub address: SocketAddr,
    pub info: ServerInfo,
    _folder: TempDir,
}

impl Broker {
    /// `name` tells whether it has persistence on, and whether it sends each packet at once, which costs
    /// or pays by the load.
    pub fn mosquitto(config: &Config, name: &str) -> Result<Self> {
        Self::mosquitto_in(config.scratch()?, name, "allow_anonymous true")
    }

    /// The same over TLS, for these users only.
    pub fn mosquitto_with_tls(
        config: &Config,
        name: &str,
        certificate: &Certificate,
        logins: &[Login],
    ) -> Result<Self> {
        let folder = config.scratch()?;
        let passwords = folder.path().join("passwords");
        let lines = logins.iter().map(|Login { user, password }| format!("{user}:{password}\n"));
        fs::write(&passwords, lines.format("").to_string())?;
        let hashed = Command::new("mosquitto_passwd").arg("-U").arg(&passwords).output();
        let hashed = hashed.context(NOT_INSTALLED)?;
        ensure!(hashed.status.success(), "{}", String::from_utf8_lossy(&hashed.stderr));
        let [chain, key, passwords] =
            [&certificate.chain, &certificate.key, &passwords].map(|path| path.display());
        let access = format!("certfile {chain}\nkeyfile {key}\npassword_file {passwords}");
        Self::mosquitto_in(folder, name, &access)
    }

    fn mosquitto_in(folder: TempDir, name: &str, access: &str) -> Result<Self> {
        // Debian puts it in a folder that only root has on the path.
        let debian = "/usr/sbin/mosquitto";
        let program = if Path::new(debian).exists() { debian } else { "mosquitto" };
        let help = Command::new(program).arg("-h").output();
        let help = help.context(NOT_INSTALLED)?.stdout;
        let help = String::from_utf8_lossy(&help);
        let version = help.split_whitespace().nth(2).unwrap_or_default();
        let is_persistent = PERSISTENT_MOSQUITTOS.contains(&name);
        let (title, promise) = if is_persistent {
            (PERSISTENT_MOSQUITTOS[0], "In memory. It is saved every 30 minutes, and at a stop.")
        } else {
            (MOSQUITTOS[0], "Received. With no subscriber it is then dropped.")
        };
        let info = ServerInfo::new(title, version, promise);

        let [address] = free_addresses()?;
        let settings = folder.path().join("mosquitto.conf");
        let listener = format!("listener {} {}", address.port(), address.ip());
        let no_delay = [MOSQUITTOS[1], PERSISTENT_MOSQUITTOS[1]].contains(&name);
        // As root it would turn into a user that cannot use its files.
        let mut text = format!("user root\n{listener}\n{access}\nset_tcp_nodelay {no_delay}\n");
        if is_persistent {
            text += &format!("{PERSISTENCE}\npersistence_location {}/\n", folder.path().display());
        }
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
        let info = ServerInfo::new(name, "", promise);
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
