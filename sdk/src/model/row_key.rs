//! The key under which both engines keep a point.

use std::ops::{Range, RangeInclusive};

use super::names::{InvalidName, check_device_id};
use super::time::Timestamp;

/// A device and a time, in the byte order of storage: by salt, then device, then newest first.
///
/// ```text
/// crc32(id) % 100 (1 byte) | id length (1 byte) | id | i64::MAX - time_ns (8 bytes, big-endian)
/// ```
///
/// ```
/// use saltline_sdk::{RowKey, Timestamp};
///
/// let key = RowKey::new("boiler-1", Timestamp::from_secs(1_700_000_000))?;
/// let bytes = key.encode();
/// assert_eq!(bytes[..2], [0x1b, 8]);
/// assert_eq!(RowKey::decode(&bytes)?, key);
/// # Ok::<(), saltline_sdk::RowKeyError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowKey<'a> {
    device_id: &'a str,
    time: Timestamp,
}

/// Why a [`RowKey`] could not be made or read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RowKeyError {
    /// The device id is not a valid one.
    #[error("the device id {0}")]
    DeviceId(InvalidName),
    /// The time is negative.
    #[error("the time is before 1970")]
    Time,
    /// The bytes are not a row key: their length, text or salt is wrong.
    #[error("not a Saltline row key")]
    Malformed,
}

impl<'a> RowKey<'a> {
    /// How many values the first byte takes.
    pub const SALTS: u8 = 100;

    /// The key of a device's point.
    pub fn new(device_id: &'a str, time: impl Into<Timestamp>) -> Result<Self, RowKeyError> {
        check_device_id(device_id).map_err(RowKeyError::DeviceId)?;
        let time = time.into();
        if time < Timestamp::EPOCH { Err(RowKeyError::Time) } else { Ok(Self { device_id, time }) }
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(bytes: &'a [u8]) -> Result<Self, RowKeyError> {
        let Some(([salt, length, id @ ..], reversed)) = bytes.split_last_chunk::<8>() else {
            return Err(RowKeyError::Malformed);
        };
        let device_id = str::from_utf8(id).map_err(|_| RowKeyError::Malformed)?;
        if usize::from(*length) != id.len() || *salt != Self::salt(device_id) {
            return Err(RowKeyError::Malformed);
        }
        Self::new(
            device_id,
            Timestamp::from_nanos(i64::MAX.wrapping_sub(i64::from_be_bytes(*reversed))),
        )
    }

    /// The key's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.device_id.len() + 10);
        self.encode_into(&mut bytes);
        bytes
    }

    /// Appends the key's bytes to `out`.
    pub fn encode_into(&self, out: &mut Vec<u8>) {
        out.extend([Self::salt(self.device_id), self.device_id.len() as u8]);
        out.extend_from_slice(self.device_id.as_bytes());
        out.extend((i64::MAX - self.time.as_nanos()).to_be_bytes());
    }

    /// The first and last key, both inclusive, of a forward scan that returns a device's points from
    /// `times.start` up to but not including `times.end`, newest first. `None` if no time is in the range.
    ///
    /// ```
    /// use saltline_sdk::{RowKey, Timestamp};
    /// use std::time::Duration;
    ///
    /// let now = Timestamp::now();
    /// let last_hour = RowKey::scan_bounds("boiler-1", now - Duration::from_secs(3600)..Timestamp::MAX)?.unwrap();
    /// assert!(last_hour.contains(&RowKey::new("boiler-1", now)?.encode()));
    /// assert!(!last_hour.contains(&RowKey::new("boiler-10", now)?.encode()));
    /// # Ok::<(), saltline_sdk::RowKeyError>(())
    /// ```
    pub fn scan_bounds(
        device_id: &str,
        times: Range<impl Into<Timestamp>>,
    ) -> Result<Option<RangeInclusive<Vec<u8>>>, RowKeyError> {
        let oldest = RowKey::new(device_id, times.start.into().max(Timestamp::EPOCH))?;
        let end = times.end.into();
        Ok((oldest.time < end).then(|| {
            let newest = RowKey { device_id, time: Timestamp::from_nanos(end.as_nanos() - 1) };
            newest.encode()..=oldest.encode()
        }))
    }

    /// The first byte of all of a device's keys, which spreads devices over regions.
    pub fn salt(device_id: &str) -> u8 {
        (crc32fast::hash(device_id.as_bytes()) % u32::from(Self::SALTS)) as u8
    }

    /// Which of `count` gateways on HBase a device should send to, from 0, so that each writes to few regions.
    ///
    /// ```
    /// use saltline_sdk::RowKey;
    ///
    /// let gateways = ["mqtt://a:1883", "mqtt://b:1883", "mqtt://c:1883", "mqtt://d:1883"];
    /// assert_eq!(gateways[RowKey::gateway("boiler-1", gateways.len())], "mqtt://b:1883");
    /// ```
    pub fn gateway(device_id: &str, count: usize) -> usize {
        usize::from(Self::salt(device_id)).saturating_mul(count) / usize::from(Self::SALTS)
    }

    /// The device.
    pub fn device_id(&self) -> &'a str {
        self.device_id
    }

    /// The point's time.
    pub fn time(&self) -> Timestamp {
        self.time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(device_id: &str, nanos: i64) -> Vec<u8> {
        RowKey::new(device_id, Timestamp::from_nanos(nanos)).unwrap().encode()
    }

    #[test]
    fn golden_bytes() {
        assert_eq!(
            key("boiler-1", 1_700_000_000_000_000_000),
            b"\x1b\x08boiler-1\x68\x68\x63\x01\xc9\xd5\xff\xff"
        );
        assert_eq!(
            key("温度/1", 0),
            b"\x5a\x08\xe6\xb8\xa9\xe5\xba\xa6/1\x7f\xff\xff\xff\xff\xff\xff\xff"
        );
    }

    #[test]
    fn bounds_include_the_start_and_exclude_the_end() {
        let bounds = |from, to| {
            RowKey::scan_bounds("a", Timestamp::from_nanos(from)..Timestamp::from_nanos(to))
        };
        let range = bounds(10, 20).unwrap().unwrap();
        assert_eq!(
            [9, 10, 19, 20].map(|nanos| range.contains(&key("a", nanos))),
            [false, true, true, false]
        );
        assert_eq!(bounds(10, 10), Ok(None));
        assert_eq!(bounds(-5, 0), Ok(None));
    }

    #[test]
    fn other_bytes_are_refused() {
        let good = key("boiler-1", 7);
        for length in 0..good.len() {
            assert!(RowKey::decode(&good[..length]).is_err());
        }
        for at in [0, 1, 2, 10] {
            let mut bad = good.clone();
            bad[at] ^= 0x80;
            assert!(RowKey::decode(&bad).is_err(), "byte {at}");
        }
    }
}
