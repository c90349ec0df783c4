//! A client, an engine and a driver, in virtual time. The client's codec is not the gateway's.

mod deliveries;
mod scenarios;
mod simulation;

use std::time::{Duration, Instant};

use bytes::BytesMut;
use rmqtt_codec::v5;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Connect, LastWill, Packet, Publish};

use super::{Accepted, Connection, End, Event, Handshake};
use crate::decode::{Cause, Code};
use crate::net::mqtt::codec::Reason;

const PACKET_BYTES_MAX: usize = 1000;
/// The topic that no rule reads.
const UNREAD: &str = "unread";
const FORBIDDEN: &str = "forbidden";

fn terms() -> Accepted<'static> {
    Accepted { max_packet_bytes: PACKET_BYTES_MAX, ..Accepted::default() }
}

fn encode(packet: &Packet) -> BytesMut {
    let mut bytes = BytesMut::new();
    packet.write(&mut bytes, None).unwrap();
    bytes
}

fn connect(client_id: &str, keep_alive: u16) -> Packet {
    let will = LastWill::new("will", "gone", QoS::AtMostOnce, false, None);
    let client_id = client_id.into();
    let connect = Connect { keep_alive, client_id, clean_start: true, properties: None };
    Packet::Connect(connect, Some(will), None)
}

fn publish(qos: QoS, pkid: u16, topic: &str, payload: impl ToString) -> Packet {
    Packet::Publish(Publish { pkid, ..Publish::new(topic, qos, payload.to_string(), None) })
}

/// Removes the whole packets that `bytes` start with, up to a DISCONNECT.
fn decode(bytes: &mut BytesMut) -> Vec<Packet> {
    let next = || if *bytes.first()? == 0xe0 { None } else { Packet::read(bytes, None).ok() };
    std::iter::from_fn(next).collect()
}

/// An accepted connection, whose writes are known by their place in `writes`.
struct Server {
    now: Instant,
    connection: Connection<usize>,
    /// The payloads of each write.
    writes: Vec<Vec<String>>,
    refused: Vec<Code>,
}

impl Server {
    fn new(keep_alive: u16) -> Self {
        let now = Instant::now();
        let mut handshake = Handshake::new(now, encode(&connect("a", keep_alive)));
        let connect = handshake.poll_connect().unwrap().unwrap();
        let mut connection = handshake.accept(now, *connect, terms());
        assert!(matches!(decode(&mut connection.output.tail)[..], [Packet::ConnAck(_)]));
        Self { now, connection, writes: Vec::new(), refused: Vec::new() }
    }

    fn read(&mut self, bytes: &[u8]) {
        assert!(self.connection.wants_input());
        self.connection.input.extend_from_slice(bytes);
        self.connection.handle_input(self.now);
    }

    /// Opens a write, which is full after `events_max`.
    fn fill_write(&mut self, events_max: usize) {
        assert!(self.connection.wants_write());
        let mut payloads = Vec::new();
        for _ in 0..events_max {
            match self.connection.poll_event() {
                Some(Event::Publish(publish)) => {
                    payloads.push(String::from_utf8(publish.payload.to_vec()).unwrap());
                    let rejected = match &*publish.topic {
                        UNREAD => Some(Cause::new(Code::NoRule, "?")),
                        FORBIDDEN => Some(Cause::new(Code::NotAuthorized, "?")),
                        _ => None,
                    };
                    self.connection.acknowledge(&publish, rejected);
                }
                Some(Event::Refused(message)) => self.refused.push(message.2.code),
                Some(Event::Subscribe(..) | Event::Unsubscribe(..)) => unreachable!(),
                None => break,
            }
        }
        self.connection.close_write(|| 0);
        self.writes.push(payloads);
    }

    fn submit(&mut self) {
        self.connection.handle_submitted(self.writes.len() - 1);
    }

    /// Reads bytes, and submits them as one write.
    fn take(&mut self, bytes: &[u8]) {
        self.read(bytes);
        self.fill_write(usize::MAX);
        self.submit();
    }

    /// Lets time pass, with a timeout at each deadline. Returns whether the connection is still open.
    fn wait(&mut self, time: Duration) -> bool {
        let until = self.now + time;
        while !self.connection.has_ended() && self.connection.deadline() <= until {
            self.now = self.now.max(self.connection.deadline());
            self.connection.handle_timeout(self.now);
        }
        self.now = until;
        !self.connection.has_ended()
    }

    /// The reason that the client is told, and whether its will is due.
    fn finish(mut self) -> (Option<Reason>, bool) {
        assert!(self.connection.has_ended());
        let has_will = self.connection.take_will().is_some();
        let (output, end) = self.connection.finish();
        let mut output = output.tail;
        decode(&mut output);
        let told = tokio_util::codec::Decoder::decode(&mut v5::Codec::default(), &mut output);
        match (told.unwrap(), end) {
            (Some((v5::Packet::Disconnect(told), _)), End::ByServer(reason, _)) => {
                assert_eq!(told.reason_code as u8, reason as u8);
                (Some(reason), has_will)
            }
            (None, End::ByClient) => (None, has_will),
            other => panic!("{other:?}"),
        }
    }
}
