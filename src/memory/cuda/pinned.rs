//! Pinned blocks that carry data to a GPU, so that the host need not wait for the copy.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use crate::device::cuda::{DevicePtr, Event, Pinned, Stream};
use crate::error::Result;
use crate::fork::Lock;
use crate::memory::sizing::scaled;
use crate::memory::{Account, Charge, MemoryKind, Spare};

/// With this many blocks in flight, the host waits for the oldest.
const MAX_BLOCKS: usize = 8;
const MIN_BLOCK_BYTES: usize = 4096;

pub struct PinnedPool {
    account: Arc<Account>,
    /// Oldest first.
    blocks: Lock<VecDeque<Block>>,
}

struct Block {
    memory: Pinned,
    size: usize,
    /// The end of the last copy out of it.
    copied: Option<Event>,
    _charge: Charge,
}

impl PinnedPool {
    pub fn new(account: &Arc<Account>) -> Arc<Self> {
        let pool = Arc::new(Self { account: account.clone(), blocks: Lock::default() });
        account.track(Arc::<Self>::downgrade(&pool));
        pool
    }

    /// Has `fill` write `size` pinned bytes, and queues their copy to `target`. A new block is
    /// larger by `growth_factor`, so that it will also do for the next request of about this size.
    ///
    /// # Safety
    /// `target` must hold `size` bytes, and stay valid until the copy is done.
    pub unsafe fn upload(
        &self,
        stream: &Stream,
        (target, size): (DevicePtr, usize),
        growth_factor: f64,
        fill: impl FnOnce(*mut u8) -> Result<()>,
    ) -> Result<()> {
        let mut block = match self.take(size)? {
            Some(block) => block,
            None => {
                let size = scaled(size, growth_factor).max(size).max(MIN_BLOCK_BYTES);
                let memory = Pinned::allocate(stream.gpu(), size)?;
                Block {
                    memory,
                    size,
                    copied: None,
                    _charge: self.account.charge(MemoryKind::Pinned, size),
                }
            }
        };
        fill(block.memory.as_ptr())?;
        // SAFETY: the block is neither reused nor freed before the event.
        unsafe { stream.copy(target, DevicePtr::of_host(block.memory.as_ptr()), size) }?;
        block.copied = Some(stream.record()?);
        self.blocks.with(|blocks| blocks.push_back(block));
        Ok(())
    }

    /// A block of at least `size` bytes that no copy is reading, or else room for a new one.
    fn take(&self, size: usize) -> Result<Option<Block>> {
        let found = self.blocks.with(|blocks| {
            let idle = blocks.iter().position(|block| block.size >= size && block.is_idle());
            blocks.remove(idle.or((blocks.len() >= MAX_BLOCKS).then_some(0))?)
        });
        found.iter().try_for_each(Block::wait)?;
        Ok(found.filter(|block| block.size >= size))
    }
}

impl Spare for PinnedPool {
    fn release(&self) {
        drop(self.blocks.with(mem::take));
    }
}

impl Block {
    fn is_idle(&self) -> bool {
        self.copied.as_ref().is_none_or(|event| event.is_reached().unwrap_or(false))
    }

    fn wait(&self) -> Result<()> {
        self.copied.iter().try_for_each(Event::synchronize)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}
