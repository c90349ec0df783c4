//! `saltline schema`.

use std::io::{Write, stdout};

use saltline_engine::hbase::{Location, shell_commands};

#[derive(clap::Args)]
pub struct Args {
    /// The address that the gateways will be given. Nothing is sent to it
    #[arg(long, env = "SALTLINE_ENGINE", value_name = "hbase://HOST:PORT/TABLE")]
    engine: Location,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    Ok(stdout().write_all(shell_commands(&args.engine).as_bytes())?)
}
