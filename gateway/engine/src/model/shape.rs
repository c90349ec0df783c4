//! The metric names of a point. Points repeat them, so they are checked and stored once.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use saltline_sdk::{InvalidName, check_metric_name};

use super::encoding::{Malformed, Put, Reader};

/// A list of valid, distinct metric names.
#[derive(Debug)]
pub struct Shape {
    encoded: Box<[u8]>,
    names: Vec<Arc<str>>,
    /// Of `encoded`.
    digest: u64,
    digests_in_order: Box<[u64]>,
    digests: Arc<Vec<u64>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ShapeError {
    #[error("the metric name {0:?} {1}")]
    Name(String, InvalidName),
    #[error("the metric {0:?} appears twice in one point")]
    Repeated(String),
    #[error("a metric name is not UTF-8")]
    Encoding,
}

#[derive(Default)]
struct Recent {
    last: Option<Arc<Shape>>,
    all: HashMap<Box<[u8]>, Arc<Shape>>,
    bytes: usize,
}

const RECENT_BYTES_MAX: usize = 4 << 20;

static NAME_HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);

static ERASURES: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static RECENT: RefCell<Recent> = RefCell::default();
}

impl Shape {
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Arc<Self>, ShapeError> {
        let mut encoded = Vec::new();
        names.into_iter().for_each(|name| encoded.put_sized(name.as_ref().as_bytes()));
        Self::from_encoded(&encoded)
    }

    /// From names that were each appended with [`Put::put_sized`]. Cheap for a list seen recently.
    #[inline]
    pub fn from_encoded(encoded: &[u8]) -> Result<Arc<Self>, ShapeError> {
        if let Some(shape) = Self::recent(encoded) {
            return Ok(shape);
        }
        let shape = Arc::new(Self::check(encoded)?);
        RECENT.with_borrow_mut(|recent| {
            if recent.bytes > RECENT_BYTES_MAX {
                *recent = Recent::default();
            }
            recent.bytes += shape.bytes();
            recent.all.insert(encoded.into(), shape.clone());
        });
        Ok(shape)
    }

    /// The shape with these names, if this thread has made it lately.
    #[inline]
    pub fn recent(encoded: &[u8]) -> Option<Arc<Self>> {
        RECENT.with_borrow_mut(|recent| match &recent.last {
            Some(last) if *last.encoded == *encoded => Some(last.clone()),
            _ => Some(recent.last.insert(recent.all.get(encoded)?.clone()).clone()),
        })
    }

    /// Changes with each delete or expiry. A shape made before must not be shared, or it may bring erased names back to the disk.
    #[inline]
    pub fn erasures() -> u64 {
        ERASURES.load(Ordering::Relaxed)
    }

    pub(crate) fn note_erasure() {
        ERASURES.fetch_add(1, Ordering::Relaxed);
    }

    fn check(encoded: &[u8]) -> Result<Self, ShapeError> {
        let mut reader = Reader(encoded);
        let (mut names, mut seen) = (Vec::<Arc<str>>::new(), HashSet::default());
        while !reader.is_empty() {
            let name = reader.text().map_err(|_| ShapeError::Encoding)?;
            check_metric_name(name)
                .map_err(|cause| ShapeError::Name(name.chars().take(60).collect(), cause))?;
            if !seen.insert(name) {
                return Err(ShapeError::Repeated(name.into()));
            }
            names.push(name.into());
        }
        let digests_in_order = Box::from_iter(names.iter().map(|name| NAME_HASHER.hash_one(name)));
        let digests = Arc::new(digests_in_order.iter().copied().sorted_unstable().collect());
        let digest = NAME_HASHER.hash_one(encoded);
        Ok(Self { encoded: encoded.into(), names, digest, digests_in_order, digests })
    }

    #[inline]
    pub fn names(&self) -> &[Arc<str>] {
        &self.names
    }

    /// As [`from_encoded`](Self::from_encoded) takes them.
    #[inline]
    pub fn encoded(&self) -> &[u8] {
        &self.encoded
    }

    /// A hash of each name, sorted. They differ from one process to the next.
    #[inline]
    pub fn name_digests(&self) -> &Arc<Vec<u64>> {
        &self.digests
    }

    /// The same hashes, in the order of the names.
    #[inline]
    pub fn digests_in_order(&self) -> &[u64] {
        &self.digests_in_order
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        160 + 2 * self.encoded.len() + 56 * self.names.len()
    }
}

impl PartialEq for Shape {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest && self.encoded == other.encoded
    }
}

impl Eq for Shape {}

impl Hash for Shape {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.digest);
    }
}

/// Numbers the shapes that a run of rows refers to.
#[derive(Clone, Debug, Default)]
pub(crate) struct ShapeTable {
    shapes: Vec<Arc<Shape>>,
    /// Every shape but the first, so that the usual table of one needs no map.
    numbers: HashMap<Arc<Shape>, usize>,
    bytes: usize,
}

impl ShapeTable {
    #[inline]
    pub(crate) fn find(&self, shape: &Arc<Shape>) -> Option<usize> {
        if self.shapes.first() == Some(shape) { Some(0) } else { self.numbers.get(shape).copied() }
    }

    #[inline]
    pub(crate) fn number(&mut self, shape: &Arc<Shape>) -> usize {
        self.find(shape).unwrap_or_else(|| {
            if !self.shapes.is_empty() {
                self.numbers.insert(shape.clone(), self.shapes.len());
            }
            self.bytes += shape.bytes();
            self.shapes.push(shape.clone());
            self.shapes.len() - 1
        })
    }

    #[inline]
    pub(crate) fn get(&self, number: usize) -> Result<&Arc<Shape>, Malformed> {
        self.shapes.get(number).ok_or(Malformed)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.shapes.len() as u64);
        self.shapes.iter().for_each(|shape| out.put_sized(&shape.encoded));
    }

    pub(crate) fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let mut table = Self::default();
        for expected in 0..reader.count()? {
            if table.number(&Shape::from_encoded(reader.sized()?).map_err(|_| Malformed)?)
                != expected
            {
                return Err(Malformed);
            }
        }
        Ok(table)
    }
}
