//! Keeping a connection to one of the gateways while there is something to send, or commands to wait for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::buffer::WriteBuffer;
use crate::Backoff;
use crate::uplink::{Address, Event, Link, LinkError, Login, Sender};

const WAIT_MIN: Duration = Duration::from_millis(100);
const WAIT_MAX: Duration = Duration::from_secs(10);

pub(super) struct Connector {
    addresses: Vec<Address>,
    current: usize,
    login: Login,
    link: Option<Link>,
    /// The id of the spool's last client. A first connection under it has the server close any that is left, whose old
    /// values could otherwise land on their corrections. Only that one uses it, since cloned disks share it.
    predecessor: Option<String>,
    connect_at: Instant,
    backoff: Backoff,
}

impl Connector {
    pub(super) fn new(addresses: Vec<Address>, login: Login, last_client: Option<&str>) -> Self {
        Self {
            predecessor: last_client.filter(|id| *id != login.client_id).map(String::from),
            addresses,
            current: 0,
            login,
            link: None,
            connect_at: Instant::now(),
            backoff: Backoff::new(WAIT_MIN, WAIT_MAX),
        }
    }

    /// Starts the waits over, for a caller who is waiting.
    pub(super) fn reconnect_soon(&mut self, now: Instant) {
        self.backoff.reset();
        self.connect_at = self.connect_at.min(now + WAIT_MIN);
    }

    /// Passes events to the sender, and its batches to the connection.
    pub(super) fn drive(&mut self, now: Instant, sender: &mut Sender, buffer: &Arc<WriteBuffer>) {
        if let Err(cause) = self.exchange(now, sender, buffer) {
            sender.obstacle = Some(format!("{}: {cause}", self.addresses[self.current]));
            sender.handle_disconnect();
            self.predecessor.take_if(|_| cause.is_denial());
            self.link = None;
            self.current = (self.current + 1) % self.addresses.len();
            self.connect_at = now + self.backoff.next_wait();
        }
    }

    pub(super) fn deadline(&self, now: Instant, sender: &Sender) -> Option<Instant> {
        (self.link.is_none() && self.is_needed(now, sender)).then_some(self.connect_at)
    }

    /// Spares the next client its first connection, if this one leaves none that could matter.
    pub(super) fn close(&self, sender: &mut Sender) {
        if self.predecessor.is_none() && sender.is_settled() {
            sender.spool.last_client.set(None);
        }
    }

    fn is_needed(&self, now: Instant, sender: &Sender) -> bool {
        self.login.inbox.is_some() || sender.has_work(now)
    }

    fn exchange(
        &mut self,
        now: Instant,
        sender: &mut Sender,
        buffer: &Arc<WriteBuffer>,
    ) -> Result<(), LinkError> {
        while let Some(event) = self.link.as_ref().and_then(Link::poll_event) {
            match event {
                Event::Ready { .. } if self.predecessor.is_some() => {
                    (self.predecessor, self.link) = (None, None);
                }
                Event::Ready { payload_bytes_max } => {
                    sender.spool.last_client.set(Some(&self.login.client_id));
                    sender.obstacle = None;
                    sender.handle_connect(payload_bytes_max);
                }
                Event::PubAck => sender.handle_puback(now),
                Event::Receipt(receipt) if sender.handle_receipt(now, &receipt) => {
                    self.backoff.reset()
                }
                Event::Receipt(_) => {}
                Event::Obstacle(obstacle) => sender.obstacle = Some(obstacle),
                Event::Listening(refusal) => sender.command_obstacle = refusal,
                Event::Closed(cause) => return Err(cause),
            }
        }
        if sender.handle_timeout(now) {
            return Err(LinkError::NoReceipts(sender.obstacle.take().unwrap_or_default()));
        }
        if let Some(link) = &self.link {
            while let Some(payload) = sender.poll_publish(now) {
                link.publish(payload)?;
            }
        } else if self.connect_at <= now && self.is_needed(now, sender) {
            let (address, buffer) = (&self.addresses[self.current], Arc::clone(buffer));
            let login = match self.predecessor.clone() {
                Some(client_id) => &Login { client_id, inbox: None, ..self.login.clone() },
                None => &self.login,
            };
            self.link = Some(Link::open(address, login, move || buffer.wake())?);
        }
        Ok(())
    }
}
