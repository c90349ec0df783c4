//! `saltline backup`, `restore` and `verify`.

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use saltline_engine::embedded::{self, Verified};
use saltline_sdk::http::Params;

use super::connection::Connection;
use super::losses;
use super::output::printable;
use crate::backup::{self, Location};
use crate::base::time;
use crate::server::engine_choice::embedded_options;

const STANDARD_STREAM: &str = "-";

#[derive(clap::Args)]
pub struct BackupArgs {
    /// The archive to make, which must not exist yet; - is standard output
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// A gateway's --backup-to, or an archive that `saltline backup` made; - is standard input
    #[arg(value_name = "URL|FILE")]
    file: PathBuf,
    /// For a URL: restore the state at this time, such as 2025-03-14T09:00+01:00 [default: the latest]
    #[arg(long, value_name = "TIME", value_parser = moment)]
    at: Option<i64>,
    /// For a URL: print the times of its generations, and restore nothing
    #[arg(long, conflicts_with = "at")]
    list: bool,
    #[command(flatten)]
    folder: FolderArgs,
}

#[derive(clap::Args)]
pub struct FolderArgs {
    /// The data folder
    #[arg(long, env = "SALTLINE_DATA", value_name = "FOLDER", default_value = "saltline-data")]
    data: PathBuf,
}

pub fn backup(args: &BackupArgs) -> anyhow::Result<()> {
    let (client, file) = (args.connection.client()?, &args.file);
    let download = |out: &mut dyn Write| {
        let mut archive = client.get(&["backup"], &Params::default()).call()?;
        let copied = io::copy(&mut archive, out);
        match (&copied, losses::summary(&client)) {
            (Ok(_), Some(lost)) => eprintln!("The backup records that {lost}."),
            // It stops at damage that nobody knew of.
            (Err(_), Some(lost)) => {
                eprintln!("Another backup will have what is left, and record that {lost}.")
            }
            (_, None) => {}
        }
        copied.context("the backup is incomplete")
    };
    if file == STANDARD_STREAM {
        ensure!(!io::stdout().is_terminal(), "a backup is not for a terminal; name a file");
        return download(&mut io::stdout().lock()).map(drop);
    }
    ensure!(!file.exists(), "{} exists already", file.display());
    let folder =
        file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // It takes its name only once it is whole.
    let mut draft = tempfile::NamedTempFile::new_in(folder)
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    let bytes = download(&mut draft)?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(file)?;
    File::open(folder)?.sync_all()?;
    eprintln!("Wrote {} to {}.", ByteSize(bytes), file.display());
    Ok(())
}

pub fn restore(args: &RestoreArgs) -> anyhow::Result<()> {
    let RestoreArgs { file, folder, .. } = args;
    if let Some(url) = file.to_str().filter(|text| text.contains("://") || file.is_dir()) {
        return tokio::runtime::Runtime::new()?.block_on(restore_continuous(&url.parse()?, args));
    }
    ensure!(
        args.at.is_none() && !args.list,
        "an archive holds one moment; --at and --list are for a continuous backup"
    );
    report(&if file == STANDARD_STREAM {
        embedded::restore(io::stdin().lock(), &folder.data)?
    } else {
        let archive =
            File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
        embedded::restore(BufReader::new(archive), &folder.data)?
    })
}

async fn restore_continuous(location: &Location, args: &RestoreArgs) -> anyhow::Result<()> {
    if args.list {
        let times = backup::generation_times(location).await?;
        return Ok(times
            .into_iter()
            .try_for_each(|at| writeln!(io::stdout(), "{}", time::rfc3339(at)))?);
    }
    let (verified, reached) =
        backup::restore(location, args.at, &args.folder.data, embedded_options()).await?;
    writeln!(io::stdout(), "Restored the state as of {}.", time::rfc3339(reached))?;
    if args.at.is_some() {
        eprintln!(
            "Tokens that were revoked after that work again: look through `saltline token list`."
        );
    }
    report(&verified)
}

fn moment(text: &str) -> Result<i64, String> {
    time::parse_bound(text, None).map_err(|fault| format!("it {fault}"))
}

pub fn verify(args: &FolderArgs) -> anyhow::Result<()> {
    let verified = embedded::verify(&args.data)?;
    report(&verified)?;
    let open = verified.open_losses.len();
    ensure!(open == 0, "earlier damage has cost points, in {open} losses that nobody has accepted");
    Ok(())
}

fn report(verified: &Verified) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    for loss in &verified.earlier_losses {
        writeln!(out, "Earlier: {}", printable(loss))?;
    }
    for loss in &verified.open_losses {
        writeln!(out, "Not accepted: {}", printable(loss))?;
    }
    verified.faults.iter().try_for_each(|fault| writeln!(out, "{}", printable(fault)))?;
    let checked = format!("{} files of {}", verified.files, ByteSize(verified.bytes));
    let damaged = verified.faults.len();
    ensure!(damaged == 0, "found damage in {damaged} places among {checked}");
    Ok(writeln!(out, "Every checksum holds in {checked}.")?)
}
