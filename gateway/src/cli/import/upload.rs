//! Sends points as SDK batches. One is on its way while the next is read, and none overtakes another.

use std::thread::{Scope, ScopedJoinHandle};

use anyhow::{Context, ensure};
use saltline_engine::Row;
use saltline_sdk::Timestamp;
use saltline_sdk::http::{Client, Method, Params};
use saltline_sdk::wire::{self, BatchBuilder, Receipt};

use super::overwrites::Mark;
use super::report::Counter;

/// Small enough that one more row of any width stays within the wire format's limits.
const BATCH_BYTES: usize = 256 << 10;

/// The line and mark of each point in a batch.
type Rows = Vec<(u64, Mark)>;

pub struct Upload<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    gateway: &'scope Client,
    batch: BatchBuilder,
    rows: Rows,
    /// The batch that is on its way.
    sent: Option<(Rows, ScopedJoinHandle<'scope, anyhow::Result<Receipt>>)>,
}

impl<'scope, 'env> Upload<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, gateway: &'scope Client) -> Self {
        Self { scope, gateway, batch: BatchBuilder::new(true), rows: Vec::new(), sent: None }
    }

    pub fn add(
        &mut self,
        line: u64,
        mark: Mark,
        device: &str,
        row: Row<'_>,
        counter: &mut Counter<'_>,
    ) -> anyhow::Result<()> {
        let mut values = Vec::with_capacity(row.shape.names().len());
        values.extend(row.metrics().map(|(_, cell)| cell));
        let names = Vec::from_iter(row.names());
        self.batch.push(device, Timestamp::from_nanos(row.time), &names, &values);
        self.rows.push((line, mark));
        if self.batch.len() == wire::POINTS_MAX || self.batch.size() >= BATCH_BYTES {
            self.send(counter)?;
        }
        Ok(())
    }

    pub fn finish(mut self, counter: &mut Counter<'_>) -> anyhow::Result<()> {
        if !self.batch.is_empty() {
            self.send(counter)?;
        }
        self.await_receipt(counter)
    }

    fn send(&mut self, counter: &mut Counter<'_>) -> anyhow::Result<()> {
        let (gateway, payload) = (self.gateway, self.batch.encode(0));
        self.batch.clear();
        self.await_receipt(counter)?;
        let receipt = self.scope.spawn(move || {
            let params = Params::default().with("history", [true]);
            let request = gateway.request(Method::POST, &["batch"], &params);
            let answer = request.body(payload.clone()).call()?.bytes()?;
            let receipt = Receipt::decode(&answer).context("the gateway's answer is no receipt")?;
            ensure!(receipt.answers(&payload), "the gateway's receipt is for another batch");
            Ok(receipt)
        });
        self.sent = Some((std::mem::take(&mut self.rows), receipt));
        Ok(())
    }

    fn await_receipt(&mut self, counter: &mut Counter<'_>) -> anyhow::Result<()> {
        let Some((rows, receipt)) = self.sent.take() else { return Ok(()) };
        let receipt = receipt.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let receipt = receipt.with_context(|| {
            format!("stopped at line {}, and running the import again is safe", rows[0].0)
        })?;
        let mut refusals = receipt.refusals().iter().peekable();
        for (index, (line, mark)) in (0..).zip(rows) {
            while refusals.next_if(|refusal| refusal.points.end <= index).is_some() {}
            match refusals.peek().filter(|refusal| refusal.points.contains(&index)) {
                Some(refusal) => counter.reject(line, &refusal.reason),
                None => counter.accept(mark)?,
            }
        }
        Ok(())
    }
}
