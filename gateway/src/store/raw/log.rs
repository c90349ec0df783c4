//! Adding, reading and revising the kept messages.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};

use foldhash::HashMap;
use itertools::Itertools;
use saltline_engine::{CatalogChange, Engine, Error, Order};
use tokio::sync::Notify;

use super::{Bundle, Message};
use crate::base::limits::{MESSAGE_BYTES_MAX, PAGE_BYTES_MAX};
use crate::base::time;
use crate::store::Format;
use crate::store::access::Rights;
use crate::store::keys::{self, Key, RAW, RAW_NEW};
use crate::store::lock::Lease;
use crate::store::retention::{Keep, Retention};

const KEEP: Format = Format { version: 1, name: "the period of kept messages" };
/// Stands for the device of a message about several.
pub const SEVERAL: &str = "";
/// So many new bytes are packed without waiting for the usual time.
const UNPACKED_BYTES_MAX: usize = 64 << 20;
/// The size of a new bundle, and of a page once it is decompressed.
const STEP_BYTES: usize = 1 << 20;
/// Bundles overlap only where writes did, or where a rename has joined two devices.
const OVERLAPPING_MAX: usize = 8;

/// For the arrival of each message that changes: what it was, and what it becomes, if anything.
pub type Revisions = HashMap<i64, (Message, Option<Message>)>;

pub struct RawLog {
    pub(super) engine: Arc<dyn Engine>,
    pub(super) retention: Arc<Retention>,
    /// Whether this gateway adds to it.
    pub is_on: bool,
    /// As the store has it, so that what was kept still expires in its time once keeping is turned off.
    keep: AtomicI64,
    pub(super) unpacked_bytes: AtomicUsize,
    pub(super) is_due: Notify,
}

/// One pass through a device's bundles. Packing meanwhile may show a message twice, and hides none.
pub struct Cursor([Range<Key>; 2]);

impl RawLog {
    pub async fn open(
        engine: Arc<dyn Engine>,
        retention: Arc<Retention>,
        wanted: Option<Keep>,
    ) -> Result<Self, Error> {
        let stored = KEEP.get_json(&*engine, keys::RAW_KEEP).await?;
        if let Some(wanted) = wanted.filter(|wanted| Some(wanted.0) != stored)
            && let Err(error) =
                engine.catalog_write(vec![KEEP.put_json(keys::RAW_KEEP, &wanted.0)]).await
        {
            tracing::warn!("keep_raw holds for this run, but could not be saved: {error}");
        }
        let keep = wanted.map(|keep| keep.0).or(stored).unwrap_or(0).into();
        let (unpacked_bytes, is_due) = Default::default();
        Ok(Self { engine, retention, is_on: wanted.is_some(), keep, unpacked_bytes, is_due })
    }

    /// `None` if no gateway of the store has ever kept a message.
    pub async fn keep(&self) -> Result<Option<Keep>, Error> {
        if self.engine.is_shared()
            && let Some(stored) = KEEP.get_json(&*self.engine, keys::RAW_KEEP).await?
        {
            self.keep.store(stored, Ordering::Relaxed);
        }
        Ok(Some(Keep(self.keep.load(Ordering::Relaxed))).filter(|keep| keep.0 > 0))
    }

    /// Earlier messages of the device have expired. None outlasts the retention of its points.
    pub async fn oldest_kept(&self, device: &str) -> Result<i64, Error> {
        let own = self.keep().await?.map_or(i64::MAX, |keep| keep.oldest(time::now()));
        let of_points = match device {
            SEVERAL => self.retention.kept_by_all(time::now()),
            _ => self.retention.oldest_of_each(&[device]).await?[0],
        };
        Ok(own.max(of_points))
    }

    /// Adds what stores new messages to `changes`. Returns how many are too large to keep.
    pub fn add(&self, messages: &[Message], changes: &mut Vec<CatalogChange>) -> u64 {
        let (mut filing, before) = (Filing::default(), changes.len());
        let unkept = messages.iter().filter(|message| !filing.add(message)).count();
        changes.extend(filing.finish());
        let bytes =
            changes[before..].iter().flat_map(|it| &it.value).map(|value| 64 + value.len()).sum();
        if self.unpacked_bytes.fetch_add(bytes, Ordering::Relaxed) > UNPACKED_BYTES_MAX {
            self.is_due.notify_one();
        }
        unkept as u64
    }

    /// The ids that start with `prefix` and have bundles.
    pub async fn devices(&self, prefix: &str) -> Result<BTreeSet<Arc<str>>, Error> {
        let mut found = BTreeSet::new();
        for kind in [RAW_NEW, RAW] {
            let mut left = keys::under(format!("{kind}{prefix}").as_bytes());
            while let Some(first) =
                self.engine.catalog_scan(left.clone(), Order::Ascending, 1).await?.pop()
            {
                let (device, _) = Bundle::parts_of(&first.key)?;
                left.start = keys::under(&keys::raw(kind, device)).end;
                found.extend((device != SEVERAL).then(|| device.into()));
            }
        }
        Ok(found)
    }

    /// Through the bundles that may have messages from `start` on, and that are there by now.
    pub fn cursor(device: &str, start: i64) -> Cursor {
        let newest = time::now().saturating_add(time::SECOND);
        let at = |kind, time| keys::timed(keys::raw(kind, device), time);
        Cursor([at(RAW_NEW, start)..at(RAW_NEW, newest), at(RAW, start)..at(RAW, i64::MAX)])
    }

    /// Empty only at the end.
    pub async fn next(&self, Cursor(ranges): &mut Cursor) -> Result<Vec<Bundle>, Error> {
        let (mut page, mut bytes) = (Vec::new(), 0);
        for keys in ranges {
            for entry in self.engine.catalog_page(keys.clone(), 4096, STEP_BYTES / 4).await? {
                keys.start = keys::only(entry.key.clone()).end;
                let bundle = Bundle::decode(entry)?;
                bytes += bundle.bytes();
                page.push(bundle);
                if bytes >= STEP_BYTES {
                    break;
                }
            }
            if !page.is_empty() {
                break;
            }
        }
        Ok(page)
    }

    /// The bundle of the message about several devices that arrived `at`, unless it has gone.
    pub async fn pointed_to(&self, at: i64) -> Result<Option<Bundle>, Error> {
        let key = apart(at, Vec::new()).key;
        let value = self.engine.catalog_get(&key).await?;
        value.map(|value| Bundle::decode(saltline_engine::CatalogEntry { key, value })).transpose()
    }

    /// Newest first, up to `limit` of the device's messages that arrived before `end` and that `rights` may
    /// see. Also the `end` of the next page.
    pub async fn page(
        &self,
        device: &str,
        rights: &Rights,
        end: i64,
        limit: usize,
    ) -> Result<(Vec<Message>, Option<i64>), Error> {
        let (times, mut items) = (self.oldest_kept(device).await?..end, BTreeMap::new());
        for kind in [RAW_NEW, RAW].into_iter().filter(|_| !times.is_empty()) {
            let at = |time| keys::timed(keys::raw(kind, device), time);
            let mut entries = self
                .engine
                .catalog_scan(at(end)..at(i64::MAX), Order::Ascending, OVERLAPPING_MAX)
                .await?;
            let mut left = at(times.start)..at(end);
            loop {
                for entry in entries {
                    items.extend(
                        Bundle::decode(entry)?
                            .items
                            .into_iter()
                            .filter(|(at, _)| times.contains(at)),
                    );
                }
                while items.len() > limit + 1 {
                    items.pop_first();
                }
                if let Some((&oldest, _)) = items.first_key_value().filter(|_| items.len() > limit)
                {
                    left.start = at(oldest);
                }
                entries = self
                    .engine
                    .catalog_scan(left.clone(), Order::Descending, OVERLAPPING_MAX)
                    .await?;
                let Some(last) = entries.last() else { break };
                left.end = last.key.clone();
            }
        }
        let (mut messages, mut bytes, mut last) = (Vec::new(), 0, end);
        for (count, (at, item)) in items.into_iter().rev().enumerate() {
            if count == limit || bytes >= PAGE_BYTES_MAX {
                return Ok((messages, Some(last)));
            }
            let message = match item.is_empty() {
                true => self
                    .pointed_to(at)
                    .await?
                    .and_then(|bundle| bundle.messages().next())
                    .transpose()?,
                false => Some(Message::decode(at, &item)?),
            };
            (bytes, last) = (bytes + message.as_ref().map_or(0, |it| it.payload.len()), at);
            messages.extend(message.filter(|it| it.is_about(device) && it.is_visible_to(rights)));
        }
        Ok((messages, None))
    }

    /// Stores `revisions` of the messages in `bundles`, which were read under `lease`.
    pub async fn revise(
        &self,
        lease: &mut Lease<'_>,
        bundles: Vec<Bundle>,
        revisions: &Revisions,
    ) -> Result<(), Error> {
        let (mut filing, mut changes) = (Filing::default(), Vec::new());
        for mut bundle in bundles {
            let owner = Arc::<str>::from(Bundle::parts_of(&bundle.key)?.0);
            let revised = bundle.items.keys().filter_map(|at| revisions.get(at)).collect_vec();
            for (old, new) in &revised {
                let was_pointer = bundle.items.remove(&old.at).is_some_and(|item| item.is_empty());
                let Some(new) = new else { continue };
                if *owner == *SEVERAL {
                    bundle.items.insert(new.at, new.encode());
                    filing.point_to(new, &old.devices());
                } else if new.devices() == [&owner] && !was_pointer {
                    bundle.items.insert(new.at, new.encode());
                } else if !was_pointer {
                    filing.add(new);
                }
            }
            changes.extend((!revised.is_empty()).then(|| bundle.change()));
        }
        lease.write_in_order([filing.finish().collect(), changes]).await
    }
}

fn apart(at: i64, item: Vec<u8>) -> Bundle {
    Bundle { key: Key::new(), items: [(at, item)].into() }.keyed(keys::raw(RAW, SEVERAL), 0)
}

/// New bundles in the making.
#[derive(Default)]
struct Filing {
    open: HashMap<Arc<str>, (Bundle, usize)>,
    done: Vec<CatalogChange>,
}

impl Filing {
    /// False if it is too large.
    fn add(&mut self, message: &Message) -> bool {
        let item = message.encode();
        match message.devices()[..] {
            [device] if item.len() < STEP_BYTES => self.push(device, message.at, item),
            _ => {
                let change = apart(message.at, item).change();
                if change.value.as_ref().is_some_and(|value| value.len() > MESSAGE_BYTES_MAX) {
                    return false;
                }
                self.point_to(message, &[]);
                self.done.push(change);
            }
        }
        true
    }

    /// The devices in `listed` do already.
    fn point_to(&mut self, message: &Message, listed: &[&Arc<str>]) {
        for device in message.devices().into_iter().filter(|id| listed.binary_search(id).is_err()) {
            self.push(device, message.at, Vec::new());
        }
    }

    fn push(&mut self, device: &Arc<str>, at: i64, item: Vec<u8>) {
        let (bundle, bytes) = self.open.entry(device.clone()).or_default();
        *bytes += item.len();
        bundle.items.insert(at, item);
        if *bytes >= STEP_BYTES {
            self.done.extend(self.open.remove_entry(device).map(close));
        }
    }

    /// Pointers first, so that a write which is stored in part leaves no message that a delete would miss.
    fn finish(self) -> impl Iterator<Item = CatalogChange> {
        self.open.into_iter().map(close).chain(self.done)
    }
}

fn close((device, (bundle, _)): (Arc<str>, (Bundle, usize))) -> CatalogChange {
    bundle.keyed(keys::raw(RAW_NEW, &device), fastrand::u32(..)).change()
}
