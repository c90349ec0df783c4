//! Certificate files: a client's, and the listeners', which are read again whenever they change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
use saltline_sdk::Tls;
use tokio_util::sync::CancellationToken;

const LOOK_EVERY: Duration = Duration::from_secs(2);

/// The files, under the names of their settings.
pub struct Options {
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub tls_client_ca: Option<PathBuf>,
    pub tls_client_crl: Option<PathBuf>,
}

pub struct Certificates {
    files: Arc<Files<PathBuf>>,
    current: Mutex<Arc<Loaded>>,
}

#[derive(PartialEq)]
struct Files<T> {
    cert: T,
    key: T,
    client_ca: Option<T>,
    client_crl: Option<T>,
}

pub(super) struct Loaded {
    contents: Files<Vec<u8>>,
    pub(super) config: Arc<ServerConfig>,
    /// Cancelled once the clients that it has accepted must be checked again.
    pub(super) trust: CancellationToken,
}

impl Certificates {
    /// `None` if there is no TLS listener.
    pub async fn open(options: Options, has_listener: bool) -> anyhow::Result<Option<Arc<Self>>> {
        let Options { tls_cert, tls_key, tls_client_ca, tls_client_crl } = options;
        if !has_listener {
            ensure!(
                tls_cert.or(tls_key).or(tls_client_ca).or(tls_client_crl).is_none(),
                "there are TLS files and no TLS listener; add --mqtts or --https"
            );
            return Ok(None);
        }
        let (cert, key) =
            tls_cert.zip(tls_key).context("a TLS listener needs --tls-cert and --tls-key")?;
        ensure!(
            tls_client_ca.is_some() || tls_client_crl.is_none(),
            "--tls-client-crl needs --tls-client-ca"
        );
        let files =
            Arc::new(Files { cert, key, client_ca: tls_client_ca, client_crl: tls_client_crl });
        let contents = read_all(&files).await?;
        let loaded = Loaded { config: config(&contents)?, contents, trust: Default::default() };
        Ok(Some(Arc::new(Self { files, current: Mutex::new(loaded.into()) })))
    }

    pub(super) fn current(&self) -> Arc<Loaded> {
        self.current.lock().clone()
    }

    /// Follows the files for ever. Bad ones, such as a new certificate whose key is yet to come, change nothing.
    pub async fn watch(self: Arc<Self>) {
        let mut reported = None;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let fault = self.reload().await.err().map(|error| format!("{error:#}"));
            if let Some(fault) = fault.as_ref().filter(|_| fault != reported) {
                tracing::warn!("keeping the TLS files that were loaded before: {fault}");
            }
            reported = fault;
        }
    }

    async fn reload(&self) -> anyhow::Result<()> {
        let (old, contents) = (self.current(), read_all(&self.files).await?);
        if contents == old.contents {
            return Ok(());
        }
        let trusts_the_same = contents.client_ca == old.contents.client_ca
            && contents.client_crl == old.contents.client_crl;
        let trust = if trusts_the_same { old.trust.clone() } else { CancellationToken::new() };
        *self.current.lock() = Arc::new(Loaded { config: config(&contents)?, contents, trust });
        if !trusts_the_same {
            old.trust.cancel();
        }
        tracing::info!("reloaded the TLS files");
        Ok(())
    }
}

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

async fn read_all(files: &Arc<Files<PathBuf>>) -> anyhow::Result<Files<Vec<u8>>> {
    let files = files.clone();
    let read_all = move || {
        Ok(Files {
            cert: read(&files.cert)?,
            key: read(&files.key)?,
            client_ca: files.client_ca.as_deref().map(read).transpose()?,
            client_crl: files.client_crl.as_deref().map(read).transpose()?,
        })
    };
    tokio::task::spawn_blocking(read_all).await?
}

fn config(files: &Files<Vec<u8>>) -> anyhow::Result<Arc<ServerConfig>> {
    let key = PrivateKeyDer::from_pem_slice(&files.key)
        .context("tls_key holds no unencrypted private key in PEM")?;
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(client_verifier(files)?)
        .with_single_cert(items("tls_cert", &files.cert)?, key)
        .context("tls_cert and tls_key cannot be used together")?;
    Ok(config.into())
}

fn client_verifier(files: &Files<Vec<u8>>) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let Some(ca) = &files.client_ca else { return Ok(WebPkiClientVerifier::no_client_auth()) };
    let mut roots = RootCertStore::empty();
    for root in items::<CertificateDer<'static>>("tls_client_ca", ca)? {
        roots.add(root).context("tls_client_ca")?;
    }
    let lists = files.client_crl.as_ref().map(|lists| items("tls_client_crl", lists));
    WebPkiClientVerifier::builder_with_provider(roots.into(), provider())
        .with_crls(lists.transpose()?.unwrap_or_default())
        .allow_unknown_revocation_status()
        // A client without a certificate needs a token.
        .allow_unauthenticated()
        .build()
        .context("tls_client_crl")
}

fn items<T: PemObject>(setting: &str, pem: &[u8]) -> anyhow::Result<Vec<T>> {
    let items = T::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!items.is_empty(), "{setting} is not a PEM file of its kind");
    Ok(items)
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds much faster than aws-lc"
)]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
