//! Working memory on a GPU whose uses vary in size, and whose contents do not outlast a use.

use std::sync::Arc;

use super::{DeviceBuffer, DevicePool};
use crate::device::cuda::DevicePtr;
use crate::error::Result;
use crate::memory::{Account, HeldPolicy, MemoryKind, Shrinking, Sizing};

/// A block for work on the pool's stream. It grows by the policy's factor for devices, and shrinks
/// after sustained low use.
pub struct DeviceElastic {
    pool: Arc<DevicePool>,
    account: Arc<Account>,
    sizing: Sizing,
    block: Option<DeviceBuffer>,
}

impl DeviceElastic {
    pub fn new(pool: Arc<DevicePool>, account: Arc<Account>, policy: HeldPolicy) -> Self {
        let sizing = Sizing::new(policy, MemoryKind::Device, Shrinking::AfterDelay);
        Self { pool, account, sizing, block: None }
    }

    pub fn capacity(&self) -> usize {
        self.block.as_ref().map_or(0, DeviceBuffer::size)
    }

    /// The address of `size` bytes for one use, which hold whatever the last use left.
    pub fn fit(&mut self, size: usize) -> Result<DevicePtr> {
        let capacity = self.sizing.next_capacity(self.capacity(), size);
        // The old block goes first, so that both are never held at once.
        let kept = self.block.take().filter(|block| block.size() == capacity);
        let allocate = |size| DeviceBuffer::new(&self.pool, &self.account, size);
        let block = kept.map_or_else(|| allocate(capacity).or_else(|_| allocate(size)), Ok)?;
        Ok(self.block.insert(block).start())
    }
}
