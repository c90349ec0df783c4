//! From a new socket to an accepted CONNECT.

use std::sync::Arc;

use bytes::BytesMut;
use rmqtt_codec::error::DecodeError;
use rmqtt_codec::v3;
use rmqtt_codec::v5::{ConnectAck, ConnectAckReason, Packet};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::codec::{Codec, Connect, Incoming};
use crate::access::{Access, Denial, Pass, secret};
use crate::tls::Stream;

/// Reads the CONNECT and checks who sent it. `None`, after a refusal, if the client is not accepted.
pub async fn accept(
    stream: &mut Stream,
    input: &mut BytesMut,
    access: &Access,
) -> Option<(Codec, Box<Connect>, Arc<Pass>)> {
    let (codec, connect) = read_connect(stream, input).await?;
    // ThingsBoard devices send their token as the user name.
    let password = connect.password.as_deref().and_then(|bytes| str::from_utf8(bytes).ok());
    let offered = [password, connect.username.as_deref()].map(Option::unwrap_or_default);
    let peer = stream.peer.clone();
    let denial = match access.admit(&offered, peer.pass()).await {
        Ok(pass) => return Some((codec, connect, pass)),
        Err(denial) => denial,
    };
    tracing::debug!(client = ?secret::mask(&connect.client_id), "refused: {denial}");
    let (reason, text) = match denial {
        Denial::Missing => (ConnectAckReason::NotAuthorized, Some(denial.to_string())),
        Denial::Unknown => (ConnectAckReason::BadUserNameOrPassword, Some(denial.to_string())),
        Denial::Unchecked(_) => (ConnectAckReason::ServerUnavailable, None),
    };
    refuse(stream, codec, reason, text).await;
    None
}

/// Reads the CONNECT. `None`, after any refusal that the protocol has for it, if the client is not accepted.
async fn read_connect(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    input: &mut BytesMut,
) -> Option<(Codec, Box<Connect>)> {
    let mut detected = None;
    let refusal = loop {
        stream.read_buf(input).await.ok().filter(|&bytes| bytes > 0)?;
        if detected.is_none() {
            match Codec::detect(input) {
                Ok(codec) => detected = codec,
                Err(DecodeError::InvalidProtocol) => {
                    break ConnectAckReason::UnsupportedProtocolVersion;
                }
                Err(_) => return None,
            }
        }
        match detected.as_mut().map_or(Ok(None), |codec| codec.decode(input)) {
            Ok(None) => {}
            Ok(Some(Incoming::Connect(connect))) if connect.wants_extended_auth => {
                break ConnectAckReason::BadAuthenticationMethod;
            }
            Ok(Some(Incoming::Connect(connect))) => return Some((detected?, connect)),
            Err(DecodeError::InvalidClientId) => break ConnectAckReason::ClientIdentifierNotValid,
            Err(DecodeError::MaxSizeExceeded { .. }) => break ConnectAckReason::PacketTooLarge,
            _ => return None,
        }
    };
    refuse(stream, detected.unwrap_or(Codec::V3(v3::Codec::default())), refusal, None).await;
    None
}

/// Refuses a client that is beyond `limit`.
pub async fn turn_away(stream: &mut Stream, codec: Codec, limit: usize) {
    let reason =
        format!("{limit} clients are connected, which is the limit (max_mqtt_connections)");
    refuse(stream, codec, ConnectAckReason::QuotaExceeded, Some(reason)).await;
}

async fn refuse(
    stream: &mut (impl AsyncWrite + Unpin),
    mut codec: Codec,
    reason_code: ConnectAckReason,
    reason: Option<String>,
) {
    let mut out = BytesMut::new();
    let ack =
        ConnectAck { reason_code, reason_string: reason.map(Into::into), ..ConnectAck::default() };
    codec.encode(Packet::ConnectAck(Box::new(ack)), &mut out);
    let _ = stream.write_all(&out).await;
    let _ = stream.shutdown().await;
}

/// The CONNACK for an accepted client. No session outlives its connection.
pub fn acceptance(assigned_id: Option<&str>, max_packet_bytes: u32) -> Packet {
    Packet::ConnectAck(Box::new(ConnectAck {
        assigned_client_id: assigned_id.map(Into::into),
        max_packet_size: Some(max_packet_bytes),
        session_expiry_interval_secs: Some(0),
        subscription_identifiers_available: false,
        shared_subscription_available: false,
        ..ConnectAck::default()
    }))
}
