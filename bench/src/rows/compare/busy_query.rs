//! A device's last hour, while the gateway takes half of the load that it can.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::http;
use crate::load::{Latency, Pace, lines};
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::report::figure::rounded;
use crate::rows::Study;
use crate::series::Series;
use crate::servers::database::Database;
use crate::servers::endpoint::{Endpoint, parse_columns};
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::{METRICS, Workload};

/// Between the times at which queries are due. One that is late is charged for its wait.
const PERIOD: Duration = Duration::from_millis(20);
/// One answer in so many is kept, and checked once the load is over.
const KEPT_EVERY: u32 = 5;

struct Queries {
    latency: Latency,
    /// Devices, and their answers.
    kept: Vec<(u32, Vec<u8>)>,
}

pub fn run(study: &mut Study) -> Result<()> {
    let lab = study.lab;
    let live = lab.hours(15);
    let (past, hour) = (lab.hours(5).until(live.start), lab.hour().rounds);
    let mut row =
        Row::new("busy-query", "One device's last hour during ingest at half load, p99", "ms");
    for _ in 0..lab.runs(3) {
        let gateway = Gateway::start(lab)?;
        let (endpoint, url) = (gateway.endpoint, gateway.endpoint.write_url());
        let (full, _) = gateway.finish(lines::send(&url, &past, Pace::default()).unbroken()?)?;
        let pace = Pace { rate: Some(full.rate() / 2.0), ..lab.sustained() };
        let (queries, outcome) = thread::scope(|scope| {
            let ingest = scope.spawn(|| lines::send(&url, &live, pace));
            let queries = query_until(endpoint, &past, hour, || ingest.is_finished());
            (queries, ingest.join().expect("no sender panics"))
        });
        let (Queries { latency, kept }, outcome) = (queries?, outcome.unbroken()?);
        for (device, answer) in kept {
            let sent = [
                past.series(device, past.rounds),
                live.series(device, outcome.acknowledged[device as usize]),
            ];
            check(&parse_columns(&answer)?, &sent, hour)?;
        }
        let verdict = endpoint.verify(&live, &outcome)?.exact()?;
        let [p50, most, rate, full] =
            [latency.millis(0.5), latency.millis(1.0), outcome.rate(), full.rate()].map(rounded);
        row.record(SALTLINE, latency.millis(0.99))
            .note(format!("p50 {p50} ms, max {most} ms, at {rate} of {full} points/s; {verdict}"));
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
) -> Result<Queries> {
    let mut queries = Queries { latency: Latency::default(), kept: Vec::new() };
    let (started, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    for number in (0..).take_while(|&number| number == 0 || !is_over()) {
        let (device, due) = (random.u32(0..past.devices), started + number * PERIOD);
        let url = gateway.series_url(&past.device_id(device), &(past.start..i64::MAX - 1));
        thread::sleep(due.saturating_duration_since(Instant::now()));
        let answer = http::get(&format!("{url}&limit={points}"))?;
        queries.latency.record(due.elapsed(), 1);
        queries.kept.extend(number.is_multiple_of(KEPT_EVERY).then_some((device, answer)));
    }
    Ok(queries)
}

/// Fails unless `answer` has `points` whole points, each as it was sent.
fn check(answer: &Series, sent: &[Series], points: u32) -> Result<()> {
    let sent: Series = sent
        .iter()
        .flat_map(Series::columns)
        .map(|(name, column)| (name, column.to_vec()))
        .collect();
    let (found, verdict) = (answer.values(), answer.check(&sent));
    ensure!(found == u64::from(points) * METRICS.len() as u64, "an answer has only {found} values");
    ensure!(verdict.missing + verdict.changed == 0, "an answer has values that were not sent");
    Ok(())
}
