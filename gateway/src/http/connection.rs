//! HTTP connections: counted, and cut off if their client has stopped reading while the gateway stops.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::capacity::{Protocol, Socket};
use crate::gateway::Gateway;
use crate::metrics::Counted;
use crate::tls::{Certificates, Peer, Stream};

/// How long a stop waits for a client that takes nothing.
const STALL_TIME_MAX: Duration = Duration::from_secs(1);

pub struct Listener {
    pub listener: TcpListener,
    pub tls: Option<Arc<Certificates>>,
    pub gateway: Arc<Gateway>,
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let (stream, address) = loop {
            let (stream, address) = axum::serve::Listener::accept(&mut self.listener).await;
            let _ = stream.set_nodelay(true);
            if let Some(stream) = Socket::admit(stream, Protocol::Http, &self.gateway) {
                break (stream, address);
            }
        };
        let stream = Stream::new(stream, self.tls.as_deref());
        let _counted = Counted::new(&self.gateway.metrics.http_connections);
        (
            Connection { stream, stopping: self.gateway.stopping.clone(), stall: None, _counted },
            address,
        )
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

impl Connected<IncomingStream<'_, Listener>> for Peer {
    fn connect_info(connection: IncomingStream<'_, Listener>) -> Self {
        connection.io().stream.peer.clone()
    }
}

pub struct Connection {
    stream: Stream,
    stopping: CancellationToken,
    /// Ends when the write that is waiting should be given up.
    stall: Option<BoxFuture<'static, ()>>,
    _counted: Counted,
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, stopping, stall, .. } = &mut *self;
        let written = Pin::new(stream).poll_write_vectored(context, slices);
        if written.is_pending() {
            let give_up = stall.get_or_insert_with(|| {
                stopping
                    .clone()
                    .cancelled_owned()
                    .then(|()| tokio::time::sleep(STALL_TIME_MAX))
                    .boxed()
            });
            std::task::ready!(give_up.poll_unpin(context));
            *stall = None;
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        *stall = None;
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
