//! What the messages of one write do to their nodes.

use foldhash::HashMap;
use saltline_engine::{Engine, Error, Write};

use super::node::Link;
use super::nodes::{Nodes, SharedNode};
use crate::decode::births::{Header, Known, MessageKind};
use crate::decode::{Cause, Code};
use crate::ingest::memory::device_clock::Arrival;

#[derive(Default)]
pub struct StagedNodes {
    /// The node that must be loaded before the message can be read.
    missing: Option<String>,
    loaded: Option<SharedNode>,
    followed: Option<Box<Followed>>,
    unsaved: HashMap<String, SharedNode>,
}

/// The message that is being read.
struct Followed {
    node: SharedNode,
    node_id: String,
    device: String,
    kind: MessageKind,
    known: Option<Known>,
}

/// Nodes whose changes are on their way to the store.
struct Saving(Vec<SharedNode>);

impl StagedNodes {
    /// It takes effect at once: a Sparkplug message is read again only if its node was missing.
    pub fn follow(
        &mut self,
        nodes: &Nodes,
        header: Header<'_>,
        how: Arrival,
        link: Link,
    ) -> Result<Known, Cause> {
        let is_current = |node: &SharedNode| {
            !nodes.is_shared || !node.lock().may_have_moved(&header, how.connection)
        };
        let Some(node) = self.loaded.take().or_else(|| nodes.get(header.node).filter(is_current))
        else {
            self.missing = Some(header.node.into());
            return Err(Cause::new(Code::NoBirth, "the node is not loaded"));
        };
        let (node_id, device, kind) = (header.node.into(), header.device.into(), header.kind);
        nodes.grow(header.birth.as_ref().map_or(0, |birth| birth.bytes()));
        let outcome = node.lock().follow(header, how, link);
        let known = outcome.as_ref().ok().cloned();
        self.followed = Some(Box::new(Followed { node, node_id, device, kind, known }));
        outcome
    }

    #[inline]
    pub fn lacks_any(&self) -> bool {
        self.missing.is_some()
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.followed.is_none()
    }

    pub async fn load(&mut self, nodes: &Nodes, engine: Option<&dyn Engine>) -> Result<(), Error> {
        if let Some(id) = self.missing.take() {
            self.loaded = Some(nodes.load(engine, &id).await?);
        }
        Ok(())
    }

    /// Ends the message. Returns what it was read with, and whether to ask its node for births.
    pub fn settle(&mut self, has_points: bool, lacks_birth: bool) -> (Option<Known>, bool) {
        let Some(followed) = self.followed.take() else { return (None, false) };
        let Followed { node: shared, node_id, device, kind, known } = *followed;
        let mut node = shared.lock();
        if kind == MessageKind::Birth && has_points {
            node.admit(&device);
        }
        let asks = kind == MessageKind::Data && node.asks(&device, lacks_birth);
        if node.has_unsaved() {
            self.unsaved.insert(node_id, shared.clone());
        }
        (known, asks)
    }

    /// Adds the nodes that have changed to the write that has their messages' points.
    #[inline]
    pub fn save(&mut self, write: &mut Write) {
        if self.unsaved.is_empty() {
            return;
        }
        self.unsaved.iter().for_each(|(id, node)| node.lock().save(id, &mut write.catalog));
        let saving = Saving(self.unsaved.drain().map(|(_, node)| node).collect());
        write.once_stored(move || saving.finish());
    }
}

impl Saving {
    fn finish(mut self) {
        self.0.clear();
    }
}

impl Drop for Saving {
    /// The write has failed, so the store's births may be older than those that a later session would vouch for.
    fn drop(&mut self) {
        for node in &self.0 {
            let mut node = node.lock();
            let now = node.session.changed + 1;
            node.distrust(now);
        }
    }
}
