//! Where decoders put what they read. A sink knows what bytes cannot say: rights, limits and a device's past.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use saltline_engine::{Cells, Shape};
use saltline_sdk::BootId;

use super::births::{Header, Known};
use super::cause::Cause;
use super::time::PointTime;

/// Takes the points of one message.
pub trait PointSink {
    /// When the message arrived.
    fn arrival(&self) -> i64;

    /// Whether its sender vouches for times before 2000.
    fn is_backfill(&self) -> bool;

    fn set_backfill(&mut self, backfill: bool);

    /// When a device's boot began, if someone has said so.
    fn boot_start(&self, _: BootId) -> Option<i64> {
        None
    }

    /// The caller hands an error on to [`fail_point`](Self::fail_point), or keeps it itself.
    fn point(&mut self, point: Point<'_>) -> Result<(), Cause>;

    /// Notes a point that has no readings.
    fn skip_point(&mut self);

    /// How many points it has taken so far.
    fn admitted(&self) -> usize;

    /// Gives a device a tag, in the same write as its points.
    fn tag(&mut self, device: &str, key: &str, value: &str) -> Result<(), Cause>;

    /// The places of those of a device's `claims` whose name something else had first.
    fn lost_claims(&mut self, device: &str, claims: &Arc<Claims>) -> Box<[usize]>;

    /// Takes note of a Sparkplug message, and tells what its node's earlier ones have shown.
    fn sparkplug(&mut self, header: Header<'_>) -> Result<Known, Cause>;

    /// Notes that the message's point number `index` cannot be stored. The others are not affected.
    fn fail_point(&mut self, index: usize, device: Option<&str>, cause: Cause);

    /// Notes that the message is unreadable, and takes back the points and tags that it seemed to hold.
    fn fail_message(&mut self, device: Option<&str>, cause: Cause);
}

#[derive(Clone, Copy)]
pub struct Point<'a> {
    pub device: &'a str,
    pub time: PointTime,
    pub shape: &'a Arc<Shape>,
    pub cells: &'a Cells,
    pub duplicates: Duplicates<'a>,
}

/// What a point does where another seems to be the same.
#[derive(Clone, Copy, Default)]
pub struct Duplicates<'a> {
    /// Another value at its time is another event, and no earlier version of this one.
    pub keep_both: bool,
    /// How many earlier events of its message have its time and its values.
    pub repeats: u16,
    /// Set where firmware sends each reading on two topics.
    pub copies: Option<Copies<'a>>,
}

/// A value is a copy if another rule has just read it in the same scope.
#[derive(Clone, Copy)]
pub struct Copies<'a> {
    pub rule: &'a str,
    pub scope: &'a str,
}

/// Names that could also stand for something else. Each belongs to whatever used it first.
#[derive(Debug)]
pub struct Claims {
    /// Empty for a claim to the device's id.
    pub measurement: String,
    /// A line's labels, or the tags that tell the device apart.
    pub labels: BTreeMap<String, String>,
    pub list: Vec<Claim>,
    /// Of all the above. It differs from one process to the next.
    pub digest: u64,
}

/// `name` and `field` are empty for a claim to the device's id.
#[derive(Debug, Default, Hash)]
pub struct Claim {
    pub name: String,
    /// The metric's name, or the device's id, if the claim is lost.
    pub alternative: String,
    pub field: String,
}

impl Claims {
    pub fn new(
        measurement: String,
        labels: BTreeMap<String, String>,
        list: Vec<Claim>,
    ) -> Arc<Self> {
        static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        let digest = HASHER.hash_one((&measurement, &labels, &list));
        Arc::new(Self { measurement, labels, list, digest })
    }

    /// That a device's id stands for the device with these tags.
    pub fn of_device(tags: BTreeMap<String, String>, alternative: String) -> Arc<Self> {
        Self::new(String::new(), tags, vec![Claim { alternative, ..Claim::default() }])
    }

    /// At most about what it takes to record them.
    pub fn bytes(&self) -> usize {
        let labels: usize =
            self.labels.iter().map(|(key, value)| key.len() + value.len() + 8).sum();
        self.list.iter().map(|claim| 256 + 3 * claim.name.len() + labels).sum()
    }
}
