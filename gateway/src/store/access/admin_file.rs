//! `admin-token` in the data folder: the way in for whoever has access to the machine.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::hmac;
use rustix::fs::{Mode, OFlags};

use super::{Denial, Rights, Tokens};

const NAME: &str = "admin-token";
const BYTES_MAX: u64 = 1024;

pub fn path(folder: &Path) -> PathBuf {
    folder.join(NAME)
}

/// `None` if there is no such file.
pub fn read(folder: &Path) -> anyhow::Result<Option<String>> {
    // Whatever listens on a port can name the folder, so the file may be a pipe, or endless.
    let read = || -> io::Result<_> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let (file, mut bytes) = (rustix::fs::open(path(folder), flags, Mode::empty())?, Vec::new());
        File::from(file).take(BYTES_MAX).read_to_end(&mut bytes).map(|_| bytes)
    };
    match read() {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).trim().into())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).context(format!("cannot read {}", path(folder).display())),
    }
}

/// Shows that whoever listens at `address` knows `token`, without giving it away.
///
/// With the address in it, a program on another port gains nothing by passing the question on to the gateway.
pub fn proof(token: &str, challenge: &str, address: SocketAddr) -> String {
    let text = format!(
        "saltline admin-token 1 {} {} {challenge}",
        address.ip().to_canonical(),
        address.port()
    );
    let key = hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes());
    BASE64_STANDARD.encode(hmac::sign(&key, text.as_bytes()))
}

/// Makes a new admin token unless the file holds a good one. A revoked one never comes back.
pub async fn ensure(folder: &Path, tokens: &Tokens) -> anyhow::Result<()> {
    let (owned, shown) = (folder.to_owned(), path(folder).display().to_string());
    let (old, folder) = tokio::task::spawn_blocking(move || (read(&owned), owned)).await?;
    if let Some(old) = old? {
        match tokens.authenticate(&old).await {
            Ok(principal) if principal.rights.is_admin() => return Ok(()),
            Err(Denial::Unchecked(error)) => return Err(error.into()),
            _ => {}
        }
    }
    let (text, _) = tokens.create(Rights::ALL.clone(), NAME.into(), None).await?;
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
