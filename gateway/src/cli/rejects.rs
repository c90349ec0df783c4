//! `saltline rejects`.

use anyhow::{Context, ensure};
use itertools::Itertools;
use saltline_sdk::http::{Method, Params};
use serde_json::{Value, json};

use super::connection::Connection;
use super::output::{Format, pass_through, print_list};
use super::pages::Pages;
use crate::base::limits::PAGE_MAX;

const TABLE_COLUMNS: &[&str] = &["id", "at", "sender", "topic", "code", "reason", "payload"];
const ALL_COLUMNS: &[&str] =
    &["id", "at", "sender", "topic", "device", "code", "reason", "payload", "payload_encoding"];
const REPLAY_COLUMNS: &[&str] =
    &["examined", "resolved", "still_rejected", "values_stored", "values_skipped"];
const TABLE_ROWS: usize = 100;
const TABLE_PAYLOAD_BYTES: usize = 80;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// How many to show, newest first [default: 100 in a table, else all]
    #[arg(long, value_name = "COUNT")]
    limit: Option<std::num::NonZeroUsize>,
    #[arg(long, default_value = "table", global = true)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the kept messages through today's rules. No stored value is overwritten
    Replay,
    /// Store the points of a device's boot that never learned the time
    Place {
        /// The boot's id, from the reason of its rejects
        boot: String,
        /// When the boot began, such as 2025-03-14T09:00:00Z
        #[arg(long, value_name = "TIME")]
        started: String,
    },
    /// Remove rejects from the log for good. What was stored of their messages stays
    Dismiss(Dismiss),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Dismiss {
    /// Their ids, from `saltline rejects`
    #[arg(value_name = "ID")]
    ids: Vec<u64>,
    /// All with this code, such as invalid_json
    #[arg(long)]
    code: Option<String>,
    /// The whole log
    #[arg(long)]
    all: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    match &args.command {
        Some(Command::Replay) => replay(args, &Params::default()).map(drop),
        Some(Command::Place { boot, started }) => {
            let params = Params::default().with("boot", [format!("{boot}@{started}")]);
            ensure!(replay(args, &params)? > 0, "no reject is from that boot");
            Ok(())
        }
        Some(Command::Dismiss(which)) => dismiss(args, which),
        None => list(args),
    }
}

/// Returns how many rejects it examined.
fn replay(args: &Args, params: &Params) -> anyhow::Result<u64> {
    let client = args.connection.client()?;
    let counts: Value = client.request(Method::POST, &["rejects", "replay"], params).json()?;
    let examined = counts["examined"].as_u64().unwrap_or_default();
    print_counts(args.format, REPLAY_COLUMNS, counts).map(|()| examined)
}

fn dismiss(args: &Args, Dismiss { ids, code, all }: &Dismiss) -> anyhow::Result<()> {
    let (client, ids) = (args.connection.client()?, Vec::from_iter(ids.iter().unique()));
    for (done, id) in ids.iter().enumerate() {
        let request =
            client.request(Method::DELETE, &["rejects", &id.to_string()], &Params::default());
        request.call().with_context(|| format!("stopped at {id}, with {done} dismissed"))?;
    }
    let counts = if ids.is_empty() {
        let params = Params::default().with("code", code).with("before", all.then_some(i64::MAX));
        client.request(Method::DELETE, &["rejects"], &params).json()?
    } else {
        json!({ "dismissed": ids.len() })
    };
    print_counts(args.format, &["dismissed"], counts)
}

fn print_counts(format: Format, columns: &[&str], counts: Value) -> anyhow::Result<()> {
    if format == Format::Json {
        return pass_through(format!("{counts}\n").as_bytes());
    }
    print_list(format, "counts", columns, [Ok(counts)])
}

fn list(args: &Args) -> anyhow::Result<()> {
    let (client, is_table) = (args.connection.client()?, args.format == Format::Table);
    let wanted = args.limit.map_or(if is_table { TABLE_ROWS } else { usize::MAX }, usize::from);
    let params = Params::default().with("limit", [wanted.min(PAGE_MAX)]);
    let mut pages = Pages::open(&client, "rejects", params)?;
    let rejects = pages.by_ref().take(wanted).map_ok(|mut reject| {
        if let Some(Value::String(payload)) = reject.get_mut("payload")
            && is_table
            && payload.len() > TABLE_PAYLOAD_BYTES
        {
            payload.replace_range(payload.floor_char_boundary(TABLE_PAYLOAD_BYTES).., "…");
        }
        reject
    });
    print_list(
        args.format,
        "rejects",
        if is_table { TABLE_COLUMNS } else { ALL_COLUMNS },
        rejects,
    )?;
    if pages.has_more() {
        eprintln!("There are older rejects; --limit shows more.");
    }
    if let evicted @ 1.. = pages.current.evicted {
        eprintln!("{evicted} rejects were evicted to keep the log within its size.");
    }
    Ok(())
}
