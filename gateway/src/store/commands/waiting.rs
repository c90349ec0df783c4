//! Which devices have pending commands, and how much room each sender's take.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::Command;

#[derive(Default)]
pub struct Waiting {
    /// Each sender, and the bytes of its commands.
    devices: BTreeMap<Arc<str>, Box<[(u64, u64)]>>,
    senders: HashMap<u64, u64>,
    bytes: u64,
}

impl Waiting {
    /// Replaces what is known of a device.
    pub fn set(&mut self, device: &str, commands: &[Command], now: i64) {
        for (sender, bytes) in self.devices.remove(device).unwrap_or_default() {
            self.bytes -= bytes;
            let left = self.senders.remove(&sender).unwrap_or_default() - bytes;
            self.senders.extend((left > 0).then_some((sender, left)));
        }
        let pending = commands.iter().filter(|command| command.is_pending(now));
        let shares = pending.map(|it| (it.sender, it.bytes())).into_grouping_map().sum();
        for (&sender, bytes) in &shares {
            self.bytes += bytes;
            *self.senders.entry(sender).or_default() += bytes;
        }
        if !shares.is_empty() {
            self.devices.insert(device.into(), shares.into_iter().collect());
        }
    }

    pub fn has(&self, device: &str) -> bool {
        self.devices.contains_key(device)
    }

    pub fn starting_with(&self, prefix: &str) -> Vec<Arc<str>> {
        let from = self.devices.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.map(|(id, _)| id).take_while(|id| id.starts_with(prefix)).cloned().collect()
    }

    /// A sender may hold no more than is then still free, so that some is always left for the next.
    pub fn has_room(&self, command: &Command, bytes_max: u64) -> bool {
        let own = self.senders.get(&command.sender).copied().unwrap_or_default();
        own + self.bytes + 2 * command.bytes() <= bytes_max
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::commands::Id;

    #[test]
    fn no_sender_takes_all_room_and_what_has_ended_takes_none() {
        let command = |sender| {
            let id = Id::after(None, 1);
            Command { id, expires: 9, delivered: None, sender, payload_bytes: 744 }
        };
        let mut waiting = Waiting::default();
        let mut fill = |sender| {
            let add = |n: &u32| {
                let has_room = waiting.has_room(&command(sender), 64_000);
                waiting.set(&format!("{sender}/{n}"), &[command(sender)][..has_room.into()], 1);
                has_room
            };
            (0..100).take_while(add).count()
        };
        assert_eq!([fill(1), fill(2), fill(3)], [32, 16, 8]);
        assert_eq!(waiting.starting_with("2/").len(), 16);
        for device in waiting.starting_with("") {
            waiting.set(&device, &[command(1)], 9);
        }
        assert!(waiting.devices.is_empty() && waiting.senders.is_empty() && waiting.bytes == 0);
    }
}
