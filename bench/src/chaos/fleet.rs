//! Devices that write over HTTP, in bulk and with many deletes. They fill segments of several pages.

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};

use super::ledger::{Ledger, first_time, metrics};
use super::reader::Reader;

const DEVICES: usize = 6;

pub struct Fleet {
    pub ledgers: Vec<Ledger>,
    pub deletes: u64,
    random: Rng,
}

impl Fleet {
    pub fn new(random: Rng) -> Self {
        Self::of((0..DEVICES).map(|number| format!("fleet{number}")), random)
    }

    pub fn of(devices: impl IntoIterator<Item = String>, random: Rng) -> Self {
        let ledgers =
            devices.into_iter().map(|device| Ledger::new(&device, first_time())).collect();
        Self { ledgers, deletes: 0, random }
    }

    pub fn step(&mut self, gateway: Reader) -> Result<()> {
        let device = self.random.usize(..self.ledgers.len());
        if self.random.u8(..5) == 0 {
            return self.delete(gateway, device);
        }
        let count = if self.random.u8(..20) == 0 { 200 } else { self.random.u8(1..10) };
        let ledger = &mut self.ledgers[device];
        let writes = Vec::from_iter((0..count).map(|_| ledger.next_write(&mut self.random)));
        let point =
            |&(ts, serial): &_| json!({"ts": ts, "metrics": metrics(&ledger.device, serial)});
        gateway.write(&ledger.device, &Value::from_iter(writes.iter().map(point)).to_string())?;
        writes.into_iter().for_each(|write| ledger.acknowledge(write));
        Ok(())
    }

    /// Takes something from every device.
    pub fn delete_from_all(&mut self, gateway: Reader) -> Result<()> {
        (0..self.ledgers.len()).try_for_each(|device| self.delete(gateway, device))
    }

    fn delete(&mut self, gateway: Reader, device: usize) -> Result<()> {
        let ledger = &mut self.ledgers[device];
        let times = ledger.next_delete(&mut self.random, 100, 5);
        // A device that seems unknown may have points in a write whose sync has failed.
        if gateway.delete(&ledger.device, &times)? {
            ledger.acknowledge_delete(times);
            self.deletes += 1;
        }
        Ok(())
    }
}
