//! The `saltline` command.

mod aggregate;
mod alert;
mod backup;
mod board;
mod certificate;
mod chart;
mod chunks;
mod connection;
mod delete;
mod demo;
mod enroll;
mod export;
mod follow;
mod hbase;
pub(crate) mod import;
mod latest;
mod logging;
mod losses;
mod messages;
mod output;
mod pages;
mod query;
mod rejects;
mod repair;
mod rules;
mod selection;
mod send;
mod serve;
mod tag;
mod token;
mod unknown;
mod write;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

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
    Devices(latest::DevicesArgs),
    /// Print means, sums and more, over time buckets and across devices
    Aggregate(aggregate::Args),
    /// Print, set or remove a device's tags
    Tag(tag::Args),
    /// List, print, save or delete the console's boards
    Board(board::Args),
    /// Send a command to a device, now or when it next connects
    Send(send::Args),
    /// List a device's commands, and whether each was delivered
    Commands(send::ListArgs),
    /// Make, try, list or mute alerts, and list their incidents
    Alert(alert::Args),
    /// Make, list or revoke access tokens
    Token(token::Args),
    /// Give the devices of a CSV file their tags and tokens
    Enroll(enroll::Args),
    /// Make a small certificate authority, and a TLS certificate for the gateway
    Certificate(certificate::Args),
    /// Store the rows of a file
    Import(import::command::Args),
    /// List the messages that could not be stored, and why; replay or dismiss them
    Rejects(rejects::Args),
    /// Copy an embedded store or another table to HBase, and verify the copy
    Migrate(hbase::MigrateArgs),
    /// Add what other programs wrote into the HBase table to the catalog
    Reindex(hbase::ReindexArgs),
    /// Print the HBase shell commands that create the tables
    Schema(hbase::SchemaArgs),
    /// Delete a device, a selection, a range of their points or one metric
    Delete(delete::Args),
    /// Rename a device or a metric, or merge a device into its successor
    Rename(repair::RenameArgs),
    /// Multiply a metric's stored values by a factor, or add an offset
    Scale(repair::ScaleArgs),
    /// Print a device's original messages, newest first
    Messages(messages::Args),
    /// Read the kept messages by today's rules, and replace what the old ones made
    Reprocess(repair::ReprocessArgs),
    /// Save a running gateway's embedded store to one archive
    Backup(backup::BackupArgs),
    /// Make a new data folder from a continuous backup, or from an archive
    Restore(backup::RestoreArgs),
    /// Check every checksum of a data folder, and name what is damaged
    Verify(backup::FolderArgs),
    /// List the devices and times in which damage has cost points, or accept a loss
    Losses(losses::Args),
    /// Print the script that makes a shell complete these commands
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Try a message against the rules, or list the built-in ones
    #[command(subcommand)]
    Rules(rules::Command),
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
        Command::Rename(args) => repair::rename(&args),
        Command::Scale(args) => repair::scale(&args),
        Command::Messages(args) => messages::run(&args),
        Command::Reprocess(args) => repair::reprocess(&args),
        Command::Backup(args) => backup::backup(&args),
        Command::Restore(args) => backup::restore(&args),
        Command::Verify(args) => backup::verify(&args),
        Command::Losses(args) => losses::run(&args),
        Command::Devices(args) => latest::devices(&args),
        Command::Aggregate(args) => aggregate::run(&args),
        Command::Tag(args) => tag::run(&args),
        Command::Board(args) => board::run(args),
        Command::Send(args) => send::run(&args),
        Command::Commands(args) => send::list(&args),
        Command::Alert(args) => alert::run(&args),
        Command::Token(args) => token::run(args),
        Command::Enroll(args) => enroll::run(args),
        Command::Certificate(args) => certificate::run(args),
        Command::Import(args) => import::command::run(&args),
        Command::Rejects(args) => rejects::run(&args),
        Command::Migrate(args) => hbase::migrate(&args),
        Command::Reindex(args) => hbase::reindex(&args),
        Command::Schema(args) => hbase::schema(&args),
        Command::Completions { shell } => completions(shell),
        Command::Rules(command) => rules::run(command),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // The reader has seen enough, as with `| head`.
    if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    logging::report_failure(&error);
    ExitCode::FAILURE
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // Gathered first, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "saltline", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
