//! Keeping a connection to one of the gateways while there is something to send.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::builder::random_seed;
use super::intake::Intake;
use crate::uplink::{Address, Backoff, Courier, Event, Link, Login};

const WAIT_MIN: Duration = Duration::from_millis(100);
const WAIT_MAX: Duration = Duration::from_secs(10);

pub(super) struct Dialer {
    addresses: Vec<Address>,
    current: usize,
    login: Login,
    link: Option<Link>,
    dial_at: Instant,
    backoff: Backoff,
    random: fastrand::Rng,
}

impl Dialer {
    pub(super) fn new(addresses: Vec<Address>, login: Login) -> Self {
        Self {
            addresses,
            current: 0,
            login,
            link: None,
            dial_at: Instant::now(),
            backoff: Backoff::new(WAIT_MIN, WAIT_MAX),
            random: fastrand::Rng::with_seed(random_seed()),
        }
    }

    /// Starts the waits over, for a caller who is waiting.
    pub(super) fn hurry(&mut self, now: Instant) {
        self.backoff.reset();
        self.dial_at = self.dial_at.min(now + WAIT_MIN);
    }

    /// Passes events to the courier, and its batches to the connection.
    pub(super) fn drive(&mut self, now: Instant, courier: &mut Courier, intake: &Arc<Intake>) {
        if let Err(cause) = self.exchange(now, courier, intake) {
            courier.obstacle = Some(format!("{}: {cause}", self.addresses[self.current]));
            courier.handle_disconnect();
            self.link = None;
            self.current = (self.current + 1) % self.addresses.len();
            self.dial_at = now + self.backoff.next_wait(&mut self.random);
        }
    }

    pub(super) fn deadline(&self, now: Instant, courier: &Courier) -> Option<Instant> {
        (self.link.is_none() && courier.has_work(now)).then_some(self.dial_at)
    }

    fn exchange(
        &mut self,
        now: Instant,
        courier: &mut Courier,
        intake: &Arc<Intake>,
    ) -> Result<(), String> {
        while let Some(event) = self.link.as_ref().and_then(Link::poll_event) {
            match event {
                Event::Ready { payload_bytes_max } => {
                    courier.obstacle = None;
                    courier.handle_connect(payload_bytes_max);
                }
                Event::PubAck => courier.handle_puback(now),
                Event::Receipt(receipt) if courier.handle_receipt(now, &receipt) => {
                    self.backoff.reset()
                }
                Event::Receipt(_) => {}
                Event::Obstacle(obstacle) => courier.obstacle = Some(obstacle),
                Event::Closed(cause) => return Err(cause),
            }
        }
        if courier.handle_timeout(now) {
            return Err(courier.obstacle.take().unwrap_or_default());
        }
        if let Some(link) = &self.link {
            while let Some(payload) = courier.poll_publish(now) {
                link.publish(payload)
                    .then_some(())
                    .ok_or("the connection takes no more batches")?;
            }
        } else if self.dial_at <= now && courier.has_work(now) {
            let intake = Arc::clone(intake);
            let link =
                Link::open(&self.addresses[self.current], &self.login, move || intake.wake());
            self.link = Some(link.map_err(|error| error.to_string())?);
        }
        Ok(())
    }
}
