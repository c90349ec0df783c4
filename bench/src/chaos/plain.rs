//! A plain MQTT device: points, corrections, points without a time and rejects, and deletes over HTTP.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use serde_json::json;

use super::ledger::{Ledger, Serial, first_time, metrics};
use super::reader::Reader;
use crate::base::mqtt::Publisher;

/// The longest with which the gateway erases every two seconds.
pub const RETENTION: Duration = Duration::from_secs(40);

/// How a step reaches the gateway.
#[derive(Clone, Copy)]
pub struct Route {
    pub mqtt: SocketAddr,
    pub http: Reader,
    /// How long a sender waits for an answer.
    pub timeout: Duration,
    pub gateway_clock_is_wrong: bool,
}

pub struct Plain {
    pub ledger: Ledger,
    /// Acknowledged messages that have no place in the ledger. Each must be among the points of
    /// [`Self::extra_device`] or in the reject log.
    pub extras: BTreeMap<Serial, Extra>,
    pub deletes: u64,
    last_extra: Serial,
    connection: Option<Publisher>,
    random: Rng,
}

#[derive(Clone, Copy)]
pub struct Extra {
    pub is_reject: bool,
    /// It expires no sooner than this.
    expiry: Option<Instant>,
}

enum Message {
    Point((i64, Serial)),
    Extra(Serial, Extra),
}

impl Plain {
    pub fn new(device: &str, random: Rng) -> Self {
        let (ledger, extras) = (Ledger::new(device, first_time()), BTreeMap::new());
        Self { ledger, extras, deletes: 0, last_extra: 0, connection: None, random }
    }

    pub fn extra_device(&self) -> String {
        format!("{}-stray", self.ledger.device)
    }

    /// Sends a few messages at once, and then perhaps has the gateway make a checkpoint.
    pub fn step(&mut self, route: Route) -> Result<()> {
        self.publish(route)?;
        match self.random.u8(..8) {
            // All that this device has sent is settled, so no older write can land after the delete.
            0 => {
                let times = self.ledger.next_delete(&mut self.random, 5, 50);
                if route.http.delete(&self.ledger.device, &times)? {
                    self.ledger.acknowledge_delete(times);
                    self.deletes += 1;
                }
            }
            1 => _ = route.http.backup()?,
            _ => {}
        }
        Ok(())
    }

    /// The extras that should be among `found`, and are not.
    pub fn lost_extras(&self, found: &BTreeSet<Serial>) -> Vec<Serial> {
        let is_due = |expiry: Option<Instant>| expiry.is_none_or(|expiry| Instant::now() < expiry);
        let due = self.extras.iter().filter(|(_, extra)| is_due(extra.expiry));
        due.map(|(&serial, _)| serial).filter(|serial| !found.contains(serial)).collect()
    }

    pub fn disconnect(&mut self) {
        self.connection = None;
    }

    fn publish(&mut self, route: Route) -> Result<()> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => Publisher::connect(route.mqtt, &self.ledger.device, route.timeout)?,
        };
        connection.set_timeout(route.timeout)?;
        let mut in_flight = Vec::new();
        for _ in 0..self.random.u8(1..8) {
            let (message, device, payload) = self.next_message(route);
            connection.publish(&device, &payload)?;
            in_flight.push(message);
        }
        for message in in_flight {
            connection.acknowledgement()?;
            match message {
                Message::Point(write) => self.ledger.acknowledge(write),
                Message::Extra(serial, extra) => _ = self.extras.insert(serial, extra),
            }
        }
        self.connection = Some(connection);
        Ok(())
    }

    fn next_message(&mut self, route: Route) -> (Message, String, String) {
        let choice = self.random.u8(..8);
        if choice > 1 && !route.gateway_clock_is_wrong {
            let ((time, serial), device) =
                (self.ledger.next_write(&mut self.random), &self.ledger.device);
            let payload = json!({"ts": time, "metrics": metrics(device, serial)});
            return (Message::Point((time, serial)), device.clone(), payload.to_string());
        }
        self.last_extra += 1;
        let (device, serial) = (self.extra_device(), self.last_extra);
        let mut payload = json!({"metrics": metrics(&device, serial)});
        if route.gateway_clock_is_wrong {
            // A good time, which the gateway takes for expired or for the future.
            payload["ts"] = first_time().into();
        } else if choice == 0 {
            payload["ts"] = "noon".into();
        }
        let expiry = (!route.gateway_clock_is_wrong).then(|| Instant::now() + RETENTION);
        let extra = Extra { is_reject: payload.get("ts").is_some(), expiry };
        (Message::Extra(serial, extra), device, payload.to_string())
    }
}
