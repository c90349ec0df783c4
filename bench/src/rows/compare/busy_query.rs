//! A device's last hour, while the gateway takes half of the load that it can.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::base::figure::rounded;
use crate::base::http;
use crate::config::RUNS;
use crate::load::{Latency, Schedule, lines};
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::database::{Database, fill};
use crate::servers::endpoint::{Endpoint, parse_columns};
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::generator::Generator;
use crate::workload::series::Series;
use crate::workload::{METRICS, Workload};

/// Between the times at which queries are due. One that is late is charged for its wait.
const PERIOD: Duration = Duration::from_millis(20);
/// One answer in so many is kept, and checked once the load is over.
const KEPT_EVERY: u32 = 5;

/// Devices, and their answers.
type Kept = Vec<(u32, Vec<u8>)>;

pub fn run(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let live = config.hours(15);
    let (past, hour) = (config.hours(5).until(live.start), config.hour().rounds);
    let mut row =
        Row::new("busy-query", "One device's last hour during ingest at half load, p99", "ms");
    for _ in 0..config.runs(RUNS) {
        let gateway = Gateway::start(config)?;
        let (endpoint, url) = (gateway.endpoint, gateway.endpoint.write_url());
        let (full, _) = gateway.finish(fill(&gateway, &past)?)?;
        let schedule = Schedule { rate: Some(full.rate() / 2.0), ..config.sustained() };
        let (queries, outcome) = thread::scope(|scope| {
            let ingest = scope.spawn(|| lines::send(&url, &live, schedule));
            let queries = query_until(endpoint, &past, hour, || ingest.is_finished());
            (queries, ingest.join().expect("no sender panics"))
        });
        let ((latency, kept), outcome) = (queries?, outcome?);
        for (device, answer) in kept {
            let sent = [
                past.series(device, past.rounds),
                live.series(device, outcome.acknowledged[device as usize]),
            ];
            check(&parse_columns(&answer)?, &sent, hour)?;
        }
        let diff = endpoint.verify(&live, &outcome)?.exact()?;
        let [p50, most, rate, full] =
            [latency.millis(0.5), latency.millis(1.0), outcome.rate(), full.rate()].map(rounded);
        row.record(SALTLINE, latency.millis(0.99))
            .note(format!("p50 {p50} ms, max {most} ms, at {rate} of {full} points/s; {diff}"));
    }
    runner.add_limited([(row, 10.0)]);
    Ok(())
}

/// Asks for the newest `points` of one of the devices of `past` after another.
fn query_until(
    gateway: Endpoint,
    past: &Workload,
    points: u32,
    is_over: impl Fn() -> bool,
) -> Result<(Latency, Kept)> {
    let (mut latency, mut kept) = (Latency::default(), Vec::new());
    let (started, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    for number in (0..).take_while(|&number| number == 0 || !is_over()) {
        let (device, due) = (random.u32(0..past.devices), started + number * PERIOD);
        let url = gateway.series_url(&past.device_id(device), &(past.start..i64::MAX - 1));
        thread::sleep(due.saturating_duration_since(Instant::now()));
        let answer = http::get(&format!("{url}&limit={points}"))?;
        latency.record(due.elapsed(), 1);
        kept.extend(number.is_multiple_of(KEPT_EVERY).then_some((device, answer)));
    }
    Ok((latency, kept))
}

/// Fails unless `answer` has `points` whole points, each as it was sent.
fn check(answer: &Series, sent: &[Series], points: u32) -> Result<()> {
    let columns = sent.iter().flat_map(Series::columns);
    let sent: Series = columns.map(|(name, column)| (name, column.to_vec())).collect();
    let (found, diff) = (answer.values(), answer.check(&sent));
    ensure!(found == u64::from(points) * METRICS.len() as u64, "an answer has only {found} values");
    ensure!(diff.missing + diff.changed == 0, "an answer has values that were not sent");
    Ok(())
}
