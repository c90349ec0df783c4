//! A real S3 server on loopback: SeaweedFS, with its usage reports off.

use std::fs::{self, File};
use std::io::Write as _;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Port, Process, http_client, wait_until};

const KEYS: [&str; 2] = ["test-key", "test-secret"];
const PORT_FLAGS: [&str; 8] = [
    "s3.port",
    "master.port",
    "master.port.grpc",
    "s3.port.grpc",
    "volume.port",
    "volume.port.grpc",
    "filer.port",
    "filer.port.grpc",
];

pub struct Seaweed {
    process: Process,
    ports: [Port; PORT_FLAGS.len()],
    _folder: TempDir,
}

impl Seaweed {
    /// It has the bucket `backups`.
    pub fn start() -> Self {
        let (folder, ports) = (tempfile::tempdir().unwrap(), PORT_FLAGS.map(|_| Port::reserve()));
        let credentials = json!([{ "accessKey": KEYS[0], "secretKey": KEYS[1] }]);
        let identity = json!({ "name": "test", "credentials": credentials, "actions": ["Admin", "Read", "List", "Write"] });
        fs::write(folder.path().join("s3.json"), json!({ "identities": [identity] }).to_string())
            .unwrap();
        let weed = |arguments: &str| {
            let mut command = Command::new("weed");
            let log =
                File::options().create(true).append(true).open(folder.path().join("log")).unwrap();
            command
                .env_clear()
                .env("PATH", std::env::var("PATH").unwrap())
                .env("HOME", folder.path());
            command
                .current_dir(folder.path())
                .args(arguments.split(' '))
                .stdout(Stdio::null())
                .stderr(log);
            command
        };
        let mut server = weed(
            "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=256 \
             -volume.max=40 -s3 -s3.config=s3.json -s3.port.iceberg=0",
        );
        server.args(
            PORT_FLAGS.iter().zip(&ports).map(|(flag, port)| format!("-{flag}={}", port.number)),
        );
        let process = Process(server.spawn().unwrap());
        let (client, url) = (http_client(), format!("http://{}/healthz", ports[0].address()));
        wait_until("SeaweedFS answers", || client.get(&url).send().is_ok());
        let master = format!("shell -master={}.{}", ports[1].address(), ports[2].number);
        let mut shell = Process(weed(&master).stdin(Stdio::piped()).spawn().unwrap());
        shell.0.stdin.take().unwrap().write_all(b"s3.bucket.create -name backups\n").unwrap();
        assert!(shell.wait().success());
        Self { process, ports, _folder: folder }
    }

    pub fn variables(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ACCESS_KEY_ID", KEYS[0].into()),
            ("AWS_SECRET_ACCESS_KEY", KEYS[1].into()),
            ("AWS_ENDPOINT_URL", format!("http://{}", self.ports[0].address())),
        ]
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }
}
