//! Each rule of the connection, one at a time.

use rumqttc::v5::mqttbytes::v5::{PingReq, PubAckReason, PubRecReason};

use super::super::ConnectError;
use super::super::machine::WRITES_IN_FLIGHT_MAX;
use super::*;
use crate::store::access::Denial;

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

fn ping() -> BytesMut {
    encode(&Packet::PingReq(PingReq))
}

#[test]
fn a_connect_may_come_byte_by_byte_and_be_followed_at_once() {
    let (now, bytes) = (Instant::now(), encode(&connect("", 0)));
    let mut handshake = Handshake::new(now, BytesMut::new());
    for &byte in &bytes[..bytes.len() - 1] {
        handshake.input.extend([byte]);
        assert!(handshake.poll_connect().unwrap().is_none());
    }
    handshake.input.extend(bytes.last().into_iter().chain(&ping()));
    let connect = handshake.poll_connect().unwrap().unwrap();
    let mut connection =
        handshake.accept::<()>(now, *connect, Accepted { assigned_id: Some("given"), ..terms() });
    assert!(connection.wants_write() && connection.poll_event().is_none());
    let [Packet::ConnAck(ack), Packet::PingResp(_)] = &decode(&mut connection.output.tail)[..]
    else {
        panic!("expected a CONNACK and a PINGRESP");
    };
    let properties = ack.properties.as_ref().unwrap();
    assert_eq!(properties.assigned_client_identifier.as_deref(), Some("given"));
    assert_eq!(properties.max_packet_size, Some(1000));
}

#[test]
fn a_refusal_is_in_the_version_of_the_client() {
    let code = |bytes: &[u8], later: Option<ConnectError>| {
        let mut handshake = Handshake::new(Instant::now(), bytes.into());
        let error = handshake.poll_connect().err().or(later).unwrap();
        handshake.refuse(&error).get(3).copied()
    };
    let (v3, v5) = (b"\x10\x0c\0\x04MQTT\x04\x02\0\x3c\0\0", &encode(&connect("a", 0)));
    assert_eq!(code(b"GET / HTTP/1.1\r\n", None), None);
    assert_eq!(code(b"\x10\x0c\0\x04MQTT\x09\x02\0\x3c\0\0", None), Some(1));
    assert_eq!(code(b"\x10\x0c\0\x04MQTT\x04\x00\0\x3c\0\0", None), Some(2));
    assert_eq!(code(b"\x10\xff\xff\x7f\0\x04MQTT\x05\x02", None), Some(0x95));
    assert_eq!(code(b"\x10\x11\0\x04MQTT\x05\x02\0\0\x04\x15\0\x01x\0\0", None), Some(0x8c));
    assert_eq!(code(v3, Some(ConnectError::Denied(Denial::Unknown))), Some(4));
    assert_eq!(code(v5, Some(ConnectError::Denied(Denial::Missing))), Some(0x87));
    assert_eq!(code(v5, Some(ConnectError::TooManyClients(1))), Some(0x97));
}

#[test]
fn a_ping_waits_for_the_answers_before_it_but_not_for_long() {
    let mut server = Server::new(0);
    let bytes = [encode(&publish(QoS::AtLeastOnce, 1, "t", 1)), ping()].concat();
    server.take(&bytes);
    server.connection.handle_stored();
    assert!(matches!(
        decode(&mut server.connection.output.tail)[..],
        [Packet::PubAck(_), Packet::PingResp(_)]
    ));
    server.take(&bytes);
    assert!(server.connection.output.is_empty() && server.wait(SECOND));
    server.connection.handle_stored();
    assert!(matches!(
        decode(&mut server.connection.output.tail)[..],
        [Packet::PingResp(_), Packet::PubAck(_)]
    ));
}

#[test]
fn silence_for_one_and_a_half_intervals_ends_it_with_the_will() {
    let mut server = Server::new(10);
    assert!(server.wait(14 * SECOND));
    server.read(&ping()[..1]);
    assert!(server.wait(15 * SECOND - MILLISECOND));
    assert!(!server.wait(MILLISECOND));
    assert_eq!(server.finish(), (Some(Reason::KeepAliveTimeout), true));
    assert!(Server::new(0).wait(100 * 86_400 * SECOND));
}

#[test]
fn it_does_not_read_while_the_engine_is_behind_and_that_is_not_silence() {
    let mut server = Server::new(10);
    server.read(&ping());
    assert!(!server.connection.wants_input() && server.wait(60 * SECOND));
    server.fill_write(1);
    assert!(!server.connection.wants_input() && server.wait(60 * SECOND));
    server.submit();
    (1..WRITES_IN_FLIGHT_MAX).for_each(|_| server.take(&ping()));
    assert!(!server.connection.wants_input() && server.wait(60 * SECOND));
    assert_eq!(server.connection.handle_stored(), Some(0));
    assert!(server.connection.wants_input() && !server.wait(15 * SECOND));
}

#[test]
fn a_client_that_takes_nothing_gets_no_more_messages_and_then_is_not_read() {
    let mut server = Server::new(0);
    server.take(&ping().repeat(16 << 10));
    assert!(!server.connection.wants_messages() && server.connection.wants_input());
    server.take(&ping().repeat(16 << 10));
    assert!(!server.connection.wants_input());
    server.connection.output.clear();
    assert!(server.connection.wants_messages() && server.connection.wants_input());
}

#[test]
fn a_takeover_reads_on_until_it_is_quiet_and_keeps_the_will() {
    let mut server = Server::new(0);
    server.connection.drain(server.now, Reason::SessionTakenOver);
    server.connection.drain(server.now, Reason::ServerShuttingDown);
    for _ in 0..10 {
        assert!(server.wait(50 * MILLISECOND));
        server.take(&ping());
    }
    // A machine that has stood still has not tried to read meanwhile.
    server.now += SECOND;
    server.connection.handle_timeout(server.now);
    assert!(!server.connection.has_ended() && !server.wait(100 * MILLISECOND));
    assert_eq!(server.finish(), (Some(Reason::SessionTakenOver), true));
}

#[test]
fn a_shutdown_cuts_off_a_client_that_is_never_quiet_and_keeps_the_will() {
    let mut server = Server::new(0);
    server.connection.drain(server.now, Reason::ServerShuttingDown);
    for _ in 0..124 {
        assert!(server.wait(40 * MILLISECOND));
        server.take(&ping());
    }
    assert!(!server.wait(40 * MILLISECOND));
    assert_eq!(server.finish(), (Some(Reason::ServerShuttingDown), true));
}

#[test]
fn a_revocation_takes_nothing_more_and_drops_the_will_even_after_a_break() {
    let mut server = Server::new(0);
    server.read(&ping());
    server.connection.handle_revoked();
    assert!(!server.connection.wants_write());
    assert_eq!(server.finish(), (Some(Reason::NotAuthorized), false));

    let mut server = Server::new(0);
    server.connection.end(End::ByClient);
    server.connection.handle_revoked();
    assert_eq!(server.finish(), (None, false));
}

#[test]
fn a_last_packet_ends_it_after_what_came_before_is_acknowledged() {
    let ends = |last: &[u8], reason, has_will, refused: &[Code]| {
        let mut server = Server::new(0);
        let [before, after] = [1, 2].map(|id| encode(&publish(QoS::AtLeastOnce, id, "t", id)));
        server.take(&[&before, last, &after].concat());
        assert_eq!((&server.writes[0][..], &server.refused[..]), (&["1".into()][..], refused));
        server.connection.handle_stored();
        assert!(matches!(decode(&mut server.connection.output.tail)[..], [Packet::PubAck(_)]));
        assert_eq!(server.finish(), (reason, has_will), "{last:?}");
    };
    let oversized = encode(&publish(QoS::AtLeastOnce, 3, "t", "x".repeat(PACKET_BYTES_MAX)));
    ends(b"\xe0\0", None, false, &[]);
    ends(b"\xe0\x01\x04", None, true, &[]);
    ends(&encode(&connect("a", 0)), Some(Reason::ProtocolError), true, &[]);
    ends(b"\x30\x01\0", Some(Reason::MalformedPacket), true, &[]);
    ends(b"\x30\x07\0\x01t\x03\x23\x01\0", Some(Reason::TopicAliasInvalid), true, &[]);
    ends(b"\x30\x04\0\x01#\0", Some(Reason::TopicNameInvalid), true, &[Code::NoRule]);
    ends(&oversized, Some(Reason::PacketTooLarge), true, &[Code::TooLarge]);
}

#[test]
fn a_rejected_message_gets_its_reason_and_frees_its_packet_id() {
    let mut server = Server::new(0);
    server.take(&encode(&publish(QoS::AtLeastOnce, 1, UNREAD, "a")));
    server.take(&encode(&publish(QoS::ExactlyOnce, 2, FORBIDDEN, "b")));
    server.take(&encode(&publish(QoS::ExactlyOnce, 2, "t", "c")));
    while server.connection.handle_stored().is_some() {}
    let acks = decode(&mut server.connection.output.tail);
    let [Packet::PubAck(a), Packet::PubRec(b), Packet::PubRec(c)] = &acks[..] else {
        panic!("{acks:?}");
    };
    assert_eq!(a.reason, PubAckReason::TopicNameInvalid);
    assert_eq!([b.reason, c.reason], [PubRecReason::NotAuthorized, PubRecReason::Success]);
    assert_eq!(server.writes.concat(), ["a", "b", "c"]);
}
