//! A context's device memory, which is allocated and freed in the order of its stream.

use std::sync::Arc;

use crate::device::cuda::{DevicePtr, Gpu, MemoryPool, Stream};
use crate::error::{Error, ErrorKind, Result, error};
use crate::fork::Lock;
use crate::memory::{Account, Charge, MemoryKind, Spare};

pub struct DevicePool {
    pool: MemoryPool,
    stream: Stream,
    levels: Lock<Levels>,
}

struct Levels {
    used_bytes: usize,
    /// What the pool holds beyond that. Each buffer counts in the account of its own owner.
    idle: Charge,
}

impl DevicePool {
    /// Takes `reserve` bytes from the GPU at once, and keeps them until a release.
    pub fn new(stream: Stream, account: &Arc<Account>, reserve: usize) -> Result<Arc<Self>> {
        let levels =
            Lock::new(Levels { used_bytes: 0, idle: account.charge(MemoryKind::Device, 0) });
        let pool = Arc::new(Self { pool: MemoryPool::new(stream.gpu())?, stream, levels });
        account.track(Arc::<Self>::downgrade(&pool));
        pool.reserve(reserve).map(|()| pool)
    }

    /// Makes sure that it has this many idle bytes, which it keeps until a release.
    pub fn reserve(&self, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        let block = self.allocate(size).map_err(|error| error.about("the initial reserve"))?;
        // SAFETY: nothing uses the block.
        unsafe { self.free(block, size) }
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    pub(super) fn allow_access_from(&self, peer: &Gpu) -> Result<()> {
        self.pool.allow_access_from(peer)
    }

    pub(super) fn allocate(&self, size: usize) -> Result<DevicePtr> {
        let block =
            allocation(self.stream.gpu(), size, |size| self.pool.allocate(&self.stream, size))?;
        self.recount(|used| used + size);
        Ok(block)
    }

    /// # Safety
    /// The block must be from `allocate(size)`, and unused once the stream has done its work.
    pub(super) unsafe fn free(&self, block: DevicePtr, size: usize) -> Result<()> {
        // SAFETY: the caller vouches for that.
        unsafe { self.pool.free(&self.stream, block) }?;
        self.recount(|used| used - size);
        Ok(())
    }

    fn recount(&self, change: impl FnOnce(usize) -> usize) {
        self.levels.with(|levels| {
            levels.used_bytes = change(levels.used_bytes);
            let reserved = self.pool.reserved_bytes().unwrap_or_default();
            levels.idle.resize(reserved.saturating_sub(levels.used_bytes));
        });
    }
}

impl Spare for DevicePool {
    fn release(&self) {
        // After a failure there is nothing more to release, and the next use will report it.
        let _ = self.stream.synchronize().and_then(|()| self.pool.trim());
        self.recount(|used| used);
    }
}

/// Calls `allocate` with a size that the driver takes, and explains a lack of memory.
pub(super) fn allocation<T>(
    gpu: &Gpu,
    size: usize,
    allocate: impl FnOnce(usize) -> Result<T>,
) -> Result<T> {
    /// More than any GPU has. The driver may call such a size invalid instead.
    const TOO_LARGE: usize = 1 << 46;
    let no_room = || -> Error {
        match gpu.free_and_total_bytes() {
            Ok((free, total)) => error!(
                OutOfMemory,
                "cannot allocate {size} bytes on {}, which has {free} of {total} free",
                gpu.device()
            ),
            Err(error) => error,
        }
    };
    if size >= TOO_LARGE {
        return Err(no_room());
    }
    // An empty buffer still gets a real address, which other libraries expect of a tensor.
    allocate(size.max(1))
        .map_err(|error| if error.kind() == ErrorKind::OutOfMemory { no_room() } else { error })
}
