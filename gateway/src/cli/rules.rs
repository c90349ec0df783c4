//! `saltline rules`. It needs no gateway.

use std::io::{Read, Write as _};
use std::path::PathBuf;

use anyhow::{Context, bail};
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use super::output::{Format, print_list, printable};
use crate::base::time;
use crate::decode::rules;
use crate::ingest::{DeviceMemory, DryRun, MessageContext};
use crate::server::settings::read_decoder;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show which rule matches a message, and the points that it makes. Nothing is stored
    Test(Test),
    /// Print the built-in rules, as a configuration file
    List,
}

#[derive(clap::Args)]
pub struct Test {
    topic: String,
    /// The message, or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    payload: String,
    /// For Sparkplug data: a file with the payload of its birth
    #[arg(long, value_name = "FILE")]
    birth: Option<PathBuf>,
    /// The TOML file with your rules
    #[arg(long, env = "SALTLINE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The zone of times that are sent without an offset
    #[arg(long, env = "SALTLINE_TIMEZONE", value_name = "ZONE", value_parser = time::parse_zone, allow_hyphen_values = true)]
    timezone: Option<TimeZone>,
    #[arg(long, default_value = "table")]
    format: Format,
}

pub fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Test(args) => test(args),
        Command::List => Ok(std::io::stdout().write_all(rules::BUILT_IN_TOML.as_bytes())?),
    }
}

fn test(args: Test) -> anyhow::Result<()> {
    let (mut decoder, max_future) = read_decoder(args.config.as_deref())?;
    decoder.timezone = args.timezone.or(decoder.timezone);
    let mut payload = args.payload.into_bytes();
    if payload == b"-" {
        payload.clear();
        std::io::stdin().read_to_end(&mut payload)?;
    }
    let arrival = time::now();
    let (memory, context) = (DeviceMemory::new(false), MessageContext::new(arrival, max_future));
    if let Some(path) = &args.birth {
        let birth =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut levels = Vec::from_iter(args.topic.split('/').map(String::from));
        levels.iter_mut().skip(2).take(1).for_each(|kind| *kind = kind.replace("DATA", "BIRTH"));
        let (birth, _) = DryRun::of_message(&decoder, &memory, &context, &levels.join("/"), &birth);
        if let Some(cause) = birth.outcome.into_first_cause() {
            eprintln!("The birth is rejected as {}: {}", cause.code.as_str(), cause.reason);
        }
    }
    let (DryRun { points, tags, outcome }, rule) =
        DryRun::of_message(&decoder, &memory, &context, &args.topic, &payload);
    // Nothing tells a reader that a time of just now is not the message's own.
    let arrivals = arrival..=arrival + payload.len() as i64;
    let mut shown = Vec::new();
    for (device, row) in points.iter() {
        let mut metrics = Map::new();
        for (name, cell) in row.metrics() {
            let mut text = Vec::new();
            cell.write_json(&mut text);
            metrics.insert(name.to_string(), serde_json::from_slice(&text)?);
        }
        let ts = (!arrivals.contains(&row.time)).then(|| time::rfc3339(row.time));
        shown.push(json!({ "device": device, "ts": ts, "metrics": metrics }));
    }

    let mut out = std::io::stdout();
    if args.format == Format::Json {
        let tag = |(device, key, value)| json!({ "device": device, "key": key, "value": value });
        let tags: Vec<_> = tags.into_iter().map(tag).collect();
        let answer = json!({ "rule": rule, "points": shown, "tags": tags });
        super::output::pass_through(format!("{answer}\n").as_bytes())?;
    } else if let Some(rule) = rule {
        if args.format == Format::Table {
            let outcome = if shown.is_empty() && outcome.failed == 0 {
                ", which makes no points of it"
            } else {
                ""
            };
            writeln!(out, "Matches the rule \"{}\"{outcome}.", printable(&rule))?;
        }
        if !shown.is_empty() {
            print_values(&shown, args.format)?;
        }
        for (device, key, value) in tags.iter().filter(|_| args.format == Format::Table) {
            writeln!(out, "{}", printable(&format!("Tags {device} with {key}={value}")))?;
        }
    }
    match outcome.into_first_cause() {
        Some(cause) => bail!("rejected as {}: {}", cause.code.as_str(), cause.reason),
        None => Ok(()),
    }
}

/// A row for each value. In a table it is JSON, so that `42` and `"42"` differ.
fn print_values(points: &[Value], format: Format) -> anyhow::Result<()> {
    let rows = points.iter().flat_map(|point| {
        let ts = point["ts"].as_str().unwrap_or("arrival time");
        point["metrics"].as_object().into_iter().flatten().map(move |(metric, value)| {
            let value =
                if format == Format::Table { value.to_string().into() } else { value.clone() };
            Ok(json!({ "device": point["device"], "ts": ts, "metric": metric, "value": value }))
        })
    });
    print_list(format, "values", &["device", "ts", "metric", "value"], rows)
}
