//! A device's last hour, while the gateway takes half of the load that it can.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::http;
use crate::load::{Latency, Pace, lines};
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::report::figure::rounded;
use crate::rows::Study;
use crate::servers::gateway::{Endpoint, Gateway, SALTLINE, parse_columns};
use crate::workload::{METRICS, Workload};

/// Between queries, so that they do not become the main load.
const PAUSE: Duration = Duration::from_millis(5);

pub fn run(study: &mut Study) -> Result<()> {
    let lab = study.lab;
    let live = lab.hours(15);
    let past = lab.hours(5).until(live.start);
    let hour = lab.hour().rounds;
    let mut row =
        Row::new("busy-query", "One device's last hour during ingest at half load, p99", "ms");
    for _ in 0..lab.runs(3) {
        let gateway = Gateway::start(lab)?;
        let (endpoint, url) = (gateway.endpoint, gateway.endpoint.write_url());
        let full_rate = lines::send(&url, &past, Pace::default()).unbroken()?.rate();
        let pace = Pace { rate: Some(full_rate / 2.0), limit: lab.sustained().limit };
        let (latency, outcome) = thread::scope(|scope| {
            let ingest = scope.spawn(|| lines::send(&url, &live, pace));
            let latency = query_until(endpoint, &past, hour, || ingest.is_finished());
            (latency, ingest.join().expect("no sender panics"))
        });
        let (latency, outcome) = (latency?, outcome.unbroken()?);
        let verdict = endpoint.verify(&live, &outcome)?.exact()?;
        let (p50, rate) = (rounded(latency.millis(0.5)), rounded(outcome.rate()));
        row.record(SALTLINE, latency.millis(0.99))
            .note(format!("p50 {p50} ms at {rate} points/s; {verdict}"));
    }
    row.limit(SALTLINE, AtMost(10.0));
    study.add([row]);
    Ok(())
}

/// Asks for the newest `points` of one of the devices of `past` after another.
fn query_until(
    gateway: Endpoint,
    past: &Workload,
    points: u32,
    is_over: impl Fn() -> bool,
) -> Result<Latency> {
    let (mut latency, mut random) = (Latency::default(), fastrand::Rng::with_seed(1));
    loop {
        let device = past.device_id(random.u32(0..past.devices));
        let url =
            format!("{}&limit={points}", gateway.series_url(&device, &(past.start..i64::MAX - 1)));
        let found = parse_columns(&latency.time(|| http::get(&url))?)?.values();
        ensure!(
            found == u64::from(points) * METRICS.len() as u64,
            "{device} gave only {found} values"
        );
        if is_over() {
            return Ok(latency);
        }
        thread::sleep(PAUSE);
    }
}
