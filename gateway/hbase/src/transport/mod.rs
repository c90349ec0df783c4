//! From a server's address to a pair of streams that carry frames: TCP, then TLS, then the login.

#[cfg(feature = "kerberos")]
mod kerberos;
mod socket;

use std::io;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use self::socket::Socket;
pub use self::socket::{Reader, Writer};
use crate::{Address, Security, frame};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Magic, RPC version 0, simple authentication.
const SIMPLE_PREAMBLE: &[u8] = b"HBas\x00\x50";

pub async fn connect(
    server: &Address,
    service: &str,
    user: &str,
    security: &Security,
) -> io::Result<(Reader, Writer)> {
    let tcp =
        timeout(CONNECT_TIMEOUT, TcpStream::connect((server.host.as_str(), server.port))).await??;
    tcp.set_nodelay(true)?;
    let mut socket: Box<dyn Socket> = match &security.tls {
        None => Box::new(tcp),
        Some(config) => {
            let name = server.host.clone().try_into().map_err(io::Error::other)?;
            let tls = TlsConnector::from(config.clone()).connect(name, tcp).await;
            Box::new(tls.map_err(|cause| io::Error::other(format!("TLS failed: {cause}")))?)
        }
    };
    let (reader, mut writer) = match &security.kerberos {
        None => {
            socket.write_all(SIMPLE_PREAMBLE).await?;
            socket::split(socket)
        }
        #[cfg(feature = "kerberos")]
        Some(kerberos) => kerberos::log_in(socket, &server.host, kerberos).await?,
        #[cfg(not(feature = "kerberos"))]
        Some(_) => return Err(io::Error::other("this build lacks the feature `kerberos`")),
    };
    // Beside a ticket, a name would ask to act as somebody else.
    writer.send(&frame::opening(security.kerberos.is_none().then_some(user), service)).await?;
    Ok((reader, writer))
}
