//! From a new socket to an accepted CONNECT.

use bytes::BytesMut;
use rmqtt_codec::error::DecodeError;
use rmqtt_codec::v3;
use rmqtt_codec::v5::{ConnectAck, ConnectAckReason, Packet};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::codec::{Codec, Connect, Incoming};

/// Reads the CONNECT. `None`, after any refusal that the protocol has for it, if the client is not accepted.
pub async fn read_connect(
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
    let mut out = BytesMut::new();
    let ack = ConnectAck { reason_code: refusal, ..ConnectAck::default() };
    detected
        .unwrap_or(Codec::V3(v3::Codec::default()))
        .encode(Packet::ConnectAck(Box::new(ack)), &mut out);
    let _ = stream.write_all(&out).await;
    None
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
