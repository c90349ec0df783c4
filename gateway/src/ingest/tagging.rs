//! Changing a device's tags on request.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use saltline_engine::{Error, Order, Partial, Scan, Write};

use super::{EditError, Ingest};
use crate::base::time;
use crate::store::retention::Keep;
use crate::store::tags::{StagedTags, Timeline, timeline};

#[derive(Clone, Copy, Default)]
pub struct Retagging {
    /// Whether the device's other tags go.
    pub replaces: bool,
    /// From when the values hold. By default that is now, and for a tag's first value always.
    pub from: Option<i64>,
    /// A shorter retention that the tags may bring.
    pub confirmed: Option<Keep>,
}

impl Ingest {
    /// Sets checked tags, and removes those without a value.
    pub async fn change_tags(
        &self,
        device: &str,
        mut changes: BTreeMap<String, Option<String>>,
        how: Retagging,
    ) -> Result<(), EditError> {
        let _no_erasing = self.tagging.read().await;
        let old = timeline::of(&*self.engine, device).await?;
        for key in old.keys().filter(|_| how.replaces) {
            changes.entry(key.clone()).or_default();
        }
        let (mut new, now) = (old.clone(), time::now());
        for (key, value) in &changes {
            new.set(key, value.as_deref(), how.from.unwrap_or(old.usual_start(key, now)));
        }
        let policy = self.retention.policy();
        let [before, after] = [&old, &new].map(|tags| policy.keep_of(device, tags));
        if how.confirmed != Some(after) && self.would_expire(device, before, after).await? {
            return Err(EditError::Conflict(format!(
                "these tags shorten the retention of {device:?} from {before} to {after}, which erases older points; \
                 to go ahead, an admin adds --confirm-retention {after} (confirm_retention={after})"
            )));
        }
        Ok(self.store_tags(device, &old, &new).await?)
    }

    /// The caller shares `tagging`.
    pub(super) async fn store_tags(
        &self,
        device: &str,
        old: &Timeline,
        new: &Timeline,
    ) -> Result<(), Error> {
        let mut write =
            Write::to_catalog(Vec::from_iter(self.note_to_keep_tags(device, new).await?));
        let mut staged = StagedTags::new(&self.tags, write.arrival);
        write.catalog.extend(staged.replace(device, old, new));
        let later = self.tell_submitting(&mut write, &staged);
        self.announced(staged.submit(&*self.engine, write).await, later).await
    }

    /// Whether the device has a point that `before` keeps and `after` does not.
    pub(super) async fn would_expire(
        &self,
        device: &str,
        before: Keep,
        after: Keep,
    ) -> Result<bool, Error> {
        let now = time::now();
        Ok(after < before
            && self.first_time(device, before.oldest(now)..after.oldest(now)).await?.is_some())
    }

    /// That of its oldest point within `times`.
    pub(super) async fn first_time(
        &self,
        device: &str,
        times: std::ops::Range<i64>,
    ) -> Result<Option<i64>, Error> {
        let (order, limit, partial) = (Order::Ascending, Some(1), Some(Partial::default()));
        let mut chunks =
            self.engine.scan(Scan { order, limit, partial, ..Scan::new(device, times) });
        Ok(chunks.try_next().await?.and_then(|chunk| chunk.times.first().copied()))
    }
}
