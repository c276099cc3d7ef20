//! Holds work whose need cannot be told beforehand to a session's memory limit.

use std::cell::Cell;

use crate::error::{Result, ensure};

#[derive(Clone, Copy)]
pub struct Ration {
    pub limit_bytes: usize,
    /// What counts against the limit already.
    pub held_bytes: usize,
}

thread_local! {
    static CURRENT: Cell<Option<Ration>> = const { Cell::new(None) };
}

impl Ration {
    pub const UNLIMITED: Self = Self { limit_bytes: usize::MAX, held_bytes: 0 };

    /// The one that this thread is on.
    pub fn current() -> Option<Self> {
        CURRENT.get()
    }

    /// Has an allocation that `body` makes on this thread fail if it would pass the limit.
    pub fn apply<T>(self, body: impl FnOnce() -> T) -> T {
        struct Restore(Option<Ration>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _restore = Restore(CURRENT.replace(Some(self)));
        body()
    }

    /// Counts memory that is about to be allocated, if this thread is on a ration.
    pub fn take(bytes: usize) -> Result<()> {
        let Some(Self { limit_bytes, held_bytes }) = CURRENT.get() else { return Ok(()) };
        let held_bytes = held_bytes.saturating_add(bytes);
        ensure!(
            held_bytes <= limit_bytes,
            OutOfMemory,
            "the run needs at least {held_bytes} bytes; memory_limit_bytes is {limit_bytes}"
        );
        CURRENT.set(Some(Self { limit_bytes, held_bytes }));
        Ok(())
    }

    pub(super) fn give_back(bytes: usize) {
        let less = |it: Self| Self { held_bytes: it.held_bytes.saturating_sub(bytes), ..it };
        CURRENT.set(CURRENT.get().map(less));
    }
}
