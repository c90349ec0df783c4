//! The client. `saltline.Client` extends it, and leaves it the calls that must be quick.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyMapping};
use saltline_sdk::{Client, ClientBuilder, Command, Error, Stats, Timestamp, Tls, WhenFull};

use crate::errors::{self, raise};
use crate::fork::OwnProcess;
use crate::frame::Frame;
use crate::objects::metrics_dict;
use crate::pending::{Pending, STEP};
use crate::values::{time_of, value_of};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    url: String,
    spool: PathBuf,
    token: Option<String>,
    credentials: Option<(String, String)>,
    tls: Option<TlsFiles>,
    allow_plaintext: bool,
    client_id: Option<String>,
    backfill: bool,
    spool_bytes_max: u64,
    drop_oldest: bool,
    wait_when_full: f64,
    sync_interval: f64,
    send_interval: f64,
    time_tolerance: f64,
    clock_synced_file: Option<PathBuf>,
    on_command: BTreeMap<String, Py<PyAny>>,
}

#[derive(FromPyObject)]
pub struct TlsFiles {
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl TlsFiles {
    pub fn load(self) -> PyResult<Tls> {
        let read = |path: PathBuf| {
            std::fs::read(&path)
                .map_err(|error| raise("ConfigError", format!("{}: {error}", path.display())))
        };
        let tls = self.ca.map(read).transpose()?.map_or_else(Tls::with_system_roots, Tls::with_ca);
        match (self.certificate, self.key) {
            (None, None) => tls,
            (Some(certificate), Some(key)) => {
                let (certificate, key) = (read(certificate)?, read(key)?);
                tls.and_then(|tls| tls.identity(certificate, key))
            }
            _ => Err(Error::Config("a certificate and its key go together".into())),
        }
        .map_err(errors::of_client)
    }
}

pub fn seconds(name: &str, seconds: f64) -> PyResult<Duration> {
    let is_valid = seconds >= 0.0;
    let duration = is_valid.then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
    duration.ok_or_else(|| raise("ConfigError", format!("{name} must be 0 or more seconds")))
}

impl Settings {
    fn builder(self) -> PyResult<ClientBuilder> {
        let when_full = match self.drop_oldest {
            true => WhenFull::DropOldest,
            false => WhenFull::Wait(STEP.min(seconds("wait_when_full", self.wait_when_full)?)),
        };
        let builder = Client::builder(self.url)
            .allow_plaintext(self.allow_plaintext)
            .backfill(self.backfill)
            .spool_bytes_max(self.spool_bytes_max)
            .when_full(when_full)
            .sync_interval(seconds("sync_interval", self.sync_interval)?)
            .send_interval(seconds("send_interval", self.send_interval)?)
            .time_tolerance(seconds("time_tolerance", self.time_tolerance)?);
        let builder = self.token.into_iter().fold(builder, ClientBuilder::token);
        let builder = self
            .credentials
            .into_iter()
            .fold(builder, |it, (user, word)| it.credentials(user, word));
        let builder =
            self.tls.map(TlsFiles::load).transpose()?.into_iter().fold(builder, ClientBuilder::tls);
        let builder = self.client_id.into_iter().fold(builder, ClientBuilder::client_id);
        let builder =
            self.clock_synced_file.into_iter().fold(builder, ClientBuilder::clock_synced_file);
        Ok(self.on_command.into_iter().fold(builder, |builder, (device, handle)| {
            builder.on_command(device, move |command| call(&handle, command))
        }))
    }
}

fn call(handle: &Py<PyAny>, command: &Command) {
    let is_handled = Python::try_attach(|py| {
        let outcome = handle.call1(py, (&command.device, &command.id, &command.payload[..]));
        outcome.map_err(|error| error.display(py)).is_ok()
    });
    if is_handled != Some(true) {
        // The SDK then leaves the command unacknowledged.
        std::panic::resume_unwind(Box::new(()));
    }
}

#[pyclass(frozen, subclass)]
pub struct Writer {
    /// With how long a write waits for room.
    open: OwnProcess<Mutex<Option<(Client, Duration)>>>,
    /// The program is ending, and nothing else may sync what it still writes.
    is_exiting: AtomicBool,
}

impl Writer {
    #[inline]
    fn parts(&self) -> PyResult<(Client, Duration)> {
        let open = self.open.get()?.lock().clone();
        open.ok_or_else(|| raise("ClosedError", "the client is closed"))
    }

    fn client(&self) -> PyResult<Client> {
        self.parts().map(|(client, _)| client)
    }

    fn write(
        &self,
        device: &str,
        time: Option<Timestamp>,
        metrics: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (py, (client, patience)) = (metrics.py(), self.parts()?);
        // A copy, since reading a value may run Python code that changes the original.
        let metrics = match metrics.cast::<PyDict>() {
            Ok(dict) => Vec::from_iter(dict),
            Err(_) => metrics.cast::<PyMapping>()?.items()?.extract()?,
        };
        let mut readings = Vec::with_capacity(metrics.len());
        for (name, value) in metrics {
            let name = PyBackedStr::try_from(name.cast_into()?)?;
            let value = value_of(&name, &value)?;
            readings.push((name, value));
        }
        let write = || {
            let readings = readings.iter().map(|(name, value)| (&**name, value));
            match time {
                Some(time) => client.write_point(device, time, readings),
                None => client.write_now(device, readings),
            }
        };
        // Giving up the GIL for every point would cost more than the write.
        let outcome = if client.would_wait() { patiently(py, patience, write)? } else { write() };
        outcome.map_err(errors::of_client)?;
        self.sync_if_exiting(py, &client)
    }

    fn sync_if_exiting(&self, py: Python<'_>, client: &Client) -> PyResult<()> {
        if self.is_exiting.load(Ordering::SeqCst) {
            py.detach(|| client.sync_blocking()).map_err(errors::of_client)?;
        }
        Ok(())
    }
}

/// Runs `write` without the GIL, and again while the spool is full and `patience` lasts.
fn patiently<T: Send>(
    py: Python<'_>,
    patience: Duration,
    mut write: impl FnMut() -> Result<T, Error> + Send,
) -> PyResult<Result<T, Error>> {
    let started = Instant::now();
    loop {
        match py.detach(&mut write) {
            Err(Error::SpoolFull { .. }) if started.elapsed() < patience => py.check_signals()?,
            outcome => return Ok(outcome),
        }
    }
}

fn pending(work: impl Future<Output = Result<(), Error>> + Send + 'static) -> Pending {
    Pending::new(work, |py, outcome| outcome.map(|()| py.None()).map_err(errors::of_client))
}

#[pymethods]
impl Writer {
    #[new]
    #[pyo3(signature = (*_arguments, **_options))]
    fn new(_arguments: &Bound<'_, PyAny>, _options: Option<&Bound<'_, PyAny>>) -> Self {
        Self { open: OwnProcess::new(Mutex::default()), is_exiting: false.into() }
    }

    /// Queues a point. `time` is an aware `datetime` or a `Timestamp`. NaN, the infinities and `None` are left out.
    fn write_point(
        &self,
        device_id: &str,
        time: &Bound<'_, PyAny>,
        metrics: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        self.write(device_id, Some(time_of(time)?), metrics)
    }

    /// Queues a point for this moment, and gives it the right time even if the system clock is wrong.
    fn write_now(&self, device_id: &str, metrics: &Bound<'_, PyAny>) -> PyResult<()> {
        self.write(device_id, None, metrics)
    }

    fn _open(&self, py: Python<'_>, settings: Settings) -> PyResult<()> {
        let (spool, patience) =
            (settings.spool.clone(), seconds("wait_when_full", settings.wait_when_full)?);
        let builder = settings.builder()?;
        let client = py.detach(|| builder.open(spool)).map_err(errors::of_client)?;
        *self.open.get()?.lock() = Some((client, patience));
        Ok(())
    }

    fn _write_frame(
        &self,
        py: Python<'_>,
        source: &Bound<'_, PyAny>,
        device: Option<String>,
        device_column: Option<&str>,
        time_column: &str,
    ) -> PyResult<()> {
        let (client, patience) = self.parts()?;
        let mut frame = Frame::new(source, device, device_column, time_column)?;
        while frame.next_rows(py)? {
            py.check_signals()?;
            patiently(py, patience, || frame.write_rows(&client))?.map_err(|error| {
                let row = frame.written;
                errors::of_client_at(&format!("row {row}, with all before it written: "), error)
            })?;
        }
        self.sync_if_exiting(py, &client)
    }

    /// It stays open, for other threads and other handlers of the exit.
    fn _prepare_for_exit(&self, py: Python<'_>) -> PyResult<()> {
        self.is_exiting.store(true, Ordering::SeqCst);
        self.client().map_or(Ok(()), |client| self.sync_if_exiting(py, &client))
    }

    fn _flush(&self, timeout: f64) -> PyResult<Pending> {
        let (client, timeout) = (self.client()?, seconds("timeout", timeout)?);
        Ok(pending(async move { client.flush(timeout).await }))
    }

    fn _sync(&self) -> PyResult<Pending> {
        let client = self.client()?;
        Ok(pending(async move { client.sync().await }))
    }

    /// Stays open if the disk takes no points, so that the program can try again.
    fn _close(&self, py: Python<'_>) -> PyResult<()> {
        if self.open.is_inherited() || self.client().is_err() {
            return Ok(());
        }
        let (client, open) = (self.client()?, self.open.get()?);
        let close = move || {
            client.sync_blocking()?;
            *open.lock() = None;
            client.close();
            Ok(())
        };
        py.detach(close).map_err(errors::of_client)
    }

    fn _stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (client, dict) = (self.client()?, PyDict::new(py));
        let Stats {
            queued, refused, stored, rejected, superseded, discarded, dropped, lost, ..
        } = client.stats();
        let Stats { retried, spool_bytes, connected, obstacle, command_obstacle, .. } =
            client.stats();
        let damaged_bytes = client.recovery().damaged_bytes;
        macro_rules! put {
            ($($name:ident)*) => { $(dict.set_item(stringify!($name), $name)?;)* };
        }
        put!(queued refused stored rejected superseded discarded dropped lost);
        put!(retried spool_bytes damaged_bytes connected obstacle command_obstacle);
        Ok(dict)
    }

    fn _refused_points<'py>(
        &self,
        py: Python<'py>,
        limit: usize,
    ) -> PyResult<Vec<(String, i64, Bound<'py, PyDict>)>> {
        let client = self.client()?;
        let points = py.detach(|| client.refused_points(limit)).map_err(errors::of_client)?;
        let row = |point: saltline_sdk::UnsentPoint| {
            Ok((point.device, point.time.as_nanos(), metrics_dict(py, &point.metrics)?))
        };
        points.into_iter().map(row).collect()
    }

    fn _discard_refused(
        &self,
        py: Python<'_>,
        chosen: Option<HashSet<(String, i64)>>,
    ) -> PyResult<u64> {
        let client = self.client()?;
        let discard = || {
            client.discard_refused(move |point| {
                chosen
                    .as_ref()
                    .is_none_or(|it| it.contains(&(point.device.clone(), point.time.as_nanos())))
            })
        };
        py.detach(discard).map_err(errors::of_client)
    }
}
