//! A client's socket, which fails once its seat is taken away or the client has stopped reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

use super::{ALLOWANCE_BYTES, Held, Protocol, Seat};
use crate::gateway::Gateway;
use crate::limits::STALL_IN_THE_WAY_MAX;

const HTTP_READ_BYTES_MAX: usize = 64 << 10;

pub struct Socket {
    stream: TcpStream,
    gateway: Arc<Gateway>,
    protocol: Protocol,
    seat: Arc<Seat>,
    /// For the CONNECT, or for the HTTP server's buffer, which never shrinks.
    held: Held,
    /// The HTTP server's buffer grows to twice what one read brings.
    http_read_bytes: usize,
    /// Ends when the write that is waiting should be given up.
    stall: Option<BoxFuture<'static, ()>>,
}

impl Socket {
    /// `None` if there is no room for it, even to be refused.
    pub fn admit(stream: TcpStream, protocol: Protocol, gateway: &Arc<Gateway>) -> Option<Self> {
        Some(Self {
            stream,
            gateway: gateway.clone(),
            protocol,
            seat: gateway.doors.enter(protocol)?,
            held: gateway.capacity.connections.hold(0),
            http_read_bytes: ALLOWANCE_BYTES,
            stall: None,
        })
    }

    pub fn seat(&self) -> Arc<Seat> {
        self.seat.clone()
    }

    fn check_seat(&self) -> io::Result<()> {
        if self.seat.is_closed() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    }

    fn poll_read_http(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let most = self.http_read_bytes;
        if buffer.remaining() <= most {
            return Pin::new(&mut self.stream).poll_read(context, buffer);
        }
        let mut part = ReadBuf::new(buffer.initialize_unfilled_to(most));
        ready!(Pin::new(&mut self.stream).poll_read(context, &mut part))?;
        let read = part.filled().len();
        buffer.advance(read);
        if read == most && most < HTTP_READ_BYTES_MAX && self.hold_at_least(4 * most) {
            self.http_read_bytes = 2 * most;
        }
        Poll::Ready(Ok(()))
    }

    fn hold_at_least(&mut self, bytes: usize) -> bool {
        bytes <= self.held.bytes() || self.held.try_resize(bytes)
    }
}

/// A client that reads nothing has less time while queries wait, since it may hold their turn.
async fn stall(gateway: Arc<Gateway>, protocol: Protocol) {
    let (start, capacity) = (Instant::now(), &gateway.capacity);
    let is_in_the_way = || {
        matches!(protocol, Protocol::Http)
            && start.elapsed() >= STALL_IN_THE_WAY_MAX
            && capacity.readers.is_acute()
    };
    while start.elapsed() < capacity.max_stall && !is_in_the_way() {
        sleep(Duration::from_secs(1)).await;
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.seat.reader.register(context.waker());
        self.check_seat()?;
        let before = buffer.filled().len();
        ready!(match self.protocol {
            Protocol::Mqtt => Pin::new(&mut self.stream).poll_read(context, buffer),
            Protocol::Http => self.poll_read_http(context, buffer),
        })?;
        let greeting_bytes = self.seat.heard(buffer.filled().len() - before);
        if !self.hold_at_least(greeting_bytes) {
            tracing::debug!("closing a connection: max_buffers has no room for its first bytes");
            self.seat.close();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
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
        let this = &mut *self;
        let stream = Pin::new(&mut this.stream);
        let written = match slices {
            // `send` has a shorter way through the system than `writev`.
            [only] => stream.poll_write(context, only),
            _ => stream.poll_write_vectored(context, slices),
        };
        if written.is_ready() {
            this.stall = None;
            return written;
        }
        this.check_seat()?;
        let start = || stall(this.gateway.clone(), this.protocol).boxed();
        ready!(this.stall.get_or_insert_with(start).poll_unpin(context));
        tracing::debug!("closing a connection: its client has stopped reading");
        this.stall = None;
        this.seat.close();
        // Or the system would go on holding what the client does not take.
        let _ = this.stream.set_zero_linger();
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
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

impl Drop for Socket {
    fn drop(&mut self) {
        self.seat.leave();
    }
}
