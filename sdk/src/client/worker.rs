//! The client's own thread. It alone uses the spool, and so may block on the disk.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::buffer::{SEALED_MAX, Settings, WhenFull, WriteBuffer};
use super::connector::Connector;
use super::waiter::{Goal, Waiters};
use crate::Error;
use crate::retry::random_seed;
use crate::spool::{Record, Spool};
use crate::uplink::{Sender, Timekeeper};

const DISK_RETRY: Duration = Duration::from_millis(500);

pub(super) struct Worker {
    pub(super) buffer: Arc<WriteBuffer>,
    sender: Sender,
    connector: Connector,
    waiters: Waiters,
    /// Accepted batches that the disk has not taken yet, and their size as they were sealed.
    unspooled: Vec<Record>,
    unspooled_bytes: u64,
    /// Why it has not, and when to try again.
    failure: Option<(Error, Instant)>,
    send_at: Instant,
}

impl Worker {
    pub(super) fn new(
        settings: Settings,
        spool: Spool,
        connector: Connector,
        timekeeper: Timekeeper,
    ) -> Self {
        let mut sender =
            Sender::new(Instant::now(), spool, settings.batch, timekeeper, random_seed());
        sender.outcomes.on_refusal = settings.on_refusal.clone();
        let buffer = Arc::new(WriteBuffer::new(settings, sender.spool.end(), sender.stats()));
        Self {
            send_at: Instant::now() + buffer.settings.send_interval,
            waiters: Waiters::default(),
            unspooled: Vec::new(),
            unspooled_bytes: 0,
            failure: None,
            buffer,
            sender,
            connector,
        }
    }

    pub(super) fn run(mut self) {
        let mut deadline = self.connector.deadline(Instant::now(), &self.sender);
        loop {
            let requests = self.buffer.wait_for_work(deadline);
            let may_try_disk = self.failure.as_ref().is_none_or(|(_, at)| *at <= Instant::now());
            if may_try_disk || requests.as_ref().is_none_or(|requests| !requests.is_empty()) {
                self.failure = self.spool().err().map(|error| (error, Instant::now() + DISK_RETRY));
            }
            self.sender.look_at_system_clock();
            let Some(requests) = requests else {
                self.connector.close(&mut self.sender);
                return self.warn_of_loss();
            };
            let tasks = self.buffer.take_tasks().into_iter();
            let replies = Vec::from_iter(tasks.map(|task| task(&mut self.sender)));

            let now = Instant::now();
            for request in requests {
                let mut refusals = 0;
                if let Goal::StoredBy(_) = request.goal {
                    self.connector.reconnect_soon(now);
                    refusals = self.sender.retry_refused_now(now);
                }
                self.waiters.add(request, refusals);
            }
            self.release(now);
            self.connector.drive(now, &mut self.sender, &self.buffer);
            // Counters first, so that they are right by the time a flush returns.
            self.report();
            replies.into_iter().for_each(|reply| reply());
            self.waiters.answer(
                now,
                &mut self.sender,
                self.failure.as_ref().map(|(error, _)| error),
            );
            deadline = self.deadline(now);
        }
    }

    /// Compresses the sealed batches, and syncs them together.
    fn spool(&mut self) -> Result<(), Error> {
        let (mut used, mut taken) = (None, 0);
        // The limit covers all that were sealed at the start. Later ones bring their own wake-up.
        while let Some(mut batch) = self.buffer.swap_sealed(used.take(), taken < 2 * SEALED_MAX) {
            let first = self.unspooled.last().map_or(self.sender.spool.end(), Record::end);
            self.unspooled.push(Record::new(first, &batch));
            self.unspooled_bytes += batch.size() as u64;
            batch.clear();
            batch.set_boot(None);
            (used, taken) = (Some(batch), taken + 1);
        }
        self.sender.spool.append(&mut self.unspooled)?;
        let settings = &self.buffer.settings;
        if settings.when_full == WhenFull::DropOldest {
            self.sender.drop_down_to(settings.spool_bytes_max)?;
        }
        Ok(())
    }

    fn release(&mut self, now: Instant) {
        let settings = &self.buffer.settings;
        let is_urgent = self.waiters.flush_deadline().is_some()
            || self.sender.spool.bytes() > settings.spool_bytes_max / 2;
        if self.sender.holds_points_back() && (is_urgent || self.send_at <= now) {
            self.sender.release();
            self.send_at = now + settings.send_interval;
        }
    }

    fn report(&mut self) {
        let is_spooled = self.unspooled.is_empty();
        let sealed_bytes = if is_spooled { std::mem::take(&mut self.unspooled_bytes) } else { 0 };
        let failure = self.failure.as_ref().map(|(error, _)| error.clone());
        self.buffer.report(&self.sender, sealed_bytes, failure);
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        let deadlines = [
            self.failure.as_ref().map(|(_, retry_at)| *retry_at),
            self.sender.holds_points_back().then_some(self.send_at),
            self.sender.poll_deadline(now),
            self.connector.deadline(now, &self.sender),
            self.waiters.flush_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// No caller is left to return this to, and it must not pass in silence.
    fn warn_of_loss(&self) {
        if let (Some((error, _)), Some(last)) = (&self.failure, self.unspooled.last()) {
            let points = last.end() - self.sender.spool.end();
            let _ = writeln!(
                std::io::stderr(),
                "saltline: {points} points were lost on closing: {error}"
            );
        }
    }
}

impl Drop for Worker {
    /// Also after a panic, so that no caller waits for a thread that is gone.
    fn drop(&mut self) {
        self.buffer.close();
    }
}
