//! A note of each delete, so that replaying a partly stored message does not undo it.
//!
//! It is kept only while the log has a message that it may be about.

use std::ops::Range;

use saltline_engine::encoding::{Malformed, Put};
use saltline_engine::{Catalog, CatalogChange, CatalogEntry, Error, Order};

use super::log::{ENTRIES_PER_READ, RejectLog};
use crate::base::time;
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "a delete's note" };

pub struct Deletion {
    pub at: i64,
    pub times: Range<i64>,
}

impl RejectLog {
    /// The note of a delete, if it needs one once the log has been purged.
    pub async fn note_of(
        &self,
        device: &str,
        times: &Range<i64>,
    ) -> Result<Option<CatalogChange>, Error> {
        let mut value = Vec::new();
        [times.start, times.end].into_iter().for_each(|time| value.put_signed(time));
        let key = keys::timed(keys::deletions(device), time::now());
        Ok(self.may_hold(device, i64::MAX).await?.then(|| FORMAT.put(key, &value)))
    }

    pub async fn drop_needless_notes(&self) -> Result<(), Error> {
        let mut left = keys::under(keys::DELETED);
        loop {
            let notes = self.engine.catalog_scan(left.clone(), Order::Ascending, ENTRIES_PER_READ);
            let (notes, mut needless) = (notes.await?, Vec::new());
            let Some(last) = notes.last() else { return Ok(()) };
            left.start = keys::only(last.key.clone()).end;
            for CatalogEntry { key, .. } in notes {
                let id = key[keys::DELETED.len()..].split(|&byte| byte == 0).next();
                let (id, at) = id.zip(keys::time_of(&key)).ok_or(Malformed)?;
                if !self.may_hold(&String::from_utf8_lossy(id), at).await? {
                    needless.push(CatalogChange::remove(key));
                }
            }
            self.engine.catalog_write(needless).await?;
        }
    }
}

pub async fn of_each(engine: &dyn Catalog, devices: &[&str]) -> Result<Vec<Vec<Deletion>>, Error> {
    let decode = |entry: &CatalogEntry| {
        let at = keys::time_of(&entry.key).ok_or(Malformed)?;
        let mut reader = FORMAT.open(&entry.value)?;
        Ok(Deletion { at, times: reader.signed()?..reader.signed()? })
    };
    let ranges = devices.iter().map(|device| keys::under(&keys::deletions(device))).collect();
    let entries = engine.catalog_scan_each(ranges).await?;
    entries.iter().map(|entries| entries.iter().map(decode).collect()).collect()
}
