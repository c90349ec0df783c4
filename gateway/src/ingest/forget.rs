//! Dropping what is kept of a device besides its points: tags, claims, its clock, its birth and its share of the quota.

use saltline_engine::{CatalogChange, Error, Write};

use super::Ingest;
use crate::base::time;
use crate::store::tags::{StagedTags, Timeline, timeline};
use crate::store::{keys, sparkplug};

/// The removal of what the catalog has of some devices.
pub(super) struct Records<'a> {
    devices: &'a [&'a str],
    tags: StagedTags,
    past_tags: Vec<CatalogChange>,
    pub(super) changes: Vec<CatalogChange>,
    /// Those of the devices that have claimed names.
    claimants: Vec<&'a str>,
}

impl Records<'_> {
    pub(super) fn but_tags(mut self) -> Self {
        self.tags.truncate(0);
        self.past_tags.clear();
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tags.is_empty() && self.past_tags.is_empty() && self.changes.is_empty()
    }
}

impl Ingest {
    pub(super) async fn records_of<'a>(
        &self,
        devices: &'a [&'a str],
    ) -> Result<Records<'a>, Error> {
        let (engine, tags) = (&*self.engine, StagedTags::new(&self.tags, time::now()));
        let (past_tags, changes, claimants) = Default::default();
        let mut records = Records { devices, tags, past_tags, changes, claimants };
        if devices.is_empty() {
            return Ok(records);
        }
        let ranges = |id: &&str| {
            [
                keys::under(&keys::claims(id)),
                keys::only(keys::clock(id)),
                keys::only(keys::import(id)),
                keys::under(&keys::scaled(id, None)),
                keys::only(keys::renaming(id)),
            ]
        };
        let others = engine.catalog_scan_each(devices.iter().flat_map(ranges).collect());
        let births = sparkplug::removal(engine, devices);
        let (tags, others, births) =
            tokio::try_join!(timeline::of_each(engine, devices), others, births)?;
        records.changes = births;
        for ((device, tags), others) in devices.iter().zip(tags).zip(others.chunks(5)) {
            records.past_tags.extend(records.tags.replace(device, &tags, &Timeline::default()));
            records.claimants.extend((!others[0].is_empty()).then_some(device));
            let keys = others.iter().flatten().map(|entry| &*entry.key);
            records.changes.extend(keys.map(CatalogChange::remove));
        }
        Ok(records)
    }

    /// Submits the removal, and then runs `next`, whose writes can share a sync with it.
    pub(super) async fn forget(
        &self,
        Records { devices, tags, past_tags, changes, claimants }: Records<'_>,
        next: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let _no_claiming = self.memory.owners.forget(&claimants).await;
        let commit =
            tags.submit(&*self.engine, Write::to_catalog([changes, past_tags].concat())).await;
        let (removed, next) = tokio::join!(commit, next);
        devices.iter().for_each(|device| self.memory.clocks.forget(device));
        devices.iter().for_each(|device| self.memory.nodes.forget(device));
        devices.iter().for_each(|device| self.tell_deleted(device));
        removed.and(next)?;
        devices.iter().for_each(|device| self.quotas.forget(device));
        Ok(())
    }
}
