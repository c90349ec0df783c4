//! `saltline token`.

use std::io::Write as _;
use std::path::PathBuf;

use anyhow::ensure;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{self, Api, Connection};
use super::output::{Format, List};
use crate::Settings;
use crate::access::{Kind, admin_file, secret};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Without --token, use the admin-token file of this data folder [default: saltline-data, for a gateway on loopback]
    #[arg(long, env = "SALTLINE_DATA", value_name = "FOLDER", global = true)]
    data: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a token, and print it. It is never shown again
    Create(Create),
    /// List the tokens, by their ids
    List {
        #[arg(long, default_value = "table")]
        format: Format,
    },
    /// Revoke a token, and end its connections
    Revoke {
        /// Its id, or the token itself
        #[arg(value_name = "ID")]
        revoked: String,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("rights").required(true).multiple(true))]
struct Create {
    /// It writes this device
    #[arg(long, value_name = "ID", value_parser = api::device_id, group = "rights")]
    #[arg(conflicts_with_all = ["prefix", "read", "admin"])]
    device: Option<String>,
    /// It writes the devices whose ids start with this, or with --read it reads them
    #[arg(long, group = "rights", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    prefix: Option<String>,
    /// It reads, and writes nothing
    #[arg(long, group = "rights")]
    read: bool,
    /// It may do anything
    #[arg(long, group = "rights", conflicts_with_all = ["prefix", "read"])]
    admin: bool,
    /// A note for the list
    #[arg(long)]
    name: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { command, data, mut connection } = args;
    if connection.token.is_none() {
        // A folder that merely happens to be here must not send its token to another host.
        let is_local = connection.is_loopback()?;
        let folder = data.or_else(|| is_local.then(|| Settings::default().data));
        connection.token = folder.as_deref().map(admin_file::read).transpose()?.flatten();
    }
    let api = Api::new(&connection)?;
    match command {
        Command::Create(new) => create(&api, new),
        Command::List { format } => list(&api, format),
        Command::Revoke { revoked } => revoke(&api, revoked.trim()),
    }
}

fn create(api: &Api, new: Create) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Created {
        token: String,
    }

    let kind = match new {
        Create { admin: true, .. } => Kind::Admin,
        Create { read: true, .. } => Kind::Read,
        Create { device: Some(_), .. } => Kind::Device,
        _ => Kind::Prefix,
    };
    let scope = new.device.or(new.prefix).unwrap_or_default();
    let body = json!({ "kind": kind, "scope": scope, "name": new.name.unwrap_or_default() });
    let answer = api.send(api.request(Method::POST, &["tokens"], &[]).body(body.to_string()))?;
    let created: Created = serde_json::from_slice(&answer.bytes()?)?;
    Ok(writeln!(std::io::stdout(), "{}", super::output::printable(&created.token))?)
}

fn list(api: &Api, format: Format) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Page {
        tokens: Vec<Value>,
        next: Option<String>,
    }

    let mut page: Page = api.get_json(&["tokens"], &[])?;
    let mut list = List::begin(format, "tokens", &["id", "kind", "scope", "name", "created"])?;
    loop {
        page.tokens.iter().try_for_each(|token| list.push(token))?;
        let Some(cursor) = page.next else { return list.end().map(drop) };
        page = api.get_json(&["tokens"], &[("cursor", Some(&cursor))])?;
    }
}

fn revoke(api: &Api, given: &str) -> anyhow::Result<()> {
    // A token never goes into a URL, which proxies log.
    let id = if secret::is_token(given) { secret::id(given) } else { given.to_ascii_lowercase() };
    ensure!(secret::is_id(&id), "expected a token, or its id from `saltline token list`");
    api.send(api.request(Method::DELETE, &["tokens", &id], &[])).map(drop)
}
