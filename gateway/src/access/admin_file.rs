//! `admin-token` in the data folder: the way in for whoever has access to the machine.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Rights, Tokens};

const NAME: &str = "admin-token";

pub fn path(folder: &Path) -> PathBuf {
    folder.join(NAME)
}

/// `None` if there is no such file.
pub fn read(folder: &Path) -> anyhow::Result<Option<String>> {
    match fs::read(path(folder)) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).trim().into())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).context(format!("cannot read {}", path(folder).display())),
    }
}

/// Makes a new admin token unless the file holds a good one. A revoked one never comes back.
pub async fn ensure(folder: &Path, tokens: &Tokens) -> anyhow::Result<()> {
    let (owned, shown) = (folder.to_owned(), path(folder).display().to_string());
    let (old, folder) = tokio::task::spawn_blocking(move || (read(&owned), owned)).await?;
    if let Some(old) = old?
        && tokens.pass(&old).await?.is_some_and(|pass| pass.rights.is_admin())
    {
        return Ok(());
    }
    let (text, _) = tokens.create(Rights::ALL.clone(), NAME.into()).await?;
    let written = tokio::task::spawn_blocking(move || write(&folder, &text)).await?;
    written.with_context(|| format!("cannot write {shown}"))?;
    tracing::info!("wrote a new admin token to {shown}");
    Ok(())
}

fn write(folder: &Path, token: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // A temporary file has mode 0600 from the start.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{token}")?;
    file.as_file().sync_all()?;
    file.persist(path(folder))?;
    File::open(folder)?.sync_all()
}
