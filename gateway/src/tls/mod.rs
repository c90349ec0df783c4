//! TLS for the listeners, and for the connections that the gateway and its commands make.

mod certificates;
mod stream;

use std::path::Path;

use anyhow::{Context, bail};
use saltline_sdk::Tls;

pub use self::certificates::Certificates;
pub use self::stream::{Peer, Stream};

/// A client's settings, from PEM files. Without `ca` it trusts what the system trusts.
pub fn client(ca: Option<&Path>, cert: Option<&Path>, key: Option<&Path>) -> anyhow::Result<Tls> {
    let tls = match ca {
        Some(ca) => Tls::with_ca(read(ca)?).with_context(|| ca.display().to_string())?,
        None => Tls::with_system_roots()?,
    };
    match (cert, key) {
        (Some(cert), Some(key)) => Ok(tls.identity(read(cert)?, read(key)?)?),
        (None, None) => Ok(tls),
        _ => bail!("a client certificate and its key must be given together"),
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
