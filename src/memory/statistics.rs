//! Counts of the memory in use.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Where a block lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryKind {
    /// Ordinary memory, from the system's allocator or the host's.
    #[default]
    Host,
    /// Host memory that is locked in place for transfers to and from devices.
    Pinned,
    /// The memory of GPUs.
    Device,
}

/// The blocks of one kind of memory, those that are kept for reuse included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStatistics {
    /// The size of the blocks that exist now.
    pub live_bytes: usize,
    /// The most that `live_bytes` has been since the start, or since the peaks were reset.
    pub peak_bytes: usize,
    /// How many blocks exist now.
    pub live_allocations: usize,
    /// The most that `live_allocations` has been, over the same time.
    pub peak_allocations: usize,
    /// How many blocks have ever been allocated. It stands still while memory is only reused.
    pub total_allocations: usize,
}

/// Statistics that any thread may update. They take no lock, so `fork` cannot catch one held.
#[derive(Debug)]
pub struct Counters {
    bytes: Gauge,
    allocations: Gauge,
    total_allocations: AtomicUsize,
}

impl Counters {
    pub const fn new() -> Self {
        let total_allocations = AtomicUsize::new(0);
        Self { bytes: Gauge::new(), allocations: Gauge::new(), total_allocations }
    }

    pub fn add(&self, bytes: usize) {
        self.bytes.raise(bytes);
        self.allocations.raise(1);
        self.total_allocations.fetch_add(1, Relaxed);
    }

    pub fn remove(&self, bytes: usize) {
        self.bytes.live.fetch_sub(bytes, Relaxed);
        self.allocations.live.fetch_sub(1, Relaxed);
    }

    pub fn resize(&self, old_bytes: usize, new_bytes: usize) {
        self.bytes.live.fetch_sub(old_bytes, Relaxed);
        self.bytes.raise(new_bytes);
    }

    pub fn reset_peaks(&self) {
        self.bytes.reset_peak();
        self.allocations.reset_peak();
    }

    pub fn read(&self) -> MemoryStatistics {
        let (live_bytes, peak_bytes) = self.bytes.read();
        let (live_allocations, peak_allocations) = self.allocations.read();
        let total_allocations = self.total_allocations.load(Relaxed);
        MemoryStatistics {
            live_bytes,
            peak_bytes,
            live_allocations,
            peak_allocations,
            total_allocations,
        }
    }
}

#[derive(Debug)]
struct Gauge {
    live: AtomicUsize,
    peak: AtomicUsize,
}

impl Gauge {
    const fn new() -> Self {
        Self { live: AtomicUsize::new(0), peak: AtomicUsize::new(0) }
    }

    fn raise(&self, amount: usize) {
        let live = self.live.fetch_add(amount, Relaxed) + amount;
        if live > self.peak.load(Relaxed) {
            self.peak.fetch_max(live, Relaxed);
        }
    }

    fn reset_peak(&self) {
        self.peak.store(0, Relaxed);
        self.peak.fetch_max(self.live.load(Relaxed), Relaxed);
    }

    /// The level and its peak, which another thread may not have raised yet.
    fn read(&self) -> (usize, usize) {
        let live = self.live.load(Relaxed);
        (live, self.peak.load(Relaxed).max(live))
    }
}
