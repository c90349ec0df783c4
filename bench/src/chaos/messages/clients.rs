//! Clients with persistent sessions. They keep their own side of each exchange, whatever happens to the gateway.
//!
//! An `io::Error` is a lost connection. Any other error is a broken promise.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::base::mqtt::{
    Client, DUP, PUBACK, PUBCOMP, PUBREC, PUBREL, Packet, PacketId, Publish, QOS_1, QOS_2, Session,
    ack_packet, append_publish_with, packet_id,
};
use crate::chaos::plain::Route;

struct Link {
    id: String,
    client: Option<Client>,
    /// Whether the gateway has acknowledged something that needs the session.
    is_stored: bool,
}

impl Link {
    fn new(id: String) -> Self {
        Self { id, client: None, is_stored: false }
    }

    /// The caller puts it back unless it has failed.
    fn take(&mut self, route: Route) -> Result<Client> {
        if let Some(client) = self.client.take() {
            client.set_timeout(route.timeout)?;
            return Ok(client);
        }
        let client = Client::connect(route.mqtt, &self.id, Session::Persistent, route.timeout)?;
        ensure!(client.is_resumed || !self.is_stored, "the session of {} is lost", self.id);
        Ok(client)
    }
}

/// `T` tells the caller what a message was.
pub struct Sender<T> {
    link: Link,
    exchanges: Vec<Exchange<T>>,
}

struct Exchange<T> {
    id: PacketId,
    packet: Vec<u8>,
    sends: u32,
    /// `None` once only its PUBCOMP is missing.
    meaning: Option<T>,
}

impl<T> Sender<T> {
    pub fn new(id: String) -> Self {
        Self { link: Link::new(id), exchanges: Vec::new() }
    }

    /// Packet ids are used again at once, so a release that the gateway forgets costs a message.
    pub fn add(&mut self, flags: u8, topic: &str, payload: &str, meaning: T) {
        let is_free = |id: &PacketId| self.exchanges.iter().all(|other| other.id != *id);
        let (id, mut packet) = ((0..0xffff).map(packet_id).find(is_free), Vec::new());
        let id = id.expect("few messages are in flight");
        append_publish_with(flags, topic, id, &[payload], &mut packet);
        self.exchanges.push(Exchange { id, packet, sends: 0, meaning: Some(meaning) });
    }

    /// Ends every exchange. `acknowledge` is also told whether the message had to be sent again.
    pub fn flush(&mut self, route: Route, mut acknowledge: impl FnMut(T, bool)) -> Result<()> {
        let (mut client, mut buffer) = (self.link.take(route)?, Vec::new());
        for exchange in &mut self.exchanges {
            if exchange.sends > 0 && exchange.meaning.is_some() {
                exchange.packet[0] |= DUP;
            }
            exchange.sends += 1;
            client.send(&exchange.packet)?;
        }
        while !self.exchanges.is_empty() {
            let packet = client.receive(&mut buffer)?;
            let place = |id| self.exchanges.iter().position(|exchange| exchange.id == id);
            let (kind, place) = match packet {
                Packet::Ack(kind, id) if let Some(place) = place(id) => (kind, place),
                other => bail!("{} got {other:?}, which answers nothing", self.link.id),
            };
            let exchange = &mut self.exchanges[place];
            match (kind, exchange.meaning.take()) {
                (PUBACK | PUBREC, Some(meaning)) => acknowledge(meaning, exchange.sends > 1),
                (PUBCOMP, None) => {}
                _ => bail!("{} got the answer {kind:#x} out of turn", self.link.id),
            }
            if kind == PUBREC {
                self.link.is_stored = true;
                exchange.packet = ack_packet(PUBREL, exchange.id).into();
                client.send(&exchange.packet)?;
            } else {
                self.exchanges.remove(place);
            }
        }
        self.link.client = Some(client);
        Ok(())
    }

    pub fn disconnect(&mut self) {
        self.link.client = None;
    }
}

pub struct Subscriber {
    link: Link,
    /// Of the messages at QoS 2 that it has taken, and the gateway has not released.
    taken: BTreeSet<PacketId>,
}

impl Subscriber {
    pub fn new(id: String) -> Self {
        Self { link: Link::new(id), taken: BTreeSet::new() }
    }

    pub fn id(&self) -> &str {
        &self.link.id
    }

    /// At QoS 2, and only once: from then on the gateway must remember it.
    pub fn subscribe(&mut self, route: Route, filters: &[String]) -> Result<()> {
        if !self.link.is_stored {
            let mut client = self.link.take(route)?;
            filters.iter().try_for_each(|filter| client.subscribe(filter, 2))?;
            self.link.is_stored = true;
        }
        Ok(())
    }

    /// Answers packets until `take` has got a message, as the client's program would.
    pub fn receive(
        &mut self,
        route: Route,
        take: impl FnOnce(&Publish<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut client, mut buffer) = (self.link.take(route)?, Vec::new());
        loop {
            match client.receive(&mut buffer)? {
                Packet::Ack(PUBREL, id) => {
                    self.taken.remove(&id);
                    client.send(&ack_packet(PUBCOMP, id))?;
                }
                Packet::Publish(publish) if publish.flags & (QOS_1 | QOS_2) != 0 => {
                    let kind = if publish.flags & QOS_2 == 0 { PUBACK } else { PUBREC };
                    if kind == PUBREC && !self.taken.insert(publish.id) {
                        client.send(&ack_packet(kind, publish.id))?;
                        continue;
                    }
                    take(&publish)?;
                    client.send(&ack_packet(kind, publish.id))?;
                    self.link.client = Some(client);
                    return Ok(());
                }
                other => bail!("{} got {other:?}", self.link.id),
            }
        }
    }

    pub fn disconnect(&mut self) {
        self.link.client = None;
    }
}
