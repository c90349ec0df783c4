//! Topic aliases. Each direction has its own, and they end with the connection.

use bytestring::ByteString;
use foldhash::HashMap;

use crate::base::limits::{TOPIC_ALIAS_BYTES_MAX, TOPIC_ALIASES_MAX};
use crate::net::mqtt::codec::{Reason, Violation};

/// Those that the client has set.
#[derive(Default)]
pub struct Incoming(Vec<ByteString>);

impl Incoming {
    /// Fills in an empty `topic`, and otherwise learns it.
    pub fn resolve(&mut self, alias: u16, topic: &mut ByteString) -> Result<(), Violation> {
        if !(1..=TOPIC_ALIASES_MAX).contains(&alias) {
            return Err(Violation(Reason::TopicAliasInvalid, "a topic alias is out of its range"));
        }
        self.0.resize(self.0.len().max(alias.into()), ByteString::new());
        let known = &mut self.0[usize::from(alias - 1)];
        if topic.is_empty() {
            topic.clone_from(known);
            let unknown = Violation(Reason::ProtocolError, "a topic alias has not been set");
            return if topic.is_empty() { Err(unknown) } else { Ok(()) };
        }
        // Copied, or it would keep a whole read buffer alive.
        *known = ByteString::from(&**topic);
        if self.0.iter().map(|topic| topic.len()).sum::<usize>() > TOPIC_ALIAS_BYTES_MAX {
            return Err(Violation(Reason::QuotaExceeded, "the topics with aliases are too long"));
        }
        Ok(())
    }
}

/// Those that the gateway has set: one for each of the first topics that it sends.
pub struct Outgoing {
    by_topic: HashMap<Box<str>, u16>,
    count_max: u16,
}

impl Outgoing {
    const TOPIC_BYTES_MAX: usize = 256;

    pub fn new(client_max: u16) -> Self {
        Self { by_topic: HashMap::default(), count_max: client_max.min(TOPIC_ALIASES_MAX) }
    }

    /// Calls `send` with the topic's alias and whether the client knows it, and without if that is too large.
    #[inline]
    pub fn send(&mut self, topic: &str, mut send: impl FnMut(Option<(u16, bool)>) -> bool) -> bool {
        if let Some(&alias) = self.by_topic.get(topic) {
            return send(Some((alias, true))) || send(None);
        }
        let next = self.by_topic.len() as u16 + 1;
        if next <= self.count_max
            && topic.len() <= Self::TOPIC_BYTES_MAX
            && send(Some((next, false)))
        {
            self.by_topic.insert(topic.into(), next);
            return true;
        }
        send(None)
    }
}
