//! The resources that work runs on: a device, threads and an allocator.

use std::fmt;
use std::sync::Arc;

use crate::device::cpu::simd::Cpu;
use crate::device::cpu::{self, HostPool, Isa, MAX_THREADS, ThreadPool};
use crate::device::{Device, DeviceType};
use crate::error::{Result, ensure};
use crate::fork::Lock;
use crate::memory::{Allocator, Buffer, Recycler, SystemAllocator};

/// What a [`Context`] is made of. Start from `default()` and set fields.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ContextOptions {
    /// Where tensors live and kernels run.
    pub device: Device,
    /// How many threads share a kernel's work, the caller's included. By default, as many as the
    /// affinity mask and the cgroup's quota allow.
    pub threads: Option<usize>,
    /// By default, the one that `TENON_ISA` names, or else the fastest that the CPU has.
    pub isa: Option<Isa>,
    /// The host's threads, in place of Tenon's.
    pub pool: Option<Arc<dyn HostPool>>,
    /// The host's allocator, in place of the system's.
    pub allocator: Option<Arc<dyn Allocator>>,
}

/// A device with its threads and allocator. Clones share them, and any thread may use them.
#[derive(Clone)]
pub struct Context(Arc<Resources>);

struct Resources {
    device: Device,
    cpu: Cpu,
    l2_cache_bytes: usize,
    pool: ThreadPool,
    spare_results: Recycler,
    allocator: Arc<dyn Allocator>,
    spare_workspace: Lock<Option<Buffer>>,
}

/// The largest workspace that a context keeps between calls. Fresh pages cost as much as a small
/// convolution does, but next to nothing beside one that needs more than this.
const MAX_SPARE_WORKSPACE: usize = 64 << 20;

impl Context {
    /// Checks the options and makes a context. No thread starts until there is work for it.
    pub fn new(options: ContextOptions) -> Result<Self> {
        let cpu = Cpu::new(options.isa.map_or_else(Isa::preferred, Ok)?)?;
        Self::on_cpu(cpu, options)
    }

    pub(crate) fn on_cpu(cpu: Cpu, options: ContextOptions) -> Result<Self> {
        let device = options.device;
        device.ensure_present()?;
        ensure!(
            device.device_type == DeviceType::Cpu,
            Unsupported,
            "Tenon has no kernels for {device}; use the CPU"
        );
        let threads = options.threads.unwrap_or_else(cpu::available_threads);
        ensure!(
            (1..=MAX_THREADS).contains(&threads),
            InvalidArgument,
            "threads is {threads}; expected 1 to {MAX_THREADS}"
        );
        let allocator = options.allocator.unwrap_or_else(|| Arc::new(SystemAllocator));
        Ok(Self(Arc::new(Resources {
            device,
            cpu,
            l2_cache_bytes: cpu::l2_cache_bytes(),
            pool: ThreadPool::new(threads, options.pool),
            spare_results: Recycler::new(allocator.clone(), 2),
            allocator,
            spare_workspace: Lock::default(),
        })))
    }

    /// The process's own context, made with the default options on first use.
    pub fn shared() -> Result<Self> {
        static SHARED: Lock<Option<Context>> = Lock::new(None);
        SHARED.with(|shared| match shared {
            Some(context) => Ok(context.clone()),
            None => Ok(shared.insert(Self::new(ContextOptions::default())?).clone()),
        })
    }

    /// Where its tensors live and its kernels run.
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// How many threads share a kernel's work, the caller's included.
    pub fn threads(&self) -> usize {
        self.0.pool.threads()
    }

    /// The instruction set of its CPU kernels.
    pub fn isa(&self) -> Isa {
        self.0.cpu.isa()
    }

    pub(crate) fn cpu(&self) -> Cpu {
        self.0.cpu
    }

    pub(crate) fn l2_cache_bytes(&self) -> usize {
        self.0.l2_cache_bytes
    }

    pub(crate) fn pool(&self) -> &ThreadPool {
        &self.0.pool
    }

    /// A context with the same allocator, whose work stays on the calling thread.
    pub(crate) fn on_one_thread(&self) -> Result<Self> {
        let (device, allocator) = (self.device(), Some(self.0.allocator.clone()));
        let options = ContextOptions { device, threads: Some(1), allocator, ..Default::default() };
        Self::on_cpu(self.cpu(), options)
    }

    /// A source of buffers that keeps up to `capacity` of them for reuse.
    pub(crate) fn new_recycler(&self, capacity: usize) -> Recycler {
        Recycler::new(self.0.allocator.clone(), capacity)
    }

    /// The buffers for results of calls that have no handle to keep them in.
    pub(crate) fn spare_results(&self) -> &Recycler {
        &self.0.spare_results
    }

    /// Allocates `size` bytes of zeros.
    pub(crate) fn allocate(&self, size: usize) -> Result<Buffer> {
        Buffer::zeroed(&self.0.allocator, size)
    }

    /// # Safety
    /// As for [`Buffer::unwritten`].
    pub(crate) unsafe fn allocate_unwritten(&self, size: usize) -> Result<Buffer> {
        // SAFETY: the caller vouches for that.
        unsafe { Buffer::unwritten(&self.0.allocator, size) }
    }

    /// Lends `body` at least `size` aligned bytes, which hold whatever their last user left.
    pub(crate) fn with_workspace<R>(
        &self,
        size: usize,
        body: impl FnOnce(*mut u8) -> Result<R>,
    ) -> Result<R> {
        let spare = &self.0.spare_workspace;
        let buffer = match spare.with(Option::take).filter(|buffer| buffer.size() >= size) {
            Some(buffer) => buffer,
            None => self.allocate(size).map_err(|error| error.about("the workspace"))?,
        };
        let outcome = body(buffer.as_ptr());
        if buffer.size() <= MAX_SPARE_WORKSPACE {
            // Another thread's is dropped outside the lock, as that may call the host.
            drop(spare.with(|spare| spare.replace(buffer)));
        }
        outcome
    }

    /// A context for each instruction set that tests can run here.
    #[cfg(test)]
    pub(crate) fn for_each_isa(threads: usize) -> Vec<Self> {
        let options = ContextOptions { threads: Some(threads), ..Default::default() };
        Cpu::all().into_iter().map(|cpu| Self::on_cpu(cpu, options.clone()).unwrap()).collect()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({}, {:?}, {} threads)", self.device(), self.cpu(), self.threads())
    }
}
