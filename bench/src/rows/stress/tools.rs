//! What the experiments share: loads of any shape, crowds of clients, and waiting.

use std::fmt::Display;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::base::http;
use crate::base::mqtt::Publisher;
use crate::base::process::TIMEOUT;
use crate::config::Config;
use crate::load::Latency;
use crate::report::{Bound, Row};
use crate::rows::Runner;
use crate::servers::database::fill;
use crate::servers::endpoint::Endpoint;
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::Workload;

pub const MB: f64 = 1e6;
const REQUEST_BYTES: usize = 512 << 10;
const PROBE_EVERY: Duration = Duration::from_millis(5);

impl Runner<'_> {
    /// Adds a row of one figure.
    pub(super) fn figure(
        &mut self,
        (name, work): (&str, impl Into<String>),
        (value, unit): (f64, &str),
        bound: Bound,
        note: impl Display,
    ) {
        let mut row = Row::new(name, work, unit);
        row.record(SALTLINE, value).note(note);
        row.limit(SALTLINE, bound);
        self.add([row]);
    }

    /// Adds a row whose cost for each unit may at most double from the first tenth of the job to all of it.
    pub(super) fn growth(&mut self, mut row: Row, [tenth, all]: [f64; 2]) {
        row.record("the first tenth", tenth);
        row.record(SALTLINE, all);
        row.compare(SALTLINE, Bound::AtMost(2.0), "the first tenth");
        self.add([row]);
    }
}

/// A gateway that holds `workload` in its segments, and has just started.
pub fn filled(config: &Config, workload: &Workload) -> Result<Gateway> {
    let mut gateway = Gateway::start(config)?;
    fill(&gateway, workload)?;
    gateway.settle()?;
    Ok(gateway)
}

/// Sends the line of each number, in order.
pub fn send(gateway: Endpoint, numbers: Range<u32>, line: impl Fn(u32) -> String) -> Result<()> {
    let mut body = String::new();
    for number in numbers.clone() {
        body.extend([&*line(number), "\n"]);
        if body.len() >= REQUEST_BYTES || number + 1 == numbers.end {
            http::post(&gateway.write_url(), std::mem::take(&mut body).as_bytes())?;
        }
    }
    Ok(())
}

/// Has `clients` threads do the `jobs` between them.
pub fn in_parallel(clients: u32, jobs: u32, job: impl Fn(u32) -> Result<()> + Sync) -> Result<()> {
    let next = AtomicU32::new(0);
    let numbers = || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
    let work = || numbers().take_while(|&number| number < jobs).try_for_each(&job);
    thread::scope(|scope| {
        let clients = Vec::from_iter((0..clients).map(|_| scope.spawn(work)));
        clients.into_iter().try_for_each(|client| client.join().expect("no client panics"))
    })
}

/// Times the acknowledgements of one more device, which publishes a point at a time while `work` runs.
pub fn acknowledgements_during(
    gateway: Endpoint,
    work: impl FnOnce() -> Result<()> + Send,
) -> Result<Latency> {
    let mut probe = Publisher::connect(gateway.mqtt, "probe", TIMEOUT)?;
    let mut publish = || probe.publish("probe", "{\"v\":1}").and_then(|()| probe.acknowledgement());
    publish()?;
    thread::scope(|scope| {
        let (work, mut latency) = (scope.spawn(work), Latency::default());
        loop {
            latency.time(&mut publish)?;
            if work.is_finished() {
                return work.join().expect("the work does not panic").map(|()| latency);
            }
            thread::sleep(PROBE_EVERY);
        }
    })
}

/// The seconds until it `is_done`, or until the wait was given up, and which of the two.
pub fn wait_until(config: &Config, mut is_done: impl FnMut() -> bool) -> (f64, &'static str) {
    let (started, limit) = (Instant::now(), config.pick(TIMEOUT, Duration::from_secs(1)));
    while !is_done() {
        if started.elapsed() > limit {
            return (started.elapsed().as_secs_f64(), "the wait was given up");
        }
        thread::sleep(Duration::from_millis(100));
    }
    (started.elapsed().as_secs_f64(), "")
}

/// Texts that hardly compress.
pub struct Noise(String);

impl Noise {
    pub fn new() -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        Self(std::iter::repeat_with(|| random.alphanumeric()).take(16 << 20).collect())
    }

    pub fn text(&self, number: u32, bytes: usize) -> &str {
        &self.0[number as usize * bytes % (self.0.len() - bytes)..][..bytes]
    }
}
