//! `saltline alert`.

use std::io::Write;

use itertools::Itertools;
use saltline_sdk::http::{Client, Method, Params};
use serde::Deserialize;
use serde_json::Value;

use super::connection::Connection;
use super::output::{Format, plain, print_list, print_list_with, printable};
use super::pages::Pages;
use super::selection::{Period, device_id, tag};
use super::unknown;
use crate::alerts::Rule;
use crate::base::limits::PAGE_MAX;
use crate::store::alerts::State;
use crate::store::alerts::definition::{Definition, WebhookFormat};

const TABLE_ROWS: usize = 100;
const INCIDENT_COLUMNS: [&str; 9] =
    ["id", "alert", "state", "device", "since", "until", "value", "ended", "acknowledged"];

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[arg(long, default_value = "table", global = true)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the alerts, and how many of their incidents fire. This is the default
    List,
    /// Make or replace an alert
    Set {
        #[arg(value_parser = name)]
        name: String,
        #[command(flatten)]
        rule: RuleArgs,
        /// Post notices to this URL
        #[arg(long, env = "SALTLINE_WEBHOOK", hide_env_values = true, value_name = "URL")]
        webhook: Option<String>,
        /// What the webhook takes [default: told from the URL, or else saltline]
        #[arg(long, value_name = "FORMAT")]
        webhook_format: Option<WebhookFormat>,
        /// Publish notices on this MQTT topic
        #[arg(long)]
        topic: Option<String>,
    },
    /// Show when an alert would have fired. Nothing is saved or sent
    #[command(mut_arg("last", |last| last.help("How far back to look, such as 7d, 6mo or 1y [default: 30d]")))]
    Try {
        /// A saved alert, in place of the flags that describe one
        #[arg(value_parser = name, conflicts_with = "RuleArgs")]
        name: Option<String>,
        #[command(flatten)]
        rule: RuleArgs,
        #[command(flatten)]
        period: Period,
        /// How many to show, newest first
        #[arg(long, value_name = "COUNT", default_value_t = TABLE_ROWS)]
        limit: usize,
    },
    /// List incidents, newest first
    #[command(mut_arg("last", |last| last.help("How far back to look, such as 15m, 7d or 1y [default: all]")))]
    Incidents {
        /// Only those of this alert
        name: Option<String>,
        /// Only those of this device
        #[arg(long, value_name = "ID", value_parser = device_id)]
        device: Option<String>,
        /// Only those in this state
        #[arg(long)]
        state: Option<State>,
        #[command(flatten)]
        period: Period,
        /// How many to show [default: 100 in a table, else all]
        #[arg(long, value_name = "COUNT")]
        limit: Option<std::num::NonZeroUsize>,
    },
    /// Note that someone is seeing to an incident
    #[command(visible_alias = "ack")]
    Acknowledge {
        /// The incident's id
        #[arg(value_parser = name)]
        id: String,
    },
    /// Send none of an alert's notices for a time
    Mute {
        #[arg(value_parser = name)]
        name: String,
        #[arg(long = "for", value_name = "DURATION", default_value = "1h")]
        length: String,
    },
    /// End a mute
    Unmute {
        #[arg(value_parser = name)]
        name: String,
    },
    /// Delete an alert. Its incidents stay
    Delete {
        #[arg(value_parser = name)]
        name: String,
    },
}

#[derive(clap::Args)]
struct RuleArgs {
    /// Only devices with this tag; can be repeated
    #[arg(long = "tag", value_name = "KEY:VALUE", value_parser = tag)]
    tags: Vec<(String, String)>,
    /// Only ids that start with this
    #[arg(long)]
    prefix: Option<String>,
    /// This device; can be repeated
    #[arg(long = "device", value_name = "ID", value_parser = device_id)]
    devices: Vec<String>,
    /// Fire when this holds, such as 'temp>-15' or door=open
    #[arg(long, value_name = "CONDITION")]
    when: Option<String>,
    /// How long it must hold, such as 10m [default: one reading fires]
    #[arg(long = "for", value_name = "DURATION")]
    lasting: Option<String>,
    /// End an incident only when this holds, such as 'temp<-17'
    #[arg(long, value_name = "CONDITION")]
    clear: Option<String>,
    /// The longest silence that a value outlasts [default: 24h]
    #[arg(long, value_name = "DURATION")]
    hold: Option<String>,
    /// Fire when a device has sent nothing for this long
    #[arg(long, value_name = "DURATION")]
    silent: Option<String>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "incidents", alias = "alerts")]
    items: Vec<Value>,
    #[serde(default)]
    total: usize,
}

/// A URL would quietly drop the dots of an invalid one.
fn name(text: &str) -> Result<String, String> {
    Rule::check_name(text).map(|()| text.into()).map_err(|error| error.to_string())
}

impl RuleArgs {
    fn definition(&self, name: &str) -> Definition {
        let tag = |(key, value): &(String, String)| format!("{}:{value}", key.replace(':', "\\:"));
        Definition {
            name: name.into(),
            tag: self.tags.iter().map(tag).collect(),
            prefix: self.prefix.clone(),
            device: self.devices.clone(),
            when: self.when.clone(),
            lasting: self.lasting.clone(),
            clear: self.clear.clone(),
            hold: self.hold.clone(),
            silent: self.silent.clone(),
            ..Definition::default()
        }
    }

    fn warn_of_unknown_metric(&self, client: &Client) {
        let Definition { tag, prefix, device, when, .. } = self.definition("");
        let selection =
            Params::default().with("tag", tag).with("prefix", prefix).with("device", device);
        unknown::warn(client, selection, &[], when.as_slice());
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (client, none) = (args.connection.client()?, Params::default());
    let request = match args.command.as_ref().unwrap_or(&Command::List) {
        Command::List => return list(&client, args.format),
        Command::Set { name, rule, webhook, webhook_format, topic } => {
            let (webhook, format, topic) = (webhook.clone(), *webhook_format, topic.clone());
            let definition = Definition { webhook, format, topic, ..rule.definition(name) };
            let request = client.request(Method::PUT, &["alerts", name], &none);
            request.body(serde_json::to_vec(&definition)?).call()?;
            if definition.webhook.is_none() && definition.topic.is_none() {
                eprintln!("It has no --webhook or --topic, so its incidents are only listed.");
            }
            rule.warn_of_unknown_metric(&client);
            return Ok(());
        }
        Command::Try { name, rule, period, limit } => {
            let body = if name.is_some() {
                Vec::new()
            } else {
                serde_json::to_vec(&rule.definition("new"))?
            };
            let (path, params) =
                (["alerts", name.as_deref().unwrap_or("new"), "try"], period.add_to(none));
            let request = client.request(Method::POST, &path, &params.with("limit", [limit]));
            let found = request.body(body).json()?;
            rule.warn_of_unknown_metric(&client);
            return print_trial(found, args.format);
        }
        Command::Incidents { name, device, state, period, limit } => {
            let state =
                state.map(|state| if state == State::Firing { "firing" } else { "resolved" });
            let params =
                period.add_to(none).with("alert", name).with("device", device).with("state", state);
            let usual = if args.format == Format::Table { TABLE_ROWS } else { usize::MAX };
            return incidents(&client, params, limit.map_or(usual, usize::from), args.format);
        }
        Command::Acknowledge { id } => {
            client.request(Method::POST, &["incidents", id, "acknowledge"], &none)
        }
        Command::Mute { name, length } => {
            let params = none.with("for", [length]);
            let alert: Value =
                client.request(Method::POST, &["alerts", name, "mute"], &params).json()?;
            let until = alert["muted_until"].as_str().unwrap_or("now");
            return Ok(writeln!(std::io::stdout(), "Muted until {}.", printable(until))?);
        }
        Command::Unmute { name } => {
            client.request(Method::DELETE, &["alerts", name, "mute"], &none)
        }
        Command::Delete { name } => client.request(Method::DELETE, &["alerts", name], &none),
    };
    Ok(request.call().map(drop)?)
}

fn list(client: &Client, format: Format) -> anyhow::Result<()> {
    let Listed { items: mut alerts, .. } = client.get(&["alerts"], &Params::default()).json()?;
    for alert in alerts.iter_mut().filter(|_| format != Format::Json) {
        let words = |keys: &[&str]| {
            let values = keys.iter().flat_map(|key| match &alert[key] {
                Value::Null => Vec::new(),
                Value::Array(items) => items.iter().map(|item| (key, item)).collect(),
                value => vec![(key, value)],
            });
            values.map(|(key, value)| format!("{key} {}", plain(value))).join(", ")
        };
        let (rule, devices) = (
            words(&["when", "for", "clear", "hold", "silent"]),
            words(&["tag", "prefix", "device"]),
        );
        // Only the host, since the rest of a webhook's URL is a secret.
        let url = alert["webhook"].as_str().and_then(|url| reqwest::Url::parse(url).ok());
        let to = [url.as_ref().and_then(|url| url.host_str()), alert["topic"].as_str()];
        let to = to.into_iter().flatten().join(", ");
        alert["devices"] = if devices.is_empty() { "all".into() } else { devices.into() };
        (alert["rule"], alert["to"]) = (rule.into(), to.into());
    }
    let columns = ["name", "firing", "rule", "devices", "to", "muted_until", "failure"];
    print_list(format, "alerts", &columns, alerts.into_iter().map(Ok))
}

fn print_trial(Listed { items: incidents, total }: Listed, format: Format) -> anyhow::Result<()> {
    let (shown, more) = (incidents.len(), || format!(",\"total\":{total}"));
    print_list_with(
        format,
        "incidents",
        &INCIDENT_COLUMNS[3..8],
        incidents.into_iter().map(Ok),
        more,
    )?;
    match total {
        0 => eprintln!("It would not have fired."),
        1 => eprintln!("It would have fired once."),
        _ if shown < total => eprintln!("It would have fired {total} times; --limit shows more."),
        _ => eprintln!("It would have fired {total} times."),
    }
    Ok(())
}

fn incidents(client: &Client, params: Params, limit: usize, format: Format) -> anyhow::Result<()> {
    let mut pages = Pages::open(client, "incidents", params.with("limit", [limit.min(PAGE_MAX)]))?;
    print_list(format, "incidents", &INCIDENT_COLUMNS, pages.by_ref().take(limit))?;
    if pages.has_more() {
        eprintln!("There are older incidents; --limit shows more.");
    }
    Ok(())
}
