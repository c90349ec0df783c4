//! Tables of messages and what they become.

mod firmware;
mod json;
mod language;
mod line;
mod line_rules;
mod samples;
mod sparse;

use saltline_engine::Row;

use crate::base::time;
use crate::ingest::{DeviceMemory, DryRun, MessageContext};
use crate::server::settings::Settings;

/// 2025-10-26T01:31:00Z, in the hour that Berlin's clocks repeat.
const ARRIVAL: i64 = 1_761_442_260_000_000_000;

/// ` name=value` for each metric.
pub fn spelled(row: Row<'_>) -> String {
    let mut text = Vec::new();
    for (name, cell) in row.metrics() {
        text.extend(format!(" {name}=").bytes());
        cell.write_json(&mut text);
    }
    String::from_utf8(text).unwrap()
}

fn context(arrival: i64) -> MessageContext<'static> {
    MessageContext::new(arrival, Settings::default().max_future)
}

fn decoded(settings: &Settings, topic: &str, payload: &str) -> String {
    let (decoder, memory) = (settings.decoder(), DeviceMemory::new(false));
    let (dry_run, _) =
        DryRun::of_message(&decoder, &memory, &context(ARRIVAL), topic, payload.as_bytes());
    outcome(&dry_run, ARRIVAL)
}

/// Each point as `device time name=value …`, where arrival time is `now`, then each failure as `!code`.
pub fn outcome(dry_run: &DryRun, arrival: i64) -> String {
    let points = dry_run.points.iter().map(|(device, row)| {
        let is_arrival = (arrival..arrival + 1000).contains(&row.time);
        let time = if is_arrival { "now".into() } else { time::rfc3339(row.time) };
        format!("{device} {time}{}", spelled(row))
    });
    let failures =
        dry_run.outcome.failures.iter().map(|failure| format!("!{}", failure.cause.code.as_str()));
    points.chain(failures).collect::<Vec<_>>().join("; ")
}

/// Each line of `table` is `topic | payload | outcome`.
#[track_caller]
fn check(configuration: &str, table: &str) {
    let settings: Settings = toml::from_str(configuration).unwrap();
    for line in table.lines().filter(|line| !line.trim().is_empty()) {
        let [topic, payload, expected] = line.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        assert_eq!(decoded(&settings, topic, payload), expected, "{topic} {payload}");
    }
}
