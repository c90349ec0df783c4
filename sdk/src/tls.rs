//! Whom a client trusts, and the certificate that it shows.

use std::fmt;
use std::sync::Arc;

use rustls::client::WantsClientCert;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};

use crate::Error;

/// Settings for `mqtts://` and `https://` addresses. Needs the feature `tls`.
///
/// ```no_run
/// use saltline_sdk::{Client, Tls};
/// use std::fs::read;
///
/// let tls = Tls::with_ca(read("ca.pem")?)?.identity(read("boiler-1.pem")?, read("boiler-1.key")?)?;
/// let client = Client::builder("mqtts://gateway:8883").tls(tls).open("spool")?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Tls {
    trusting: ConfigBuilder<ClientConfig, WantsClientCert>,
    config: Arc<ClientConfig>,
}

impl Tls {
    /// Trusts the authorities that the system trusts. This is the default.
    pub fn with_system_roots() -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if roots.is_empty() {
            return Err(invalid("the system trusts no authority", "give the server's CA"));
        }
        Self::trusting(roots)
    }

    /// Trusts only the authorities in this PEM text.
    pub fn with_ca(pem: impl AsRef<[u8]>) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        for root in certificates("the CA", pem.as_ref())? {
            roots.add(root).map_err(|error| invalid("the CA is not valid", error))?;
        }
        Self::trusting(roots)
    }

    /// For an HTTP client that must have settings, and will make no TLS connection.
    #[doc(hidden)]
    pub fn trusting_no_one() -> Result<Self, Error> {
        Self::trusting(RootCertStore::empty())
    }

    /// Shows this certificate chain, with this private key, both in PEM. A gateway takes the
    /// certificate's common name for the device that the client may write.
    pub fn identity(self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Self, Error> {
        let chain = certificates("the client certificate", chain.as_ref())?;
        let key = PrivateKeyDer::from_pem_slice(key.as_ref())
            .map_err(|_| invalid("the client key", "expected an unencrypted private key in PEM"))?;
        let config = self.trusting.clone().with_client_auth_cert(chain, key);
        let config = config.map_err(|error| invalid("the client certificate and key", error))?;
        Ok(Self { config: config.into(), ..self })
    }

    /// The settings as rustls has them.
    #[doc(hidden)]
    pub fn config(&self) -> Arc<ClientConfig> {
        self.config.clone()
    }

    fn trusting(roots: RootCertStore) -> Result<Self, Error> {
        // Named, since rustls will not guess in a program that links another provider too.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds much faster than aws-lc"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let trusting = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| invalid("TLS cannot be set up", error))?
            .with_root_certificates(roots);
        Ok(Self { config: trusting.clone().with_no_client_auth().into(), trusting })
    }
}

fn certificates(what: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    all.filter(|all| !all.is_empty()).ok_or_else(|| invalid(what, "expected certificates in PEM"))
}

fn invalid(what: &str, why: impl fmt::Display) -> Error {
    Error::Config(format!("{what}: {why}"))
}

impl fmt::Debug for Tls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tls").finish_non_exhaustive()
    }
}
