//! A note of each delete, so that replaying a partly stored message does not undo it.

use std::ops::Range;

use saltline_engine::encoding::{Malformed, Put, Reader};
use saltline_engine::{CatalogChange, CatalogEntry, Engine, Error, Write};

use crate::time;

const VERSION: u8 = 1;
const PREFIX: &[u8] = b"deleted/";

pub struct Deletion {
    pub at: i64,
    pub times: Range<i64>,
}

pub async fn note(engine: &dyn Engine, device: &str, times: &Range<i64>) -> Result<(), Error> {
    let mut value = vec![VERSION];
    [times.start, times.end].into_iter().for_each(|time| value.put_signed(time));
    engine.write(Write::to_catalog(vec![CatalogChange::put(key(device, time::now()), value)])).await
}

pub async fn of_each(engine: &dyn Engine, devices: &[&str]) -> Result<Vec<Vec<Deletion>>, Error> {
    let decode = |entry: &CatalogEntry| {
        let at = i64::from_be_bytes(*entry.key.last_chunk().ok_or(Malformed)?);
        let mut reader = Reader::versioned(&entry.value, VERSION, "a delete's note")?;
        Ok(Deletion { at, times: reader.signed()?..reader.signed()? })
    };
    let ranges = devices.iter().map(|device| key(device, 0)..key(device, i64::MAX)).collect();
    engine
        .catalog_scan_each(ranges)
        .await?
        .iter()
        .map(|entries| entries.iter().map(decode).collect())
        .collect()
}

/// No id holds a zero byte.
fn key(device: &str, at: i64) -> Vec<u8> {
    [PREFIX, device.as_bytes(), &[0], &at.to_be_bytes()].concat()
}
