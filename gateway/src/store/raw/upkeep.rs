//! Packing new bundles, and erasing those that have expired.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use itertools::Itertools;
use saltline_engine::{CatalogChange, Error, Order};
use tokio::task::block_in_place;

use super::{Bundle, RawLog, SEVERAL};
use crate::store::Pages;
use crate::store::keys::{self, RAW, RAW_NEW};
use crate::store::lock::EditLock;
use crate::store::retention::Keep;

const PACK_EVERY_MAX: Duration = Duration::from_secs(600);
/// So that a gateway that is restarted often does it too.
const FIRST_AFTER: Duration = Duration::from_secs(5);
const ERASE_EVERY_MAX: Duration = Duration::from_secs(3600);
/// Before compression. A bundle is written again each time it grows.
const PACKED_BYTES: usize = 32 << 10;
/// Of the period, since a bundle is erased only with its last message.
const SPAN_SHARE: i64 = 8;

impl RawLog {
    /// Until it is dropped.
    pub async fn maintain(&self, lock: &EditLock) {
        let (mut pause, mut erased) = (FIRST_AFTER, None::<Instant>);
        loop {
            let _ = tokio::time::timeout(pause, self.is_due.notified()).await;
            pause = PACK_EVERY_MAX;
            let Ok(Some(keep)) = self.keep().await else { continue };
            let twentieth = Duration::from_nanos(keep.0 as u64 / 20).max(Duration::from_secs(1));
            pause = pause.min(twentieth);
            let mut outcome = self.pack(lock, keep).await;
            if erased.is_none_or(|at| at.elapsed() >= twentieth.min(ERASE_EVERY_MAX)) {
                (outcome, erased) = (outcome.and(self.erase().await), Some(Instant::now()));
            }
            if let Err(error) = outcome {
                tracing::warn!("kept messages are packed and erased later: {error}");
            }
        }
    }

    async fn pack(&self, lock: &EditLock, keep: Keep) -> Result<(), Error> {
        self.unpacked_bytes.store(0, Ordering::Relaxed);
        let mut pages = Pages::under(&*self.engine, RAW_NEW);
        loop {
            let mut lease = lock.acquire().await?;
            let Some(entries) = pages.next().await? else { return Ok(()) };
            let mut removals =
                entries.iter().map(|it| CatalogChange::remove(it.key.clone())).collect_vec();
            let (mut by_device, mut additions) = (Vec::<(String, Bundle)>::new(), Vec::new());
            for entry in entries {
                let (device, _) = Bundle::parts_of(&entry.key)?;
                if by_device.last().is_none_or(|(last, _)| last != device) {
                    by_device.push((device.into(), Bundle::default()));
                }
                let mut items = Bundle::decode(entry)?.items;
                by_device
                    .last_mut()
                    .into_iter()
                    .for_each(|(_, all)| all.items.extend(std::mem::take(&mut items)));
            }
            for (device, mut new) in by_device {
                lease.confirm().await?;
                let start = keys::raw(RAW, &device);
                let last = self
                    .engine
                    .catalog_scan(keys::under(&start), Order::Descending, 1)
                    .await?
                    .pop();
                let first = new.items.keys().next().copied().unwrap_or_default();
                let has_room = |last: &Bundle| {
                    let is_near = |start: &i64| (0..keep.0 / SPAN_SHARE).contains(&(first - start));
                    last.bytes() < PACKED_BYTES && last.items.keys().next().is_some_and(is_near)
                };
                if let Some(last) = last.map(Bundle::decode).transpose()?.filter(has_room) {
                    removals.push(CatalogChange::remove(last.key));
                    new.items.extend(last.items);
                }
                let keyed = |part: Bundle| part.keyed(start.clone(), fastrand::u32(..)).change();
                block_in_place(|| additions.extend(split(new, keep).into_iter().map(keyed)));
            }
            lease.write_in_order([additions, removals]).await?;
        }
    }

    /// It needs no lock: an edit that writes an expired bundle back only has it erased again.
    async fn erase(&self) -> Result<(), Error> {
        let (mut removals, devices) = (Vec::new(), self.devices("").await?);
        for device in devices.iter().map(|id| &**id).chain([SEVERAL]) {
            let start = keys::raw(RAW, device);
            let mut left = start.clone()..keys::timed(start, self.oldest_kept(device).await?);
            loop {
                let page = self.engine.catalog_page(left.clone(), 1024, 1 << 20).await?;
                let Some(last) = page.last() else { break };
                left.start = keys::only(last.key.clone()).end;
                removals.extend(page.into_iter().map(|entry| CatalogChange::remove(entry.key)));
                if removals.len() >= 1024 {
                    self.engine.catalog_write(std::mem::take(&mut removals)).await?;
                }
            }
        }
        self.engine.catalog_write(removals).await
    }
}

fn split(all: Bundle, keep: Keep) -> Vec<Bundle> {
    let (mut parts, mut bytes, mut start) = (Vec::<Bundle>::new(), usize::MAX, 0);
    for (at, item) in all.items {
        if bytes >= 4 * PACKED_BYTES || at - start > keep.0 / SPAN_SHARE {
            parts.push(Bundle::default());
            (bytes, start) = (0, at);
        }
        bytes += 16 + item.len();
        if let Some(part) = parts.last_mut() {
            part.items.insert(at, item);
        }
    }
    parts
}
