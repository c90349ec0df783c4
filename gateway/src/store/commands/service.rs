//! Taking commands within their limits, saying which devices' are due, and recording their delivery.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use saltline_engine::{Engine, Error, Order};
use tokio::sync::{MutexGuard, Notify};
use xxhash_rust::xxh3::xxh3_64;

use super::news::News;
use super::waiting::Waiting;
use super::{Command, Id, record};
use crate::base::limits::{
    COMMANDS_BYTES_MAX, DEVICE_COMMANDS_BYTES_MAX, DEVICE_COMMANDS_MAX, PAGE_MAX,
};
use crate::base::time;
use crate::store::keys;

const NEWS_EVERY: Duration = Duration::from_millis(250);
const SWEEP_EVERY: Duration = Duration::from_secs(600);
const SWEEP_RETRY: Duration = Duration::from_secs(5);
const SWEPT_AT_ONCE: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error(
        "the device's pending commands are at their limit of {DEVICE_COMMANDS_MAX}, or of {} MiB",
        DEVICE_COMMANDS_BYTES_MAX >> 20
    )]
    DeviceFull,
    #[error(
        "this token's pending commands fill its share of the {} MiB that all may take",
        COMMANDS_BYTES_MAX >> 20
    )]
    ShareFull,
    #[error(transparent)]
    Engine(#[from] Error),
}

pub struct Commands {
    engine: Arc<dyn Engine>,
    /// By a digest of the device. Held from reading its commands until `waiting` has their changes.
    changing: [tokio::sync::Mutex<()>; 256],
    waiting: Mutex<Waiting>,
    /// Only on a shared store.
    news: Option<News>,
    /// The devices to try a delivery for, each with its commands that are new.
    due: Mutex<HashMap<Arc<str>, Vec<Id>>>,
    has_due: Notify,
}

impl Commands {
    pub fn new(engine: Arc<dyn Engine>) -> Self {
        Self {
            news: engine.is_shared().then(News::default),
            engine,
            changing: std::array::from_fn(|_| Default::default()),
            waiting: Mutex::default(),
            due: Mutex::default(),
            has_due: Notify::new(),
        }
    }

    /// Returns once the command is synced. It must not be dropped halfway.
    pub async fn send(
        &self,
        device: &str,
        payload: &[u8],
        expires: i64,
        token: &str,
    ) -> Result<Command, SendError> {
        let (alone, mut all) = self.read(device).await?;
        let now = time::now();
        let id = Id::after(all.last().map(|last| last.id), now);
        let (sender, payload_bytes) = (xxh3_64(token.as_bytes()), payload.len() as u32);
        let command = Command { id, expires, delivered: None, sender, payload_bytes };
        all.push(command);

        // Those that have ended make room, the oldest first.
        let (mut count, mut bytes) = (all.len(), all.iter().map(Command::bytes).sum::<u64>());
        let fits =
            |count, bytes| count <= DEVICE_COMMANDS_MAX && bytes <= DEVICE_COMMANDS_BYTES_MAX;
        let mut changes = vec![command.put_payload(device, payload), command.put(device)];
        for old in all.iter().filter(|old| old.id != id && !old.is_pending(now)) {
            if !fits(count, bytes) {
                (count, bytes) = (count - 1, bytes - old.bytes());
                changes.extend(old.removal(device));
            }
        }
        if !fits(count, bytes) {
            return Err(SendError::DeviceFull);
        } else if !self.waiting.lock().has_room(&command, COMMANDS_BYTES_MAX) {
            return Err(SendError::ShareFull);
        }
        self.engine.catalog_write(changes).await?;
        self.waiting.lock().set(device, &all, now);
        drop(alone);
        self.make_due(device, Some(id));
        if let Some(news) = &self.news {
            news.announce(&*self.engine, device, id).await;
        }
        Ok(command)
    }

    /// The newest `limit` before `cursor` with their payloads, newest first, and the next cursor.
    pub async fn page(
        &self,
        device: &str,
        cursor: Option<Id>,
        limit: usize,
    ) -> Result<(Vec<(Command, Vec<u8>)>, Option<Id>), Error> {
        let mut all = record::of_device(&*self.engine, device).await?;
        all.retain(|command| cursor.is_none_or(|cursor| command.id < cursor));
        let start = all.len().saturating_sub(limit);
        let mut page = self.with_payloads(device, &all[start..]).await?;
        page.reverse();
        Ok((page, all.get(start).filter(|_| start > 0).map(|oldest| oldest.id)))
    }

    /// Oldest first, with those of `new` that are delivered already.
    pub async fn pending(&self, device: &str, new: &[Id]) -> Result<Vec<Command>, Error> {
        let (mut all, now) = (self.read(device).await?.1, time::now());
        all.retain(|it| it.is_pending(now) || it.delivered.is_some() && new.contains(&it.id));
        Ok(all)
    }

    /// Leaves out those that have been deleted since they were listed.
    pub async fn with_payloads(
        &self,
        device: &str,
        commands: &[Command],
    ) -> Result<Vec<(Command, Vec<u8>)>, Error> {
        record::with_payloads(&*self.engine, device, commands).await
    }

    /// Also one that expired while it was on its way: the device has it.
    pub async fn mark_delivered(&self, device: &str, ids: &[Id]) -> Result<(), Error> {
        let ((_alone, mut all), now) = (self.read(device).await?, time::now());
        let mut changes = Vec::new();
        for command in all.iter_mut().filter(|it| it.delivered.is_none() && ids.contains(&it.id)) {
            command.delivered = Some(now);
            changes.push(command.put(device));
        }
        if !changes.is_empty() {
            self.engine.catalog_write(changes).await?;
            self.waiting.lock().set(device, &all, now);
        }
        Ok(())
    }

    /// Makes the device's commands due, if it may have any.
    pub fn offer_again(&self, device: &str) {
        if self.news.is_some() || self.waiting.lock().has(device) {
            self.make_due(device, None);
        }
    }

    /// The same, for every id that starts with `prefix`.
    pub fn offer_all_again(&self, prefix: &str) {
        let devices = self.waiting.lock().starting_with(prefix);
        devices.iter().for_each(|device| self.make_due(device, None));
    }

    /// Waits for devices whose commands are due, and gives each with those that are new.
    pub async fn next_due(&self) -> HashMap<Arc<str>, Vec<Id>> {
        self.has_due.notified().await;
        std::mem::take(&mut *self.due.lock())
    }

    fn make_due(&self, device: &str, new: Option<Id>) {
        self.due.lock().entry(device.into()).or_default().extend(new);
        self.has_due.notify_one();
    }

    async fn read(&self, device: &str) -> Result<(MutexGuard<'_, ()>, Vec<Command>), Error> {
        let alone = self.changing[usize::from(xxh3_64(device.as_bytes()) as u8)].lock().await;
        let all = record::of_device(&*self.engine, device).await?;
        self.waiting.lock().set(device, &all, time::now());
        Ok((alone, all))
    }

    /// Finds the commands of earlier runs and of other gateways, and erases old ones, for ever.
    pub async fn maintain(self: Arc<Self>) {
        tokio::join!(self.follow_news(), self.keep_sweeping());
    }

    async fn follow_news(&self) {
        let Some(news) = &self.news else { return };
        let mut last = time::now();
        loop {
            tokio::time::sleep(NEWS_EVERY).await;
            let start = time::now();
            let Ok(found) = news.read(&*self.engine, last).await else { continue };
            last = start;
            found.iter().for_each(|(device, id)| self.make_due(device, Some(*id)));
            // After the deliveries have begun. It lets a filter with a wildcard find them later.
            let devices = found.into_iter().map(|(device, _)| device.into()).collect();
            if let Err(error) = self.refresh(devices).await {
                tracing::debug!("the commands of another gateway could not be read: {error}");
            }
        }
    }

    async fn keep_sweeping(&self) {
        loop {
            let start = Instant::now();
            let pause = match self.sweep().await {
                Ok(()) => SWEEP_EVERY.max(20 * start.elapsed()),
                Err(Error::Unavailable(_)) => SWEEP_RETRY,
                Err(error) => {
                    tracing::error!("the commands cannot be read: {error}");
                    SWEEP_EVERY
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn sweep(&self) -> Result<(), Error> {
        let known = self.waiting.lock().starting_with("");
        self.refresh(known).await?;
        let mut range = keys::under(keys::COMMAND);
        loop {
            let page = self.engine.catalog_scan(range.clone(), Order::Ascending, PAGE_MAX).await?;
            let Some(last) = page.last() else { break };
            range.start = keys::only(last.key.clone()).end;
            let (mut devices, now) = (Vec::new(), time::now());
            for entry in &page {
                let (device, command) = (record::device_of(&entry.key)?, Command::decode(entry)?);
                let is_unknown = command.is_pending(now) && !self.waiting.lock().has(device);
                devices.extend((is_unknown || command.is_outdated(now)).then(|| device.into()));
            }
            self.refresh(devices).await?;
        }
        if self.news.is_some() { News::erase_old(&*self.engine).await } else { Ok(()) }
    }

    async fn refresh(&self, mut devices: Vec<Arc<str>>) -> Result<(), Error> {
        devices.sort_unstable();
        devices.dedup();
        let each = |device: Arc<str>| async move {
            let ((_alone, all), now) = (self.read(&device).await?, time::now());
            if all.iter().any(|command| command.is_pending(now)) {
                self.make_due(&device, None);
            }
            let outdated = all.iter().filter(|command| command.is_outdated(now));
            let removal: Vec<_> = outdated.flat_map(|command| command.removal(&device)).collect();
            if removal.is_empty() { Ok(()) } else { self.engine.catalog_write(removal).await }
        };
        stream::iter(devices).map(Ok).try_for_each_concurrent(SWEPT_AT_ONCE, each).await
    }
}

#[cfg(test)]
mod tests {
    use saltline_engine::embedded::{Embedded, Options};

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_start_finds_what_is_pending_and_erases_what_ended_a_week_ago() {
        let folder = tempfile::tempdir().unwrap();
        let engine: Arc<dyn Engine> =
            Arc::new(Embedded::open(folder.path(), Options::default()).await.unwrap());
        let earlier = Commands::new(engine.clone());
        for (device, days) in [("old", -8), ("recent", -6), ("pending", 1)] {
            let expires = time::now() + days * 86_400_000_000_000;
            earlier.send(device, b"1", expires, "").await.unwrap();
        }
        let commands = Commands::new(engine.clone());
        commands.sweep().await.unwrap();
        assert_eq!(Vec::from_iter(commands.next_due().await.into_keys()), ["pending".into()]);
        for (device, keys) in [("old", 0), ("recent", 2), ("pending", 2)] {
            assert_eq!(record::removal(&*engine, &[device]).await.unwrap().len(), keys);
        }
    }
}
