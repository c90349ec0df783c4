//! An MQTT 5 client that does only what it is told, packet by packet. Its codec is not the gateway's.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::BytesMut;
use rumqttc::v5::mqttbytes::v5::{
    Connect, ConnectProperties, ConnectReturnCode, Filter, LastWill, Login, Packet, PingReq,
    PubAck, Publish, Subscribe, SubscribeReasonCode,
};
use rumqttc::v5::mqttbytes::{Error, QoS};

use crate::harness::TIMEOUT;

pub struct MqttClient {
    pub stream: TcpStream,
    input: BytesMut,
}

impl MqttClient {
    pub fn over(stream: TcpStream) -> Self {
        Self { stream, input: BytesMut::new() }
    }

    pub fn connect(address: &str, client_id: &str) -> Self {
        Self::connect_with(address, client_id, 0, None)
    }

    pub fn connect_with(
        address: &str,
        client_id: &str,
        keep_alive: u16,
        will: Option<(&str, &str)>,
    ) -> Self {
        let (client, code) = Self::open(address, client_id, keep_alive, will, None);
        assert_eq!(code, ConnectReturnCode::Success);
        client
    }

    /// Connects with a user name and a password. An empty one is left out.
    pub fn log_in(
        address: &str,
        client_id: &str,
        (user, password): (&str, &str),
        will: Option<(&str, &str)>,
    ) -> (Self, ConnectReturnCode) {
        Self::open(address, client_id, 0, will, Some(Login::new(user, password)))
    }

    /// Asks for a session that lasts, and returns whether there was one. An empty token is none.
    pub fn resume(address: &str, client_id: &str, token: &str) -> (Self, bool) {
        let mut client = Self::over(TcpStream::connect(address).unwrap());
        client.stream.set_nodelay(true).unwrap();
        let properties = Some(ConnectProperties {
            session_expiry_interval: Some(3600),
            ..ConnectProperties::new()
        });
        let connect =
            Connect { keep_alive: 0, client_id: client_id.into(), clean_start: false, properties };
        client.send(&Packet::Connect(connect, None, Some(Login::new("", token))));
        let Some(Packet::ConnAck(ack)) = client.receive() else { panic!("expected a CONNACK") };
        assert_eq!(ack.code, ConnectReturnCode::Success);
        (client, ack.session_present)
    }

    /// Says goodbye, and waits until the gateway has closed the connection.
    pub fn leave(mut self) {
        self.stream.write_all(&[0xe0, 0]).unwrap();
        while self.receive().is_some() {}
    }

    fn open(
        address: &str,
        client_id: &str,
        keep_alive: u16,
        will: Option<(&str, &str)>,
        login: Option<Login>,
    ) -> (Self, ConnectReturnCode) {
        let mut client = Self::over(TcpStream::connect(address).unwrap());
        client.stream.set_nodelay(true).unwrap();
        let connect = Connect {
            keep_alive,
            client_id: client_id.into(),
            clean_start: true,
            properties: None,
        };
        let will = will
            .map(|(topic, payload)| LastWill::new(topic, payload, QoS::AtLeastOnce, false, None));
        client.send(&Packet::Connect(connect, will, login));
        let Some(Packet::ConnAck(ack)) = client.receive() else { panic!("expected a CONNACK") };
        (client, ack.code)
    }

    pub fn send(&mut self, packet: &Packet) {
        self.stream.write_all(&encode(packet)).unwrap();
    }

    /// Sends at QoS 1, without waiting.
    pub fn publish(&mut self, id: u16, topic: &str, payload: impl AsRef<[u8]>) {
        self.send(&publish_packet(QoS::AtLeastOnce, id, topic, payload));
    }

    pub fn subscribe(&mut self, filter: &str) {
        assert!(self.try_subscribe(filter), "{filter} is refused");
    }

    /// Returns whether it was granted.
    pub fn try_subscribe(&mut self, filter: &str) -> bool {
        self.try_subscribe_at(filter, QoS::AtLeastOnce)
    }

    pub fn try_subscribe_at(&mut self, filter: &str, qos: QoS) -> bool {
        self.send(&Packet::Subscribe(Subscribe {
            pkid: 1,
            ..Subscribe::new(Filter::new(filter, qos), None)
        }));
        let Some(Packet::SubAck(ack)) = self.receive() else { panic!("expected a SUBACK") };
        matches!(ack.return_codes[..], [SubscribeReasonCode::Success(_)])
    }

    /// Fails unless the answer is the next packet, which shows that nothing else was sent before it.
    pub fn ping(&mut self) {
        self.send(&Packet::PingReq(PingReq));
        assert!(matches!(self.receive(), Some(Packet::PingResp(_))));
    }

    pub fn ack(&mut self) -> PubAck {
        match self.receive() {
            Some(Packet::PubAck(ack)) => ack,
            other => panic!("expected a PUBACK, got {other:?}"),
        }
    }

    /// The topic and payload of the next packet, a PUBLISH.
    pub fn message(&mut self) -> (String, Vec<u8>) {
        match self.receive() {
            Some(Packet::Publish(publish)) => {
                (String::from_utf8(publish.topic.into()).unwrap(), publish.payload.into())
            }
            other => panic!("expected a PUBLISH, got {other:?}"),
        }
    }

    /// `None` once the connection is closed.
    pub fn receive(&mut self) -> Option<Packet> {
        self.receive_within(TIMEOUT).expect("no packet came")
    }

    pub fn receive_within(&mut self, time: Duration) -> Result<Option<Packet>, ErrorKind> {
        self.stream.set_read_timeout(Some(time)).unwrap();
        loop {
            match Packet::read(&mut self.input, None) {
                Err(Error::InsufficientBytes(_)) => {}
                packet => return Ok(Some(packet.unwrap())),
            }
            let mut buffer = [0; 4096];
            match self.stream.read(&mut buffer) {
                Ok(count @ 1..) => self.input.extend_from_slice(&buffer[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(error.kind()),
                _ => return Ok(None),
            }
        }
    }

    /// The reason code of the DISCONNECT that comes next. rumqttc cannot read all of them.
    pub fn disconnect_code(&mut self) -> u8 {
        let mut rest = self.input.to_vec();
        self.stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        self.stream.read_to_end(&mut rest).unwrap();
        assert_eq!(rest.first(), Some(&0xe0), "expected a DISCONNECT, got {rest:?}");
        rest[if rest[1] < 0x80 { 2 } else { 3 }]
    }
}

pub fn publish_packet(qos: QoS, id: u16, topic: &str, payload: impl AsRef<[u8]>) -> Packet {
    Packet::Publish(Publish {
        pkid: id,
        ..Publish::new(topic, qos, payload.as_ref().to_vec(), None)
    })
}

pub fn encode(packet: &Packet) -> BytesMut {
    let mut bytes = BytesMut::new();
    packet.write(&mut bytes, None).unwrap();
    bytes
}
