//! The gateway's sockets. None is bound before it is settled who may use them.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket};

use crate::net::tls::{self, Certificates};
use crate::store::access::{self, Auth, Endpoint, Mode};

/// A whole fleet reconnects at once after a restart.
const LISTEN_BACKLOG: u32 = 4096;

/// The addresses are `HOST:PORT`.
pub struct Options<'a> {
    pub mqtt: Option<&'a str>,
    pub http: &'a str,
    pub mqtts: Option<&'a str>,
    pub https: Option<&'a str>,
    pub auth: Auth,
    pub allow_plaintext: bool,
    pub tls: tls::Options,
}

pub struct Listeners {
    pub mqtt: Option<TcpListener>,
    pub http: TcpListener,
    pub mqtts: Option<TcpListener>,
    pub https: Option<TcpListener>,
    /// There whenever `mqtts` or `https` is.
    pub certificates: Option<Arc<Certificates>>,
    pub mode: Mode,
}

impl Listeners {
    pub async fn bind(options: Options<'_>) -> anyhow::Result<Self> {
        let wanted = [
            ("MQTT", options.mqtt, false),
            ("HTTP", Some(options.http), false),
            ("MQTT over TLS", options.mqtts, true),
            ("HTTPS", options.https, true),
        ];
        let failure = |place: usize| {
            let (protocol, address, _) = wanted[place];
            format!("cannot listen for {protocol} on {}", address.unwrap_or_default())
        };
        let mut endpoints = Vec::new();
        for (place, &(_, address, is_tls)) in wanted.iter().enumerate() {
            if let Some(address) = address {
                let address = resolve(address).await.with_context(|| failure(place))?;
                endpoints.push((place, Endpoint { address, is_tls }));
            }
        }
        let all: Vec<_> = endpoints.iter().map(|&(_, endpoint)| endpoint).collect();
        let mode = access::decide(&all, options.auth, options.allow_plaintext)?;
        if mode == Mode::OpenToNetwork {
            tracing::warn!("auth is open: whoever reaches this gateway can read, write and delete");
        }
        let has_tls = all.iter().any(|endpoint| endpoint.is_tls);
        let certificates = Certificates::open(options.tls, has_tls).await?;

        let mut bound = [None, None, None, None];
        for (place, endpoint) in endpoints {
            bound[place] = Some(listen(endpoint.address).with_context(|| failure(place))?);
        }
        let [mqtt, http, mqtts, https] = bound;
        Ok(Self { mqtt, http: http.context("no HTTP listener")?, mqtts, https, certificates, mode })
    }
}

async fn resolve(address: &str) -> anyhow::Result<SocketAddr> {
    let resolved = tokio::net::lookup_host(address).await.context("expected HOST:PORT")?;
    resolved.min_by_key(SocketAddr::is_ipv6).context("the host has no address")
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}
