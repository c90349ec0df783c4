//! `saltline rejects`.

use serde::Deserialize;
use serde_json::Value;

use super::api::{Api, Connection};
use super::output::{Format, List};
use crate::limits::PAGE_MAX;

const TABLE_COLUMNS: &[&str] = &["at", "sender", "topic", "code", "reason", "payload"];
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
}

#[derive(Deserialize)]
struct Page {
    rejects: Vec<Value>,
    next: Option<String>,
    evicted: u64,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    match args.command {
        Some(Command::Replay) => replay(args),
        None => list(args),
    }
}

fn replay(args: &Args) -> anyhow::Result<()> {
    let api = Api::new(&args.connection)?;
    let answer = api.send(api.request(reqwest::Method::POST, &["rejects", "replay"], &[]))?;
    let counts: Value = serde_json::from_slice(&answer.bytes()?)?;
    if args.format == Format::Json {
        return super::output::pass_through(format!("{counts}\n").as_bytes());
    }
    let mut list = List::begin(args.format, "replay", REPLAY_COLUMNS)?;
    list.push(&counts)?;
    list.end().map(drop)
}

fn list(args: &Args) -> anyhow::Result<()> {
    let (api, is_table) = (Api::new(&args.connection)?, args.format == Format::Table);
    let fetch = |cursor: Option<&str>, wanted: usize| {
        api.get_json::<Page>(
            &["rejects"],
            &[("limit", Some(&wanted.min(PAGE_MAX).to_string())), ("cursor", cursor)],
        )
    };
    let mut wanted = args.limit.map_or(if is_table { TABLE_ROWS } else { usize::MAX }, usize::from);
    let mut page = fetch(None, wanted)?;
    let mut list =
        List::begin(args.format, "rejects", if is_table { TABLE_COLUMNS } else { ALL_COLUMNS })?;
    loop {
        wanted = wanted.saturating_sub(page.rejects.len());
        for reject in &mut page.rejects {
            if let Some(Value::String(payload)) = reject.get_mut("payload")
                && is_table
                && payload.len() > TABLE_PAYLOAD_BYTES
            {
                payload.replace_range(payload.floor_char_boundary(TABLE_PAYLOAD_BYTES).., "…");
            }
            list.push(reject)?;
        }
        let Some(cursor) = page.next.as_deref().filter(|_| wanted > 0) else { break };
        page = fetch(Some(cursor), wanted)?;
    }
    list.end()?;
    if page.next.is_some() {
        eprintln!("There are older rejects; --limit shows more.");
    }
    if page.evicted > 0 {
        eprintln!("{} rejects were evicted to keep the log within its size.", page.evicted);
    }
    Ok(())
}
