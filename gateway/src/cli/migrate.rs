//! `saltline migrate`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use saltline_engine::embedded::{self, Embedded};
use saltline_engine::hbase::Location;
use saltline_engine::{Engine, Migrated, migrate};

use super::progress::Progress;
use crate::engine_choice::open_hbase;

#[derive(clap::Args)]
pub struct Args {
    /// The embedded store, whose gateway must be stopped. It keeps its data
    #[arg(long, env = "SALTLINE_DATA", value_name = "FOLDER", default_value = "saltline-data")]
    data: PathBuf,
    /// The table to fill. It is created if it is missing
    #[arg(long, value_name = "hbase://HOST:PORT/TABLE")]
    to: Location,
}

#[tokio::main]
pub async fn run(args: &Args) -> anyhow::Result<()> {
    // Opening a mistyped folder would make an empty store, and copy that with success.
    ensure!(Embedded::exists(&args.data), "{} is not a Saltline data folder", args.data.display());
    let source = Embedded::open(&args.data, embedded::Options::default()).await?;
    source
        .damage()
        .iter()
        .for_each(|damage| eprintln!("what this cost cannot be copied: {damage}"));
    let target = open_hbase(&args.to).await?;

    let mut progress = Progress::default();
    let outcome = migrate(&source, &target, move |done| progress.show(describe(done))).await;
    source.close().await?;
    let done = outcome.context("the copy is incomplete; running this again carries on")?;
    Ok(writeln!(stdout(), "{} in {}", describe(&done), args.to)?)
}

fn describe(Migrated { devices, points, catalog_entries, points_written }: &Migrated) -> String {
    format!(
        "verified {points} points ({points_written} written now) of {devices} devices, and {catalog_entries} catalog entries"
    )
}
