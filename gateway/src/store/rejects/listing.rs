//! A key of the index of rejects by device.

use xxhash_rust::xxh3::xxh3_64;

/// What a reject is listed under: mostly the digest of a device's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Listing(pub(super) u32);

impl Listing {
    /// Every delete has to look at it.
    pub const ANY_DEVICE: Self = Self(0);
    /// A later rule may find any device in it.
    pub const NO_RULE: Self = Self(1);

    pub fn of(device: &[u8]) -> Self {
        Self((xxh3_64(device) as u32).max(2))
    }
}
