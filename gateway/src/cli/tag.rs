//! `saltline tag`.

use saltline_sdk::http::{Method, Params};
use serde_json::{Map, Value, json};

use super::connection::Connection;
use super::output::{Format, pass_through, print_list};
use super::selection::device_id;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = device_id)]
    device: String,
    /// Tags to set; the device keeps its others
    #[arg(value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Remove this tag; can be repeated
    #[arg(long, value_name = "KEY")]
    remove: Vec<String>,
    #[command(flatten)]
    dating: Dating,
    /// Print every value that the tags have had, with its times
    #[arg(long, conflicts_with_all = ["set", "remove"])]
    history: bool,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Dating {
    /// From when the tags hold; 0 is always [default: now, and always for a tag's first value]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Agree to this shorter retention, if the tags bring it
    #[arg(long, value_name = "DURATION")]
    confirm_retention: Option<String>,
}

impl Dating {
    pub fn params(&self) -> Params {
        Params::default()
            .with("from", &self.from)
            .with("confirm_retention", &self.confirm_retention)
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (client, none) = (args.connection.client()?, Params::default());
    let path = ["devices", &args.device, "tags"];
    let removed = args.remove.iter().map(|key| (key.clone(), Value::Null));
    let set = args.set.iter().map(|(key, value)| (key.clone(), json!(value)));
    let changes: Map<_, _> = removed.chain(set).collect();
    if !changes.is_empty() {
        client
            .request(Method::PATCH, &path, &args.dating.params())
            .body(Value::from(changes).to_string())
            .call()?;
        let listed = client.get(&["devices"], &none.with("device", [&args.device])).json::<Value>();
        if listed.is_ok_and(|list| list["devices"][0]["last_seen"].is_null()) {
            eprintln!("Stored. {:?} has not sent a point yet.", args.device);
        }
        return Ok(());
    }
    if args.history {
        let answer: Value = client.get(&[&path[..], &["history"]].concat(), &none).json()?;
        let rows = answer["history"].as_array().into_iter().flatten().cloned().map(Ok);
        return print_list(args.format, "history", &["key", "value", "from", "to"], rows);
    }
    if args.format == Format::Json {
        return pass_through(client.get(&path, &none).call()?);
    }
    let tags: Map<String, Value> = client.get(&path, &none).json()?;
    let rows = tags.iter().map(|(key, value)| Ok(json!({ "key": key, "value": value })));
    print_list(args.format, "tags", &["key", "value"], rows)
}

/// `--tag` selects by `site:north`, so that spelling sets too.
fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').or(text.split_once(':'));
    pair.map(|(key, value)| (key.into(), value.into()))
        .ok_or("expected KEY=VALUE, such as site=north")
}
