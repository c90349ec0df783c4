//! Erasing what is past the retention: points, rejects, and all that is kept of a device with no point left.

use std::future::ready;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use saltline_engine::Error;

use super::Ingest;
use super::delete::has_reading_within;
use crate::base::time;
use crate::decode::Code;
use crate::store::rejects::Reject;

/// So few that the writes behind their removal hardly wait.
const DEVICES_PER_STEP: usize = 500;
/// On a full disk, so many devices are forgotten only once their points have made room for that.
const PUT_OFF_MAX: usize = 1_000_000;
const ROOM_WAIT_MAX: Duration = Duration::from_secs(30);

impl Ingest {
    /// Follows the stored retention, until it is dropped.
    pub(super) async fn enforce_retention(&self) {
        let mut schedule = self.retention.schedule();
        loop {
            let kept = schedule.next().await;
            let erased = self.erase_devices(kept.start).await.and(self.erase_rejects(kept).await);
            if let Err(error) = erased {
                tracing::warn!("expired points stay hidden, and are erased later: {error}");
            }
        }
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
                self.forget_all(&ids).await?;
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
            let found = ids.iter().zip(engine.devices_by_id(ids.to_vec()).await?);
            let gone = found.filter(|(_, device)| device.is_none()).map(|(id, _)| id.clone());
            self.forget_all(&Vec::from_iter(gone)).await?;
        }
        Ok(())
    }

    async fn forget_all(&self, ids: &[Arc<str>]) -> Result<(), Error> {
        let ids = Vec::from_iter(ids.iter().map(|id| &**id));
        self.forget(self.records_of(&ids).await?, ready(Ok(()))).await
    }

    /// A reject expires by its arrival. But one that seemed to be from the future may have met a gateway
    /// whose clock was behind or still is, and stays while any of its readings is within the retention.
    async fn erase_rejects(&self, Range { start: before, end }: Range<i64>) -> Result<(), Error> {
        let early = Code::TimeInFuture.as_str();
        let mut has_erased = self.rejects.expire(before, early).await?;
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
