//! `saltline query`.

use saltline_sdk::http::{Client, Params, StatusCode};
use serde_json::Value;

use super::chart::Charts;
use super::connection::Connection;
use super::losses::{Marks, PartialFlag};
use super::output::{Format, print_answer, printable};
use super::selection::{Period, device_id};
use super::{chunks, follow, unknown};

const NO_POINTS: &str = "No points in this range. --from 0 shows all of the device's points.";

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = device_id)]
    device: String,
    #[command(flatten)]
    period: Period,
    /// Only this metric; can be repeated
    #[arg(long = "metric", value_name = "NAME")]
    metrics: Vec<String>,
    #[arg(long, value_parser = ["asc", "desc"])]
    order: Option<String>,
    /// At most this many points
    #[arg(long, value_name = "COUNT")]
    limit: Option<String>,
    /// Print times as epoch numbers in this unit
    #[arg(long, value_parser = ["s", "ms", "us", "ns"])]
    epoch: Option<String>,
    #[arg(long, default_value = "table")]
    format: Format,
    /// Print oldest first, and go on with each point as it is stored
    #[arg(short, long, conflicts_with_all = ["to", "order", "limit"])]
    follow: bool,
    /// Draw a small chart of each metric
    #[arg(long, conflicts_with_all = ["follow", "format", "epoch"])]
    chart: bool,
    #[command(flatten)]
    partial: PartialFlag,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    unknown::warn_for_device(&client, &args.device, &args.metrics);
    let params = (args.period.add_to(args.partial.add_to(Params::default())))
        .with("metric", &args.metrics)
        .with("order", &args.order)
        .with("limit", &args.limit)
        .with("epoch", &args.epoch);
    if args.follow {
        return follow(&client, args, params);
    }
    if args.chart {
        return chart(&client, &args.device, params);
    }
    let params = params.with("format", (args.format != Format::Json).then_some("csv"));
    let answer = client.get(&["devices", &args.device, "points"], &params).call()?;
    let mut marks = Marks::default();
    marks.note(&answer);
    print_answer(answer, args.format, NO_POINTS)
}

fn follow(client: &Client, args: &Args, params: Params) -> anyhow::Result<()> {
    let params =
        params.with("last", (!args.period.has_start()).then_some("1h")).with("wait", [true]);
    let events = client.get(&["devices", &args.device, "live"], &params).call()?;
    // At once, since the stream has no end.
    Marks::default().note(&events);
    let names = Params::default().with("partial", [true]);
    let latest = match client.get(&["devices", &args.device, "latest"], &names).json() {
        Err(error) if error.has_status(StatusCode::NOT_FOUND) => {
            eprintln!("Waiting for a first point: {}", printable(&error.to_string()));
            Value::Null
        }
        latest => latest?,
    };
    let known = latest["metrics"].as_object().into_iter().flat_map(|metrics| metrics.keys());
    let columns =
        if args.metrics.is_empty() { known.cloned().collect() } else { args.metrics.clone() };
    follow::print(events, &args.device, args.format, columns)
}

fn chart(client: &Client, device: &str, params: Params) -> anyhow::Result<()> {
    let (mut charts, mut marks) = (Charts::default(), Marks::default());
    chunks::read(client, device, params, &mut marks, |text| {
        chunks::parse(text).map(|chunk| charts.add(&chunk))
    })?;
    if !charts.print()? {
        eprintln!("{NO_POINTS}");
    }
    Ok(())
}
