//! A partition is a range of salts that began as one region. Each has its own clock and its own queue of writes.

use std::ops::Range;

use saltline_sdk::RowKey;

const SALTS: u16 = RowKey::SALTS as u16;

/// How many a table has.
#[derive(Clone, Copy, Debug)]
pub struct Partitions(u8);

/// For a table whose metadata does not say.
impl Default for Partitions {
    fn default() -> Self {
        Self(10)
    }
}

impl Partitions {
    pub fn new(count: u8) -> Self {
        Self(count.clamp(1, RowKey::SALTS))
    }

    pub fn all(self) -> Range<u8> {
        0..self.0
    }

    pub fn first_salt(self, partition: u8) -> u8 {
        (u16::from(partition) * SALTS / u16::from(self.0)) as u8
    }

    pub fn of(self, device: &str) -> u8 {
        self.of_salt(RowKey::salt(device))
    }

    fn of_salt(self, salt: u8) -> u8 {
        (((u16::from(salt) + 1) * u16::from(self.0) - 1) / SALTS) as u8
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_salt_is_in_the_last_partition_that_starts_at_or_before_it() {
        for partitions in (1..=RowKey::SALTS).map(Partitions::new) {
            for salt in 0..RowKey::SALTS {
                let expected = partitions.all().rfind(|&it| partitions.first_salt(it) <= salt);
                assert_eq!(Some(partitions.of_salt(salt)), expected);
            }
        }
    }
}
