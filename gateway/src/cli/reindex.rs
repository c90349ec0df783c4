//! `saltline reindex`.

use std::io::{Write, stdout};

use anyhow::{Context, ensure};
use saltline_engine::hbase::{HBase, Location, Reindexed};

use super::progress::Progress;

#[derive(clap::Args)]
pub struct Args {
    /// The gateways' table
    #[arg(long, env = "SALTLINE_ENGINE", value_name = "hbase://HOST:PORT/TABLE")]
    engine: Location,
}

#[tokio::main]
pub async fn run(args: &Args) -> anyhow::Result<()> {
    let engine = HBase::open_existing(&args.engine)
        .await
        .with_context(|| format!("cannot open {}", args.engine))?;
    let mut progress = Progress::default();
    let report = engine.reindex(move |report| progress.show(describe(report))).await?;
    writeln!(stdout(), "{}", describe(&report))?;
    report.named_faults.iter().for_each(|fault| eprintln!("{fault}"));
    ensure!(
        report.faults == 0,
        "{} rows or cells do not follow the layout: correct or delete them",
        report.faults
    );
    Ok(())
}

fn describe(Reindexed { rows, devices, updated_devices, .. }: &Reindexed) -> String {
    format!("read {rows} rows of {devices} devices, and updated {updated_devices} in the catalog")
}
