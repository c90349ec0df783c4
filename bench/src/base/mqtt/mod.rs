//! MQTT 3.1.1: its packets, and plain, blocking clients for runs in which speed is not the point.

mod packets;

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

pub use self::packets::*;

/// Saltline's own, with `{}` for the device.
pub const TOPIC: &str = "devices/{}/telemetry";

/// Does only what it is told, packet by packet. After an error it is of no use.
pub struct Client {
    stream: TcpStream,
    input: Vec<u8>,
    /// Whether the server had its session.
    pub is_resumed: bool,
}

impl Client {
    /// No read or write waits longer than `timeout`.
    pub fn connect(
        address: SocketAddr,
        id: &str,
        session: Session,
        timeout: Duration,
    ) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(&address, timeout)?;
        stream.set_nodelay(true)?;
        let mut client = Self { stream, input: Vec::new(), is_resumed: false };
        client.set_timeout(timeout)?;
        client.send(&connect_packet(id, session, None))?;
        match client.receive(&mut Vec::new())? {
            Packet::ConnAck { is_resumed, code: 0 } => Ok(Self { is_resumed, ..client }),
            other => Err(unexpected(&other, "an accepting CONNACK")),
        }
    }

    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.stream.set_read_timeout(Some(timeout))?;
        self.stream.set_write_timeout(Some(timeout))
    }

    pub fn send(&mut self, packets: &[u8]) -> io::Result<()> {
        self.stream.write_all(packets)
    }

    pub fn receive<'a>(&mut self, buffer: &'a mut Vec<u8>) -> io::Result<Packet<'a>> {
        loop {
            if let Some(length) = Packet::length(&self.input) {
                buffer.clear();
                buffer.extend(self.input.drain(..length));
                return Packet::parse(buffer);
            }
            let mut more = [0; 4096];
            match self.stream.read(&mut more)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                count => self.input.extend_from_slice(&more[..count]),
            }
        }
    }

    /// Fails unless the next packet grants `qos`.
    pub fn subscribe(&mut self, filter: &str, qos: u8) -> io::Result<()> {
        self.send(&subscribe_packet(filter, qos))?;
        match self.receive(&mut Vec::new())? {
            Packet::SubAck { granted } if granted == qos => Ok(()),
            other => Err(unexpected(&other, &format!("a grant of QoS {qos}"))),
        }
    }

    /// Waits until the server has closed the connection.
    pub fn disconnect(mut self) -> io::Result<()> {
        self.send(&DISCONNECT)?;
        io::copy(&mut self.stream, &mut io::sink()).map(drop)
    }

    /// With what it has read and not yet parsed.
    pub fn into_parts(self) -> (TcpStream, Vec<u8>) {
        (self.stream, self.input)
    }
}

/// Sends at QoS 1, in a clean session.
pub struct Publisher {
    client: Client,
    sent: u64,
    acknowledged: u64,
}

impl Publisher {
    pub fn connect(address: SocketAddr, id: &str, timeout: Duration) -> io::Result<Self> {
        let client = Client::connect(address, id, Session::Clean, timeout)?;
        Ok(Self { client, sent: 0, acknowledged: 0 })
    }

    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.client.set_timeout(timeout)
    }

    pub fn publish(&mut self, device: &str, json: &str) -> io::Result<()> {
        self.publish_with(0, &TOPIC.replace("{}", device), json)
    }

    pub fn publish_with(&mut self, flags: u8, topic: &str, payload: &str) -> io::Result<()> {
        let mut packet = Vec::new();
        append_publish_with(QOS_1 | flags, topic, packet_id(self.sent), &[payload], &mut packet);
        self.sent += 1;
        self.client.send(&packet)
    }

    /// Waits for the PUBACK of the oldest message that has none.
    pub fn acknowledgement(&mut self) -> io::Result<()> {
        let next = packet_id(self.acknowledged);
        self.acknowledged += 1;
        match self.client.receive(&mut Vec::new())? {
            Packet::Ack(PUBACK, id) if id == next => Ok(()),
            other => Err(unexpected(&other, &format!("the PUBACK of {next:?}"))),
        }
    }
}

fn unexpected(packet: &Packet<'_>, wanted: &str) -> io::Error {
    let cause = format!("the server sent {packet:?} in place of {wanted}");
    io::Error::new(ErrorKind::InvalidData, cause)
}
