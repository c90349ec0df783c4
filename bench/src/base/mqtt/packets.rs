//! The packets of MQTT 3.1.1 that the bench needs.

use std::io::{self, ErrorKind};

pub const CONNACK: [u8; 4] = [0x20, 2, 0, 0];
pub const DISCONNECT: [u8; 2] = [0xe0, 0];

/// The first bytes of the packets that hold only a packet id.
pub const PUBACK: u8 = 0x40;
pub const PUBREC: u8 = 0x50;
pub const PUBREL: u8 = 0x62;
pub const PUBCOMP: u8 = 0x70;

/// The flags of a PUBLISH.
pub const RETAIN: u8 = 1;
pub const QOS_1: u8 = 2;
pub const QOS_2: u8 = 4;
pub const DUP: u8 = 8;

pub type PacketId = [u8; 2];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Session {
    Clean,
    Persistent,
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

/// What a server sends.
#[derive(Debug)]
pub enum Packet<'a> {
    ConnAck {
        is_resumed: bool,
        code: u8,
    },
    SubAck {
        granted: u8,
    },
    Publish(Publish<'a>),
    /// With its first byte.
    Ack(u8, PacketId),
}

#[derive(Debug)]
pub struct Publish<'a> {
    pub flags: u8,
    pub topic: &'a [u8],
    /// Zero at QoS 0.
    pub id: PacketId,
    pub payload: &'a [u8],
}

impl<'a> Packet<'a> {
    /// The length of the packet that `bytes` start with, once all of it is there.
    pub fn length(bytes: &[u8]) -> Option<usize> {
        let (header, body) = lengths(bytes)?;
        Some(header + body).filter(|&length| length <= bytes.len())
    }

    pub fn parse(whole: &'a [u8]) -> io::Result<Self> {
        let body = lengths(whole).and_then(|(header, _)| whole.get(header..));
        let packet = whole.first().zip(body).and_then(|(&first, body)| match (first, body) {
            (0x30..0x40, _) => Publish::parse(first & 0xf, body).map(Self::Publish),
            (0x20, &[flags, code]) => Some(Self::ConnAck { is_resumed: flags == 1, code }),
            (0x90, &[_, _, granted]) => Some(Self::SubAck { granted }),
            (PUBACK | PUBREC | PUBREL | PUBCOMP, &[high, low]) => {
                Some(Self::Ack(first, [high, low]))
            }
            _ => None,
        });
        let cause = || format!("the server sent {:02x?}", &whole[..whole.len().min(16)]);
        packet.ok_or_else(|| io::Error::new(ErrorKind::InvalidData, cause()))
    }
}

impl<'a> Publish<'a> {
    fn parse(flags: u8, body: &'a [u8]) -> Option<Self> {
        let (length, rest) = body.split_first_chunk()?;
        let (topic, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        let has_id = flags & (QOS_1 | QOS_2) != 0;
        let (&id, payload) = if has_id { rest.split_first_chunk()? } else { (&[0; 2], rest) };
        Some(Self { flags, topic, id, payload })
    }
}

/// Of a packet's fixed header, and of the rest.
fn lengths(bytes: &[u8]) -> Option<(usize, usize)> {
    let last = bytes.iter().skip(1).take(4).position(|byte| byte & 0x80 == 0)? + 1;
    let body = bytes[1..=last].iter().rfold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
    Some((last + 1, body))
}

/// With the longest keep-alive, so that no pings are needed. The texts may have 111 bytes in all.
pub fn connect_packet(client: &str, session: Session, login: Option<&Login>) -> Vec<u8> {
    let flags = if session == Session::Clean { 2 } else { 0 } | login.map_or(0, |_| 0xc0);
    let mut packet = vec![0x10, 0, 0, 4, b'M', b'Q', b'T', b'T', 4, flags, 0xff, 0xff];
    let login = login.into_iter().flat_map(|login| [&*login.user, &login.password]);
    for text in [client].into_iter().chain(login) {
        packet.extend([0, text.len() as u8].into_iter().chain(text.bytes()));
    }
    packet[1] = packet.len() as u8 - 2;
    packet
}

/// For a filter of up to 122 bytes.
pub fn subscribe_packet(filter: &str, qos: u8) -> Vec<u8> {
    let length = filter.len() as u8;
    [&[0x82, 5 + length, 0, 1, 0, length], filter.as_bytes(), &[qos]].concat()
}

pub fn ack_packet(kind: u8, [high, low]: PacketId) -> [u8; 4] {
    [kind, 2, high, low]
}

/// The id of a connection's message number `index`.
pub fn packet_id(index: u64) -> PacketId {
    (1 + (index % 0xffff) as u16).to_be_bytes()
}

/// A PUBLISH at QoS 1, whose payload is `parts` joined.
pub fn append_publish(topic: &str, id: PacketId, parts: &[&str], out: &mut Vec<u8>) {
    append_publish_with(QOS_1, topic, id, parts, out);
}

/// `flags` must have a QoS of 1 or 2.
pub fn append_publish_with(
    flags: u8,
    topic: &str,
    id: PacketId,
    parts: &[&str],
    out: &mut Vec<u8>,
) {
    let mut length = 2 + topic.len() + 2 + parts.iter().map(|part| part.len()).sum::<usize>();
    out.push(0x30 | flags);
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
