//! Line protocol over HTTP: four connections, 5,000 lines a request.

use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use itertools::Itertools;

use super::{Outcome, Pace};
use crate::http;
use crate::script::{Script, shares};

pub const LINES_PER_REQUEST: usize = 5000;
const CONNECTIONS: u32 = 4;

/// Latency is that of whole requests.
pub fn send(url: &str, script: &impl Script, pace: Pace) -> Outcome {
    let connections = CONNECTIONS.min(script.devices());
    let outcome = Mutex::new(Outcome::new(script));
    let shared = || outcome.lock().expect("no sender panics");
    let started = Instant::now();
    let send_share = |first: u32| {
        let devices = (first..script.devices()).step_by(connections as usize).collect_vec();
        let (mut append_line, mut body) = (script.lines(&devices), Vec::new());
        let (mut acknowledged, mut end) = (0, Ok(()));
        while end.is_ok() && !pace.is_over(started, Instant::now()) {
            body.clear();
            let lines = (0..LINES_PER_REQUEST).take_while(|_| append_line(&mut body)).count();
            if lines == 0 {
                break;
            }
            let turn =
                acknowledged * u64::from(connections) + u64::from(first) * LINES_PER_REQUEST as u64;
            let due = pace.due(started, turn).unwrap_or_else(Instant::now);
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
}
