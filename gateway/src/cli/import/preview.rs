//! What a dry run shows of a file.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use saltline_engine::{Cell, Row};
use saltline_sdk::http::{self, Client, Params};
use serde_json::Value;

use crate::base::time;
use crate::cli::output::Table;

const ROWS_MAX: usize = 10;
const SERIES_MAX: usize = 1000;
const NOTES_MAX: usize = 20;
const EXAMPLE_BYTES_MAX: usize = 40;

#[derive(Default)]
pub struct Preview {
    first_rows: Vec<[String; 3]>,
    /// By device and metric.
    series: BTreeMap<String, BTreeMap<Arc<str>, Series>>,
    series_count: usize,
    /// The values of the series that there was no room for.
    unlisted: u64,
}

struct Series {
    values: u64,
    oldest: i64,
    newest: i64,
    example: String,
}

impl Preview {
    pub fn add(&mut self, device: &str, row: Row<'_>) {
        if self.first_rows.len() < ROWS_MAX {
            let metrics = row.metrics().map(|(name, cell)| format!("{name}={}", spelled(cell)));
            let metrics = Vec::from_iter(metrics).join(" ");
            self.first_rows.push([device.to_owned(), time::rfc3339(row.time), metrics]);
        }
        for (name, cell) in row.metrics() {
            if let Some(series) = self.series.get_mut(device).and_then(|all| all.get_mut(name)) {
                series.values += 1;
                series.oldest = series.oldest.min(row.time);
                series.newest = series.newest.max(row.time);
            } else if self.series_count < SERIES_MAX {
                let mut example = spelled(cell);
                example.truncate(example.floor_char_boundary(EXAMPLE_BYTES_MAX));
                let series = Series { values: 1, oldest: row.time, newest: row.time, example };
                self.series.entry(device.into()).or_default().insert(name.clone(), series);
                self.series_count += 1;
            } else {
                self.unlisted += 1;
            }
        }
    }

    /// Notes on the metrics that a device of the gateway spells otherwise, so that they would be two series.
    pub fn near_misses(&self, gateway: &Client) -> Vec<String> {
        let letters = |name: &str| name.replace(['.', '_', '-', '/', ' '], "").to_lowercase();
        let mut notes = Vec::new();
        for (device, metrics) in &self.series {
            let params = Params::default().with("device", [device]);
            let answer: Value = match gateway.get(&["latest"], &params).json() {
                Ok(answer) => answer,
                Err(http::Error::Status(..)) => continue,
                Err(_) => break,
            };
            let Some(stored) = answer["devices"][0]["metrics"].as_object() else { continue };
            let others = stored.keys().filter(|name| !metrics.contains_key(name.as_str()));
            let others = BTreeMap::from_iter(others.map(|name| (letters(name), name)));
            for name in metrics.keys().filter(|name| !stored.contains_key(&***name)) {
                notes.extend(others.get(&letters(name)).map(|other| {
                    format!("{device:?} has {other:?}, and would get {name:?} beside it; a rule's rename joins them")
                }));
            }
        }
        notes.truncate(NOTES_MAX);
        notes
    }

    pub fn print_rows(&self) -> io::Result<()> {
        if self.first_rows.is_empty() {
            return Ok(());
        }
        let mut table = Table::default();
        table.row(["device", "ts", "metrics"])?;
        self.first_rows.iter().try_for_each(|row| table.row(row))?;
        table.flush()
    }

    /// InfluxDB exports one series after another, so its first rows would show only one name.
    pub fn print_series(&self) -> io::Result<()> {
        if self.series.is_empty() {
            return Ok(());
        }
        let mut table = Table::default();
        table.row(["device", "metric", "values", "oldest", "newest", "example"])?;
        for (device, metrics) in &self.series {
            for (metric, Series { values, oldest, newest, example }) in metrics {
                let [oldest, newest] = [*oldest, *newest].map(time::rfc3339);
                table.row([
                    device.as_str(),
                    metric,
                    &values.to_string(),
                    &oldest,
                    &newest,
                    example,
                ])?;
            }
        }
        table.flush()?;
        if self.unlisted > 0 {
            writeln!(io::stdout(), "and {} values of further metrics", self.unlisted)?;
        }
        Ok(())
    }
}

/// As JSON: the quotes show what is text.
fn spelled(cell: Cell<&str>) -> String {
    let mut text = Vec::new();
    cell.write_json(&mut text);
    String::from_utf8_lossy(&text).into_owned()
}
