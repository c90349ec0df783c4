//! `spBv1.0/GROUP/TYPE/NODE[/DEVICE]`.

use crate::decode::births::MessageKind;

/// A host's id follows.
pub const STATE_PREFIX: &str = "spBv1.0/STATE/";

pub struct Topic<'a> {
    pub kind: MessageKind,
    group: &'a str,
    node: &'a str,
    device: Option<&'a str>,
}

impl<'a> Topic<'a> {
    #[inline]
    pub fn parse(topic: &'a str) -> Option<Self> {
        let mut levels = topic.strip_prefix("spBv1.0/")?.split('/');
        let (group, kind, node) = (levels.next()?, levels.next()?, levels.next()?);
        let (device, further) = (levels.next(), levels.next());
        let kind = match kind.split_at_checked(1)? {
            // Clients subscribe to their commands with a wildcard for whatever may follow.
            ("N" | "D", "CMD") => MessageKind::Command,
            (whose, _) if whose != device.map_or("N", |_| "D") || further.is_some() => return None,
            (_, "BIRTH") => MessageKind::Birth,
            (_, "DATA") => MessageKind::Data,
            (_, "DEATH") => MessageKind::Death,
            _ => return None,
        };
        Some(Self { kind, group, node, device })
    }

    /// That of the births of the node `GROUP/NODE`.
    pub fn of_births(id: &str) -> String {
        format!("spBv1.0/{}", id.replacen('/', "/NBIRTH/", 1))
    }

    pub fn node_id(&self) -> String {
        [self.group, self.node].join("/")
    }

    /// The id under which its readings are stored.
    pub fn device_id(&self) -> String {
        self.device.map_or_else(|| self.node_id(), |id| [self.group, self.node, id].join("/"))
    }

    pub(super) fn is_of_node(&self) -> bool {
        self.device.is_none()
    }

    /// Where its node takes commands.
    pub(super) fn node_commands(&self) -> String {
        format!("spBv1.0/{}/NCMD/{}", self.group, self.node)
    }
}
