//! The flags that say how to reach a gateway.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use clap::builder::BoolishValueParser;
use saltline_sdk::http::{self, Client, Options};

use crate::base::time;
use crate::net::tls;

#[derive(Default, clap::Args)]
pub struct Connection {
    /// The gateway's HTTP address
    #[arg(long, env = "SALTLINE_URL", default_value = "http://127.0.0.1:8183", global = true)]
    pub url: String,
    /// A token to send with each request
    #[arg(long, env = "SALTLINE_TOKEN", hide_env_values = true, global = true)]
    pub token: Option<String>,
    /// For https://, trust the authorities in this PEM file [default: those that the system trusts]
    #[arg(long, env = "SALTLINE_CA", value_name = "FILE", global = true)]
    pub ca: Option<PathBuf>,
    /// For https://, a device's certificate, in place of a token
    #[arg(long, env = "SALTLINE_CERT", value_name = "FILE", global = true)]
    pub cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, env = "SALTLINE_KEY", value_name = "FILE", global = true)]
    pub key: Option<PathBuf>,
    /// Send the token over http:// to another machine
    #[arg(long, env = "SALTLINE_ALLOW_PLAINTEXT", value_parser = BoolishValueParser::new(), global = true)]
    pub allow_plaintext: bool,
    /// Give up once the gateway has been silent this long. Long work is no silence [default: 30s]
    #[arg(long, env = "SALTLINE_TIMEOUT", value_name = "DURATION", value_parser = timeout, global = true)]
    pub timeout: Option<Duration>,
    /// Where to connect, whatever the URL's host name resolves to.
    #[arg(skip)]
    pub address: Option<SocketAddr>,
}

impl Connection {
    pub fn client(&self) -> anyhow::Result<Client> {
        // The console's address ends in a fragment.
        let url = self.url.split('#').next().unwrap_or_default();
        let scheme = if url.contains("://") { "" } else { "http://" };
        let base = Client::parse_url(&format!("{scheme}{url}")).map_err(with_remedy)?;
        let Self { ca, cert, key, address, .. } = self;
        let load = || tls::client(ca.as_deref(), cert.as_deref(), key.as_deref());
        let tls = (base.scheme() == "https").then(load).transpose()?;
        let mut client = Client::new(base, Options { tls, is_direct: true, address: *address })?;
        let token = self.token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        (client.token, client.allow_plaintext) = (token.map(Into::into), self.allow_plaintext);
        client.timeout = self.timeout.unwrap_or(client.timeout);
        client.check_token().map(|()| client).map_err(with_remedy)
    }
}

fn with_remedy(error: http::Error) -> anyhow::Error {
    match error {
        http::Error::Credentials => {
            anyhow!("give the token with --token or SALTLINE_TOKEN, not in --url")
        }
        http::Error::Plaintext => {
            anyhow!("{error}; use https://, or accept that with --allow-plaintext")
        }
        _ => anyhow!("--url must look like http://HOST:8183 or https://HOST:8443"),
    }
}

fn timeout(text: &str) -> anyhow::Result<Duration> {
    let timeout = time::parse_duration(text).map_err(anyhow::Error::msg)?;
    ensure!(timeout >= Duration::from_secs(1), "it must be at least 1s");
    Ok(timeout)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_leaves_loopback_unencrypted_only_with_the_flag() {
        let fault = |url: &str, token: Option<&str>, allow_plaintext| {
            let token = token.map(Into::into);
            let connection =
                Connection { url: url.into(), token, allow_plaintext, ..Default::default() };
            connection.client().err().map(|error| format!("{error:#}"))
        };
        assert!(fault("gateway:8183", Some("t"), false).unwrap().contains("--allow-plaintext"));
        assert_eq!(fault("gateway:8183", Some("t"), true), None);
        assert_eq!(fault("gateway:8183", None, false), None);
        assert_eq!(fault("http://[::1]:8183", Some("t"), false), None);
        for url in ["http://me:secret@localhost", "ftp://me:secret@a", "http://me:secret@a:x"] {
            assert!(!fault(url, None, false).unwrap().contains("secret"));
        }
    }
}
