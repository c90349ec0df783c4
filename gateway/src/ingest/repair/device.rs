//! Renaming a device, or merging it into another. Each stretch is copied before it is deleted.

use std::future::ready;
use std::sync::Arc;

use saltline_engine::{CatalogChange, Error, Order, Shape};

use super::work::{Pause, Work};
use crate::ingest::EditError;
use crate::ingest::values::{self, Values, Window};
use crate::store::tags::{Timeline, timeline};
use crate::store::{Format, keys, scaled};

/// Under the old id, the new one. It tells a second run that the target is this rename's own.
const BEGUN: Format = Format { version: 1, name: "the record of a rename" };

impl Work<'_> {
    pub async fn rename_device(
        &mut self,
        old: &Arc<str>,
        new: &Arc<str>,
        merge: bool,
    ) -> Result<(), EditError> {
        let (ingest, engine) = (self.ingest, &*self.ingest.engine);
        let mut left = self.stored_part(old, &(0..i64::MAX)).await?;
        self.report.devices.extend([old.clone(), new.clone()]);
        if BEGUN.get_json::<String>(engine, &keys::renaming(old)).await?.as_deref() != Some(new) {
            self.begin_rename(old, new, merge, left.end).await?;
        }
        if !self.is_dry {
            ingest.rename_messages(old, new).await?;
        }
        while !left.is_empty() {
            let mut turn = self.turn().await?;
            let pause = Pause::begin(turn.as_ref()).await?;
            let mut source = Window::read(engine, old, left.clone()).await?;
            let Some(&(first, _)) = source.values.keys().next() else { break };
            let target = Window::read(engine, new, first..source.end).await?;
            source.values.split_off(&(target.end, "".into()));
            let mut moved = Values::new();
            for (id, cell) in &source.values {
                self.report.add_many(old, 1, id.0..id.0 + 1);
                let other = target.values.get(id).filter(|other| *other != cell);
                if other.is_none() || self.overwrites((new, id, other, Some(cell)))? {
                    moved.insert(id.clone(), cell.clone());
                }
            }
            if let Some(turn) = &mut turn {
                turn.write(new, &moved, false).await?;
                turn.lease.confirm().await?;
                engine.delete(old, values::span(&source.values)).await?;
            }
            drop(turn);
            pause.end().await;
            left.start = target.end;
        }
        if !self.is_dry {
            self.end_rename(old, new).await?;
        }
        Ok(())
    }

    /// Checks it, and gives the new id what the catalog has of the old. `end` is just after the old one's last point.
    async fn begin_rename(
        &self,
        old: &str,
        new: &str,
        merge: bool,
        end: i64,
    ) -> Result<(), EditError> {
        let (ingest, engine) = (self.ingest, &*self.ingest.engine);
        let successor_start = ingest.first_time(new, 0..i64::MAX).await?;
        if successor_start.is_some() && !merge {
            return Err(EditError::Conflict(format!(
                "there is a device {new:?} already; to join the two, add --merge"
            )));
        }
        let _no_erasing = ingest.tagging.read().await;
        let (inherited, own) = (timeline::of(engine, old).await?, timeline::of(engine, new).await?);
        let start = ingest.first_time(old, 0..i64::MAX).await?.unwrap_or(end);
        let takeover = successor_start.map_or(end, |first| first.min(end));
        let joined =
            join(&inherited, &own, (takeover > start || takeover == end).then_some(takeover));
        let policy = ingest.retention.policy();
        let after = policy.keep_of(new, &joined);
        for (id, tags) in [(old, &inherited), (new, &own)] {
            let before = policy.keep_of(id, tags);
            if ingest.would_expire(id, before, after).await? {
                return Err(EditError::Conflict(format!(
                    "the points of {id:?} are kept for {before}, and as {new:?} would be for {after}; change the \
                     retention rules or delete the older points first"
                )));
            }
        }
        if self.is_dry {
            return Ok(());
        }
        ingest.store_tags(new, &own, &joined).await?;
        scaled::copy(engine, &keys::scaled(old, None), &keys::scaled(new, None), &(start..end))
            .await?;
        let mut changes = self.inherited_claims(old, new).await?;
        changes.push(BEGUN.put_json(keys::renaming(old), &new));
        Ok(engine.catalog_write(changes).await?)
    }

    /// What the old one's metrics stand for in line protocol, where the new one has no such names.
    async fn inherited_claims(&self, old: &str, new: &str) -> Result<Vec<CatalogChange>, Error> {
        let [from, to] = [old, new].map(keys::claims);
        let read = |start| {
            self.ingest.engine.catalog_scan(keys::under(start), Order::Ascending, usize::MAX)
        };
        let name = |key: &[u8]| key.split(|byte| *byte == 0).nth(1).unwrap_or_default().to_vec();
        let taken: foldhash::HashSet<_> =
            read(&to).await?.iter().map(|it| name(&it.key)).chain([Vec::new()]).collect();
        let free =
            read(&from).await?.into_iter().filter(|claim| !taken.contains(&name(&claim.key)));
        Ok(free
            .map(|claim| CatalogChange::put([&to, &claim.key[from.len()..]].concat(), claim.value))
            .collect())
    }

    async fn end_rename(&self, old: &str, new: &str) -> Result<(), Error> {
        let (ingest, engine) = (self.ingest, &*self.ingest.engine);
        if engine.device(old).await?.is_none() {
            ingest.forget(ingest.records_of(&[old]).await?, ready(Ok(()))).await?;
        } else {
            // It is still sending, and keeps its tags.
            engine.catalog_write(vec![CatalogChange::remove(keys::renaming(old))]).await?;
        }
        // It takes the place of the old one, so it counts even past the quota.
        if let Ok(shape) = Shape::new(engine.latest_times(new).await?.iter().map(|(name, _)| name))
        {
            let _ = ingest.quotas.admit_names(new, shape.name_digests());
        }
        Ok(())
    }
}

/// The successor's tags, and those of its predecessor that it lacks. If it took over at `handover`, the
/// predecessor's values hold until then, so that no earlier report changes.
fn join(inherited: &Timeline, own: &Timeline, handover: Option<i64>) -> Timeline {
    let mut joined = inherited.clone();
    for key in own.keys() {
        let start = handover.filter(|_| inherited.keys().any(|known| known == key)).unwrap_or(0);
        for (times, tags) in own.spans(&[key], &(start..i64::MAX)) {
            joined.set(key, tags.get(key).map(String::as_str), times.start);
        }
    }
    joined
}
