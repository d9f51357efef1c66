//! Chooses the attributes that a digest's stacks stay apart by. One with few values, such as a version,
//! costs little. The name of a pod would leave nothing to add up.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::parts::labels::{self, Dimension};
use crate::parts::symbols::{Symbols, id_of};
use crate::store::{Budget, Grouping, Sums};

/// Attributes may make this many times the sums. Every flame graph pays for them.
const MAX_GROWTH: usize = 4;
const MAX_KEYS_LEFT_OUT: usize = 16;
const ATTRIBUTE: usize = Dimension::Attribute as usize;

pub struct Thinner<'a> {
    pub sums: &'a Sums,
    pub grouping: &'a Grouping,
    /// It has the sums' labels, and gains new ones.
    pub symbols: &'a mut Symbols,
    pub memory_bytes: usize,
}

impl Thinner<'_> {
    /// Leaves out more keys, those with the most values first, until the sums are few enough. It says
    /// whether they have any attributes then.
    pub fn thin(&mut self, left_out: &mut BTreeSet<String>) -> Result<(Sums, bool)> {
        let plain = self.keeping(|_| false)?;
        let mut keys = self.keys_by_values()?;
        while left_out.len() <= MAX_KEYS_LEFT_OUT {
            let sums = self.keeping(|key| !left_out.contains(key))?;
            if sums.entries().count() <= MAX_GROWTH * plain.entries().count() {
                return Ok((sums, true));
            }
            keys.retain(|key| !left_out.contains(key));
            left_out.extend(keys.pop());
        }
        Ok((plain, false))
    }

    /// That with the most values is last.
    fn keys_by_values(&self) -> Result<Vec<String>> {
        let mut values = BTreeMap::<&str, BTreeSet<&str>>::new();
        for (_, labels) in self.sums.groups.keys() {
            for &[key, value] in
                labels::decode(self.symbols.body(labels[ATTRIBUTE])?)?.as_chunks().0
            {
                values.entry(key).or_default().insert(value);
            }
        }
        let mut keys = Vec::from_iter(values.keys().map(|&key| key.to_owned()));
        keys.sort_by_key(|key| values[key.as_str()].len());
        Ok(keys)
    }

    fn keeping(&mut self, is_kept: impl Fn(&str) -> bool) -> Result<Sums> {
        let mut sums = Sums::new(&Budget::new(self.memory_bytes));
        for (&(_, mut labels), group) in &self.sums.groups {
            let names = labels::decode(self.symbols.body(labels[ATTRIBUTE])?)?;
            let pairs = names.as_chunks::<2>().0.iter().filter(|[key, _]| is_kept(key));
            let body = labels::encode(&Vec::from_iter(pairs.flatten().copied()));
            labels[ATTRIBUTE] = id_of(&body);
            self.symbols.insert(labels[ATTRIBUTE], &body);
            let entries = group.entries.iter().map(|(&id, &amount)| (id, amount));
            sums.add(self.grouping, &labels, group.span, entries)?;
        }
        Ok(sums)
    }
}
