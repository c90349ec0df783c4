//! How a client proves who it is, and protects its connections.

use std::sync::Arc;

use tokio_rustls::rustls::ClientConfig;

/// The default is plain TCP with simple authentication, which believes any user name.
#[derive(Clone, Debug, Default)]
pub struct Security {
    /// For HBase 2.6 and later. Each server's certificate must have the name that the server advertises.
    pub tls: Option<Arc<ClientConfig>>,
    /// Needs the cargo feature `kerberos`.
    pub kerberos: Option<Kerberos>,
}

/// Logs in with the process's Kerberos credentials, which the system's library finds and renews.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kerberos {
    /// The servers' principal, in which `_HOST` stands for each one's name: `hbase/_HOST@EXAMPLE.COM`.
    pub principal: String,
    /// `None` takes the strongest that a server offers.
    pub protection: Option<Protection>,
}

impl Kerberos {
    /// Whether this build can use it.
    pub const IS_BUILT_IN: bool = cfg!(feature = "kerberos");
}

/// The levels of `hbase.rpc.protection`, with their bits in SASL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// Only the login.
    Authentication = 1,
    /// Every frame is signed.
    Integrity = 2,
    /// Every frame is encrypted.
    Privacy = 4,
}
