//! A plain MQTT device: points, corrections, points without a time and rejects, and deletes over HTTP.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use serde_json::json;

use super::ledger::{Ledger, Serial, metrics};
use super::{RETENTION, first_time};
use crate::http;
use crate::publisher::Publisher;

/// How a step reaches the gateway.
#[derive(Clone, Copy)]
pub struct Route {
    pub mqtt: SocketAddr,
    pub http: SocketAddr,
    /// How long a sender waits for an answer.
    pub patience: Duration,
    pub gateway_clock_is_wrong: bool,
}

pub struct Plain {
    pub ledger: Ledger,
    /// Acknowledged messages that have no place in the ledger. Each must be among the points of
    /// [`Self::stray_device`] or in the reject log. One without a time expires, no sooner than given.
    pub strays: BTreeMap<Serial, Option<Instant>>,
    pub deletes: u64,
    last_stray: Serial,
    connection: Option<Publisher>,
    random: Rng,
}

enum Message {
    Point((i64, Serial)),
    Stray(Serial, Option<Instant>),
}

impl Plain {
    pub fn new(device: &str, random: Rng) -> Self {
        let (ledger, strays) = (Ledger::new(device, first_time()), BTreeMap::new());
        Self { ledger, strays, deletes: 0, last_stray: 0, connection: None, random }
    }

    pub fn stray_device(&self) -> String {
        format!("{}-stray", self.ledger.device)
    }

    /// Sends a few messages at once, and then perhaps has the gateway make a checkpoint.
    pub fn step(&mut self, route: Route) -> Result<()> {
        self.publish(route)?;
        match self.random.u8(..8) {
            // All that this device has sent is settled, so no older write can land after the delete.
            0 => {
                let times = self.ledger.next_delete(&mut self.random);
                let (from, to) = (times.start.to_string(), times.end.to_string());
                let path = format!("/api/v1/devices/{}/points", self.ledger.device);
                http::delete(&http::url(route.http, &path, &[("from", &from), ("to", &to)]))?;
                self.ledger.acknowledge_delete(times);
                self.deletes += 1;
            }
            1 => _ = http::get(&http::url(route.http, "/api/v1/backup", &[]))?,
            _ => {}
        }
        Ok(())
    }

    /// The strays that should be among `found`, and are not.
    pub fn lost_strays(&self, found: &BTreeSet<Serial>) -> Vec<Serial> {
        let is_due = |expiry: Option<Instant>| expiry.is_none_or(|expiry| Instant::now() < expiry);
        let lost = self
            .strays
            .iter()
            .filter(|&(serial, &expiry)| is_due(expiry) && !found.contains(serial));
        lost.map(|(&serial, _)| serial).collect()
    }

    pub fn hang_up(&mut self) {
        self.connection = None;
    }

    fn publish(&mut self, route: Route) -> Result<()> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => Publisher::connect(route.mqtt, &self.ledger.device, route.patience)?,
        };
        connection.set_patience(route.patience)?;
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
                Message::Stray(serial, expiry) => _ = self.strays.insert(serial, expiry),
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
        self.last_stray += 1;
        let (device, serial) = (self.stray_device(), self.last_stray);
        let (mut payload, mut expiry) = (json!({"metrics": metrics(&device, serial)}), None);
        match choice {
            // A good time, which the gateway takes for expired or for the future.
            _ if route.gateway_clock_is_wrong => payload["ts"] = first_time().into(),
            0 => payload["ts"] = "noon".into(),
            _ => expiry = Some(Instant::now() + RETENTION),
        }
        (Message::Stray(serial, expiry), device, payload.to_string())
    }
}
