//! `saltline token`.

use std::io::{Read, Write as _};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use saltline_sdk::http::{self, Client, Method, Params, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Connection;
use super::output::{Format, print_list};
use super::pages::Pages;
use super::selection::device_id;
use crate::base::secret;
use crate::store::access::{Kind, admin_file};

const ADMIN_FILE_ANSWER_BYTES_MAX: u64 = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    admin: Admin,
}

/// How to reach a gateway as its admin.
#[derive(clap::Args)]
pub struct Admin {
    /// Without --token, use the admin-token file of this data folder [default: the one that the gateway names]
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
    #[arg(long, value_name = "ID", value_parser = device_id, group = "rights")]
    #[arg(conflicts_with_all = ["prefix", "read", "admin"])]
    device: Option<String>,
    /// It writes the devices whose ids start with this, or with --read it reads them
    #[arg(long, group = "rights", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    prefix: Option<String>,
    /// It reads, and writes nothing
    #[arg(long, group = "rights")]
    read: bool,
    /// It may do anything
    #[arg(long, group = "rights", conflicts_with_all = ["prefix", "read", "publish", "subscribe"])]
    admin: bool,
    /// It may publish on these MQTT topics, such as 'zigbee2mqtt/#', and their points are stored. Repeatable
    #[arg(long, value_name = "FILTER", group = "rights")]
    publish: Vec<String>,
    /// It may subscribe to these MQTT topics. Repeatable
    #[arg(long, value_name = "FILTER", group = "rights")]
    subscribe: Vec<String>,
    /// It stops working after this long, such as 90d, or at this time [default: never]
    #[arg(long, value_name = "DURATION|TIME")]
    expires: Option<String>,
    /// A note for the list
    #[arg(long)]
    name: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    as_admin(args.admin, |client| match args.command {
        Command::Create(new) => create(client, new),
        Command::List { format } => list(client, format),
        Command::Revoke { revoked } => revoke(client, revoked.trim()),
    })
}

/// Runs `work` with the token that was given, or else with the gateway's `admin-token`.
pub fn as_admin(
    Admin { data, mut connection }: Admin,
    work: impl FnOnce(&Client) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut not_found = None;
    if connection.token.is_none() {
        let challenge =
            secret::hash(&secret::generate().context("the system gives no random numbers")?);
        let params = Params::default().with("challenge", [&challenge]);
        let answer = connection.client()?.get(&["admin-file"], &params).call_unchecked()?;
        // The token goes to the socket that gave the proof, though `localhost` may name two.
        connection.address = answer.head.remote_addr();
        match proven_token(answer, &challenge, data)? {
            Ok(token) => connection.token = Some(token),
            Err(cause) => not_found = Some(cause),
        }
    }
    let outcome = work(&connection.client()?);
    let is_unauthorized = |error: &http::Error| error.has_status(StatusCode::UNAUTHORIZED);
    // An open gateway lists and revokes without one.
    match (outcome, not_found) {
        (Err(error), Some(cause)) if error.downcast_ref().is_some_and(is_unauthorized) => {
            Err(cause.context("this needs an admin token in SALTLINE_TOKEN, since none was found"))
        }
        (outcome, _) => outcome,
    }
}

/// The token in the gateway's `admin-token` file if `answer` proves that its sender knows it, or else why not.
fn proven_token(
    answer: Response,
    challenge: &str,
    folder: Option<PathBuf>,
) -> std::io::Result<anyhow::Result<String>> {
    let (address, mut body) = (answer.head.remote_addr(), Vec::new());
    answer.take(ADMIN_FILE_ANSWER_BYTES_MAX).read_to_end(&mut body)?;
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let check = || {
        let detail = body["detail"].as_str().unwrap_or("the gateway names no data folder");
        let named = body["folder"].as_str().with_context(|| detail.to_owned())?;
        let folder = folder.unwrap_or_else(|| named.into());
        let file = admin_file::path(&folder).display().to_string();
        let token = admin_file::read(&folder)?.with_context(|| format!("there is no {file}"))?;
        let is_proven = |address| body["proof"] == admin_file::proof(&token, challenge, address);
        ensure!(
            secret::is_token(&token) && address.is_some_and(is_proven),
            "what answers at --url is not itself the gateway that wrote {file}"
        );
        Ok(token)
    };
    Ok(check())
}

fn create(client: &Client, new: Create) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Created {
        token: String,
    }

    let kind = match new {
        Create { admin: true, .. } => Kind::Admin,
        Create { read: true, .. } => Kind::Read,
        Create { device: Some(_), .. } => Kind::Device,
        Create { prefix: Some(_), .. } => Kind::Prefix,
        _ => Kind::Topics,
    };
    let scope = new.device.or(new.prefix).unwrap_or_default();
    let body = json!({
        "kind": kind, "scope": scope, "publish": new.publish, "subscribe": new.subscribe,
        "expires": new.expires, "name": new.name.unwrap_or_default(),
    });
    let request = client.request(Method::POST, &["tokens"], &Params::default());
    let created: Created = request.body(body.to_string()).json()?;
    Ok(writeln!(std::io::stdout(), "{}", super::output::printable(&created.token))?)
}

fn list(client: &Client, format: Format) -> anyhow::Result<()> {
    let tokens = Pages::open(client, "tokens", Params::default())?;
    let columns = ["id", "kind", "scope", "name", "created", "expires", "publish", "subscribe"];
    print_list(format, "tokens", &columns, tokens)
}

fn revoke(client: &Client, given: &str) -> anyhow::Result<()> {
    // A token never goes into a URL, which proxies log.
    let id = if secret::is_token(given) { secret::id(given) } else { given.to_ascii_lowercase() };
    ensure!(secret::is_id(&id), "expected a token, or its id from `saltline token list`");
    Ok(client.request(Method::DELETE, &["tokens", &id], &Params::default()).call().map(drop)?)
}
