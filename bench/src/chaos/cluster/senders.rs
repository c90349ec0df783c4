//! Devices that send points, corrections and deletes to either gateway, each with its ledger.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use saltline_sdk::{Client, RowKey, Timestamp};

use crate::chaos::check::{check_summaries, compare, eventually};
use crate::chaos::device::typed;
use crate::chaos::fleet::Fleet;
use crate::chaos::reader::Reader;
use crate::servers::endpoint::Endpoint;

const DEVICES: usize = 12;
/// The others write over HTTP.
const SDK_DEVICES: usize = 4;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Sender {
    /// Of one device.
    fleet: Fleet,
    /// With the writes that it has taken since its last flush.
    sdk: Option<(Client, Vec<(i64, u64)>)>,
    gateways: [Reader; 2],
    failures: u64,
    random: Rng,
}

fn device(number: usize) -> String {
    format!("device{number}")
}

impl Sender {
    pub fn all(gateways: [Endpoint; 2], spools: &Path, random: &mut Rng) -> Result<Vec<Self>> {
        let sender = |number: usize| {
            let [first, second] = [number % 2, 1 - number % 2].map(|it| gateways[it].mqtt);
            let client = Client::builder(format!("mqtt://{first},{second}"));
            let client = (number < SDK_DEVICES).then(|| client.open(spools.join(device(number))));
            Ok(Self {
                fleet: Fleet::of([device(number)], random.fork()),
                sdk: client.transpose()?.map(|client| (client, Vec::new())),
                gateways: gateways.map(|gateway| Reader(gateway.http)),
                failures: 0,
                random: random.fork(),
            })
        };
        (0..DEVICES).map(sender).collect()
    }

    /// A row key among the device's points.
    pub fn any_key(&mut self) -> Result<Vec<u8>> {
        let ledger = &self.fleet.ledgers[0];
        Ok(RowKey::new(&ledger.device, Timestamp::from_nanos(ledger.any_time(&mut self.random)))?
            .encode())
    }

    /// It fails when a fault hits it. The next check shows what that cost.
    pub fn step(&mut self) {
        let outcome = match self.sdk {
            Some(_) => self.send_with_sdk(),
            None => self.fleet.step(self.gateways[self.random.usize(..2)]),
        };
        self.failures += u64::from(outcome.is_err());
    }

    fn send_with_sdk(&mut self) -> Result<()> {
        let (Some((client, unflushed)), ledger) = (&mut self.sdk, &mut self.fleet.ledgers[0])
        else {
            return Ok(());
        };
        for _ in 0..self.random.u8(1..5) {
            let (time, serial) = ledger.next_write(&mut self.random);
            client.write_point(
                &ledger.device,
                Timestamp::from_nanos(time),
                typed(&ledger.device, serial),
            )?;
            unflushed.push((time, serial));
        }
        client.flush_blocking(FLUSH_TIMEOUT)?;
        unflushed.drain(..).for_each(|write| ledger.acknowledge(write));
        Ok(())
    }

    /// Compares both gateways' answers with the ledger.
    pub fn check(&mut self) -> Result<()> {
        eventually(|| self.send_with_sdk()).context("an SDK device is stuck")?;
        let ledger = &self.fleet.ledgers[0];
        for gateway in self.gateways {
            compare(ledger, &eventually(|| gateway.points(&ledger.device))?, &[])?;
        }
        eventually(|| check_summaries(self.gateways[self.random.usize(..2)], &ledger.device))
    }

    /// Acknowledged points and deletes, and failed steps.
    pub fn totals(&self) -> [u64; 3] {
        [self.fleet.ledgers[0].acknowledged_points, self.fleet.deletes, self.failures]
    }
}
