//! A certificate for servers on loopback, and a client that trusts it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rustls::crypto::ring;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

const HOST: &str = "localhost";

/// Its files go when it is dropped.
pub struct Certificate {
    pub chain: PathBuf,
    pub key: PathBuf,
    pub trust: Trust,
    _folder: TempDir,
}

#[derive(Clone)]
pub struct Trust(TlsConnector);

impl Certificate {
    /// As a user would, with the program `saltline`.
    pub fn make(saltline: &Path, folder: TempDir) -> Result<Self> {
        let mut command = Command::new(saltline);
        let output = command.args(["certificate", HOST, "--out"]).arg(folder.path()).output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "cannot make a certificate: {complaint}");

        let [authority, chain, key] =
            ["ca.pem", "gateway.pem", "gateway.key"].map(|name| folder.path().join(name));
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(authority)?)?;
        #[expect(deprecated, reason = "it is the gateway's provider too")]
        let provider = ring::default_provider();
        let client = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self { chain, key, trust: Trust(Arc::new(client).into()), _folder: folder })
    }
}

impl Trust {
    pub async fn handshake(&self, stream: TcpStream) -> Result<TlsStream<TcpStream>> {
        Ok(self.0.connect(HOST.try_into()?, stream).await?)
    }
}
