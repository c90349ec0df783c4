//! Tables of messages and what they become.

mod firmware;
mod language;
mod samples;

use crate::ingest::try_out;
use crate::settings::Settings;
use crate::time;

/// 2025-10-26T01:31:00Z, in the hour that Berlin's clocks repeat.
const ARRIVAL: i64 = 1_761_442_260_000_000_000;

/// Each point as `device time name=value …`, where arrival time is `now`, then each failure as `!code`.
fn decoded(settings: &Settings, topic: &str, payload: &str) -> String {
    let trial = try_out(settings, topic, payload.as_bytes(), ARRIVAL);
    let points = trial.points.iter().map(|(device, row)| {
        let is_arrival = (ARRIVAL..ARRIVAL + 1000).contains(&row.time);
        let time = if is_arrival { "now".into() } else { time::rfc3339(row.time) };
        let mut line = format!("{device} {time}").into_bytes();
        for (name, cell) in row.metrics() {
            line.extend(format!(" {name}=").bytes());
            cell.write_json(&mut line);
        }
        String::from_utf8(line).unwrap()
    });
    let failures =
        trial.verdict.failures.iter().map(|failure| format!("!{}", failure.cause.code.as_str()));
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
