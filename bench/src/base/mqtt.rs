//! The packets of MQTT 3.1.1 at QoS 1, and a plain, blocking client for runs in which speed is not the point.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

/// Saltline's own, with `{}` for the device.
pub const TOPIC: &str = "devices/{}/telemetry";
pub const CONNACK: [u8; 4] = [0x20, 2, 0, 0];

/// A clean session with the longest keep-alive, so that no pings are needed.
pub fn connect_packet(client: &str) -> Vec<u8> {
    let length = client.len() as u8;
    let header = [0x10, 12 + length, 0, 4, b'M', b'Q', b'T', b'T', 4, 2, 0xff, 0xff, 0, length];
    [&header, client.as_bytes()].concat()
}

/// The id of a connection's message number `index`.
pub fn packet_id(index: u64) -> [u8; 2] {
    (1 + (index % 0xffff) as u16).to_be_bytes()
}

/// A PUBLISH at QoS 1, whose payload is `parts` joined.
pub fn append_publish(topic: &str, id: [u8; 2], parts: &[&str], out: &mut Vec<u8>) {
    let mut length = 2 + topic.len() + 2 + parts.iter().map(|part| part.len()).sum::<usize>();
    out.push(0x32);
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.extend((topic.len() as u16).to_be_bytes());
    out.extend_from_slice(topic.as_bytes());
    out.extend(id);
    parts.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
}

pub struct Publisher {
    stream: TcpStream,
    sent: u64,
    acknowledged: u64,
}

impl Publisher {
    /// No read or write waits longer than `timeout`. After an error the connection is of no use.
    pub fn connect(address: SocketAddr, client: &str, timeout: Duration) -> io::Result<Self> {
        let mut stream = TcpStream::connect_timeout(&address, timeout)?;
        stream.set_nodelay(true)?;
        stream.write_all(&connect_packet(client))?;
        let mut publisher = Self { stream, sent: 0, acknowledged: 0 };
        publisher.set_timeout(timeout)?;
        publisher.expect(CONNACK)?;
        Ok(publisher)
    }

    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.stream.set_read_timeout(Some(timeout))?;
        self.stream.set_write_timeout(Some(timeout))
    }

    pub fn publish(&mut self, device: &str, json: &str) -> io::Result<()> {
        self.publish_on(&TOPIC.replace("{}", device), json)
    }

    pub fn publish_on(&mut self, topic: &str, json: &str) -> io::Result<()> {
        let mut packet = Vec::new();
        append_publish(topic, packet_id(self.sent), &[json], &mut packet);
        self.sent += 1;
        self.stream.write_all(&packet)
    }

    /// Waits for the PUBACK of the oldest message that has none.
    pub fn acknowledgement(&mut self) -> io::Result<()> {
        let [high, low] = packet_id(self.acknowledged);
        self.acknowledged += 1;
        self.expect([0x40, 2, high, low])
    }

    fn expect(&mut self, packet: [u8; 4]) -> io::Result<()> {
        let mut answer = [0; 4];
        self.stream.read_exact(&mut answer)?;
        if answer == packet {
            return Ok(());
        }
        let cause = format!("the server sent {answer:02x?} in place of {packet:02x?}");
        Err(io::Error::new(ErrorKind::InvalidData, cause))
    }
}
