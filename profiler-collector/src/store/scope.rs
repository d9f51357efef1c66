//! What a query asks of a store, and the sums that it gets.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::{Budget, MAX_ANSWER_ROWS, TooLarge};
use crate::parts::Span;
use crate::parts::index::IS_INDEXED;
use crate::parts::labels::{ABSENT, Dimension, Facet, Family, Labels, Tag};
use crate::parts::rows::Amount;
use crate::parts::symbols::Id;

/// What a group and an entry of it take in memory, with the slack of their tables.
const GROUP_BYTES: usize = 400;
pub const ENTRY_BYTES: usize = 72;

/// Holds where a row has one of the tags, or, if negated, none of them.
#[derive(Clone, Debug)]
pub struct Condition {
    pub facet: Facet,
    pub tags: Vec<Tag>,
    pub negated: bool,
}

#[derive(Clone, Debug)]
pub struct Scope {
    /// Batches that overlap this are in scope.
    pub span: Span,
    /// They must also start in this.
    pub starts: Span,
    /// Empty for all that hold samples.
    pub families: Vec<Family>,
    pub conditions: Vec<Condition>,
    /// For a listing: a batch that has an [index](crate::parts::index) must have one tag of each list.
    pub in_index: Vec<Vec<Tag>>,
}

impl Scope {
    /// All samples of the batches that start then.
    pub fn starting(starts: Span) -> Self {
        Self { span: Span::ALL, starts, families: vec![], conditions: vec![], in_index: vec![] }
    }

    /// Without the conditions that tell one thread's samples apart.
    pub fn of_whole_threads(mut self) -> Self {
        use Dimension::{Activity, ParentPhase, Phase};
        self.conditions
            .retain(|it| !matches!(it.facet.dimension(), Some(Phase | ParentPhase | Activity)));
        self
    }

    pub fn tests(&self, dimension: Dimension) -> bool {
        self.conditions.iter().any(|it| it.facet.dimension() == Some(dimension))
    }

    /// `names` gives a row's label.
    pub fn admits_names<'a>(&self, names: impl Fn(Dimension) -> Vec<&'a str>) -> bool {
        let mut tags = Vec::new();
        for dimension in Dimension::ALL.into_iter().filter(|&it| self.tests(it)) {
            for (facet, name) in dimension.facets(&names(dimension)) {
                tags.extend(facet.tags(&name));
            }
        }
        self.admits(&tags)
    }

    pub fn admits(&self, tags: &[Tag]) -> bool {
        let holds = |it: &Condition| it.tags.iter().any(|tag| tags.contains(tag)) != it.negated;
        let has_one = |any: &Vec<Tag>| any.iter().any(|tag| tags.contains(tag));
        self.conditions.iter().all(holds)
            && (self.in_index.iter().all(has_one) || !tags.contains(&IS_INDEXED))
    }
}

/// What stays apart in a sum.
#[derive(Clone, Debug, Default)]
pub struct Grouping {
    pub dimensions: Vec<Dimension>,
    /// Other attributes need not stay apart. It must have those that the scope tests. `None` is all.
    pub attribute_keys: Option<Vec<String>>,
    pub stacks: bool,
    pub step_ns: Option<u64>,
    /// Without this, the squares of amounts may be left out.
    pub spread: bool,
    /// Amounts may be left at 0, which saves reading them.
    pub labels_only: bool,
    /// Batches and losses need not be counted.
    pub without_books: bool,
}

impl Grouping {
    pub fn mask(&self, labels: &Labels) -> Labels {
        Dimension::ALL
            .map(|it| if self.dimensions.contains(&it) { labels[it as usize] } else { ABSENT })
    }

    pub fn step_of(&self, span: Span) -> u64 {
        self.step_ns.map_or(0, |step| span.start_ns / step)
    }
}

pub struct Group {
    pub span: Span,
    /// By stack, or all under [`ABSENT`].
    pub entries: FxHashMap<Id, Amount>,
}

pub struct Sums {
    /// By step of time, and labels.
    pub groups: FxHashMap<(u64, Labels), Group>,
    rows: usize,
    budget: Budget,
}

impl Sums {
    pub fn new(budget: &Budget) -> Self {
        Self { groups: FxHashMap::default(), rows: 0, budget: budget.clone() }
    }

    /// Each as often as there are groups that have it.
    pub fn entries(&self) -> impl Iterator<Item = Id> {
        self.groups.values().flat_map(|group| group.entries.keys().copied())
    }

    pub fn add(
        &mut self,
        grouping: &Grouping,
        labels: &Labels,
        span: Span,
        entries: impl Iterator<Item = (Id, Amount)>,
    ) -> Result<()> {
        let group = self.groups.entry((grouping.step_of(span), grouping.mask(labels)));
        let group = group.or_insert_with(|| Group { span, entries: FxHashMap::default() });
        group.span = group.span.union(span);
        let before = group.entries.len();
        if grouping.stacks {
            entries.for_each(|(stack, amount)| group.entries.entry(stack).or_default().add(amount));
        } else {
            let total = group.entries.entry(ABSENT).or_default();
            entries.for_each(|(_, amount)| total.add(amount));
        }
        let added = group.entries.len() - before;
        if added == 0 {
            return Ok(());
        }
        self.rows += added;
        ensure!(self.rows <= MAX_ANSWER_ROWS, TooLarge::Rows);
        self.budget.spend(added * ENTRY_BYTES + if before == 0 { GROUP_BYTES } else { 0 })
    }
}
