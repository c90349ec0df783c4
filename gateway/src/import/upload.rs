//! Sends points as SDK batches. One is on its way while the next is read, and none overtakes another.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::Scope;

use anyhow::{Context, ensure};
use saltline_engine::{Cell, Row};
use saltline_sdk::Timestamp;
use saltline_sdk::wire::{self, BatchBuilder, Reading, Receipt};

use super::Destination;
use super::report::{Tally, row_key};

/// Small enough that one more row of any width stays within the wire format's limits.
const BATCH_BYTES: usize = 256 << 10;

pub struct Upload {
    batch: BatchBuilder,
    /// The line and key of each point in `batch`.
    rows: Vec<(u64, u64)>,
    /// The same for the batch that is on its way.
    sent: Vec<(u64, u64)>,
    payloads: SyncSender<Vec<u8>>,
    receipts: Receiver<anyhow::Result<Receipt>>,
}

impl Upload {
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        destination: &'scope dyn Destination,
    ) -> Self {
        let (payloads, to_send) = mpsc::sync_channel::<Vec<u8>>(1);
        let (answers, receipts) = mpsc::sync_channel(1);
        let send = move |payload: Vec<u8>| {
            let answer = destination.send_batch(payload.clone())?;
            let receipt = Receipt::decode(&answer).context("the gateway's answer is no receipt")?;
            ensure!(receipt.answers(&payload), "the gateway's receipt is for another batch");
            Ok(receipt)
        };
        scope.spawn(move || {
            to_send.into_iter().try_for_each(|payload| answers.send(send(payload))).is_ok()
        });
        Self {
            batch: BatchBuilder::new(true),
            rows: Vec::new(),
            sent: Vec::new(),
            payloads,
            receipts,
        }
    }

    pub fn add(
        &mut self,
        line: u64,
        device: &str,
        row: Row<'_>,
        tally: &mut Tally,
    ) -> anyhow::Result<()> {
        let mut values = Vec::with_capacity(row.shape.names().len());
        values.extend(row.metrics().map(|(_, cell)| reading(cell)));
        self.batch.push(device, Timestamp::from_nanos(row.time), row.shape.names(), &values);
        self.rows.push((line, row_key(device, row.time)));
        if self.batch.len() == wire::POINTS_MAX || self.batch.size() >= BATCH_BYTES {
            self.send(tally)?;
        }
        Ok(())
    }

    pub fn finish(mut self, tally: &mut Tally) -> anyhow::Result<()> {
        if !self.batch.is_empty() {
            self.send(tally)?;
        }
        self.await_receipt(tally)
    }

    fn send(&mut self, tally: &mut Tally) -> anyhow::Result<()> {
        let payload = self.batch.encode(0);
        self.batch.clear();
        self.await_receipt(tally)?;
        std::mem::swap(&mut self.rows, &mut self.sent);
        Ok(self.payloads.send(payload)?)
    }

    fn await_receipt(&mut self, tally: &mut Tally) -> anyhow::Result<()> {
        let Some((first_line, _)) = self.sent.first() else { return Ok(()) };
        let receipt = self.receipts.recv()?.with_context(|| {
            format!("stopped at line {first_line}, and running the import again is safe")
        })?;
        let mut refusals = receipt.refusals().iter().peekable();
        for (index, (line, key)) in (0..).zip(self.sent.drain(..)) {
            while refusals.next_if(|refusal| refusal.points.end <= index).is_some() {}
            match refusals.peek().filter(|refusal| refusal.points.contains(&index)) {
                Some(refusal) => tally.reject(line, &refusal.reason),
                None => tally.accept(key)?,
            }
        }
        Ok(())
    }
}

fn reading(cell: Cell<&str>) -> Reading<'_> {
    match cell {
        Cell::Decimal(decimal) => Reading::Decimal(decimal),
        Cell::UInt(integer) => Reading::UInt(integer),
        Cell::Float(float) => Reading::Float(float),
        Cell::Bool(boolean) => Reading::Bool(boolean),
        Cell::Text(text) => Reading::Text(text),
    }
}
