//! A block of a GPU's memory, whoever allocated it.

use std::any::Any;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::DevicePool;
use super::pool::allocation;
use super::uses::Uses;
use crate::device::cuda::{CudaStream, DevicePtr, Gpu, IpcHandle, Shared, Stream};
use crate::error::{Result, bail};
use crate::fork::Lock;
use crate::memory::{Account, Charge, MemoryKind};

/// It may be dropped while work on it is queued: the memory goes only after that work.
pub struct DeviceBuffer {
    gpu: &'static Gpu,
    start: DevicePtr,
    size: usize,
    uses: Lock<Uses>,
    /// Whether the host has used it on a stream that may be gone by now.
    has_unknown_uses: AtomicBool,
    charge: Option<Charge>,
    source: Source,
}

enum Source {
    Pool(Arc<DevicePool>),
    Shared(Shared),
    Foreign { _owner: Arc<dyn Any + Send + Sync> },
}

impl DeviceBuffer {
    /// Unwritten memory, which work on the pool's stream may use at once.
    pub fn new(pool: &Arc<DevicePool>, account: &Arc<Account>, size: usize) -> Result<Self> {
        let stream = pool.stream();
        let mut buffer =
            Self::of(stream.gpu(), pool.allocate(size)?, size, Source::Pool(pool.clone()));
        buffer.uses = Lock::new(Uses::written_on(stream));
        buffer.charge = Some(account.charge(MemoryKind::Device, size));
        Ok(buffer)
    }

    /// Unwritten memory that has an [`Self::ipc_handle`]. It is slower to make and to free.
    pub fn shareable(gpu: &'static Gpu, account: &Arc<Account>, size: usize) -> Result<Self> {
        let block = allocation(gpu, size, |size| Shared::allocate(gpu, size))?;
        let mut buffer = Self::of(gpu, block.start(), size, Source::Shared(block));
        buffer.charge = Some(account.charge(MemoryKind::Device, size));
        Ok(buffer)
    }

    /// Another process's shareable buffer of `size` bytes, mapped for the kernels of `gpu`.
    pub fn open(gpu: &'static Gpu, handle: &IpcHandle, size: usize) -> Result<Self> {
        let block = Shared::open(gpu, handle, size)?;
        Ok(Self::of(gpu, block.start(), size, Source::Shared(block)))
    }

    /// The host's memory. Dropping the result waits for the work on it, and then drops `owner`.
    pub fn foreign(
        gpu: &'static Gpu,
        start: DevicePtr,
        size: usize,
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        Self::of(gpu, start, size, Source::Foreign { _owner: owner })
    }

    fn of(gpu: &'static Gpu, start: DevicePtr, size: usize, source: Source) -> Self {
        let (uses, has_unknown_uses) = Default::default();
        Self { gpu, start, size, uses, has_unknown_uses, charge: None, source }
    }

    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    /// Whether it is from one of Tenon's pools, so that only its holders can reach it.
    pub fn is_pooled(&self) -> bool {
        matches!(self.source, Source::Pool(_))
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Its address. Unless only its pool's stream ever uses it, get that from [`Self::read_on`] or
    /// [`Self::write_on`].
    pub fn start(&self) -> DevicePtr {
        self.start
    }

    /// Has the work that is queued next on `stream` wait for the last write.
    pub fn read_on(&self, stream: &Stream) -> Result<DevicePtr> {
        self.uses.with(|uses| uses.read_on(stream)).map(|()| self.start)
    }

    /// Has the work that is queued next on `stream` wait for every use so far.
    pub fn write_on(&self, stream: &Stream) -> Result<DevicePtr> {
        self.uses.with(|uses| uses.write_on(stream)).map(|()| self.start)
    }

    /// Has later uses wait for what the host has queued on its stream so far.
    pub fn wait_for(&self, stream: CudaStream) -> Result<()> {
        let stream = Stream::borrowed(self.gpu, stream)?;
        self.uses.with(|uses| uses.note_write_on(&stream))
    }

    /// Has what the host queues next on its stream wait for every use so far.
    pub fn hand_to(&self, stream: CudaStream) -> Result<()> {
        let stream = Stream::borrowed(self.gpu, stream)?;
        self.uses.with(|uses| {
            // Only these streams are sure to be there when the buffer is next used.
            if stream.handle() == CudaStream::LEGACY || uses.streams().any(|known| *known == stream)
            {
                return uses.write_on(&stream);
            }
            self.has_unknown_uses.store(true, Ordering::Relaxed);
            uses.precede(&stream)
        })
    }

    /// Waits for every use so far.
    pub fn synchronize(&self) -> Result<()> {
        // The wait is outside the lock, where it would delay `fork`.
        self.uses.with(|uses| uses.clone()).finish()
    }

    /// Lets the kernels of `peer` touch it, or says that the two have no peer access.
    pub fn allow_access_from(&self, peer: &Gpu) -> Result<()> {
        match &self.source {
            _ if peer == self.gpu => Ok(()),
            Source::Pool(pool) => pool.allow_access_from(peer),
            Source::Shared(_) | Source::Foreign { .. } => peer.enable_access(self.gpu),
        }
    }

    /// What another process gives to [`Self::open`]. This buffer must outlive that one.
    pub fn ipc_handle(&self) -> Result<IpcHandle> {
        match &self.source {
            Source::Shared(block) => block.handle(),
            _ => bail!(InvalidArgument, "the memory was not allocated to be shared by processes"),
        }
    }

    fn free(&mut self) -> Result<()> {
        let uses = mem::take(&mut self.uses).into_inner();
        self.charge = None;
        // Memory that is the host's is also the host's to guard against its own streams.
        if *self.has_unknown_uses.get_mut() && !matches!(self.source, Source::Foreign { .. }) {
            self.gpu.synchronize()?;
        }
        let Source::Pool(pool) = &self.source else { return uses.finish() };
        uses.precede(pool.stream())?;
        // SAFETY: the pool's stream now waits for every use.
        unsafe { pool.free(self.start, self.size) }
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        // It fails only when the GPU is lost to this process, and its memory with it.
        let _ = self.free();
    }
}
