//! A client's session, as the hub has it in memory.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::mailbox::Mailbox;
use crate::base::budget::Held;
use crate::base::time::SECOND;
use crate::net::mqtt::subscriptions::split_share;
use crate::store::access::Principal;
use crate::store::broker::Stamp;
use crate::store::broker::sessions::Scan;
use crate::store::broker::sessions::{FOREVER, Name, Options, Record};

pub struct Session {
    pub id: Stamp,
    pub name: Name,
    /// Its token's id and rights.
    pub principal: Arc<Principal>,
    /// The digest of the token or address whose shares it uses.
    pub owner: u64,
    /// Whether it is in the store, and may outlive its connection.
    pub is_persistent: bool,
    pub(super) state: Mutex<State>,
    pub mailbox: Mutex<Mailbox>,
}

impl Session {
    /// Whether it has a shared subscription.
    pub(super) fn is_member(&self) -> bool {
        self.state.lock().filters.keys().any(|filter| split_share(filter).0.is_some())
    }
}

#[derive(Default)]
pub struct State {
    /// A persistent session has one.
    pub record: Option<Box<Record>>,
    pub filters: HashMap<Arc<str>, Options>,
    /// About what it and its filters take.
    pub memory_bytes: usize,
    /// That memory, if it is not persistent.
    pub held: Option<Held>,
    /// Since when it has had no connection, on any gateway.
    pub left: Option<i64>,
    /// When it is listed to be looked at.
    pub due: Option<i64>,
}

impl State {
    pub fn expires(&self) -> Option<i64> {
        let seconds = Some(self.record.as_ref()?.expiry).filter(|&seconds| seconds != FOREVER)?;
        Some(self.left?.saturating_add(i64::from(seconds) * SECOND))
    }

    /// After its delay, or when the session ends.
    pub fn will_due(&self) -> Option<i64> {
        let record = self.record.as_ref()?;
        let seconds = record.will.as_ref()?.delay.min(record.expiry);
        Some(self.left?.saturating_add(i64::from(seconds) * SECOND))
    }
}

/// About what a persistent session takes in memory, without its filters.
pub fn record_bytes(record: &Record) -> usize {
    let will =
        record.will.as_ref().map(|it| it.topic.len() + it.payload.len() + it.properties.len());
    let filters = record.rights.publish.iter().chain(&record.rights.subscribe);
    let scans: usize = record.scans.iter().map(Scan::bytes).sum();
    1024 + scans
        + record.client_id.len()
        + will.unwrap_or(0)
        + filters.map(|it| 64 + 2 * it.len()).sum::<usize>()
}

/// About what a filter takes in the tree, if it shares no level with another.
pub fn filter_bytes(filter: &str) -> usize {
    2 * filter.len() + 512 * filter.split('/').count()
}
