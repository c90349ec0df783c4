//! What a broker sends, in either version.

use bytes::Bytes;
use rumqttc::v5::mqttbytes::v5 as packets5;
use rumqttc::{self as v3, v5};

use super::fault::Fault;
use crate::ingest::Delivery;

pub struct Message {
    pub topic: Bytes,
    pub payload: Bytes,
    /// Whether it is an old retained message, sent because we subscribed.
    pub is_replayed: bool,
    pub delivery: Delivery,
    /// `None` at QoS 0.
    pub packet_id: Option<u16>,
}

pub enum Event {
    Message(Message),
    /// For each filter, the QoS that it was granted, if any.
    Subscribed(Vec<Option<u8>>),
    Other,
}

pub enum Source {
    V3(Box<v3::EventLoop>),
    V5(Box<v5::EventLoop>),
}

pub struct Events {
    source: Source,
    /// rumqttc reports the end of a connection before the last packets that it has read.
    fault: Option<Fault>,
}

impl Events {
    pub fn new(source: Source) -> Self {
        Self { source, fault: None }
    }

    /// After an error the connection is over, and this must not be called again.
    pub async fn next(&mut self) -> Result<Event, Fault> {
        let fault = match (self.fault.take(), &mut self.source) {
            (Some(fault), _) => fault,
            (None, Source::V3(events)) => match events.poll().await {
                Ok(event) => return Ok(event.into()),
                Err(error) => error.into(),
            },
            (None, Source::V5(events)) => match events.poll().await {
                Ok(event) => return Ok(event.into()),
                Err(error) => error.into(),
            },
        };
        let left = match &mut self.source {
            Source::V3(events) => events.state.events.pop_front().map(Event::from),
            Source::V5(events) => events.state.events.pop_front().map(Event::from),
        };
        let Some(event) = left else { return Err(fault) };
        self.fault = Some(fault);
        Ok(event)
    }
}

impl From<v3::Event> for Event {
    fn from(event: v3::Event) -> Self {
        match event {
            v3::Event::Incoming(v3::Packet::Publish(publish)) => Self::Message(Message {
                packet_id: (publish.qos != v3::QoS::AtMostOnce).then_some(publish.pkid),
                topic: publish.topic.into(),
                payload: publish.payload,
                is_replayed: publish.retain,
                delivery: if publish.dup { Delivery::Resent } else { Delivery::Direct },
            }),
            v3::Event::Incoming(v3::Packet::SubAck(ack)) => {
                let granted = |code| match code {
                    v3::SubscribeReasonCode::Success(qos) => Some(qos as u8),
                    v3::SubscribeReasonCode::Failure => None,
                };
                Self::Subscribed(ack.return_codes.into_iter().map(granted).collect())
            }
            _ => Self::Other,
        }
    }
}

impl From<v5::Event> for Event {
    fn from(event: v5::Event) -> Self {
        match event {
            v5::Event::Incoming(packets5::Packet::Publish(publish)) => Self::Message(Message {
                packet_id: (publish.qos != v5::mqttbytes::QoS::AtMostOnce).then_some(publish.pkid),
                topic: publish.topic,
                payload: publish.payload,
                is_replayed: publish.retain,
                delivery: if publish.dup { Delivery::Resent } else { Delivery::Direct },
            }),
            v5::Event::Incoming(packets5::Packet::SubAck(ack)) => {
                let granted = |code| match code {
                    packets5::SubscribeReasonCode::Success(qos) => Some(qos as u8),
                    _ => None,
                };
                Self::Subscribed(ack.return_codes.into_iter().map(granted).collect())
            }
            _ => Self::Other,
        }
    }
}
