//! How many connections each token and each address holds, so that a full gateway knows who gives way.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

/// Digests of a connection's token and of its address.
#[derive(Clone, Copy)]
pub struct Holder {
    pub token: u64,
    pub address: u64,
}

/// Connections, each known by a number that is greater for a newer one.
pub struct Shares<T> {
    connections: BTreeMap<u64, (Holder, T)>,
    tokens: Tally,
    addresses: Tally,
}

impl<T> Default for Shares<T> {
    fn default() -> Self {
        Self { connections: BTreeMap::new(), tokens: Tally::default(), addresses: Tally::default() }
    }
}

impl<T> Shares<T> {
    pub fn len(&self) -> usize {
        self.connections.len()
    }

    pub fn insert(&mut self, number: u64, holder: Holder, connection: T) {
        self.connections.insert(number, (holder, connection));
        self.tokens.set(holder.token, number, true);
        self.addresses.set(holder.address, number, true);
    }

    pub fn remove(&mut self, number: u64) -> Option<T> {
        let (holder, connection) = self.connections.remove(&number)?;
        self.tokens.set(holder.token, number, false);
        self.addresses.set(holder.address, number, false);
        Some(connection)
    }

    /// Removes the newest connection of whoever would still hold no fewer than `newcomer` then does.
    pub fn give_way(&mut self, newcomer: Holder) -> Option<T> {
        let by_address = || {
            let number = self.addresses.newest_of_larger(newcomer.address)?;
            let token = self.connections.get(&number)?.0.token;
            // Or it could come back by its token, and the two would take turns for ever.
            let is_fair = token == newcomer.token
                || self.tokens.count(token) > self.tokens.count(newcomer.token);
            is_fair.then_some(number)
        };
        let number = self.tokens.newest_of_larger(newcomer.token).or_else(by_address)?;
        self.remove(number)
    }
}

#[derive(Default)]
struct Tally {
    counts: HashMap<u64, usize>,
    /// Each count, and its key.
    ranked: BTreeSet<(usize, u64)>,
    /// Each key, and the numbers of its connections.
    held: BTreeSet<(u64, u64)>,
}

impl Tally {
    fn count(&self, key: u64) -> usize {
        self.counts.get(&key).copied().unwrap_or_default()
    }

    fn set(&mut self, key: u64, number: u64, is_held: bool) {
        let before = self.counts.remove(&key).unwrap_or_default();
        self.ranked.remove(&(before, key));
        let count = if is_held {
            before + usize::from(self.held.insert((key, number)))
        } else {
            before - usize::from(self.held.remove(&(key, number)))
        };
        if count > 0 {
            self.counts.insert(key, count);
            self.ranked.insert((count, key));
        }
    }

    /// The newest connection of the key that holds most, if that is at least two more than `key` holds.
    fn newest_of_larger(&self, key: u64) -> Option<u64> {
        let &(_, largest) = self.ranked.last().filter(|(most, _)| *most > self.count(key) + 1)?;
        self.held.range(..=(largest, u64::MAX)).next_back().map(|&(_, number)| number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lets `clients` into 100 places in their order, and then has those who are out try until nothing changes.
    fn settled(clients: &[(u64, u64)]) -> Vec<(u64, u64)> {
        let (mut shares, mut numbers) = (Shares::default(), 0..);
        let mut out: Vec<_> = clients.to_vec();
        for _ in 0..10 {
            let before = numbers.start;
            for (token, address) in std::mem::take(&mut out) {
                let holder = Holder { token, address };
                out.extend((shares.len() == 100).then(|| shares.give_way(holder)).flatten());
                if shares.len() < 100 {
                    shares.insert(numbers.next().unwrap(), holder, (token, address));
                } else {
                    out.push((token, address));
                }
            }
            if numbers.start == before {
                return shares.connections.into_values().map(|(_, client)| client).collect();
            }
        }
        panic!("the clients never stop taking each other's places");
    }

    #[test]
    fn the_largest_holder_gives_way_until_the_shares_are_even() {
        let crowd =
            |count, client: fn(u64) -> (u64, u64)| (0..count).map(client).collect::<Vec<_>>();
        let (one_token, one_address) = (crowd(200, |n| (1, 500 + n)), crowd(200, |n| (500 + n, 1)));
        let (few, rival) = (crowd(10, |n| (10 + n, 10 + n)), crowd(200, |_| (2, 2)));
        let kept = |first: &[(u64, u64)], then: &[(u64, u64)]| {
            settled(&[first, then].concat()).iter().filter(|client| first.contains(client)).count()
        };
        assert_eq!([kept(&one_token, &[]), kept(&one_address, &[])], [100, 100]);
        assert_eq!([kept(&one_token, &few), kept(&one_address, &few)], [90, 90]);
        assert_eq!(kept(&one_token, &rival), 50);
        // A fleet behind one address loses next to nothing to a single token.
        assert_eq!(kept(&one_address, &rival), 99);
    }

    #[test]
    fn any_crowd_settles() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (tokens, addresses) = (random.u64(1..200), random.u64(1..20));
            let clients = (0..300).map(|_| (random.u64(..tokens), random.u64(..addresses)));
            assert_eq!(settled(&clients.collect::<Vec<_>>()).len(), 100);
        }
    }
}
