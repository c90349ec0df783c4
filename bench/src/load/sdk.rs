//! The SDK end to end: one thread calls `write_point` on a client with a disk spool.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use saltline_sdk::{Client, WhenFull};

use super::{Latency, Outcome, Pace};
use crate::process::PATIENCE;
use crate::script::{Script, shares};

/// How often the client is asked what has been stored, and so the resolution of the latencies.
const POLL: Duration = Duration::from_millis(1);

/// Returns once the gateway's receipts cover every point. Latency runs to a point's receipt.
pub fn send(
    gateway: SocketAddr,
    spool: &Path,
    script: &impl Script,
    pace: Pace,
) -> Result<Outcome> {
    let client = Client::builder(format!("mqtt://{gateway}"))
        .when_full(WhenFull::Wait(PATIENCE))
        .open(spool)?;
    let (mut write_next, mut outcome) = (script.writes(), Outcome::new(script));
    let points = u64::from(script.devices()) * u64::from(script.rounds());
    // Flat out, reading the clock for every point would be a noticeable part of the work.
    let stride = if pace.rate.is_some() { 1 } else { 256 };
    let (mut waiting, mut written) = (Waiting::default(), 0);
    let started = Instant::now();
    let mut polled = started;
    while written < points {
        let now = Instant::now();
        if pace.is_over(started, now) {
            break;
        }
        if now - polled >= POLL {
            waiting.settle(client.stats().stored, &mut outcome.latency);
            polled = now;
        }
        let due = pace.due(started, written).unwrap_or(now);
        if due > now {
            sleep(POLL.min(due - now));
            continue;
        }
        for _ in 0..stride.min(points - written) {
            write_next(&client)?;
            written += 1;
        }
        waiting.marks.push_back((written, due));
    }
    client.flush_blocking(PATIENCE)?;
    waiting.settle(written, &mut outcome.latency);
    outcome.elapsed = started.elapsed();
    outcome.add_shares(shares(0..script.devices(), written), Ok(()));
    Ok(outcome)
}

#[derive(Default)]
struct Waiting {
    /// The count of points written so far, and when the last of them were due.
    marks: VecDeque<(u64, Instant)>,
    settled: u64,
}

impl Waiting {
    fn settle(&mut self, stored: u64, latency: &mut Latency) {
        let now = Instant::now();
        while let Some((written, due)) = self.marks.pop_front_if(|(written, _)| *written <= stored)
        {
            latency.record(now - due, written - self.settled);
            self.settled = written;
        }
    }
}
