//! `saltline tag`.

use reqwest::Method;
use serde_json::{Map, Value, json};

use super::api::{self, Api, Connection};
use super::output::{self, Format, List};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = api::device_id)]
    device: String,
    /// Tags to set; the device keeps its others
    #[arg(value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Remove this tag; can be repeated
    #[arg(long, value_name = "KEY")]
    remove: Vec<String>,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (api, path) = (Api::new(&args.connection)?, ["devices", &args.device, "tags"]);
    let removed = args.remove.iter().map(|key| (key.clone(), Value::Null));
    let set = args.set.iter().map(|(key, value)| (key.clone(), json!(value)));
    let changes: Map<_, _> = removed.chain(set).collect();
    if !changes.is_empty() {
        api.send(api.request(Method::PATCH, &path, &[]).body(Value::from(changes).to_string()))?;
        if api.get(&["devices"], &[("device", Some(&args.device))]).is_err() {
            eprintln!("Stored. {:?} is listed once it has sent a point.", args.device);
        }
        return Ok(());
    }
    if args.format == Format::Json {
        return output::pass_through(api.get(&path, &[])?);
    }
    let tags: Map<String, Value> = api.get_json(&path, &[])?;
    let mut list = List::begin(args.format, "tags", &["key", "value"])?;
    tags.iter().try_for_each(|(key, value)| list.push(&json!({ "key": key, "value": value })))?;
    list.end().map(drop)
}

/// `--tag` selects by `site:north`, so that spelling sets too.
fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').or(text.split_once(':'));
    pair.map(|(key, value)| (key.into(), value.into()))
        .ok_or("expected KEY=VALUE, such as site=north")
}
