//! The kinds of profile. Those that a later release wrote need not weigh time, so they must never be
//! added to CPU time.

use std::borrow::Cow;

use crate::loss::Unit;
use crate::profile::Kind;
use crate::{Batch, Loss, Memory, Profile};

/// The reason under which skipped samples are counted.
const UNKNOWN_KIND: &str = "unknown_kind";

impl Kind {
    pub const ALL: [Self; 5] =
        [Self::Cpu, Self::OffCpu, Self::Resident, Self::Allocated, Self::Live];

    pub fn name(self) -> &'static str {
        ["cpu", "off_cpu", "resident", "allocated", "live"][self as usize]
    }

    /// Its weights are bytes.
    pub fn is_memory(self) -> bool {
        !matches!(self, Self::Cpu | Self::OffCpu)
    }

    /// A process's profiles replace its earlier ones, and are never added to them.
    pub fn is_level(self) -> bool {
        matches!(self, Self::Resident | Self::Live)
    }
}

fn is_known(profile: &Profile) -> bool {
    Kind::try_from(profile.kind).is_ok_and(|kind| !kind.is_memory())
}

fn is_of_memory(profile: &Profile) -> bool {
    profile.kind().is_memory()
}

impl Batch {
    /// For a writer that has put profiles of every kind in `profiles`.
    pub fn set_memory_apart(&mut self) {
        let profiles =
            Vec::from_iter(self.profiles.extract_if(.., |profile| is_of_memory(profile)));
        let samples_taken = profiles.iter().flat_map(|it| &it.samples).map(|it| it.count).sum();
        self.memory =
            (!profiles.is_empty()).then(|| Memory { profiles, samples_taken, lost: Vec::new() });
    }

    pub fn profiles_of_unknown_kinds(&self) -> usize {
        let in_memory = self.memory.iter().flat_map(|memory| &memory.profiles);
        self.profiles.iter().filter(|profile| !is_known(profile)).count()
            + in_memory.filter(|profile| !is_of_memory(profile)).count()
    }

    /// Those of the kinds that this release understands.
    pub fn memory_profiles(&self) -> impl Iterator<Item = &Profile> {
        self.memory.iter().flat_map(|memory| &memory.profiles).filter(|it| is_of_memory(it))
    }

    pub fn memory_losses(&self) -> &[Loss] {
        self.memory.as_ref().map_or(&[], |memory| &memory.lost)
    }

    /// Of time, unless `kind` is one of memory.
    pub fn losses_of(&self, kind: Option<Kind>) -> &[Loss] {
        if kind.is_some_and(Kind::is_memory) { self.memory_losses() } else { &self.lost }
    }

    /// The batch with only the profiles that this release understands. The samples of the others
    /// count as lost, so its books still balance.
    pub fn without_unknown_kinds(&self) -> Cow<'_, Self> {
        if self.profiles.iter().all(is_known) {
            return Cow::Borrowed(self);
        }
        let mut known = self.clone();
        known.profiles.retain(is_known);
        let skipped = self.samples_delivered() - known.samples_delivered();
        known.add_loss(UNKNOWN_KIND, Unit::Samples, skipped);
        known.samples_taken = self.samples_taken;
        Cow::Owned(known)
    }
}
