//! Line protocol over HTTP: four connections, 5,000 lines a request.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Outcome, Pace};
use crate::http;
use crate::template::Template;
use crate::workload::Workload;

pub const LINES_PER_REQUEST: usize = 5000;
const CONNECTIONS: u32 = 4;

/// Latency is that of whole requests.
pub fn send(url: &str, workload: &Workload, pace: Pace) -> Outcome {
    let lanes = workload.lanes(CONNECTIONS);
    let lane_count = lanes.len() as u64;
    let outcome = Mutex::new(Outcome::new(workload));
    let shared = || outcome.lock().expect("no sender panics");
    let started = Instant::now();
    thread::scope(|scope| {
        for (mut lane, index) in lanes.into_iter().zip(0..) {
            scope.spawn(move || {
                let (mut template, mut body) = (Template::line(workload), Vec::new());
                let (mut acknowledged, mut end) = (0, Ok(()));
                while end.is_ok() && !lane.is_finished() && !pace.is_over(started, Instant::now()) {
                    body.clear();
                    for point in lane.by_ref().take(LINES_PER_REQUEST) {
                        template.append(&point, &mut body);
                    }
                    let turn = acknowledged * lane_count + index * LINES_PER_REQUEST as u64;
                    let due = pace.due(started, turn).unwrap_or_else(Instant::now);
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    end = http::post(url, &body).map(|_| {
                        acknowledged += (body.len() / template.size()) as u64;
                        shared().latency.record(due.elapsed(), 1);
                    });
                }
                shared().add_lane(&lane, acknowledged, end);
            });
        }
    });
    Outcome { elapsed: started.elapsed(), ..outcome.into_inner().expect("no sender panics") }
}

/// Sends ready-made requests, and tells how long that took.
pub fn send_bodies(url: &str, bodies: &[String]) -> Result<Duration> {
    let (next, started) = (AtomicUsize::new(0), Instant::now());
    let send = || {
        while let Some(body) = bodies.get(next.fetch_add(1, Ordering::Relaxed)) {
            http::post(url, body.as_bytes())?;
        }
        anyhow::Ok(())
    };
    thread::scope(|scope| {
        let senders: Vec<_> = (0..CONNECTIONS).map(|_| scope.spawn(send)).collect();
        senders.into_iter().try_for_each(|sender| sender.join().expect("no sender panics"))
    })?;
    Ok(started.elapsed())
}
