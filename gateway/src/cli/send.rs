//! `saltline send` and `saltline commands`.

use std::io::Write;

use anyhow::{Context, anyhow, bail};
use itertools::Itertools;
use saltline_sdk::http::{Method, Params};
use serde::Deserialize;
use serde_json::Value;

use super::connection::Connection;
use super::output::{Format, print_list, printable};
use super::selection::device_id;
use super::write::json_member;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = device_id)]
    device: String,
    /// The members of a JSON object, such as setpoint=-22 mode=eco
    #[arg(value_name = "KEY=VALUE", required_unless_present = "json")]
    members: Vec<String>,
    /// Any JSON to send instead, such as '["reboot"]'
    #[arg(long, conflicts_with = "members", allow_hyphen_values = true)]
    json: Option<String>,
    /// How long it waits for the device, or until what time [default: 24h]
    #[arg(long, value_name = "DURATION|TIME")]
    expires: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct ListArgs {
    #[arg(value_parser = device_id)]
    device: String,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Deserialize)]
struct Sent {
    id: String,
}

#[derive(Deserialize)]
struct Listed {
    commands: Vec<Value>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let body = args.json.clone().map_or_else(|| object(&args.members), Ok)?;
    let (client, params) =
        (args.connection.client()?, Params::default().with("expires", args.expires.as_deref()));
    let request = client.request(Method::POST, &["devices", &args.device, "commands"], &params);
    let sent: Sent = request.body(body).json()?;
    Ok(writeln!(std::io::stdout(), "{}", printable(&sent.id))?)
}

fn object(arguments: &[String]) -> anyhow::Result<String> {
    let member = |argument: &String| {
        let member = json_member(argument).ok().filter(|_| !argument.starts_with(['{', '[']));
        member
            .ok_or_else(|| {
                anyhow!("expected KEY=VALUE, such as setpoint=-22; JSON goes after --json")
            })
            .with_context(|| format!("{argument:?}"))
    };
    let keys = arguments.iter().filter_map(|argument| Some(argument.split_once('=')?.0));
    if let Some(key) = keys.duplicates().next() {
        bail!("the key {key:?} is given twice");
    }
    let members: Vec<_> = arguments.iter().map(member).collect::<Result<_, _>>()?;
    Ok(format!("{{{}}}", members.join(",")))
}

pub fn list(args: &ListArgs) -> anyhow::Result<()> {
    // A device never has more than fit in a page.
    let (client, path) = (args.connection.client()?, ["devices", &args.device, "commands"]);
    let params = Params::default().with("limit", [crate::base::limits::PAGE_MAX]);
    let Listed { commands } = client.get(&path, &params).json()?;
    let columns = ["id", "state", "created", "delivered", "expires", "payload"];
    print_list(args.format, "commands", &columns, commands.into_iter().map(Ok))
}
