//! The soak's load: devices that come and go on three routes, rejects, and queries that check the data.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use saltline_sdk::{Client, Timestamp};

use crate::base::http;
use crate::base::mqtt::Publisher;
use crate::base::process::TIMEOUT;
use crate::servers::endpoint::Endpoint;
use crate::workload::series::{Diff, Series};

/// Device number `n` writes for this many steps, from step `n + 1 - LIFE` to step `n`.
const LIFE: u64 = 60;
const POINTS_PER_STEP: u64 = 5;
const METRICS: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
const STEPS_PER_SDK_CLIENT: u64 = 30;

pub struct Fleet {
    gateway: Endpoint,
    spool: PathBuf,
    retention_nanos: i64,
    /// One for each living MQTT device, oldest first.
    publishers: VecDeque<Publisher>,
    sdk: Option<Client>,
    step_times: Vec<i64>,
    checked: Diff,
}

enum Route {
    Mqtt,
    Sdk,
    Http,
}

impl Route {
    fn of(device: u64) -> Self {
        match device % 6 {
            0..3 => Self::Mqtt,
            3..5 => Self::Sdk,
            _ => Self::Http,
        }
    }
}

impl Fleet {
    pub fn connect(gateway: Endpoint, spool: &Path, retention: Duration) -> Result<Self> {
        let mut fleet = Self {
            gateway,
            spool: spool.into(),
            retention_nanos: retention.as_nanos() as i64,
            publishers: VecDeque::new(),
            sdk: None,
            step_times: Vec::new(),
            checked: Diff::default(),
        };
        (0..LIFE - 1).try_for_each(|device| fleet.add_device(device))?;
        Ok(fleet)
    }

    /// One device is new, all write, one is read back, and one leaves for good.
    pub fn step(&mut self) -> Result<()> {
        let step = self.step_times.len() as u64;
        self.step_times.push(now());
        self.add_device(step + LIFE - 1)?;
        if step.is_multiple_of(STEPS_PER_SDK_CLIENT) {
            self.sdk = None;
            self.sdk = Some(Client::open(format!("mqtt://{}", self.gateway.mqtt), &self.spool)?);
        }
        self.write(step)?;
        if matches!(Route::of(step), Route::Mqtt) {
            self.publishers.pop_front();
        }

        self.check(fastrand::u64(self.devices_to_check()))?;
        let latest = format!("/api/v1/devices/{}/latest", id(step));
        let others = [&latest, "/api/v1/devices", "/api/v1/rejects", "/metrics"];
        http::get(&http::url(self.gateway.http, others[step as usize % others.len()], &[]))?;
        Ok(())
    }

    pub fn check_all(&mut self) -> Result<()> {
        self.devices_to_check().try_for_each(|device| self.check(device))?;
        self.checked.exact().map(drop)
    }

    fn add_device(&mut self, device: u64) -> Result<()> {
        if matches!(Route::of(device), Route::Mqtt) {
            let publisher = Publisher::connect(self.gateway.mqtt, &id(device), TIMEOUT)?;
            self.publishers.push_back(publisher);
        }
        Ok(())
    }

    fn write(&mut self, step: u64) -> Result<()> {
        let sdk = self.sdk.as_ref().context("no SDK client")?;
        let mut publishers = self.publishers.iter_mut();
        for device in step..step + LIFE {
            let (id, mut points) = (id(device), points(device, self.step_times[step as usize]));
            match Route::of(device) {
                Route::Mqtt => {
                    let publisher = publishers.next().context("a connection is missing")?;
                    points.try_for_each(|point| publisher.publish(&id, &json(point)))?;
                }
                Route::Sdk => points.try_for_each(|(time, values)| {
                    let metrics = METRICS.into_iter().zip(values);
                    sdk.write_point(&id, Timestamp::from_nanos(time), metrics)
                })?,
                Route::Http => {
                    let url = self.gateway.url(&format!("devices/{id}/points"), &[]);
                    http::post(&url, format!("[{}]", points.map(json).join(",")).as_bytes())?;
                }
            }
        }
        for publisher in &mut self.publishers {
            (0..POINTS_PER_STEP).try_for_each(|_| publisher.acknowledgement())?;
        }
        sdk.flush_blocking(TIMEOUT)?;

        let mut stranger = Publisher::connect(self.gateway.mqtt, &format!("stray{step}"), TIMEOUT)?;
        stranger.publish(&format!("stray{step}"), &"not JSON ".repeat(100))?;
        Ok(stranger.acknowledgement()?)
    }

    /// The living, and those that left within two retention periods.
    fn devices_to_check(&self) -> Range<u64> {
        let since = now() - 2 * self.retention_nanos;
        let oldest = self.step_times.partition_point(|&time| time < since);
        oldest as u64..self.step_times.len() as u64 + LIFE - 1
    }

    /// Exactly the points that have not expired must come back.
    fn check(&mut self, device: u64) -> Result<()> {
        let expired = now() - self.retention_nanos;
        let stored = self.gateway.series(&id(device), &(0..2 * now()))?;
        let kept = now() - self.retention_nanos;
        // Points that expired during the query may or may not be in its answer.
        let is_certain = |&(time, _): &(i64, f64)| !(expired..kept).contains(&time);
        let stored: Series = (stored.columns())
            .map(|(name, column)| (name, column.iter().copied().filter(is_certain).collect()))
            .collect();

        let steps = (device + 1).saturating_sub(LIFE) as usize..device as usize + 1;
        let times = self.step_times.iter().take(steps.end).skip(steps.start);
        let sent = times.flat_map(|&time| points(device, time)).filter(|point| point.0 >= kept);
        let sent = sent.collect_vec();
        let column =
            |metric: usize| sent.iter().map(|(time, values)| (*time, values[metric])).collect();
        let sent: Series = METRICS.into_iter().zip((0..).map(column)).collect();

        let diff = sent.check(&stored);
        let faults = diff.missing + diff.changed + diff.extra;
        ensure!(faults == 0, "{}: {diff}", id(device));
        self.checked = self.checked + diff;
        Ok(())
    }
}

impl fmt::Display for Fleet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.step_times.len() as u64;
        let (points, devices) = (steps * LIFE * POINTS_PER_STEP, steps + LIFE - 1);
        write!(formatter, "{points} points of {devices} devices, {steps} rejects, {}", self.checked)
    }
}

type Point = (i64, [f64; METRICS.len()]);

fn points(device: u64, step_time: i64) -> impl Iterator<Item = Point> {
    let mut random = fastrand::Rng::with_seed(step_time as u64 ^ device);
    (0..POINTS_PER_STEP as i64).map(move |place| {
        (step_time + place * 1000, METRICS.map(|_| f64::from(random.u16(1000..10_000)) / 100.0))
    })
}

fn json((time, values): Point) -> String {
    let metrics = METRICS.iter().zip(values).map(|(name, value)| format!("\"{name}\":{value}"));
    format!("{{\"ts\":{time},{}}}", metrics.format(","))
}

fn id(device: u64) -> String {
    format!("soak{device}")
}

fn now() -> i64 {
    Timestamp::now().as_nanos()
}
