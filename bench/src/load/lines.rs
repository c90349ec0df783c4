//! Line protocol over HTTP: four connections, 5,000 lines a request.

use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::Result;
use itertools::Itertools;

use super::{Outcome, Schedule};
use crate::base::http;
use crate::workload::generator::{Generator, shares};

pub const LINES_PER_REQUEST: usize = 5000;
pub const CONNECTIONS: u32 = 4;

/// Latency is that of whole requests.
pub fn send(url: &str, generator: &impl Generator, schedule: Schedule) -> Result<Outcome> {
    send_some(url, generator, &Vec::from_iter(0..generator.fleet().devices), schedule)
}

/// The points of these devices only.
pub fn send_some(
    url: &str,
    generator: &impl Generator,
    devices: &[u32],
    schedule: Schedule,
) -> Result<Outcome> {
    let connections = CONNECTIONS.min(devices.len() as u32);
    let outcome = Mutex::new(Outcome::new(generator));
    let shared = || outcome.lock().expect("no sender panics");
    let started = Instant::now();
    let send_share = |first: u32| {
        let devices =
            devices[first as usize..].iter().copied().step_by(connections as usize).collect_vec();
        let (mut append_line, mut body) = (generator.lines(&devices), Vec::new());
        let (mut acknowledged, mut end) = (0, Ok(()));
        while end.is_ok() && !schedule.is_over(started, Instant::now()) {
            body.clear();
            let lines = (0..LINES_PER_REQUEST).take_while(|_| append_line(&mut body)).count();
            if lines == 0 {
                break;
            }
            let turn =
                acknowledged * u64::from(connections) + u64::from(first) * LINES_PER_REQUEST as u64;
            let due = schedule.due(started, turn).unwrap_or_else(Instant::now);
            thread::sleep(due.saturating_duration_since(Instant::now()));
            end = http::post(url, &body).map(|_| {
                acknowledged += lines as u64;
                shared().latency.record(due.elapsed(), 1);
            });
        }
        shared().add_shares(shares(devices.iter().copied(), acknowledged), end);
    };
    thread::scope(|scope| {
        (0..connections).for_each(|first| _ = scope.spawn(move || send_share(first)))
    });
    Outcome { elapsed: started.elapsed(), ..outcome.into_inner().expect("no sender panics") }
        .into_result()
}
