//! `saltline backup`, `restore` and `verify`.

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use saltline_engine::embedded::{self, Verified};

use super::api::{Api, Connection};
use super::output::printable;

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
    /// An archive that `saltline backup` made; - is standard input
    file: PathBuf,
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
    let (api, file) = (Api::new(&args.connection)?, &args.file);
    let download = |out: &mut dyn Write| {
        io::copy(&mut api.get(&["backup"], &[])?, out).context("the backup is incomplete")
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
    let RestoreArgs { file, folder } = args;
    report(&if file == STANDARD_STREAM {
        embedded::restore(io::stdin().lock(), &folder.data)?
    } else {
        let archive =
            File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
        embedded::restore(BufReader::new(archive), &folder.data)?
    })
}

pub fn verify(args: &FolderArgs) -> anyhow::Result<()> {
    report(&embedded::verify(&args.data)?)
}

fn report(verified: &Verified) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    verified
        .earlier_losses
        .iter()
        .try_for_each(|loss| writeln!(out, "Earlier: {}", printable(loss)))?;
    verified.faults.iter().try_for_each(|fault| writeln!(out, "{}", printable(fault)))?;
    let checked = format!("{} files of {}", verified.files, ByteSize(verified.bytes));
    ensure!(
        verified.faults.is_empty(),
        "found damage in {} places among {checked}",
        verified.faults.len()
    );
    Ok(writeln!(out, "Every checksum holds in {checked}.")?)
}
