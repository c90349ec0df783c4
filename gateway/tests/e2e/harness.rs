//! Starts real gateways, and talks HTTP to them.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use saltline_sdk::Tls;
use serde_json::Value;
use tempfile::TempDir;

/// How long anything may take before a test gives up. Generous, since machines can be busy.
pub const TIMEOUT: Duration = Duration::from_secs(90);

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A loopback port that no other test takes, even while its server is down.
pub struct Port {
    pub number: u16,
    _lock: File,
}

impl Port {
    pub fn reserve() -> Self {
        // Below the range from which the system picks the ports of outgoing connections.
        (21_000..30_000).find_map(Self::try_reserve).unwrap()
    }

    pub fn try_reserve(number: u16) -> Option<Self> {
        let locks = std::env::temp_dir().join("saltline-test-ports");
        fs::create_dir_all(&locks).unwrap();
        let lock = File::create(locks.join(format!("{number}"))).ok()?;
        lock.try_lock().ok()?;
        TcpListener::bind(("127.0.0.1", number)).ok()?;
        Some(Self { number, _lock: lock })
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.number)
    }
}

/// A child process that ends with the test.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the process ends", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn saltline() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_saltline"));
    command.env_clear().stdin(Stdio::null());
    command
}

/// reqwest's own default would want a TLS provider and the system's authorities.
pub fn http_client() -> Client {
    http_client_trusting(&Tls::trusting_no_one().unwrap())
}

pub fn http_client_trusting(tls: &Tls) -> Client {
    let builder = Client::builder().no_proxy().timeout(TIMEOUT).pool_max_idle_per_host(0);
    builder.tls_backend_preconfigured(rustls::ClientConfig::clone(&tls.config())).build().unwrap()
}

/// The address of a new table, if `SALTLINE_TEST_HBASE` holds what `cluster.sh start` printed.
pub fn fresh_hbase_table() -> Option<String> {
    let cluster = std::env::var("SALTLINE_TEST_HBASE").ok()?;
    Some(format!("{cluster}/e2e_{:x}?regions=2", fastrand::u64(..)))
}

/// A `saltline serve` with its own ports and an empty store, which is in HBase if `SALTLINE_TEST_HBASE` is set.
pub struct Gateway {
    process: Option<Process>,
    pub mqtt: Port,
    pub http: Port,
    pub folder: TempDir,
    /// The value of `--engine`. A test of the data folder itself sets it to `embedded`.
    pub engine: String,
    /// Further arguments of `serve`.
    pub arguments: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
    client: Client,
}

impl Gateway {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(arguments: &[&str]) -> Self {
        let mut gateway = Self::stopped(arguments);
        gateway.run();
        gateway
    }

    /// One that has its addresses, and has not been run yet.
    pub fn stopped(arguments: &[&str]) -> Self {
        Self {
            process: None,
            mqtt: Port::reserve(),
            http: Port::reserve(),
            folder: tempfile::tempdir().unwrap(),
            engine: fresh_hbase_table().unwrap_or_else(|| "embedded".into()),
            arguments: arguments.iter().map(ToString::to_string).collect(),
            variables: Vec::new(),
            client: http_client(),
        }
    }

    /// Starts the process, or starts it again, and waits until it is ready.
    pub fn run(&mut self) {
        self.run_until("/readyz");
    }

    pub fn run_until(&mut self, probe: &str) {
        let log = File::options().create(true).append(true).open(self.log_path()).unwrap();
        let mut process = Process(self.serve().stderr(log).spawn().unwrap());
        wait_until("the gateway is ready", || {
            assert_eq!(process.0.try_wait().unwrap(), None, "the gateway ended");
            self.request(Method::GET, probe)
                .send()
                .is_ok_and(|response| response.status().is_success())
        });
        self.process = Some(process);
    }

    fn serve(&self) -> Command {
        let mut command = saltline();
        command.args(["serve", "--mqtt", &self.mqtt.address(), "--http", &self.http.address()]);
        command
            .arg("--data")
            .arg(self.data())
            .args(["--engine", &self.engine])
            .args(&self.arguments);
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Gives the next run a configuration file.
    pub fn configure(&mut self, settings: &str) {
        let path = self.folder.path().join("saltline.toml");
        if !path.exists() {
            self.arguments.extend(["--config".into(), path.display().to_string()]);
        }
        fs::write(path, settings).unwrap();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process.as_ref().unwrap().0)
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().unwrap().signal(signal);
    }

    /// SIGTERM, and a clean end.
    pub fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        process.signal(Signal::TERM);
        assert!(process.wait().success());
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    fn log_path(&self) -> PathBuf {
        self.folder.path().join("gateway.log")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log_path()).unwrap_or_default()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.http.address())
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url()))
    }

    /// `None` until it has run.
    pub fn admin_token(&self) -> Option<String> {
        Some(fs::read_to_string(self.data().join("admin-token")).ok()?.trim().into())
    }

    /// The status and body of an admin's request for a path under `/api/v1`.
    pub fn call(&self, method: Method, path: &str, body: &str) -> (u16, String) {
        let request = self.request(method, &format!("/api/v1{path}")).body(body.to_owned());
        let response =
            self.admin_token().iter().fold(request, RequestBuilder::bearer_auth).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }

    pub fn text(&self, path: &str) -> String {
        let (status, body) = self.call(Method::GET, path, "");
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path)).unwrap()
    }

    /// Stores JSON points. `device` is percent-encoded.
    pub fn write(&self, device: &str, points: &str) {
        assert_eq!(
            self.call(Method::POST, &format!("/devices/{device}/points"), points),
            (204, String::new())
        );
    }

    /// All of a device's points, oldest first, with times in nanoseconds. None for an unknown device.
    pub fn points(&self, device: &str) -> Vec<Value> {
        let (status, body) = self.call(
            Method::GET,
            &format!("/devices/{device}/points?from=0&order=asc&epoch=ns"),
            "",
        );
        assert!(matches!(status, 200 | 404), "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["points"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    /// One metric of all of a device's points, oldest first.
    pub fn values(&self, device: &str, metric: &str) -> Vec<Value> {
        self.points(device).iter().map(|point| point["metrics"][metric].clone()).collect()
    }

    /// Newest first.
    pub fn rejects(&self) -> Vec<Value> {
        let (mut all, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(from) = cursor {
            let page = self.json(&format!("/rejects?limit=10000{from}"));
            all.extend_from_slice(page["rejects"].as_array().unwrap());
            cursor = page["next"].as_str().map(|next| format!("&cursor={next}"));
        }
        all
    }

    /// Runs a client command against this gateway.
    pub fn command(&self, arguments: &[&str]) -> Output {
        saltline().env("SALTLINE_URL", self.url()).args(arguments).output().unwrap()
    }

    /// The standard error of a client command that must fail.
    pub fn refusal(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments);
        assert!(!output.status.success(), "{arguments:?} succeeded");
        String::from_utf8(output.stderr).unwrap()
    }

    /// The log of a start that must fail.
    pub fn refused_start(&self) -> String {
        let output = self.serve().output().unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    }

    /// One line of `/metrics`, without `saltline_`.
    pub fn metric(&self, name: &str) -> f64 {
        let request = self
            .request(Method::GET, "/metrics")
            .bearer_auth(self.admin_token().unwrap_or_default());
        let (text, start) = (request.send().unwrap().text().unwrap(), format!("saltline_{name} "));
        text.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok()).unwrap()
    }

    /// The standard output of a client command that must succeed.
    pub fn stdout(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments);
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the gateway's log:\n{}", self.log());
        }
    }
}

/// A file beside the tests' sources.
pub fn test_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e").join(name)
}
