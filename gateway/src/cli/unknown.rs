//! Telling of a mistyped metric.

use saltline_sdk::http::{Client, Params};
use serde_json::Value;

use crate::query::Condition;

/// Names those of `metrics`, and of the metrics in `conditions`, that no device of `selection` has.
///
/// It asks anew, since CSV has no place for them. A failure only costs the warning.
pub fn warn(client: &Client, selection: Params, metrics: &[String], conditions: &[String]) {
    let tested = conditions.iter().filter_map(|text| text.parse::<Condition>().ok());
    let tested = tested.map(|condition| condition.metric().to_owned());
    let names = Vec::from_iter(metrics.iter().cloned().chain(tested));
    if names.is_empty() {
        return;
    }
    let params = selection.with("metric", &names).with("limit", [1]).with("partial", [true]);
    let answer: Value = client.get(&["latest"], &params).json().unwrap_or_default();
    for unknown in answer["unknown_metrics"].as_array().into_iter().flatten() {
        let name = unknown["name"].as_str().unwrap_or_default();
        let nearest = unknown["nearest"].as_str().map(|name| format!(" The nearest is {name:?}."));
        eprintln!("The metric {name:?} is unknown.{}", nearest.unwrap_or_default());
    }
}

/// The same for one device.
pub fn warn_for_device(client: &Client, device: &str, metrics: &[String]) {
    warn(client, Params::default().with("device", [device]), metrics, &[]);
}
