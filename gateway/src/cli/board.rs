//! `saltline board`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use saltline_sdk::check_device_id;
use saltline_sdk::http::{Method, Params};
use serde_json::{Value, json};

use super::connection::Connection;
use super::output::{Format, pass_through, print_list};
use crate::base::limits::BOARD_BYTES_MAX;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the boards
    List {
        #[arg(long, default_value = "table")]
        format: Format,
    },
    /// Print a board as JSON, which `set` takes back
    Show {
        #[arg(value_parser = board_name)]
        name: String,
    },
    /// Save a board, in place of any of that name
    Set {
        #[arg(value_parser = board_name)]
        name: String,
        /// JSON such as {"panels":[{"kind":"chart","metric":"temp","tag":["kind:freezer"]}]}; - is standard input
        file: PathBuf,
    },
    /// Delete a board
    Delete {
        #[arg(value_parser = board_name)]
        name: String,
    },
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (client, none) = (args.connection.client()?, Params::default());
    match args.command {
        Command::List { format } => {
            let list: Value = client.get(&["boards"], &none).json()?;
            let row = |board: &Value| match format {
                Format::Json => board.clone(),
                _ => {
                    let panels = board["panels"].as_array().map(Vec::len);
                    json!({ "name": board["name"], "panels": panels })
                }
            };
            let rows = list["boards"].as_array().into_iter().flatten().map(row).map(Ok);
            print_list(format, "boards", &["name", "panels"], rows)
        }
        Command::Show { name } => {
            let board: Value = client.get(&["boards", &name], &none).json()?;
            pass_through(format!("{board:#}\n").as_bytes())
        }
        Command::Set { name, file } => {
            let body = read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            Ok(client
                .request(Method::PUT, &["boards", &name], &none)
                .body(body)
                .call()
                .map(drop)?)
        }
        Command::Delete { name } => {
            Ok(client.request(Method::DELETE, &["boards", &name], &none).call().map(drop)?)
        }
    }
}

/// Without its indentation, so that what `show` prints is never too large.
fn read(file: &Path) -> anyhow::Result<String> {
    let source: Box<dyn Read> =
        if file == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let source = io::BufReader::new(source.take(64 * BOARD_BYTES_MAX as u64));
    Ok(serde_json::from_reader::<_, Value>(source)?.to_string())
}

/// A URL would quietly drop the dots and line breaks of an invalid one.
fn board_name(text: &str) -> Result<String, String> {
    check_device_id(text).map(|()| text.into()).map_err(|fault| format!("the name {fault}"))
}
