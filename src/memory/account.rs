//! Who memory belongs to. Accounts form a tree: the process, its contexts, and their sessions.

use std::iter;
use std::sync::{Arc, Weak};

use super::allocator::trim_heap;
use super::statistics::{Counters, MemoryKind, MemoryStatistics};
use crate::fork::Lock;

/// Something that keeps memory only so as to use it again.
pub trait Spare: Send + Sync {
    /// Frees what nothing is using. Any thread may call this, at any time.
    fn release(&self);
}

/// The statistics and the spare memory of one owner, and of all owners below it.
pub struct Account {
    /// `None` stands for the process.
    parent: Option<Arc<Account>>,
    /// One for each [`MemoryKind`].
    counters: [Counters; 3],
    spares: Lock<Vec<Weak<dyn Spare>>>,
}

static PROCESS: Account = Account::empty(None);

/// The process's use of one kind of memory, over all contexts.
pub fn statistics(kind: MemoryKind) -> MemoryStatistics {
    PROCESS.statistics(kind)
}

/// Lowers the process's peaks to the present levels. Those of contexts and sessions stay.
pub fn reset_peaks() {
    PROCESS.reset_peaks();
}

/// Frees what any context or handle keeps only for reuse. Work under way is not disturbed.
pub fn release_unused() {
    PROCESS.release_unused();
}

impl Account {
    const fn empty(parent: Option<Arc<Self>>) -> Self {
        Self { parent, counters: [const { Counters::new() }; 3], spares: Lock::new(Vec::new()) }
    }

    /// An account below `parent`, or below the process's.
    pub fn new(parent: Option<&Arc<Self>>) -> Arc<Self> {
        let account = Arc::new(Self::empty(parent.cloned()));
        parent.map_or(&PROCESS, |parent| parent).track(Arc::<Self>::downgrade(&account));
        account
    }

    pub fn statistics(&self, kind: MemoryKind) -> MemoryStatistics {
        self.counters[kind as usize].read()
    }

    pub fn reset_peaks(&self) {
        self.counters.iter().for_each(Counters::reset_peaks);
    }

    /// Counts a new block here and in the accounts above, until the result is dropped.
    pub fn charge(self: &Arc<Self>, kind: MemoryKind, bytes: usize) -> Charge {
        self.counters_upwards(kind).for_each(|counters| counters.add(bytes));
        Charge { account: self.clone(), kind, bytes }
    }

    /// Has releases of this account, and of those above, reach `spare` for as long as it lives.
    pub fn track(&self, spare: Weak<dyn Spare>) {
        self.spares.with(|spares| {
            if spares.len() == spares.capacity() {
                spares.retain(|spare| spare.strong_count() > 0);
                // With as much room again, the sweeps cost a constant for each call.
                spares.reserve(spares.len());
            }
            spares.push(spare);
        });
    }

    /// Frees the spare memory, and hands the pages back to the system.
    pub fn release_unused(&self) {
        self.release();
        trim_heap();
    }

    fn counters_upwards(&self, kind: MemoryKind) -> impl Iterator<Item = &Counters> {
        let accounts = iter::successors(Some(self), |account| account.parent.as_deref());
        accounts.chain([&PROCESS]).map(move |account| &account.counters[kind as usize])
    }
}

impl Spare for Account {
    fn release(&self) {
        // Freeing may call the host, which must not happen under the lock. The newest go first,
        // since they may give their blocks back to a pool that is older.
        let spares = self.spares.with(|spares| spares.clone());
        spares.iter().rev().filter_map(Weak::upgrade).for_each(|spare| spare.release());
    }
}

/// One block's place in the statistics.
pub struct Charge {
    account: Arc<Account>,
    kind: MemoryKind,
    bytes: usize,
}

impl Charge {
    /// Changes the block's size, without counting an allocation.
    pub fn resize(&mut self, bytes: usize) {
        let counters = self.account.counters_upwards(self.kind);
        counters.for_each(|counters| counters.resize(self.bytes, bytes));
        self.bytes = bytes;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.counters_upwards(self.kind).for_each(|counters| counters.remove(self.bytes));
    }
}
