use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use profiler_common::region::{NO_NAME, NameId};

use crate::calls::attempt;

/// Stands for a string, in every thread of this process and in its forked children.
///
/// Every call that takes a name also takes a `&str`, which it hashes and looks up. Where that
/// matters, make the name once, or use [`name!`](crate::name!).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(pub(crate) NameId);

impl Name {
    /// Text past 256 bytes is cut. Calls ignore a name that is empty, or that found the table full.
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        let interned =
            attempt(|thread| Ok(thread.region.intern(thread.region.accept(text.as_ref())?)));
        Self(interned.unwrap_or(NO_NAME))
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

/// The [`Name`] of a string literal, made on first use. Later uses cost one load.
#[macro_export]
macro_rules! name {
    ($text:expr) => {{
        static NAME: $crate::StaticName = $crate::StaticName::new($text);
        NAME.get()
    }};
}

/// A [`Name`] for a `static`. Unlike a `LazyLock`, it never waits, so a fork cannot leave it locked.
#[derive(Debug)]
pub struct StaticName {
    text: &'static str,
    name: AtomicU64,
}

impl StaticName {
    /// Does no work until [`get`](Self::get) is called.
    pub const fn new(text: &'static str) -> Self {
        Self { text, name: AtomicU64::new(NO_NAME) }
    }

    /// The name.
    #[inline]
    pub fn get(&self) -> Name {
        let mut name = Name(self.name.load(Acquire));
        if name.0 == NO_NAME && !crate::thread::is_disabled() {
            name = Name::new(self.text);
            self.name.store(name.0, Release);
        }
        name
    }
}
