//! Working memory whose uses vary in size, and whose contents do not outlast a use.

use super::allocator::page_size;
use super::{Buffer, Heap, HeldPolicy, MemoryKind, Shrinking, Sizing};
use crate::error::Result;

/// A block that grows by the policy's factor, and shrinks after sustained low use.
///
/// Its pages are resident up to the largest size that was asked for, whether or not that use wrote
/// to them all. So no smaller use meets a page fault, and the room beyond costs only addresses.
pub struct Elastic {
    pub sizing: Sizing,
    block: Option<Buffer>,
    resident: usize,
}

impl Elastic {
    pub fn new(policy: HeldPolicy) -> Self {
        let sizing = Sizing::new(policy, MemoryKind::Host, Shrinking::AfterDelay);
        Self { sizing, block: None, resident: 0 }
    }

    pub fn capacity(&self) -> usize {
        self.block.as_ref().map_or(0, Buffer::size)
    }

    /// The address of `size` bytes for one use, which hold whatever the last use left, or zeros.
    pub fn fit(&mut self, heap: &Heap, size: usize) -> Result<*mut u8> {
        let capacity = self.sizing.next_capacity(self.capacity(), size);
        self.provide(heap, capacity, size)
    }

    /// As [`Self::fit`], for a part of a use. It never counts as a low one.
    pub fn lend(&mut self, heap: &Heap, size: usize) -> Result<*mut u8> {
        if size > self.capacity() {
            self.fit(heap, size)
        } else {
            self.provide(heap, self.capacity(), size)
        }
    }

    /// Grows to exactly `size` bytes, unless it has as many.
    pub fn reserve(&mut self, heap: &Heap, size: usize) -> Result<()> {
        self.sizing.forget_low_uses();
        self.provide(heap, self.capacity().max(size), size).map(drop)
    }

    fn provide(&mut self, heap: &Heap, capacity: usize, size: usize) -> Result<*mut u8> {
        // The old block goes first, so that both are never held at once.
        let block = match self.block.take().filter(|block| block.size() == capacity) {
            Some(block) => block,
            None => {
                self.resident = 0;
                Buffer::with_room(heap, capacity, size)?
            }
        };
        let start = self.block.insert(block).as_ptr();
        if size > self.resident {
            for offset in (self.resident..size).step_by(page_size()).chain([size - 1]) {
                // SAFETY: the byte is in the block, and no use has had it yet.
                unsafe { start.add(offset).write_volatile(0) };
            }
            self.resident = size;
        }
        Ok(start)
    }
}
