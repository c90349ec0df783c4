//! A client's socket, which fails once the limiter closes it or the client has stopped reading.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use prometheus_client::metrics::gauge::Gauge;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{ConnectionLimiter, Protocol, Slot};
use crate::base::budget::{ALLOWANCE_BYTES, Contention, Held, Pool};
use crate::base::limits::{STALL_BYTES, STALL_WHILE_QUERIES_WAIT_MAX};

const HTTP_READ_BYTES_MAX: usize = 64 << 10;
/// How long a stop waits for an HTTP client that takes nothing.
const STALL_WHILE_STOPPING_MAX: Duration = Duration::from_secs(1);

/// What every socket is held to.
pub struct SocketLimits {
    pub limiter: Arc<ConnectionLimiter>,
    /// The memory for CONNECTs and headers.
    pub pool: Arc<Pool>,
    pub max_stall: Duration,
    pub waiting_queries: Arc<Contention>,
    pub stopping: CancellationToken,
}

pub struct Socket {
    stream: TcpStream,
    limits: Arc<SocketLimits>,
    pub slot: Arc<Slot>,
    /// For the CONNECT, or for the HTTP server's buffer, which never shrinks.
    held: Held,
    /// The HTTP server's buffer grows to twice what one read brings.
    http_read_bytes: usize,
    /// Ends when the write that is waiting should be given up.
    stall: Option<BoxFuture<'static, ()>>,
    /// Since when writes have had to wait, and how much the client has taken meanwhile.
    behind: Option<(Instant, usize)>,
}

impl Socket {
    /// `None` if there is no room for it, even to be refused.
    pub fn admit(
        stream: TcpStream,
        protocol: Protocol,
        limits: &Arc<SocketLimits>,
        connections: &Gauge,
    ) -> Option<Self> {
        let address = stream.peer_addr().ok()?.ip();
        Some(Self {
            stream,
            limits: limits.clone(),
            slot: limits.limiter.register(protocol, address, connections)?,
            held: limits.pool.hold(0),
            http_read_bytes: ALLOWANCE_BYTES,
            stall: None,
            behind: None,
        })
    }

    pub fn local_address(&self) -> Option<SocketAddr> {
        self.stream.local_addr().ok()
    }

    fn check_open(&self) -> io::Result<()> {
        if self.slot.is_closed() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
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

/// Ends when a client has taken nothing for too long. One of HTTP has less time while queries wait,
/// since it may hold their memory: a trickle since it fell `behind` is then not enough. It also has less
/// while the gateway stops.
async fn stall_timeout(limits: Arc<SocketLimits>, protocol: Protocol, behind: Instant) {
    let Protocol::Http = protocol else { return sleep(limits.max_stall).await };
    let blocks_queries = async {
        sleep_until(behind + STALL_WHILE_QUERIES_WAIT_MAX).await;
        while !limits.waiting_queries.is_high() {
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        () = sleep(limits.max_stall) => {}
        () = blocks_queries => {}
        () = limits.stopping.cancelled().then(|()| sleep(STALL_WHILE_STOPPING_MAX)) => {}
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.slot.reader.register(context.waker());
        self.check_open()?;
        let before = buffer.filled().len();
        ready!(match self.slot.protocol() {
            Protocol::Mqtt => Pin::new(&mut self.stream).poll_read(context, buffer),
            Protocol::Http => self.poll_read_http(context, buffer),
        })?;
        let head_bytes = self.slot.note_read(buffer.filled().len() - before);
        if !self.hold_at_least(head_bytes) {
            tracing::debug!("closing a connection: max_buffers has no room for its first bytes");
            self.slot.close();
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
        if let Poll::Ready(outcome) = &written {
            let bytes = *outcome.as_ref().unwrap_or(&0);
            this.stall = None;
            this.behind.take_if(|(_, taken)| {
                *taken += bytes;
                *taken >= STALL_BYTES || bytes == slices.iter().map(|one| one.len()).sum::<usize>()
            });
            return written;
        }
        this.check_open()?;
        let (behind, _) = *this.behind.get_or_insert_with(|| (Instant::now(), 0));
        let start = || stall_timeout(this.limits.clone(), this.slot.protocol(), behind).boxed();
        ready!(this.stall.get_or_insert_with(start).poll_unpin(context));
        tracing::debug!("closing a connection: its client has stopped reading");
        this.stall = None;
        this.slot.close();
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
        self.slot.release();
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpSocket;

    use super::*;

    #[tokio::test]
    async fn a_trickle_is_not_enough_while_queries_wait() {
        // As on a slow link, whose small buffers let every read make room for a write.
        let [server, client] = [(); 2].map(|()| TcpSocket::new_v4().unwrap());
        server.set_send_buffer_size(4096).unwrap();
        client.set_recv_buffer_size(4096).unwrap();
        server.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let listener = server.listen(1).unwrap();
        let mut client = client.connect(listener.local_addr().unwrap()).await.unwrap();
        let limits = Arc::new(SocketLimits {
            limiter: Arc::new(ConnectionLimiter::new(1, 1)),
            pool: Pool::new(1 << 20),
            max_stall: Duration::from_secs(3600),
            waiting_queries: Arc::default(),
            stopping: CancellationToken::new(),
        });
        let (stream, _) = listener.accept().await.unwrap();
        let mut socket = Socket::admit(stream, Protocol::Http, &limits, &Gauge::default()).unwrap();
        let trickle = async {
            for _ in 0..600 {
                sleep(Duration::from_millis(100)).await;
                let _ = client.read(&mut [0; 1024]).await;
            }
        };
        let answer = vec![0; 4 << 20];
        tokio::select! {
            sent = socket.write_all(&answer) => assert!(sent.is_err()),
            () = limits.waiting_queries.during(trickle) => panic!("it was never cut off"),
        }
    }
}
