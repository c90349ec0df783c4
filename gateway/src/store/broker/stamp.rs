//! The order of a broker's writes, and the names of its sessions.

use std::sync::atomic::{AtomicI64, Ordering};

use saltline_engine::encoding::Malformed;
use saltline_engine::{Catalog, CatalogChange, Error};
use serde::{Deserialize, Serialize};

use crate::base::time;
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "the broker's clock" };

/// A time, and then a run: the random number of the gateway process that made it. No two are equal.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Stamp(pub u128);

impl Stamp {
    pub const MAX: Self = Self(u128::MAX - 1);

    /// Before every other of that time.
    pub fn at(time: i64) -> Self {
        Self((time.max(0) as u128) << 64)
    }

    pub fn time(self) -> i64 {
        (self.0 >> 64) as i64
    }

    pub fn run(self) -> u64 {
        self.0 as u64
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// The one that `bytes` start with.
    pub fn read(bytes: &[u8]) -> Result<Self, Malformed> {
        Ok(Self(u128::from_be_bytes(*bytes.first_chunk().ok_or(Malformed)?)))
    }
}

/// Gives stamps that only rise, also if the system clock is set back between two runs.
pub struct Clock {
    pub run: u64,
    last: AtomicI64,
}

impl Clock {
    pub async fn open(catalog: &dyn Catalog) -> Result<Self, Error> {
        let last: Option<i64> = FORMAT.get_json(catalog, keys::BROKER_CLOCK).await?;
        Ok(Self { run: fastrand::u64(1..), last: last.unwrap_or_default().into() })
    }

    pub fn tick(&self) -> Stamp {
        self.last.fetch_max(time::now(), Ordering::AcqRel);
        Stamp(Stamp::at(self.last.fetch_add(1, Ordering::AcqRel) + 1).0 | u128::from(self.run))
    }

    /// Goes with each write that stores a message under `stamp`.
    pub fn note(stamp: Stamp) -> CatalogChange {
        FORMAT.put_json(keys::BROKER_CLOCK, &stamp.time())
    }
}
