//! An accepted socket, with or without TLS. The handshake runs within the first read, so a slow one holds up no one.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use yasna::models::ObjectIdentifier;

use super::Certificates;
use super::certificates::Loaded;
use crate::access::{Kind, Pass, Rights};
use crate::capacity::{Seat, Socket};
use crate::limits::GREETING_TIME_MAX;

const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];

/// What a request knows of its connection.
#[derive(Clone)]
pub struct Peer {
    pub seat: Arc<Seat>,
    /// The pass of a client's certificate, once a handshake has shown one.
    pass: Option<Arc<OnceLock<Arc<Pass>>>>,
}

impl Peer {
    pub fn pass(&self) -> Option<&Arc<Pass>> {
        self.pass.as_ref()?.get()
    }
}

pub struct Stream {
    state: State,
    pub peer: Peer,
}

enum State {
    Plain(Socket),
    Handshaking(BoxFuture<'static, io::Result<Box<TlsStream<Socket>>>>),
    Tls(Box<TlsStream<Socket>>),
    Failed,
}

trait Io: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Io for T {}

impl Stream {
    /// Plain if there are no `certificates`.
    pub fn new(socket: Socket, certificates: Option<&Certificates>) -> Self {
        let seat = socket.seat();
        let Some(certificates) = certificates else {
            return Self { state: State::Plain(socket), peer: Peer { seat, pass: None } };
        };
        let pass = Arc::new(OnceLock::new());
        let handshake = handshake(socket, certificates.current(), pass.clone());
        Self { state: State::Handshaking(handshake.boxed()), peer: Peer { seat, pass: Some(pass) } }
    }

    #[inline]
    fn poll_socket(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Pin<&mut dyn Io>>> {
        if let State::Handshaking(handshake) = &mut self.state {
            self.state = ready!(handshake.poll_unpin(context))
                .inspect_err(|error| tracing::debug!("a TLS handshake failed: {error}"))
                .map_or(State::Failed, State::Tls);
        }
        let socket: &mut dyn Io = match &mut self.state {
            State::Plain(socket) => socket,
            State::Tls(socket) => &mut **socket,
            _ => return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into())),
        };
        Poll::Ready(Ok(Pin::new(socket)))
    }
}

async fn handshake(
    socket: Socket,
    loaded: Arc<Loaded>,
    pass: Arc<OnceLock<Arc<Pass>>>,
) -> io::Result<Box<TlsStream<Socket>>> {
    let accept = TlsAcceptor::from(loaded.config.clone()).accept(socket);
    let stream = tokio::time::timeout(GREETING_TIME_MAX, accept).await??;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    if let Some(device) = certificate.and_then(device_of) {
        let _ = pass.set(Arc::new(Pass {
            id: format!("certificate:{device}"),
            rights: Rights { kind: Kind::Device, scope: device },
            revoked: loaded.trust.child_token(),
        }));
    }
    Ok(Box::new(stream))
}

/// The subject's common name, if it has just one and that is a device id.
fn device_of(certificate: &CertificateDer<'_>) -> Option<String> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    let subject = yasna::construct_der(|writer| {
        writer.write_sequence(|writer| writer.next().write_der(certificate.subject()));
    });
    let attributes = yasna::parse_ber(&subject, |reader| {
        reader.collect_sequence_of(|reader| {
            reader.collect_set_of(|reader| {
                reader.read_sequence(|reader| {
                    Ok((reader.next().read_oid()?, reader.next().read_tagged_der()?))
                })
            })
        })
    });
    let common_name = ObjectIdentifier::from_slice(&COMMON_NAME);
    let mut names = attributes.ok()?.into_iter().flatten().filter(|(kind, _)| *kind == common_name);
    let (Some((_, name)), None) = (names.next(), names.next()) else { return None };
    name.as_str().filter(|name| saltline_sdk::check_device_id(name).is_ok()).map(Into::into)
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut socket = ready!(self.poll_socket(context))?;
        // TLS may have kept back the end of an earlier write, for which the client is waiting.
        let _ = socket.as_mut().poll_flush(context);
        socket.poll_read(context, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_socket(context))?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_socket(context))?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_socket(context))?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_socket(context))?.poll_shutdown(context)
    }
}
