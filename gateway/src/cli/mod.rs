//! The `saltline` command.

mod aggregate;
mod api;
mod backup;
mod chart;
mod chunks;
mod completions;
mod delete;
mod demo;
mod devices;
mod export;
mod follow;
mod import;
mod latest;
mod logging;
mod migrate;
mod output;
mod period;
mod progress;
mod query;
mod reindex;
mod rejects;
mod rules;
mod schema;
mod selection;
mod serve;
mod tag;
mod token;
mod write;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// An IoT time-series gateway that acknowledges only what it has stored.
#[derive(Parser)]
#[command(name = "saltline", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve(serve::Args),
    /// Run a gateway with a small simulated fleet that writes through the SDK
    Demo(serve::Args),
    /// Store one point
    Write(write::Args),
    /// Print a device's points, newest first
    Query(query::Args),
    /// Write points to a CSV, JSON Lines or Parquet file
    Export(export::Args),
    /// Print the newest value of each metric of a device, or of many
    Latest(latest::Args),
    /// List the devices
    Devices(devices::Args),
    /// Print means, sums and more, over time buckets and across devices
    Aggregate(aggregate::Args),
    /// Print, set or remove a device's tags
    Tag(tag::Args),
    /// Make, list or revoke access tokens
    Token(token::Args),
    /// Store the rows of a file
    Import(import::Args),
    /// List the messages that could not be stored, and why, or replay them
    Rejects(rejects::Args),
    /// Copy an embedded store to HBase, and verify the copy
    Migrate(migrate::Args),
    /// Add what other programs wrote into the HBase table to the catalog
    Reindex(reindex::Args),
    /// Print the HBase shell commands that create the tables
    Schema(schema::Args),
    /// Delete a device's points, or a range of them
    Delete(delete::Args),
    /// Save a running gateway's embedded store to one archive
    Backup(backup::BackupArgs),
    /// Unpack a backup into a new data folder
    Restore(backup::RestoreArgs),
    /// Check every checksum of a data folder, and name what is damaged
    Verify(backup::FolderArgs),
    /// Print the script that makes a shell complete these commands
    Completions(completions::Args),
    /// Try a message against the rules, or list the built-in ones
    Rules(rules::Args),
}

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(args) => serve::run(args),
        Command::Demo(args) => demo::run(args),
        Command::Write(args) => write::run(&args),
        Command::Query(args) => query::run(&args),
        Command::Export(args) => export::run(&args),
        Command::Latest(args) => latest::run(&args),
        Command::Delete(args) => delete::run(&args),
        Command::Backup(args) => backup::backup(&args),
        Command::Restore(args) => backup::restore(&args),
        Command::Verify(args) => backup::verify(&args),
        Command::Devices(args) => devices::run(&args),
        Command::Aggregate(args) => aggregate::run(&args),
        Command::Tag(args) => tag::run(&args),
        Command::Token(args) => token::run(args),
        Command::Import(args) => import::run(&args),
        Command::Rejects(args) => rejects::run(&args),
        Command::Migrate(args) => migrate::run(&args),
        Command::Reindex(args) => reindex::run(&args),
        Command::Schema(args) => schema::run(&args),
        Command::Completions(args) => completions::run(&args),
        Command::Rules(args) => rules::run(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as with `| head`.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            logging::report_failure(&error);
            ExitCode::FAILURE
        }
    }
}
