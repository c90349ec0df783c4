//! A real Mosquitto on loopback, with its default limits and no persistence.

use std::fs::{self, File};
use std::net::TcpStream;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Port, Process, wait_until};

pub struct Mosquitto {
    process: Option<Process>,
    pub port: Port,
    pub folder: TempDir,
}

impl Mosquitto {
    pub fn start() -> Self {
        let mut broker = Self::stopped();
        broker.run("allow_anonymous true");
        broker
    }

    pub fn stopped() -> Self {
        Self { process: None, port: Port::reserve(), folder: tempfile::tempdir().unwrap() }
    }

    pub fn run(&mut self, settings: &str) {
        let config = self.folder.path().join("mosquitto.conf");
        // As root it would turn into a user that cannot read the folder.
        let listener = format!("user root\nlistener {} 127.0.0.1", self.port.number);
        fs::write(&config, format!("{listener}\n{settings}\n")).unwrap();
        // Debian installs it outside an ordinary user's path.
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let log = File::create(self.folder.path().join("log")).unwrap();
        let mut command = Command::new("mosquitto");
        command.env("PATH", path).arg("-c").arg(config).stderr(log);
        self.process = Some(Process(command.spawn().unwrap()));
        wait_until("Mosquitto listens", || TcpStream::connect(self.port.address()).is_ok());
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn url(&self) -> String {
        format!("mqtt://{}", self.port.address())
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }
}
