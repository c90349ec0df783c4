//! Asking a gateway for points, and reading back what it acknowledged.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::thread;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::base::http::{self, items};
use crate::load::Outcome;
use crate::workload::MEASUREMENT;
use crate::workload::generator::Generator;
use crate::workload::series::{Diff, Expected, Sample, Series, number};

/// Beyond either of these, all values are counted and only a sample of the devices is compared.
const DEVICES_READ_MAX: usize = 20_000;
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

    /// `path` is under `/api/v1`.
    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> String {
        http::url(self.http, &format!("/api/v1/{path}"), query)
    }

    /// A device's points in `range` as `format=columns`. The id must need no escaping.
    pub fn series_url(&self, device: &str, range: &Range<i64>) -> String {
        let (from, to) = (range.start.to_string(), range.end.to_string());
        let query = [("from", &*from), ("to", &to), ("format", "columns"), ("epoch", "ns")];
        self.url(&format!("devices/{device}/points"), &query)
    }

    /// Empty for a device that the gateway does not know.
    pub fn series(&self, device: &str, range: &Range<i64>) -> Result<Series> {
        let body = http::get_if_found(&self.series_url(device, range))?;
        Ok(body.map(|body| parse_columns(&body)).transpose()?.unwrap_or_default())
    }

    pub fn set_site(&self, device: &str, site: &str) -> Result<()> {
        let url = self.url(&format!("devices/{device}/tags"), &[]);
        http::put_json(&url, &format!(r#"{{"site":"{site}"}}"#)).map(drop)
    }

    /// Reads back the acknowledged points, and compares them with what was sent.
    pub fn verify(&self, generator: &impl Generator, outcome: &Outcome) -> Result<Diff> {
        self.read_back(&outcome.of(generator))
    }

    pub fn read_back(&self, sent: &Expected) -> Result<Diff> {
        let for_values = sent.values.div_ceil(VALUES_READ_MAX) as usize;
        match sent.ids.len().div_ceil(DEVICES_READ_MAX).max(for_values) {
            ..=1 => self.read_all(sent),
            // Prime, and above the number of stations, so that it lines up with no way of assigning devices.
            least => self.read_sample(sent, (least.max(7)..).find(is_prime).unwrap_or(least)),
        }
    }

    pub fn read_all(&self, sent: &Expected) -> Result<Diff> {
        sum_in_parallel(0..sent.ids.len(), |device| self.compare(sent, device))
    }

    /// Compares every `step`th device, and counts the values of all. Their ids end in their numbers.
    pub fn read_sample(&self, sent: &Expected, step: usize) -> Result<Diff> {
        let devices = (fastrand::usize(..step)..sent.ids.len()).step_by(step);
        let mut diff = sum_in_parallel(devices, |device| self.compare(sent, device))?;
        let firsts = (0..sent.ids.len()).step_by(10_usize.pow(DIGITS_COUNTED_AT_ONCE));
        let counted = sum_in_parallel(firsts, |first| self.count(sent, &sent.ids[first]))?;
        diff.missing = diff.missing.max(sent.values.saturating_sub(counted));
        diff.extra = diff.extra.max(counted.saturating_sub(sent.values));
        Ok(Diff { sample: Some(Sample { step, counted }), ..diff })
    }

    fn compare(&self, sent: &Expected, device: usize) -> Result<Diff> {
        let both = [(sent.series)(device), self.series(&sent.ids[device], &sent.range)?];
        let [expected, stored] =
            if sent.has_times { both } else { both.map(Series::without_times) };
        Ok(expected.check(&stored))
    }

    fn count(&self, sent: &Expected, id: &str) -> Result<u64> {
        let (from, to) = (sent.range.start.to_string(), sent.range.end.to_string());
        let prefix = &id[..id.len() - DIGITS_COUNTED_AT_ONCE as usize];
        let query =
            [("prefix", prefix), ("from", &from), ("to", &to), ("fn", "count"), ("group_by", "")];
        let answer = http::get_json(&self.url("aggregate", &query))?;
        let texts = items(&answer["series"]).map(|series| &series["skipped"]);
        Ok(buckets(&answer)
            .map(|bucket| &bucket["count"])
            .chain(texts)
            .filter_map(Value::as_u64)
            .sum())
    }
}

/// Those of all series of an aggregate.
pub fn buckets(answer: &Value) -> impl Iterator<Item = &Value> {
    items(&answer["series"]).flat_map(|series| items(&series["buckets"]))
}

fn is_prime(number: &usize) -> bool {
    (2..*number).all(|divisor| !number.is_multiple_of(divisor))
}

fn sum_in_parallel<T: Default + std::ops::Add<Output = T> + Send>(
    devices: impl Iterator<Item = usize> + Clone + Sync,
    ask: impl Fn(usize) -> Result<T> + Sync,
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
        metrics: BTreeMap<String, Vec<Value>>,
    }
    let answer: Answer = serde_json::from_slice(body).context("unreadable points")?;
    let prefix = &format!("{MEASUREMENT}.");
    let pieces = answer.chunks.iter().flat_map(|chunk| {
        chunk.metrics.iter().map(move |(name, values)| {
            let readings = chunk
                .ts
                .iter()
                .zip(values)
                .filter_map(|(&time, value)| Some((time, number(value)?)));
            (name.strip_prefix(prefix).unwrap_or(name), readings.collect())
        })
    });
    Ok(pieces.collect())
}
