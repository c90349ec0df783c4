//! A map that takes no more memory than its entries while it has few, as most in a tree of filters do.

use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::HashMap;
use itertools::Either;

const FEW_MAX: usize = 8;

#[derive(Debug)]
pub enum SmallMap<K, V> {
    Few(Vec<(K, V)>),
    Many(Box<HashMap<K, V>>),
}

impl<K, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl<K: Eq + Hash, V> SmallMap<K, V> {
    pub fn len(&self) -> usize {
        match self {
            Self::Few(few) => few.len(),
            Self::Many(many) => many.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        match self {
            Self::Few(few) => Either::Left(few.iter().map(|(key, value)| (key, value))),
            Self::Many(many) => Either::Right(many.iter()),
        }
    }

    #[inline]
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        match self {
            Self::Few(few) => few.iter().find(|it| it.0.borrow() == key).map(|it| &it.1),
            Self::Many(many) => many.get(key),
        }
    }

    pub fn get_mut<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        match self {
            Self::Few(few) => few.iter_mut().find(|it| it.0.borrow() == key).map(|it| &mut it.1),
            Self::Many(many) => many.get_mut(key),
        }
    }

    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        match self {
            Self::Few(few) => few.retain(|it| it.0.borrow() != key),
            Self::Many(many) => drop(many.remove(key)),
        }
    }

    pub fn get_or_insert(&mut self, key: K, value: V) -> &mut V {
        if let Self::Few(few) = self
            && few.len() == FEW_MAX
        {
            *self = Self::Many(Box::new(std::mem::take(few).into_iter().collect()));
        }
        match self {
            Self::Few(few) => {
                let place = few.iter().position(|it| it.0 == key).unwrap_or(few.len());
                if place == few.len() {
                    few.reserve_exact(1);
                    few.push((key, value));
                }
                &mut few[place].1
            }
            Self::Many(many) => many.entry(key).or_insert(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_same_map_with_few_entries_and_with_many() {
        let mut map = SmallMap::default();
        for key in 0..20 {
            *map.get_or_insert(key, 0) += 1;
            *map.get_or_insert(key, 0) += 1;
            map.get_or_insert(99, 0);
            map.remove(&99);
            assert!(map.len() == key + 1 && (0..=key).all(|key| map.get(&key) == Some(&2)));
        }
    }
}
