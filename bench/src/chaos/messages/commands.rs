//! Commands for a device that is often away.

use std::collections::BTreeSet;
use std::io;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::clients::Subscriber;
use crate::base::http;
use crate::chaos::ledger::{Serial, metrics};
use crate::chaos::plain::Route;

pub struct Commands {
    pub device: Subscriber,
    last: Serial,
    /// Those that the gateway has accepted, and the device has not got.
    due: BTreeSet<Serial>,
    pub accepted: u64,
}

impl Commands {
    pub fn new(device: String) -> Self {
        Self { device: Subscriber::new(device), last: 0, due: BTreeSet::new(), accepted: 0 }
    }

    pub fn send(&mut self, route: Route) -> Result<()> {
        let id = self.device.id().to_owned();
        self.device.subscribe(route, &[format!("devices/{id}/commands")])?;
        self.last += 1;
        let url = http::url(route.http.0, &format!("/api/v1/devices/{id}/commands"), &[]);
        let command = metrics(&id, self.last).to_string();
        http::post(&url, command.as_bytes()).map_err(io::Error::other)?;
        self.due.insert(self.last);
        self.accepted += 1;
        Ok(())
    }

    /// Takes up to `limit` commands, and no more once it has every accepted one. Any may come twice.
    pub fn read(&mut self, route: Route, limit: usize) -> Result<()> {
        let id = self.device.id().to_owned();
        for _ in 0..limit {
            let Some(&oldest) = self.due.first() else { break };
            let taken = self.device.receive(route, |message| {
                let command: Value = serde_json::from_slice(message.payload)?;
                let serial = command["serial"].as_u64().unwrap_or_default();
                let was_sent = serial <= self.last && command == metrics(&id, serial);
                ensure!(was_sent, "nobody sent {id} the command {command}");
                self.due.remove(&serial);
                Ok(())
            });
            taken.map_err(|error| error.context(format!("{id} waits for command {oldest}")))?;
        }
        Ok(())
    }
}
