//! The gateway's sockets. None is bound before it is settled who may use them.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket};

use crate::access::{self, Endpoint, Mode};
use crate::settings::Settings;
use crate::tls::Certificates;

/// A whole fleet reconnects at once after a restart.
const LISTEN_BACKLOG: u32 = 4096;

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
    pub async fn bind(settings: &Settings) -> anyhow::Result<Self> {
        let wanted = [
            ("MQTT", settings.mqtt_listener(), false),
            ("HTTP", Some(settings.http.as_str()), false),
            ("MQTT over TLS", settings.mqtts.as_deref(), true),
            ("HTTPS", settings.https.as_deref(), true),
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
        let mode = access::decide(&all, settings.auth(), settings.allow_plaintext)
            .map_err(anyhow::Error::msg)?;
        if mode == Mode::OpenToNetwork {
            tracing::warn!("auth is open: whoever reaches this gateway can read, write and delete");
        }
        let certificates = Certificates::open(settings).await?;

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
