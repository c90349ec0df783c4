//! What a Sparkplug message tells its sink, and what the sink knows from the node's earlier ones.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    Birth,
    Data,
    Death,
    Command,
}

/// The part of a message that bears on later ones.
pub struct Header<'a> {
    pub kind: MessageKind,
    /// `GROUP/NODE`.
    pub node: &'a str,
    /// Whose message it is: the node's id again, or `GROUP/NODE/DEVICE`.
    pub device: &'a str,
    pub seq: Option<u8>,
    pub bd_seq: Option<u64>,
    /// Of a birth that could be read.
    pub birth: Option<Birth>,
}

/// What a message is read with. Its reject keeps this, since the node has moved on by the time of a replay.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Known {
    /// The last birth of the message's device.
    pub birth: Option<Birth>,
    /// Whether a later birth may have been missed.
    pub is_doubtful: bool,
    /// The devices that the message shows to be online, or not.
    pub presence: Vec<(String, bool)>,
    /// Whether `seq` shows that it has not come before, and that the one before it came here too.
    #[serde(skip)]
    pub is_next: bool,
}

/// A metric, as a birth declares it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Declared {
    /// With the names of the template instances that it is in.
    pub name: String,
    /// How many bytes of `name` are those.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub parent: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<u64>,
    pub datatype: Option<u64>,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

/// The metrics of a node or a device. It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Declared>", into = "Vec<Declared>")]
pub struct Birth(Arc<Metrics>);

#[derive(Debug, PartialEq, Eq)]
struct Metrics {
    /// Sorted.
    list: Vec<Declared>,
    /// By parent, since instances of a template may share their members' aliases. `None` if two metrics have it.
    aliases: HashMap<Box<str>, HashMap<u64, Option<usize>>>,
    bytes: usize,
}

impl Birth {
    pub fn by_name(&self, name: &str) -> Option<&Declared> {
        let list = &self.0.list;
        list.get(list.partition_point(|one| *one.name < *name)).filter(|one| one.name == name)
    }

    /// `Some(None)` if it stands for several metrics.
    pub fn by_alias(&self, parent: &str, alias: u64) -> Option<Option<&Declared>> {
        Some(self.0.aliases.get(parent)?.get(&alias)?.map(|place| &self.0.list[place]))
    }

    /// At least its size as JSON, and about its size in memory.
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }
}

impl From<Vec<Declared>> for Birth {
    fn from(mut list: Vec<Declared>) -> Self {
        list.sort_unstable();
        list.dedup();
        let (mut aliases, mut bytes) = (HashMap::<_, HashMap<_, _>>::default(), 256);
        for (place, Declared { name, parent, alias, .. }) in list.iter().enumerate() {
            let escapes = name.bytes().filter(|byte| matches!(byte, ..b' ' | b'"' | b'\\')).count();
            bytes += 100 + name.len() + 5 * escapes;
            if let Some((parent, alias)) = name.get(..*parent).zip(*alias) {
                let entry = aliases.entry(Box::from(parent)).or_default().entry(alias);
                entry.and_modify(|other| *other = None).or_insert(Some(place));
            }
        }
        Self(Arc::new(Metrics { list, aliases, bytes }))
    }
}

impl From<Birth> for Vec<Declared> {
    fn from(birth: Birth) -> Self {
        birth.0.list.clone()
    }
}
