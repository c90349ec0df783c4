//! The SDK end to end: one thread calls `write_point` on a client with a disk spool.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use saltline_sdk::{Client, WhenFull};

use super::{Outcome, Schedule};
use crate::base::process::TIMEOUT;
use crate::workload::generator::{Generator, shares};

/// How often the client is asked what has been stored, and so the resolution of the latencies.
const POLL: Duration = Duration::from_millis(1);

/// Returns once the gateway's receipts cover every point. Latency runs to a point's receipt.
pub fn send(
    gateway: SocketAddr,
    spool: &Path,
    generator: &impl Generator,
    schedule: Schedule,
) -> Result<Outcome> {
    let client = Client::builder(format!("mqtt://{gateway}"))
        .when_full(WhenFull::Wait(TIMEOUT))
        .open(spool)?;
    let (mut write_next, mut outcome) = (generator.writes(), Outcome::new(generator));
    let points = generator.fleet().points();
    // Flat out, reading the clock for every point would be a noticeable part of the work.
    let stride = if schedule.rate.is_some() { 1 } else { 256 };
    // Each mark is the count of points written so far, and when the last of them were due.
    let (mut marks, mut written, mut settled) = (VecDeque::new(), 0, 0);
    let mut settle = |marks: &mut VecDeque<(u64, Instant)>, stored: u64| {
        let now = Instant::now();
        while let Some((written, due)) = marks.pop_front_if(|(written, _)| *written <= stored) {
            outcome.latency.record(now - due, written - settled);
            settled = written;
        }
    };
    let started = Instant::now();
    let mut polled = started;
    while written < points {
        let now = Instant::now();
        if schedule.is_over(started, now) {
            break;
        }
        if now - polled >= POLL {
            settle(&mut marks, client.stats().stored);
            polled = now;
        }
        let due = schedule.due(started, written).unwrap_or(now);
        if due > now {
            sleep(POLL.min(due - now));
            continue;
        }
        for _ in 0..stride.min(points - written) {
            write_next(&client)?;
            written += 1;
        }
        marks.push_back((written, due));
    }
    client.flush_blocking(TIMEOUT)?;
    settle(&mut marks, written);
    outcome.elapsed = started.elapsed();
    outcome.add_shares(shares(0..generator.fleet().devices, written), Ok(()));
    Ok(outcome)
}
