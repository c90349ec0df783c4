//! Refused points in memory, where later writes can replace their values.

use foldhash::HashMap;

use crate::wire::{self, Batch, BatchBuilder, Reading};
use crate::{Timestamp, UnsentPoint};

impl UnsentPoint {
    pub(crate) fn new(batch: &Batch, point: wire::Point<'_>) -> Self {
        let names = batch.shapes()[point.shape].iter().cloned();
        let metrics = names.zip(point.values.iter().map(|&reading| reading.into())).collect();
        Self { device: point.device.to_owned(), time: point.time, metrics }
    }

    pub(crate) fn push_to(&self, builder: &mut BatchBuilder) {
        let (names, values): (Vec<_>, Vec<_>) =
            self.metrics.iter().map(|(name, value)| (name, Reading::from(value))).unzip();
        builder.push(&self.device, self.time, &names, &values);
    }
}

#[derive(Debug, Default)]
pub(crate) struct PointSet {
    points: Vec<UnsentPoint>,
    /// The points that have values left, by [`device_hash`] and time.
    places: HashMap<(u32, Timestamp), Vec<usize>>,
    /// Whether a later write has replaced any value.
    pub(crate) changed: bool,
    /// How many points are left with no value.
    pub(crate) emptied: u64,
}

impl PointSet {
    pub(crate) fn of(batch: &Batch) -> Self {
        let mut set = Self::default();
        batch.for_each_point(|point| set.push(UnsentPoint::new(batch, point)));
        set
    }

    pub(crate) fn push(&mut self, point: UnsentPoint) {
        let key = (device_hash(&point.device), point.time);
        self.places.entry(key).or_default().push(self.points.len());
        self.points.push(point);
    }

    /// Removes the values that `later`, a point of `batch`, replaces.
    pub(crate) fn supersede(&mut self, batch: &Batch, later: wire::Point<'_>) {
        let Some(places) = self.places.get_mut(&(device_hash(later.device), later.time)) else {
            return;
        };
        let names: foldhash::HashSet<_> = batch.shapes()[later.shape].iter().collect();
        places.retain(|&place| {
            let point = &mut self.points[place];
            let before = point.metrics.len();
            if point.device == later.device {
                point.metrics.retain(|(name, _)| !names.contains(name));
            }
            self.changed |= point.metrics.len() < before;
            self.emptied += u64::from(point.metrics.is_empty());
            !point.metrics.is_empty()
        });
    }

    pub(crate) fn into_points(mut self) -> Vec<UnsentPoint> {
        self.points.retain(|point| !point.metrics.is_empty());
        self.points
    }
}

pub(super) fn device_hash(device: &str) -> u32 {
    crc32fast::hash(device.as_bytes())
}
