//! A cache with a budget of bytes, which keeps what was used lately.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// When the newer half is full, the older is dropped. What is used moves to the newer.
pub struct Recent<K, V> {
    newer: FxHashMap<K, (V, usize)>,
    older: FxHashMap<K, (V, usize)>,
    unsettled: Vec<K>,
    newer_bytes: usize,
    budget: usize,
}

impl<K: Hash + Eq + Copy, V: Clone> Recent<K, V> {
    pub fn new(budget: usize) -> Self {
        let (newer, older, unsettled) = Default::default();
        Self { newer, older, unsettled, newer_bytes: 0, budget }
    }

    pub fn get(&mut self, key: K) -> Option<V> {
        if let Some((value, _)) = self.newer.get(&key) {
            return Some(value.clone());
        }
        let (value, bytes) = self.older.remove(&key)?;
        Some(self.keep(key, value, bytes))
    }

    /// `bytes` are those that the value holds outside itself. Gives it back.
    pub fn insert(&mut self, key: K, value: V, bytes: usize) -> V {
        self.unsettled.push(key);
        self.keep(key, value, bytes)
    }

    fn keep(&mut self, key: K, value: V, bytes: usize) -> V {
        if self.newer_bytes > self.budget / 2 {
            (self.older, self.newer_bytes) = (std::mem::take(&mut self.newer), 0);
        }
        self.newer_bytes += bytes + 2 * size_of::<(K, V, usize)>();
        self.newer.insert(key, (value.clone(), bytes));
        value
    }

    /// Takes back what was inserted since the last call, unless it `is_sound`.
    pub fn settle(&mut self, is_sound: bool) {
        for key in self.unsettled.drain(..).filter(|_| !is_sound) {
            self.newer.remove(&key);
            self.older.remove(&key);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_is_in_use_outlasts_a_flood() {
        let mut cache = super::Recent::new(100_000);
        cache.insert(0, 'a', 1000);
        for key in 1..1000 {
            cache.insert(key, 'b', 1000);
            assert_eq!(cache.get(0), Some('a'));
        }
        assert!((45..=100).contains(&(cache.newer.len() + cache.older.len())));

        cache.settle(true);
        cache.insert(1000, 'c', 1000);
        cache.settle(false);
        assert_eq!([cache.get(0), cache.get(1000)], [Some('a'), None]);
    }
}
