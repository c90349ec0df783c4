//! `saltline devices`.

use super::api::{Api, Connection};
use super::output::{Format, List};
use super::selection::Selection;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let api = Api::new(&args.connection)?;
    let mut devices = args.selection.devices(&api, "devices", &[])?;
    let mut list = List::begin(args.format, "devices", &["id", "last_seen", "tags"])?;
    devices.try_for_each(|device| list.push(&device?))?;
    list.end().map(drop)
}
