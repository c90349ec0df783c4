//! From a new socket to a client that is let in, or refused.

use std::time::Instant;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::codec::Connect;
use super::connection::{Accepted, ConnectError, Connection, Handshake};
use super::hub::Terms;
use super::reader::READ_BYTES_MIN;
use super::service::Service;
use crate::base::limits::HANDSHAKE_TIME_MAX;
use crate::base::metrics::Source;
use crate::base::secret;
use crate::ingest::Sender;
use crate::net::connections::{ActiveGuard, LimitReached};
use crate::net::tls::{Peer, Stream};
use crate::store::broker::sessions::Name;

/// A client that is let in. Its CONNACK waits in the output of `connection`.
pub struct Login<'a, W> {
    pub connection: Connection<W>,
    pub client: Client<'a>,
    pub sender: Sender,
    pub active: ActiveGuard,
}

/// `None` if the client is refused, leaves, or takes too long.
pub async fn run<'a, W>(
    stream: &mut Stream,
    peer: &Peer,
    service: &'a Service,
    stopping: &CancellationToken,
) -> Option<Login<'a, W>> {
    let mut handshake = Handshake::new(Instant::now(), BytesMut::with_capacity(READ_BYTES_MIN));
    let deadline = handshake.deadline.into();
    let admit = async {
        Some(loop {
            stream.read_buf(&mut handshake.input).await.ok().filter(|&bytes| bytes > 0)?;
            let connect = match handshake.poll_connect() {
                Ok(Some(connect)) => connect,
                Ok(None) => continue,
                Err(error) => break Err((error, None)),
            };
            let principal =
                match service.access.admit(&credentials(&connect), peer.certificate()).await {
                    Ok(principal) => principal,
                    Err(denial) => break Err((ConnectError::Denied(denial), id_for_log(&connect))),
                };
            break match peer.slot.activate(&principal.id) {
                Ok(active) => Ok((connect, principal, active)),
                Err(LimitReached(limit)) => Err((ConnectError::TooManyClients(limit), None)),
            };
        })
    };
    let (error, detail) =
        match stopping.run_until_cancelled(timeout_at(deadline, admit)).await?.ok()?? {
            Err(refusal) => refusal,
            // Nothing cancels this part, which would leave a session half opened.
            Ok((connect, principal, active)) => {
                let assigned = connect
                    .client_id
                    .is_empty()
                    .then(|| format!("anonymous-{:016x}", fastrand::u64(..)));
                let client_id = assigned.as_deref().unwrap_or(&connect.client_id);
                let seat = service.hub.seats.take(Name::of(&principal.id, client_id)).await;
                let sender = Sender::new(secret::mask(client_id), Source::Mqtt, principal.clone());
                let terms = Terms {
                    client_id: &sender.name,
                    principal: &principal,
                    owner: if principal.is_open() {
                        peer.ip().to_string()
                    } else {
                        principal.id.clone()
                    },
                    clean_start: connect.clean_start,
                    expiry: connect.session_expiry,
                    will: connect.will.as_deref(),
                };
                match Client::open(service, seat, &connect, terms).await {
                    Err(error) => (error, id_for_log(&connect)),
                    Ok((client, resumed)) => {
                        let terms = Accepted {
                            assigned_id: assigned.as_deref(),
                            max_packet_bytes: service.max_packet_bytes,
                            max_keep_alive: service.max_keep_alive,
                            is_persistent: client.session.is_persistent,
                            resumed,
                        };
                        let connection = handshake.accept(Instant::now(), *connect, terms);
                        return Some(Login { connection, client, sender, active });
                    }
                }
            }
        };
    peer.note_refusal(error.refusal(), detail.as_deref());
    let refuse = async {
        stream.write_all(&handshake.refuse(&error)).await?;
        stream.shutdown().await
    };
    let _ = timeout(HANDSHAKE_TIME_MAX, refuse).await;
    None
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
