//! A client that is secured as an address says.

use std::path::Path;

use saltline_hbase::{Client, Kerberos, Security};
use saltline_sdk::Tls;

use super::location::{Location, TlsFiles};
use crate::model::Error;

pub async fn client_of(location: &Location) -> Result<Client, Error> {
    if location.kerberos.is_some() && !Kerberos::IS_BUILT_IN {
        let why = "this build has no Kerberos: build it with `--features kerberos`";
        return Err(Error::Refused(why.into()));
    }
    let files = location.tls.clone();
    let tls = tokio::task::spawn_blocking(move || files.as_ref().map(load).transpose());
    let tls = tls.await.map_err(Error::unavailable)??.map(|tls| tls.config());
    let security = Security { tls, kerberos: location.kerberos.clone() };
    Ok(Client::secured(&location.seeds, &location.user, security))
}

fn load(files: &TlsFiles) -> Result<Tls, Error> {
    let read = |path: &Path| {
        std::fs::read(path)
            .map_err(|cause| Error::Refused(format!("cannot read {}: {cause}", path.display())))
    };
    let mut tls = match &files.ca {
        Some(ca) => Tls::with_ca(read(ca)?),
        None => Tls::with_system_roots(),
    };
    if let Some((cert, key)) = &files.identity {
        let (cert, key) = (read(cert)?, read(key)?);
        tls = tls.and_then(|tls| tls.identity(cert, key));
    }
    tls.map_err(|cause| Error::Refused(cause.to_string()))
}
