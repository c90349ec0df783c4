//! Erasing what is past the retention: points, rejects, and all that is kept of a device with no point left.

use std::future::ready;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use saltline_engine::{CatalogChange, Deletion, Error};

use super::Ingest;
use super::delete::has_reading_within;
use crate::base::time;
use crate::decode::Code;
use crate::store::rejects::Reject;
use crate::store::retention::{Keep, Policy};
use crate::store::tags::{Timeline, kept};

/// So few that the writes behind their removal hardly wait.
const DEVICES_PER_STEP: usize = 500;
const READS_IN_FLIGHT: usize = 8;
/// On a full disk, so many devices are forgotten only once their points have made room for that.
const PUT_OFF_MAX: usize = 1_000_000;
const ROOM_WAIT_MAX: Duration = Duration::from_secs(30);

impl Ingest {
    /// Follows the stored retention, until it is dropped.
    pub(super) async fn enforce_retention(&self) {
        tokio::join!(self.erase_on_schedule(), self.tell_when_all_is_kept());
    }

    /// HBase drops old points by itself, also while no gateway runs, until it hears that none expire.
    async fn tell_when_all_is_kept(&self) {
        let mut is_told = false;
        while self.engine.is_shared() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let keeps_all = self.retention.policy().longest() == Keep::FOREVER;
            is_told = keeps_all && (is_told || self.engine.expire(0).await.is_ok());
        }
    }

    async fn erase_on_schedule(&self) {
        let mut schedule = self.retention.schedule();
        loop {
            let (policy, now) = schedule.next().await;
            let mut erased = self.erase_by_rules(&policy, now.start).await;
            // A reject may hold the readings of any device, so only the longest period lets it go.
            if let before @ 1.. = policy.longest().oldest(now.start) {
                erased = erased.and(self.erase_devices(before).await);
                erased = erased.and(self.erase_rejects(before..now.end).await);
            }
            if let Err(error) = erased {
                tracing::warn!("expired points stay hidden, and are erased later: {error}");
            }
        }
    }

    /// Erases, device by device, what is kept for less than the longest period.
    async fn erase_by_rules(&self, policy: &Policy, now: i64) -> Result<(), Error> {
        let (engine, mut after) = (&*self.engine, None::<Arc<str>>);
        let is_full = !engine.is_shared() && engine.ready().await.is_err();
        while policy.shortest() < policy.longest() {
            let devices = engine.devices("", after.as_deref(), DEVICES_PER_STEP).await?;
            let Some(last) = devices.last() else { break };
            after = Some(last.id.clone());
            // Or a tag that has just been acknowledged could come too late for its device.
            let no_tagging = self.tagging.write().await;
            let ids = Vec::from_iter(devices.iter().map(|device| &*device.id));
            let periods = policy.keep_of_each(engine, &ids).await?;
            let shorter = devices.iter().zip(periods).filter(|(_, keep)| *keep < policy.longest());
            let looks = Vec::from_iter(shorter.map(|(device, keep)| async move {
                // Each delete has files written again, so it waits until it frees a tenth.
                let (before, slack) = (keep.oldest(now), if is_full { 0 } else { keep.0 / 10 });
                let first = self.first_time(&device.id, 0..(before - slack).max(0)).await?;
                Ok::<_, Error>(
                    first.map(|_| Deletion { device: device.id.clone(), times: 0..before }),
                )
            }));
            let due: Vec<_> = stream::iter(looks).buffered(READS_IN_FLIGHT).try_collect().await?;
            let due = Vec::from_iter(due.into_iter().flatten());
            if due.is_empty() {
                continue;
            }
            // Before their tags go, without which the points could count as kept again.
            engine.delete_each(due.clone()).await?;
            drop(no_tagging);
            for (before, ids) in
                due.into_iter().map(|it| (it.times.end, it.device)).into_group_map()
            {
                self.forget_expired(&ids, before).await?;
            }
        }
        Ok(())
    }

    async fn erase_devices(&self, before: i64) -> Result<(), Error> {
        let engine = &*self.engine;
        let is_full = !engine.is_shared() && engine.ready().await.is_err();
        let (mut after, mut put_off) = (None::<Arc<str>>, Vec::new());
        // First, since nothing leads to a device's records once its points are gone.
        loop {
            let ids = engine.expiring_devices(before, after.as_deref(), DEVICES_PER_STEP).await?;
            let Some(last) = ids.last() else { break };
            after = Some(last.clone());
            if is_full && put_off.len() < PUT_OFF_MAX {
                put_off.extend(ids);
            } else {
                self.forget_expired(&ids, before).await?;
            }
        }
        engine.expire(before).await?;
        if !put_off.is_empty() {
            let room = async {
                while engine.ready().await.is_err() {
                    tokio::time::sleep(ROOM_WAIT_MAX / 100).await;
                }
            };
            let _ = tokio::time::timeout(ROOM_WAIT_MAX, room).await;
        }
        for ids in put_off.chunks(DEVICES_PER_STEP) {
            self.forget_expired(ids, before).await?;
        }
        let _no_tagging = self.tagging.write().await;
        kept::remove_before(engine, before).await
    }

    /// Forgets those of the sorted `ids` that still have no point from `before` on.
    async fn forget_expired(&self, ids: &[Arc<str>], before: i64) -> Result<(), Error> {
        let Some((first, last)) = ids.first().zip(ids.last()) else { return Ok(()) };
        let _no_tagging = self.tagging.write().await;
        let notes = kept::between(&*self.engine, first, last).await?;
        let newest = stream::iter(ids.to_vec()).map(|id| async move {
            let times = self.engine.latest_times(&id).await?;
            Ok::<_, Error>(times.into_iter().map(|(_, time)| time).max())
        });
        let newest: Vec<_> = newest.buffered(READS_IN_FLIGHT).try_collect().await?;
        let (mut whole, mut retagged) = (Vec::new(), Vec::new());
        for (id, newest) in ids.iter().zip(newest) {
            match notes.get(&**id) {
                _ if newest >= Some(before) => {}
                Some(&noted) if newest < Some(noted) => retagged.push(&**id),
                _ => whole.push(&**id),
            }
        }
        self.forget(self.records_of(&whole).await?, ready(Ok(()))).await?;
        self.forget(self.records_of(&retagged).await?.but_tags(), ready(Ok(()))).await
    }

    /// For tags that are set now, unless the device has points that they are to expire with.
    pub(super) async fn note_to_keep_tags(
        &self,
        device: &str,
        tags: &Timeline,
    ) -> Result<Option<CatalogChange>, Error> {
        let oldest_kept = self.retention.policy().keep_of(device, tags).oldest(time::now());
        let is_needed = oldest_kept > 0
            && self.engine.latest_times(device).await?.iter().all(|(_, time)| *time < oldest_kept);
        Ok(is_needed.then(|| kept::note(device, oldest_kept)))
    }

    /// A reject expires by its arrival. But one that seemed to be from the future may have met a gateway
    /// whose clock was behind or still is, and stays while any of its readings is within the retention.
    async fn erase_rejects(&self, Range { start: before, end }: Range<i64>) -> Result<(), Error> {
        let early = Code::TimeInFuture.as_str();
        let mut has_erased = self.rejects.remove_before(before, |code| code != early).await? > 0;
        let (kept, mut cursor) =
            (before..end.saturating_add(time::nanos(self.max_future)), Some(before));
        while cursor.is_some() {
            let page = self.rejects.page(Some(early), cursor, DEVICES_PER_STEP).await?;
            let mut expired = Vec::new();
            for reject in &page.rejects {
                if !has_reading_within(self, reject, &kept).await? {
                    expired.extend(Reject::removal(reject));
                }
            }
            has_erased |= !expired.is_empty();
            self.engine.catalog_write(expired).await?;
            cursor = page.next;
        }
        if has_erased {
            self.rejects.drop_needless_notes().await?;
        }
        Ok(())
    }
}
