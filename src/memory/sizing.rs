//! The resize rule: which capacity a buffer should have for its next use.

use super::{HeldPolicy, MemoryKind};

/// When a buffer that is larger than its uses need gets smaller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shrinking {
    /// At the first low use, to that use's size. A use of no bytes does not count.
    AtOnce,
    /// After the policy's `shrink_delay` low uses in a row, to the largest of them.
    AfterDelay,
    Never,
}

/// Follows the uses of one buffer, of any kind of memory.
#[derive(Clone, Debug)]
pub struct Sizing {
    pub policy: HeldPolicy,
    pub shrinking: Shrinking,
    /// The growth factor takes the capacity no further than this.
    pub limit: usize,
    kind: MemoryKind,
    low_uses: usize,
    largest_low_use: usize,
}

impl Sizing {
    pub fn new(policy: HeldPolicy, kind: MemoryKind, shrinking: Shrinking) -> Self {
        Self { policy, shrinking, limit: usize::MAX, kind, low_uses: 0, largest_low_use: 0 }
    }

    /// Notes a use of `size` bytes, and gives the capacity to have for it, which is no less.
    pub fn next_capacity(&mut self, capacity: usize, size: usize) -> usize {
        let policy = self.policy.get();
        if size as f64 >= capacity as f64 * policy.shrink_threshold {
            self.forget_low_uses();
            let factor = match self.kind {
                MemoryKind::Host | MemoryKind::Pinned => policy.host_growth_factor,
                MemoryKind::Device => policy.device_growth_factor,
            };
            let grown = || scaled(capacity, factor).min(self.limit).max(size);
            return if size > capacity { grown() } else { capacity };
        }
        match self.shrinking {
            Shrinking::AtOnce if size > 0 => size,
            Shrinking::AtOnce | Shrinking::Never => capacity,
            Shrinking::AfterDelay => {
                self.low_uses += 1;
                self.largest_low_use = self.largest_low_use.max(size);
                if self.low_uses < policy.shrink_delay {
                    return capacity;
                }
                let largest = self.largest_low_use;
                self.forget_low_uses();
                largest
            }
        }
    }

    /// Starts the delay again.
    pub fn forget_low_uses(&mut self) {
        (self.low_uses, self.largest_low_use) = (0, 0);
    }
}

/// Rounded down, and at most `usize::MAX`.
pub(super) fn scaled(size: usize, factor: f64) -> usize {
    (size as f64 * factor) as usize
}
