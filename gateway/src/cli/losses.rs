//! `saltline losses`, and the `--partial` of the commands that read.

use anyhow::Context;
use itertools::Itertools;
use saltline_sdk::http::{self, Client, Method, Params, Response};
use serde_json::{Value, json};

use super::connection::Connection;
use super::output::{Format, pass_through, plain, print_list, printable};

/// How many gaps a message names.
const NAMED_MAX: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Let queries answer without the lost points, unmarked. This cannot be undone
    Accept {
        #[arg(value_name = "LOSS", required = true)]
        ids: Vec<u64>,
    },
}

#[derive(clap::Args)]
pub struct PartialFlag {
    /// Answer with what is left where damage has cost points, instead of failing
    #[arg(long)]
    partial: bool,
}

impl PartialFlag {
    pub fn add_to(&self, params: Params) -> Params {
        params.with("partial", self.partial.then_some(true))
    }
}

/// The losses that answers were marked with. It warns of them when it is dropped, below the output.
#[derive(Default)]
pub struct Marks(std::collections::BTreeSet<u64>);

impl Marks {
    pub fn note(&mut self, answer: &Response) {
        let ids = answer.header("saltline-partial").unwrap_or_default().split(", ");
        self.0.extend(ids.filter_map(|id| id.parse::<u64>().ok()));
    }

    /// From the member `partial` of an answer in JSON.
    pub fn note_gaps(&mut self, gaps: &Value) {
        self.0.extend(items(gaps).filter_map(|gap| gap["loss"].as_u64()));
    }

    /// `None` if every answer was whole.
    pub fn ids(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0.iter().join(", "))
    }
}

impl Drop for Marks {
    fn drop(&mut self) {
        if let Some(ids) = self.ids() {
            eprintln!(
                "This answer is partial: damage may have cost it points (loss {ids}). \
                 `saltline losses` names the devices and times."
            );
        }
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (client, none) = (args.connection.client()?, Params::default());
    if let Some(Command::Accept { ids }) = &args.command {
        for id in ids {
            let path = ["losses", &id.to_string(), "accept"];
            client.request(Method::POST, &path, &none).call()?;
            eprintln!("Accepted loss {id}.");
        }
        return Ok(());
    }
    if args.format == Format::Json {
        return pass_through(client.get(&["losses"], &none).call()?);
    }
    let rows = gaps(&client).context("cannot list the losses")?;
    if rows.is_empty() && args.format == Format::Table {
        eprintln!("No loss is open.");
        return Ok(());
    }
    let columns = ["loss", "device", "from", "to", "found", "cause"];
    print_list(args.format, "losses", &columns, rows.into_iter().map(Ok))
}

/// The open losses in words. `None` if there are none, or the gateway does not tell.
pub fn summary(client: &Client) -> Option<String> {
    let gaps = gaps(client).ok().filter(|gaps| !gaps.is_empty())?;
    let named = gaps.iter().take(NAMED_MAX).map(|gap| {
        let [loss, device, from, to] = ["loss", "device", "from", "to"].map(|key| plain(&gap[key]));
        format!("{device} from {from} up to {to} (loss {loss})")
    });
    let more = (gaps.len() > NAMED_MAX).then(|| format!("{} more", gaps.len() - NAMED_MAX));
    Some(format!("damage may have cost points of {}", printable(&named.chain(more).join(", "))))
}

/// One for each loss and device.
fn gaps(client: &Client) -> Result<Vec<Value>, http::Error> {
    let (answer, mut rows): (Value, _) =
        (client.get(&["losses"], &Params::default()).json()?, Vec::new());
    for loss in items(&answer["losses"]) {
        rows.extend(items(&loss["gaps"]).map(|gap| {
            json!({
                "loss": loss["id"], "device": gap["device"].as_str().unwrap_or("(any device)"),
                "from": gap["from"], "to": gap["to"], "found": loss["found"], "cause": loss["cause"],
            })
        }));
    }
    Ok(rows)
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
