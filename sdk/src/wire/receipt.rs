//! The gateway's answer to a batch.

use std::ops::Range;

use super::fields::{Fields, put};
use super::message::{FIRST_VERSION, POINTS_MAX, VERSION, WireError, split_version, within};
use crate::model::Timestamp;

/// No encoded receipt is larger.
pub const RECEIPT_BYTES_MAX: usize = 192 << 10;

const CODE_BYTES_MAX: usize = 64;
const REASON_BYTES_MAX: usize = 512;
/// This many causes keep their reason, and as many again keep their code.
const REASONS_MAX: usize = 32;
const CAUSES_MAX: usize = 2 * REASONS_MAX + 2;
const REASON_LEFT_OUT: &str = "the receipt had no room for the reason";

const _: () = assert!(
    64 + CAUSES_MAX * (CODE_BYTES_MAX + REASON_BYTES_MAX + 8) + POINTS_MAX * 7 <= RECEIPT_BYTES_MAX
);

/// Names one attempt to send one batch: the XXH3-128 hash of the whole payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest([u8; 16]);

impl Digest {
    /// The digest of a published payload, valid or not.
    pub fn of(payload: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_128(payload).to_be_bytes())
    }
}

/// A run of points that were not stored, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Their places in the batch, or [`WHOLE_BATCH`](Self::WHOLE_BATCH).
    pub points: Range<u32>,
    /// Whether they are invalid for good. If not, the device keeps them and tries again.
    pub permanent: bool,
    /// The cause, for programs.
    pub code: String,
    /// The cause, for people.
    pub reason: String,
}

impl Refusal {
    /// Every point, however many there are.
    pub const WHOLE_BATCH: Range<u32> = 0..u32::MAX;

    fn cause(&self) -> (bool, &str, &str) {
        (self.permanent, &self.code, &self.reason)
    }
}

/// Says that a batch is stored, but for the points that it lists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    digest: Digest,
    time: Option<Timestamp>,
    refusals: Vec<Refusal>,
}

impl Receipt {
    /// The receipt for the batch that was published as `payload`.
    ///
    /// Refusals may come in any order, one for each point if that is handy: neighbours with one
    /// cause are joined. Every point keeps its verdict, but long or very many reasons are cut.
    pub fn new(payload: &[u8], refusals: impl IntoIterator<Item = Refusal>) -> Self {
        Self::for_digest(Digest::of(payload), refusals)
    }

    /// Like [`new`](Self::new), for a caller that no longer has the payload.
    pub fn for_digest(digest: Digest, refusals: impl IntoIterator<Item = Refusal>) -> Self {
        let mut given: Vec<_> = refusals.into_iter().collect();
        given.sort_by_key(|refusal| refusal.points.start);
        let mut causes: Vec<Refusal> = Vec::new();
        let mut refusals: Vec<Refusal> = Vec::new();
        for mut refusal in given {
            let covered = refusals.last().map_or(0, |last| last.points.end);
            refusal.points.start = refusal.points.start.max(covered);
            if refusal.points.is_empty() || refusal.points.start as usize >= POINTS_MAX {
                continue;
            }
            shorten(&mut refusal, &mut causes);
            match refusals.last_mut() {
                Some(last)
                    if covered == refusal.points.start && last.cause() == refusal.cause() =>
                {
                    last.points.end = refusal.points.end;
                }
                _ => refusals.push(refusal),
            }
        }
        Self { digest, time: None, refusals }
    }

    /// Tells the gateway's time too, which only the sender of a batch with a boot can read.
    #[must_use]
    pub fn with_time(self, time: Option<Timestamp>) -> Self {
        Self { time, ..self }
    }

    /// What the gateway's clock showed when the batch had arrived.
    pub fn time(&self) -> Option<Timestamp> {
        self.time
    }

    /// The digest of the payload that this answers.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Whether this is the receipt for `payload`.
    pub fn answers(&self, payload: &[u8]) -> bool {
        self.digest == Digest::of(payload)
    }

    /// The points that were not stored, in order and without overlap.
    pub fn refusals(&self) -> &[Refusal] {
        &self.refusals
    }

    /// The message to publish.
    pub fn encode(&self) -> Vec<u8> {
        let mut causes = Vec::new();
        let mut runs = Vec::new();
        for refusal in &self.refusals {
            let known = causes.iter().position(|cause| *cause == refusal.cause());
            runs.push((refusal.points.start, refusal.points.end, known.unwrap_or(causes.len())));
            causes.extend(known.is_none().then(|| refusal.cause()));
        }
        let mut message = vec![if self.time.is_some() { VERSION } else { FIRST_VERSION }];
        message.extend(self.time.iter().flat_map(|time| time.as_nanos().to_le_bytes()));
        put(&mut message, (self.digest.0, causes, runs));
        message
    }

    /// Reads a published receipt.
    pub fn decode(message: &[u8]) -> Result<Self, WireError> {
        let (version, rest) = split_version(message)?;
        let mut fields = Fields(rest);
        let time = (version > FIRST_VERSION).then(|| fields.take()).transpose()?;
        let time = time.map(|bytes| Timestamp::from_nanos(i64::from_le_bytes(bytes)));
        let digest = Digest(fields.take()?);
        let causes = fields.list(CAUSES_MAX, "causes", |fields| {
            let (permanent, code, reason): (bool, &str, &str) = fields.take()?;
            within(code.len(), CODE_BYTES_MAX, "bytes in a code")?;
            within(reason.len(), REASON_BYTES_MAX, "bytes in a reason")?;
            Ok((permanent, code, reason))
        })?;
        let mut covered = 0;
        let refusals = fields.list(POINTS_MAX, "refusals", |fields| {
            let (start, end) = fields.take()?;
            if start < covered || end <= start {
                return Err(WireError::Malformed("refusals are out of order"));
            }
            covered = end;
            let (permanent, code, reason) = causes[fields.index(causes.len())?];
            Ok(Refusal { points: start..end, permanent, code: code.into(), reason: reason.into() })
        })?;
        fields.finish().map(|()| Self { digest, time, refusals })
    }
}

/// Cuts a refusal's texts so that `causes`, the distinct ones so far, stays within `CAUSES_MAX`.
fn shorten(refusal: &mut Refusal, causes: &mut Vec<Refusal>) {
    let is_new = |refusal: &Refusal| causes.iter().all(|known| known.cause() != refusal.cause());
    refusal.code.truncate(refusal.code.floor_char_boundary(CODE_BYTES_MAX));
    refusal.reason.truncate(refusal.reason.floor_char_boundary(REASON_BYTES_MAX));
    if causes.len() >= REASONS_MAX && is_new(refusal) {
        refusal.reason = REASON_LEFT_OUT.into();
    }
    if causes.len() >= 2 * REASONS_MAX && is_new(refusal) {
        refusal.code = "other".into();
    }
    if is_new(refusal) {
        causes.push(refusal.clone());
    }
}
