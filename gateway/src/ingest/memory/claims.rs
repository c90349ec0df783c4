//! Which thing a name stands for, where it could be several. The first to use it keeps it.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::{HashMap, HashSet};
use saltline_engine::{Engine, Error};
use serde_json::json;
use tokio::sync::MutexGuard;
use xxhash_rust::xxh3::xxh3_64;

use super::cache::{Cache, digest};
use crate::base::shards::{Shards, make_room};
use crate::base::time;
use crate::decode::{Claim, Claims};
use crate::store::claims::{self, Holders};
use crate::store::{keys, tags};

/// At 10 bytes each.
const WON_MAX: usize = 11_000_000;
const LOST_BYTES: usize = 8 << 20;
/// How long an answer is trusted where another gateway may delete its device.
const SHARED_TRUST_NANOS: i64 = 600_000_000_000;

/// The claims that are settled.
pub struct Owners {
    /// The halves of the digests of those that were all won, as nearly all are. Their device picks the shard.
    won: Shards<HashMap<u32, u32>>,
    /// Of the others, the places of those that were lost.
    lost: Cache<Box<[usize]>>,
    /// Part of every key of `lost`, so that a change forgets them all.
    generation: AtomicU64,
    is_shared: bool,
    claiming: tokio::sync::Mutex<()>,
}

impl Owners {
    pub fn new(store_is_shared: bool) -> Self {
        Self {
            won: Shards::default(),
            lost: Cache::new(LOST_BYTES, |lost| size_of_val(&**lost)),
            generation: AtomicU64::new(0),
            is_shared: store_is_shared,
            claiming: tokio::sync::Mutex::default(),
        }
    }

    /// Forgets the claims of `devices`. None is settled until the guard is dropped, by when their entries must be gone.
    pub async fn forget(&self, devices: &[&str]) -> Option<MutexGuard<'_, ()>> {
        devices.first()?;
        let only_one = self.claiming.lock().await;
        self.generation.fetch_add(1, Ordering::Relaxed);
        devices.iter().for_each(|device| *self.won.lock(digest(device)) = HashMap::default());
        Some(only_one)
    }

    #[inline]
    fn get(&self, device: &str, id: u64, now: i64) -> Option<Box<[usize]>> {
        let check = (id >> 32) as u32 ^ self.period(now);
        let is_won = self.won.lock(digest(device)).get(&(id as u32)) == Some(&check);
        if is_won { Some(Box::default()) } else { self.lost.get(self.key_of_lost(id, now)) }
    }

    fn set(&self, device: &str, id: u64, now: i64, lost: Box<[usize]>) {
        if !lost.is_empty() {
            return self.lost.set(self.key_of_lost(id, now), Some(lost));
        }
        let mut won = self.won.lock(digest(device));
        make_room(&mut won, WON_MAX);
        won.insert(id as u32, (id >> 32) as u32 ^ self.period(now));
    }

    fn period(&self, now: i64) -> u32 {
        if self.is_shared { (now / SHARED_TRUST_NANOS) as u32 } else { 0 }
    }

    fn key_of_lost(&self, id: u64, now: i64) -> u64 {
        digest((id, self.period(now), self.generation.load(Ordering::Relaxed)))
    }
}

/// The claims that one write has met.
#[derive(Default)]
pub struct StagedClaims {
    /// To be settled, in this order, before the message can be read.
    missing: Vec<(u64, String, Arc<Claims>)>,
    asked: HashSet<u64>,
    /// Roughly what their entries would take.
    bytes: usize,
    settled: HashMap<u64, Box<[usize]>>,
}

impl StagedClaims {
    /// None is lost while they are missing.
    #[inline]
    pub fn lost(
        &mut self,
        owners: &Owners,
        device: &str,
        claims: &Arc<Claims>,
        arrival: i64,
    ) -> Box<[usize]> {
        let id = digest((device, claims.digest));
        let lost = self.settled.get(&id).cloned();
        lost.or_else(|| owners.get(device, id, arrival)).unwrap_or_else(|| {
            if self.asked.insert(id) {
                self.bytes += claims.bytes();
                self.missing.push((id, device.into(), claims.clone()));
            }
            Box::default()
        })
    }

    /// How many are missing, for [`truncate`](Self::truncate).
    #[inline]
    pub fn mark(&self) -> usize {
        self.missing.len()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Withdraws the claims after `mark`, whose points are not stored.
    pub fn truncate(&mut self, mark: usize) {
        for (id, _, claims) in self.missing.drain(mark..) {
            self.asked.remove(&id);
            self.bytes -= claims.bytes();
        }
    }

    /// Settles the missing claims, and stores those that are new.
    pub async fn settle(
        &mut self,
        owners: &Owners,
        engine: Option<&dyn Engine>,
    ) -> Result<(), Error> {
        if self.missing.is_empty() {
            return Ok(());
        }
        let _only_one = owners.claiming.lock().await;
        let (mut holders, mut earlier_tags) = (Holders::default(), HashMap::default());
        if let Some(engine) = engine {
            let mut names = Vec::new();
            for (_, device, claims) in &self.missing {
                names.extend(claims.list.iter().flat_map(|claim| name_keys(device, claim)));
            }
            holders = claims::holders(engine, &names).await?;
            let of_ids = self.missing.iter().filter(|(.., claims)| claims.measurement.is_empty());
            let devices: Vec<_> = of_ids.map(|(_, device, _)| device.as_str()).collect();
            earlier_tags
                .extend(devices.iter().copied().zip(tags::of_each(engine, &devices).await?));
        }
        let (mut settled, mut new) = (Vec::new(), Vec::new());
        for (id, device, claims) in &self.missing {
            // A device that was stored before ids were claimed shows whose it is by its tags.
            let differs = |(key, value)| claims.labels.get(key).is_some_and(|own| own != value);
            let is_anothers =
                earlier_tags.get(&**device).is_some_and(|tags| tags.iter().any(differs));
            let mut lost = Vec::new();
            for (place, claim) in claims.list.iter().enumerate() {
                let origin = origin(claims, claim);
                let (own, [first, second]) = (xxh3_64(&origin), name_keys(device, claim));
                let holds = |key| holders.get(key).map(|holders| holders[0] == own);
                // Once given, the other name stays, also when the first is free again.
                let is_lost = holds(&second) == Some(true)
                    || holds(&first).map_or(claim.name.is_empty() && is_anothers, |holds| !holds);
                lost.extend(is_lost.then_some(place));
                if let Entry::Vacant(free) = holders.entry(if is_lost { second } else { first }) {
                    new.push((free.key().clone(), origin));
                    free.insert(vec![own]);
                }
            }
            settled.push((*id, device, Box::<[usize]>::from(lost)));
        }
        if let Some(engine) = engine.filter(|_| !new.is_empty()) {
            claims::claim_names(engine, new).await?;
        }
        let now = time::now();
        for (id, device, lost) in settled {
            owners.set(device, id, now, lost.clone());
            self.settled.insert(id, lost);
        }
        self.truncate(0);
        Ok(())
    }
}

/// Those of a claim's name and of its alternative.
fn name_keys(device: &str, claim: &Claim) -> [Vec<u8>; 2] {
    let is_other_device = claim.name.is_empty() && !claim.alternative.is_empty();
    let other = &*claim.alternative;
    let (other_device, other_name) = if is_other_device { (other, "") } else { (device, other) };
    [keys::claim(device, &claim.name), keys::claim(other_device, other_name)]
}

/// A list, so that its digest does not depend on an order of keys.
fn origin(claims: &Claims, claim: &Claim) -> Vec<u8> {
    json!([claims.measurement, claim.field, Vec::from_iter(&claims.labels)])
        .to_string()
        .into_bytes()
}
