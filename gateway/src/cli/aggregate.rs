//! `saltline aggregate`.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};

use saltline_sdk::http::{Client, Params};
use serde_json::Value;

use super::connection::Connection;
use super::losses::{Marks, PartialFlag};
use super::output::{Format, print_answer};
use super::selection::{Period, SelectionArgs, device_id};
use super::unknown;
use crate::query::aggregate::Function;

/// How much is read to tell whether `avg` may mislead.
const SAMPLED_DEVICES: usize = 8;
const SAMPLED_POINTS: usize = 500;
const SAMPLED_BYTES: u64 = 8 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Devices [default: all that the flags select]
    #[arg(value_name = "DEVICE", value_parser = device_id)]
    devices: Vec<String>,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Only this metric; can be repeated
    #[arg(long = "metric", value_name = "NAME")]
    metrics: Vec<String>,
    /// With commas: count, sum, min, max, avg, first, last, increase, resets, stddev, and percentiles such as
    /// p99. Of held values: time_avg, integral, duration, covered, changes and rises [default: avg]
    #[arg(long = "fn", value_name = "FUNCTIONS")]
    functions: Vec<String>,
    /// What duration asks of the held value, such as 'temp>-15'; can be repeated
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<String>,
    /// How long a device may send nothing before its values lapse [default: 24h]
    #[arg(long, value_name = "DURATION")]
    hold: Option<String>,
    /// The length of a bucket, such as 1m, 1d or 1mo [default: the whole range]
    #[arg(long, value_name = "DURATION")]
    every: Option<String>,
    #[command(flatten)]
    period: Period,
    /// List empty buckets too: with null, the held value (previous), or an interpolated one (linear)
    #[arg(long, value_parser = ["null", "previous", "linear", "none"], num_args = 0..=1, default_missing_value = "null")]
    fill: Option<String>,
    /// Join the devices that agree in these tags, or with no tag all of them
    #[arg(long, value_name = "KEYS", num_args = 0..=1, default_missing_value = "")]
    group_by: Vec<String>,
    /// Print times as epoch numbers in this unit
    #[arg(long, value_parser = ["s", "ms", "us", "ns"])]
    epoch: Option<String>,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    partial: PartialFlag,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (client, selection) = (args.connection.client()?, args.selection.selection(&args.devices)?);
    let params = (args.period.add_to(selection.params.clone()))
        .with("metric", &args.metrics)
        .with("fn", &args.functions)
        .with("where", &args.conditions)
        .with("hold", &args.hold)
        .with("every", &args.every)
        .with("fill", &args.fill)
        .with("group_by", &args.group_by)
        .with("epoch", &args.epoch)
        .with("format", (args.format != Format::Json).then_some("csv"));
    let answer = client.get(&["aggregate"], &args.partial.add_to(params)).call()?;
    unknown::warn(&client, selection.params.clone(), &args.metrics, &args.conditions);
    let mut marks = Marks::default();
    marks.note(&answer);
    print_answer(answer, args.format, "No values in this range. --from 0 covers all time.")?;
    // The answer is whole, so a failure here only costs the hint.
    if args.asks_plain_mean()
        && let Ok(Some((device, metric))) = args.find_irregular(&client, selection.params)
    {
        eprintln!(
            "{metric:?} of {device:?} comes at irregular times, and avg weighs every reading alike. \
             --fn time_avg weighs each by how long it held."
        );
    }
    Ok(())
}

impl Args {
    fn asks_plain_mean(&self) -> bool {
        let words = self.functions.iter().flat_map(|list| list.split(','));
        let asked = Vec::from_iter(words.filter_map(|word| word.trim().parse::<Function>().ok()));
        let is_default = asked.is_empty() && self.conditions.is_empty();
        (is_default || asked.contains(&Function::Avg)) && !asked.contains(&Function::TimeAvg)
    }

    /// A device and a metric, from the newest points of the first devices.
    fn find_irregular(
        &self,
        client: &Client,
        selection: Params,
    ) -> anyhow::Result<Option<(String, String)>> {
        let page: Value =
            client.get(&["devices"], &selection.with("limit", [SAMPLED_DEVICES])).json()?;
        let params = (self.period.add_to(Params::default()).with("metric", &self.metrics))
            .with("limit", [SAMPLED_POINTS])
            .with("epoch", ["ns"]);
        for device in
            page["devices"].as_array().into_iter().flatten().flat_map(|one| one["id"].as_str())
        {
            let answer = client.get(&["devices", device, "points"], &params).call()?;
            let sample: Value =
                serde_json::from_reader(BufReader::new(answer.take(SAMPLED_BYTES)))?;
            let mut series = BTreeMap::<&str, Vec<(f64, f64)>>::new();
            for point in sample["points"].as_array().into_iter().flatten() {
                for (metric, value) in point["metrics"].as_object().into_iter().flatten() {
                    let number = value.as_f64().or(value.as_bool().map(f64::from));
                    series.entry(metric).or_default().extend(point["ts"].as_f64().zip(number));
                }
            }
            if let Some((metric, _)) = series.into_iter().find(|(_, all)| is_irregular(all)) {
                return Ok(Some((device.into(), metric.into())));
            }
        }
        Ok(None)
    }
}

/// Whether the values differ, and the gaps between their times deviate by over half their mean.
fn is_irregular(readings: &[(f64, f64)]) -> bool {
    let gaps = Vec::from_iter(readings.windows(2).map(|pair| (pair[1].0 - pair[0].0).abs()));
    let mean = gaps.iter().sum::<f64>() / gaps.len() as f64;
    let variance = gaps.iter().map(|gap| (gap - mean).powi(2)).sum::<f64>() / gaps.len() as f64;
    variance.sqrt() > mean / 2.0 && readings.iter().any(|(_, value)| *value != readings[0].1)
}
