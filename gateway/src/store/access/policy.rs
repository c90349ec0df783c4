//! Whether a gateway asks for tokens, given where it listens.

use std::net::SocketAddr;

use serde::Deserialize;

/// The setting `auth`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Auth {
    /// Tokens, unless every listener is on loopback, and then proxies are refused
    #[default]
    Auto,
    /// Tokens, on loopback too
    Required,
    /// No tokens: whoever reaches a listener may read, write and delete everything
    Open,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    OpenOnLoopback,
    OpenToNetwork,
    Tokens,
}

#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub is_tls: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0} is not loopback, so clients need tokens, and those would cross the network \
     unencrypted; listen with --mqtts and --https instead, or accept that with --allow-plaintext"
)]
pub struct Unencrypted(SocketAddr);

/// The mode for these listeners, or why the gateway must not start.
pub fn decide(
    listeners: &[Endpoint],
    auth: Auth,
    allow_plaintext: bool,
) -> Result<Mode, Unencrypted> {
    let is_exposed = |listener: &&Endpoint| !listener.address.ip().to_canonical().is_loopback();
    let exposed: Vec<_> = listeners.iter().filter(is_exposed).collect();
    match (auth, exposed.iter().find(|listener| !listener.is_tls)) {
        (Auth::Auto | Auth::Open, _) if exposed.is_empty() => Ok(Mode::OpenOnLoopback),
        (Auth::Open, _) => Ok(Mode::OpenToNetwork),
        (_, Some(plain)) if !allow_plaintext => Err(Unencrypted(plain.address)),
        _ => Ok(Mode::Tokens),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaving_loopback_takes_tokens_and_tls_or_a_flag() {
        let mode = |address: &str, is_tls, auth, allow_plaintext| {
            let local = Endpoint { address: "127.0.0.1:1".parse().unwrap(), is_tls: false };
            let other = Endpoint { address: address.parse().unwrap(), is_tls };
            decide(&[local, other], auth, allow_plaintext).ok()
        };
        for local in ["127.8.0.1:2", "[::1]:2", "[::ffff:127.0.0.1]:2"] {
            assert_eq!(mode(local, false, Auth::Auto, false), Some(Mode::OpenOnLoopback));
            assert_eq!(mode(local, true, Auth::Open, false), Some(Mode::OpenOnLoopback));
            assert_eq!(mode(local, false, Auth::Required, false), Some(Mode::Tokens));
        }
        for other in ["0.0.0.0:2", "[::]:2", "192.0.2.1:2", "[::ffff:192.0.2.1]:2"] {
            for auth in [Auth::Auto, Auth::Required] {
                assert_eq!(mode(other, false, auth, false), None);
                assert_eq!(mode(other, false, auth, true), Some(Mode::Tokens));
                assert_eq!(mode(other, true, auth, false), Some(Mode::Tokens));
            }
            assert_eq!(mode(other, false, Auth::Open, false), Some(Mode::OpenToNetwork));
        }
    }
}
