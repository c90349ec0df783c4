//! Asking a gateway for points, and reading back what it acknowledged.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::thread;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::database::items;
use crate::http;
use crate::load::Outcome;
use crate::script::Script;
use crate::series::{Sample, Sent, Series, Verdict};
use crate::template::MEASUREMENT;

/// Beyond either of these, all values are counted and only a sample of the devices is compared.
const DEVICES_READ_MAX: u32 = 20_000;
const VALUES_READ_MAX: u64 = 40_000_000;
/// One query counts the devices whose ids differ only in so many last digits.
const DIGITS_COUNTED_AT_ONCE: u32 = 3;

/// Where a gateway listens, whoever started it.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub mqtt: SocketAddr,
    pub http: SocketAddr,
}

impl Endpoint {
    pub fn write_url(&self) -> String {
        http::url(self.http, "/write", &[("precision", "ns")])
    }

    /// A device's points in `range` as `format=columns`. The id must need no escaping.
    pub fn series_url(&self, device: &str, range: &Range<i64>) -> String {
        let (from, to) = (range.start.to_string(), range.end.to_string());
        let query = [("from", &*from), ("to", &to), ("format", "columns"), ("epoch", "ns")];
        http::url(self.http, &format!("/api/v1/devices/{device}/points"), &query)
    }

    /// Reads back the acknowledged points, and compares them with the script.
    pub fn verify(&self, script: &impl Script, outcome: &Outcome) -> Result<Verdict> {
        self.read_back(&outcome.of(script))
    }

    pub fn read_back(&self, sent: &dyn Sent) -> Result<Verdict> {
        let for_values = sent.values().div_ceil(VALUES_READ_MAX) as u32;
        match sent.devices().div_ceil(DEVICES_READ_MAX).max(for_values) {
            ..=1 => self.read_all(sent),
            // Prime, and above the number of stations, so that it lines up with no way of dealing out devices.
            least => self.read_sample(sent, (least.max(7)..).find(is_prime).unwrap_or(least)),
        }
    }

    pub fn read_all(&self, sent: &dyn Sent) -> Result<Verdict> {
        sum_in_parallel(0..sent.devices(), |device| self.compare(sent, device))
    }

    /// Compares every `step`th device, and counts the values of all. Their ids end in their numbers.
    pub fn read_sample(&self, sent: &dyn Sent, step: u32) -> Result<Verdict> {
        let devices = (fastrand::u32(..step)..sent.devices()).step_by(step as usize);
        let mut verdict = sum_in_parallel(devices, |device| self.compare(sent, device))?;
        let firsts = (0..sent.devices()).step_by(10_usize.pow(DIGITS_COUNTED_AT_ONCE));
        let counted = sum_in_parallel(firsts, |first| self.count(sent, first))?;
        let values = sent.values();
        verdict.missing = verdict.missing.max(values.saturating_sub(counted));
        verdict.extra = verdict.extra.max(counted.saturating_sub(values));
        Ok(Verdict { sample: Some(Sample { step, counted }), ..verdict })
    }

    fn compare(&self, sent: &dyn Sent, device: u32) -> Result<Verdict> {
        let url = self.series_url(&sent.device_id(device), &sent.range());
        let stored = http::get_if_found(&url)?.map(|body| parse_columns(&body)).transpose()?;
        Ok(sent.series(device).check(&stored.unwrap_or_default()))
    }

    fn count(&self, sent: &dyn Sent, first: u32) -> Result<u64> {
        let (id, range) = (sent.device_id(first), sent.range());
        let (from, to) = (range.start.to_string(), range.end.to_string());
        let prefix = &id[..id.len() - DIGITS_COUNTED_AT_ONCE as usize];
        let query =
            [("prefix", prefix), ("from", &from), ("to", &to), ("fn", "count"), ("group_by", "")];
        let answer = http::get(&http::url(self.http, "/api/v1/aggregate", &query))?;
        let answer: Value = serde_json::from_slice(&answer)?;
        let buckets = items(&answer["series"]).flat_map(|series| items(&series["buckets"]));
        Ok(buckets.filter_map(|bucket| bucket["count"].as_u64()).sum())
    }
}

fn is_prime(number: &u32) -> bool {
    (2..*number).all(|divisor| !number.is_multiple_of(divisor))
}

fn sum_in_parallel<T: Default + std::ops::Add<Output = T> + Send>(
    devices: impl Iterator<Item = u32> + Clone + Sync,
    ask: impl Fn(u32) -> Result<T> + Sync,
) -> Result<T> {
    let sum_half = |half: usize| {
        let mut devices = devices.clone().skip(half).step_by(2);
        devices.try_fold(T::default(), |sum, device| anyhow::Ok(sum + ask(device)?))
    };
    thread::scope(|scope| {
        let other = scope.spawn(|| sum_half(1));
        Ok(sum_half(0)? + other.join().expect("read-back does not panic")?)
    })
}

/// Reads a `format=columns` answer. Metrics that came as line protocol lose their measurement.
pub fn parse_columns(body: &[u8]) -> Result<Series> {
    #[derive(Deserialize)]
    struct Answer {
        chunks: Vec<Chunk>,
    }
    #[derive(Deserialize)]
    struct Chunk {
        ts: Vec<i64>,
        metrics: BTreeMap<String, Vec<Option<f64>>>,
    }
    let answer: Answer = serde_json::from_slice(body).context("unreadable points")?;
    let prefix = &format!("{MEASUREMENT}.");
    let pieces = answer.chunks.iter().flat_map(|chunk| {
        chunk.metrics.iter().map(move |(name, values)| {
            let readings =
                chunk.ts.iter().zip(values).filter_map(|(&time, &value)| Some((time, value?)));
            (name.strip_prefix(prefix).unwrap_or(name), readings.collect())
        })
    });
    Ok(pieces.collect())
}
