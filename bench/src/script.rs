//! What a fleet sends for as long as a run lasts.

use std::ops::Range;

use saltline_sdk::{Client, Error};

use crate::series::Series;

/// Appends the next point as a QoS 1 PUBLISH of JSON, with this packet id.
pub type Publishes = Box<dyn FnMut([u8; 2], &mut Vec<u8>)>;

/// Its devices take turns, one point each in a round.
pub trait Script: Sync {
    fn devices(&self) -> u32;

    fn rounds(&self) -> u32;

    fn device_id(&self, device: u32) -> String;

    fn metrics(&self) -> &[&str];

    /// Holds the time of every point.
    fn range(&self) -> Range<i64>;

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
