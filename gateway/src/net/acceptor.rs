//! Accepting the connections of one listener, for either protocol.

use std::io;
use std::sync::Arc;

use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use prometheus_client::metrics::gauge::Gauge;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::net::connections::{Protocol, Socket, SocketLimits};
use crate::net::tls::{self, Certificates, Peer, Stream};
use crate::store::access::refusals::Refusals;

pub struct Acceptor {
    pub listener: TcpListener,
    pub protocol: Protocol,
    pub tls: Option<Arc<Certificates>>,
    pub sockets: Arc<SocketLimits>,
    pub refusals: Arc<Refusals>,
    pub connections: Gauge,
    /// Each runs on a task of its own, so a slow one holds up no one.
    pub handshakes: JoinSet<io::Result<(Stream, Peer)>>,
}

impl Listener for Acceptor {
    type Io = Stream;
    type Addr = Peer;

    async fn accept(&mut self) -> (Stream, Peer) {
        loop {
            let (stream, address) = tokio::select! {
                // This `accept` logs and waits out errors, such as running out of file descriptors.
                accepted = Listener::accept(&mut self.listener) => accepted,
                Some(handshake) = self.handshakes.join_next() => match handshake {
                    Ok(Ok(connection)) => return connection,
                    _ => continue,
                },
            };
            let _ = stream.set_nodelay(true);
            let socket = Socket::admit(stream, self.protocol, &self.sockets, &self.connections);
            let Some(socket) = socket else { continue };
            let peer = Peer::new(&socket, address, &self.refusals);
            let Some(certificates) = self.tls.clone() else { return (Stream::Left(socket), peer) };
            self.handshakes.spawn(tls::handshake(socket, peer, certificates));
        }
    }

    fn local_addr(&self) -> io::Result<Peer> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl Connected<IncomingStream<'_, Acceptor>> for Peer {
    fn connect_info(connection: IncomingStream<'_, Acceptor>) -> Self {
        connection.remote_addr().clone()
    }
}
