//! `saltline migrate`, `reindex` and `schema`, which work on HBase with no gateway.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use saltline_engine::embedded::Embedded;
use saltline_engine::hbase::{HBase, Location, Reindexed, shell_commands};
use saltline_engine::{Engine, Migrated};

use super::output::Progress;
use crate::server::engine_choice::{embedded_options, open_hbase};

#[derive(clap::Args)]
pub struct MigrateArgs {
    /// The embedded store, whose gateway must be stopped. It keeps its data
    #[arg(long, env = "SALTLINE_DATA", value_name = "FOLDER", default_value = "saltline-data")]
    data: PathBuf,
    /// Copy this table instead, as to change its layout. Its gateways must be stopped
    #[arg(long, value_name = "hbase://HOST:PORT/TABLE")]
    from: Option<Location>,
    /// The table to fill. It is created if it is missing
    #[arg(long, value_name = "hbase://HOST:PORT/TABLE")]
    to: Location,
}

#[tokio::main]
pub async fn migrate(args: &MigrateArgs) -> anyhow::Result<()> {
    let source: Box<dyn Engine> = if let Some(from) = &args.from {
        ensure!(from.to_string() != args.to.to_string(), "--from and --to name the same table");
        Box::new(HBase::open_existing(from).await.with_context(|| format!("cannot open {from}"))?)
    } else {
        // Opening a mistyped folder would make an empty store, and copy that with success.
        ensure!(
            Embedded::exists(&args.data),
            "{} is not a Saltline data folder",
            args.data.display()
        );
        Box::new(Embedded::open(&args.data, embedded_options()).await?)
    };
    source
        .damage()
        .iter()
        .for_each(|damage| eprintln!("what this cost cannot be copied: {damage}"));
    let target = open_hbase(&args.to).await?;

    let mut progress = Progress::default();
    let outcome =
        saltline_engine::migrate(&*source, &target, move |done| progress.show(copied(done))).await;
    source.close().await?;
    let done = outcome.context("the copy is incomplete; running this again carries on")?;
    Ok(writeln!(stdout(), "{} in {}", copied(&done), args.to)?)
}

fn copied(Migrated { devices, points, catalog_entries, points_written }: &Migrated) -> String {
    format!(
        "verified {points} points ({points_written} written now) of {devices} devices, and {catalog_entries} catalog entries"
    )
}

#[derive(clap::Args)]
pub struct ReindexArgs {
    /// The gateways' table
    #[arg(long, env = "SALTLINE_ENGINE", value_name = "hbase://HOST:PORT/TABLE")]
    engine: Location,
}

#[tokio::main]
pub async fn reindex(args: &ReindexArgs) -> anyhow::Result<()> {
    let engine = HBase::open_existing(&args.engine)
        .await
        .with_context(|| format!("cannot open {}", args.engine))?;
    let mut progress = Progress::default();
    let report = engine.reindex(move |report| progress.show(indexed(report))).await?;
    writeln!(stdout(), "{}", indexed(&report))?;
    report.named_faults.iter().for_each(|fault| eprintln!("{fault}"));
    ensure!(
        report.faults == 0,
        "{} rows or cells do not follow the layout: correct or delete them",
        report.faults
    );
    Ok(())
}

fn indexed(Reindexed { rows, devices, updated_devices, .. }: &Reindexed) -> String {
    format!("read {rows} rows of {devices} devices, and updated {updated_devices} in the catalog")
}

#[derive(clap::Args)]
pub struct SchemaArgs {
    /// The address that the gateways will be given. Nothing is sent to it
    #[arg(long, env = "SALTLINE_ENGINE", value_name = "hbase://HOST:PORT/TABLE")]
    engine: Location,
}

pub fn schema(args: &SchemaArgs) -> anyhow::Result<()> {
    Ok(stdout().write_all(shell_commands(&args.engine).as_bytes())?)
}
