//! Load sources. Each sends a workload, and tells exactly which points were acknowledged.

pub mod lines;
pub mod mqtt;
pub mod sdk;
pub mod subscribers;

use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use hdrhistogram::Histogram;

use crate::workload::generator::Generator;
use crate::workload::series::Expected;

/// The default is flat out, to the end of the workload.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    /// Points a second, over all connections.
    pub rate: Option<f64>,
    /// Nothing more is sent after this long.
    pub limit: Option<Duration>,
}

impl Schedule {
    pub fn flat_out_for(limit: Duration) -> Self {
        Self { rate: None, limit: Some(limit) }
    }

    /// When the point with this index should leave. Latency counts from then, so that a server
    /// that holds the sender back is charged for the points that had to wait.
    fn due(&self, started: Instant, index: u64) -> Option<Instant> {
        self.rate.map(|rate| started + Duration::from_secs_f64(index as f64 / rate))
    }

    fn is_over(&self, started: Instant, now: Instant) -> bool {
        self.limit.is_some_and(|limit| now - started >= limit)
    }
}

#[derive(Clone, Debug)]
pub struct Latency(Histogram<u64>);

impl Default for Latency {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are a valid precision"))
    }
}

impl Latency {
    pub fn record(&mut self, latency: Duration, count: u64) {
        // The histogram grows as needed, so this cannot fail.
        let _ = self.0.record_n(latency.as_nanos() as u64, count);
    }

    /// Runs `work` and records how long it took.
    pub fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.record(started.elapsed(), 1);
        result
    }

    /// The latency at a quantile from 0 to 1.
    pub fn millis(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1e6
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// For each device, how many of its first points were acknowledged.
    pub acknowledged: Vec<u32>,
    /// From the first point sent to the last acknowledgement.
    pub elapsed: Duration,
    pub latency: Latency,
    /// Why a connection ended early, if one did.
    pub error: Option<Error>,
}

impl Outcome {
    fn new(generator: &impl Generator) -> Self {
        Self {
            acknowledged: vec![0; generator.fleet().devices as usize],
            elapsed: Duration::ZERO,
            latency: Latency::default(),
            error: None,
        }
    }

    fn add_shares(&mut self, shares: impl Iterator<Item = (u32, u32)>, end: Result<()>) {
        for (device, rounds) in shares {
            self.acknowledged[device as usize] = rounds;
        }
        self.error = self.error.take().or(end.err());
    }

    /// Fails if a connection ended early.
    fn into_result(mut self) -> Result<Self> {
        self.error.take().map_or(Ok(self), Err)
    }

    /// The acknowledged part of what was sent.
    pub fn of<'a>(&'a self, generator: &'a impl Generator) -> Expected<'a> {
        generator.expected(&self.acknowledged)
    }

    pub fn points(&self) -> u64 {
        self.acknowledged.iter().copied().map(u64::from).sum()
    }

    /// Acknowledged points a second.
    pub fn rate(&self) -> f64 {
        self.points() as f64 / self.elapsed.as_secs_f64()
    }
}
