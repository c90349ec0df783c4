//! The nodes that are in memory. The others are read from the store when they are next heard.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use saltline_engine::{Engine, Error};

use super::node::Node;
use crate::store::sparkplug::{self, Session};

const CACHE_BYTES: usize = 96 << 20;
/// Besides its births.
const NODE_BYTES: usize = 512;

/// A node stays in memory while there is another of these, as there is until its changes are stored.
pub type SharedNode = Arc<Mutex<Node>>;

pub struct Nodes {
    all: Mutex<HashMap<Box<str>, SharedNode>>,
    /// Since they were last measured.
    added_bytes: AtomicUsize,
    pub(super) is_shared: bool,
}

impl Nodes {
    pub fn new(store_is_shared: bool) -> Self {
        Self { all: Mutex::default(), added_bytes: AtomicUsize::new(0), is_shared: store_is_shared }
    }

    pub(super) fn get(&self, id: &str) -> Option<SharedNode> {
        self.all.lock().get(id).cloned()
    }

    /// The node as the store has it, unless memory is further on.
    pub(super) async fn load(
        &self,
        engine: Option<&dyn Engine>,
        id: &str,
    ) -> Result<SharedNode, Error> {
        let (cached, mut stored) = (self.get(id), None);
        let is_newer = |session: &Session, node: &Node| session.changed > node.session.changed;
        if let Some(engine) = engine
            && let Some(session) = Session::get(engine, id).await?
            && cached.as_ref().is_none_or(|node| is_newer(&session, &node.lock()))
        {
            stored = Some((session, sparkplug::births(engine, id).await?));
        }
        let shared = self.all.lock().entry(id.into()).or_default().clone();
        let (mut node, mut bytes) = (shared.lock(), if cached.is_none() { NODE_BYTES } else { 0 });
        if let Some((session, births)) = stored.filter(|(session, _)| is_newer(session, &node)) {
            node.restore(session, births);
            bytes += node.bytes;
        }
        drop(node);
        self.grow(bytes);
        Ok(shared)
    }

    /// Makes room by dropping the nodes that have been silent for longest. No node may be locked.
    pub(super) fn grow(&self, bytes: usize) {
        if self.added_bytes.fetch_add(bytes, Ordering::Relaxed) < CACHE_BYTES / 3 {
            return;
        }
        self.added_bytes.store(0, Ordering::Relaxed);
        let mut all = self.all.lock();
        let mut sizes = Vec::from_iter(all.values().map(|node| {
            let node = node.lock();
            (node.heard, NODE_BYTES + node.bytes)
        }));
        sizes.sort_unstable();
        let mut total = 0;
        let is_beyond = |(_, bytes): &&(i64, usize)| {
            total += bytes;
            total > CACHE_BYTES
        };
        if let Some(&(until, _)) = sizes.iter().rfind(is_beyond) {
            all.retain(|_, node| Arc::strong_count(node) > 1 || node.lock().heard > until);
        }
    }

    /// Drops the birth of a device that is gone.
    pub fn forget(&self, device: &str) {
        if let Some(node) = sparkplug::node_of(device).and_then(|node| self.get(node)) {
            node.lock().forget(device);
        }
    }

    /// Whether the node has sent its birth on this connection.
    pub fn is_born_on(&self, id: &str, connection: u64) -> bool {
        self.get(id).is_some_and(|node| {
            let node = node.lock();
            node.connection == connection && node.holds(id)
        })
    }

    /// Notes that a message of the node went unread. It may have been a birth.
    pub fn interrupt(&self, node: &str) {
        self.get(node).into_iter().for_each(|node| node.lock().connection = 0);
    }
}
