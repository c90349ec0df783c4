//! What a fleet sends for as long as a run lasts.

use saltline_sdk::{Client, Error};

use super::Workload;
use super::series::{Expected, Series};

/// Appends the next point as a QoS 1 PUBLISH of JSON, with this packet id.
pub type Publishes = Box<dyn FnMut([u8; 2], &mut Vec<u8>)>;

/// Its devices take turns, one point each in a round.
pub trait Generator: Sync {
    /// Gives the ids and the times.
    fn fleet(&self) -> &Workload;

    fn metrics(&self) -> &[&str];

    /// Whether its messages say when they were measured.
    fn has_times(&self) -> bool {
        true
    }

    /// What a store must hold after the first `rounds` points of `device`.
    fn series(&self, device: u32, rounds: u32) -> Series;

    /// How many values those are.
    fn value_count(&self, device: u32, rounds: u32) -> u64;

    /// Each call appends the next point of one of `devices` as line protocol. False at the end.
    fn lines(&self, devices: &[u32]) -> impl FnMut(&mut Vec<u8>) -> bool;

    /// The points of `devices`, to be called once for each.
    fn publishes(&self, devices: &[u32]) -> Publishes;

    /// Each call gives a client the next point of the fleet.
    fn writes(&self) -> impl FnMut(&Client) -> Result<(), Error>;

    /// What a store must hold once each device has had so many of its points acknowledged.
    fn expected<'a>(&'a self, rounds: &'a [u32]) -> Expected<'a> {
        let (fleet, has_times) = (self.fleet(), self.has_times());
        Expected {
            ids: (0..fleet.devices).map(|device| fleet.device_id(device)).collect(),
            range: if has_times { fleet.range() } else { fleet.start..i64::MAX - 1 },
            has_times,
            values: (0..).zip(rounds).map(|(device, &sent)| self.value_count(device, sent)).sum(),
            series: Box::new(|device| self.series(device as u32, rounds[device])),
        }
    }
}

/// Each of `devices`, and how many of the first `points` that they send in turn are its own.
pub fn shares(
    devices: impl ExactSizeIterator<Item = u32>,
    points: u64,
) -> impl Iterator<Item = (u32, u32)> {
    let count = devices.len() as u64;
    devices.zip(0..).map(move |(device, turn)| {
        (device, (points / count) as u32 + u32::from(turn < points % count))
    })
}
