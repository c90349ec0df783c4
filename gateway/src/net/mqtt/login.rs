//! From a new socket to a client that is let in, or refused.

use std::sync::Arc;
use std::time::Instant;

use bytes::BytesMut;
use rmqtt_codec::v5::Connect;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout_at;

use super::connection::{ConnectError, Connection, Handshake};
use super::reader::READ_BYTES_MIN;
use super::session::Service;
use crate::base::secret;
use crate::net::connections::{ActiveGuard, LimitReached};
use crate::net::tls::{Peer, Stream};
use crate::store::access::Principal;

/// A client that is let in. Its CONNACK waits in the output of `connection`.
pub struct Login<W> {
    pub connection: Connection<W>,
    /// Its own, or else the one that it is given.
    pub client_id: String,
    pub principal: Arc<Principal>,
    pub active: ActiveGuard,
}

/// `None` if the client is refused, leaves, or takes too long.
pub async fn run<W>(stream: &mut Stream, peer: &Peer, service: &Service) -> Option<Login<W>> {
    let mut handshake = Handshake::new(Instant::now(), BytesMut::with_capacity(READ_BYTES_MIN));
    let deadline = handshake.deadline.into();
    let login = async {
        let (error, detail) = loop {
            stream.read_buf(&mut handshake.input).await.ok().filter(|&bytes| bytes > 0)?;
            let connect = match handshake.poll_connect() {
                Ok(Some(connect)) => connect,
                Ok(None) => continue,
                Err(error) => break (error, None),
            };
            let principal =
                match service.access.admit(&credentials(&connect), peer.certificate()).await {
                    Ok(principal) => principal,
                    Err(denial) => break (ConnectError::Denied(denial), id_for_log(&connect)),
                };
            let active = match peer.slot.activate(&principal.id) {
                Ok(active) => active,
                Err(LimitReached(limit)) => break (ConnectError::TooManyClients(limit), None),
            };
            let (connection, client_id) =
                handshake.accept(Instant::now(), *connect, service.max_packet_bytes);
            return Some(Login { connection, client_id, principal, active });
        };
        peer.note_refusal(error.refusal(), detail.as_deref());
        let _ = stream.write_all(&handshake.refuse(&error)).await;
        let _ = stream.shutdown().await;
        None
    };
    timeout_at(deadline, login).await.ok()?
}

/// ThingsBoard devices send their token as the user name.
fn credentials(connect: &Connect) -> [&str; 2] {
    let password = connect.password.as_deref().and_then(|bytes| str::from_utf8(bytes).ok());
    [password, connect.username.as_deref()].map(Option::unwrap_or_default)
}

/// Some firmware uses its secret as its client id too.
fn id_for_log(connect: &Connect) -> Option<String> {
    let id = &*connect.client_id;
    let given = credentials(connect).into_iter().find(|text| !text.is_empty());
    let is_secret = secret::may_be_in(id) || given.is_some_and(|text| id.contains(text));
    (!is_secret).then(|| format!("client id {id}"))
}
