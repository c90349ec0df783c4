//! A real InfluxDB, as `bench/install-peers.sh` unpacks it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::harness::{Port, Process, http_client, wait_until};

pub fn peers() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/peers")
}

pub struct InfluxDb {
    _process: Process,
    ports: [Port; 2],
}

impl InfluxDb {
    /// With its folders under `folder`.
    pub fn start(folder: &Path) -> Self {
        let ports = [(); 2].map(|()| Port::reserve());
        // Debian's build and the makers' spell the reporting switch differently.
        let settings = format!(
            "reporting-enabled = false\nreporting-disabled = true\nbind-address = {:?}\n\
             [meta]\ndir = 'meta'\n[data]\ndir = 'data'\nwal-dir = 'wal'\n\
             [monitor]\nstore-enabled = false\n[http]\nbind-address = {:?}\n",
            ports[1].address(),
            ports[0].address()
        );
        fs::write(folder.join("influxdb.conf"), settings).unwrap();
        let mut command = Command::new(peers().join("influxd"));
        command.env_clear().env("HOME", folder).current_dir(folder);
        command
            .args(["run", "-config", "influxdb.conf"])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let influxdb = Self { _process: Process(command.spawn().unwrap()), ports };
        wait_until("InfluxDB answers", || influxdb.post("/query?q=SHOW+DATABASES", String::new()));
        influxdb
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.ports[0].address())
    }

    /// Whether it succeeded.
    pub fn post(&self, path: &str, body: String) -> bool {
        let request = http_client().post(format!("{}{path}", self.url()));
        request.body(body).send().is_ok_and(|answer| answer.status().is_success())
    }
}
