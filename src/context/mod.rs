//! The resources that work runs on: a device, threads and an allocator.

mod gpu;

use std::fmt;
use std::sync::Arc;

use self::gpu::GpuPools;
use crate::device::cpu::simd::Cpu;
use crate::device::cpu::{self, HostPool, Isa, MAX_THREADS, ThreadPool};
use crate::device::{CudaStream, Device};
use crate::error::{Error, Result, ensure};
use crate::fork::Lock;
use crate::memory::{
    Allocator, Buffer, BufferPolicy, Elastic, Heap, Idle, MemoryKind, MemoryStatistics, Recycler,
    SystemAllocator,
};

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
    /// How its buffers and those of its handles grow and shrink. By default, the process's policy.
    pub buffer_policy: Option<BufferPolicy>,
    /// For a GPU, the host's stream, in place of one of Tenon's.
    pub stream: Option<CudaStream>,
    /// For a GPU, how much of its memory the pool takes at the start, and keeps until a release.
    pub device_reserve_bytes: usize,
}

impl ContextOptions {
    fn cpu(&self) -> Result<Cpu> {
        Cpu::new(self.isa.map_or_else(Isa::preferred, Ok)?)
    }

    fn heap(&self) -> Result<Heap> {
        let allocator = self.allocator.clone().unwrap_or_else(|| Arc::new(SystemAllocator));
        Heap::new(allocator, self.buffer_policy)
    }
}

/// A device with its threads and allocator. Clones share them, and any thread may use them.
///
/// That of a GPU has a stream and a pool of the GPU's memory too.
#[derive(Clone)]
pub struct Context {
    resources: Arc<Resources>,
    /// Apart from the rest, since a child has its own.
    heap: Arc<Heap>,
    gpu: Option<GpuPools>,
}

struct Resources {
    cpu: Cpu,
    l2_cache_bytes: usize,
    pool: ThreadPool,
    spare_results: Recycler,
    spare_workspace: Arc<Lock<Option<Elastic>>>,
}

/// The largest workspace that a context keeps between calls. Fresh pages cost as much as a small
/// convolution does, but next to nothing beside one that needs more than this.
const MAX_SPARE_WORKSPACE: usize = 64 << 20;

impl Context {
    /// Checks the options and makes a context. No thread starts until there is work for it.
    pub fn new(options: ContextOptions) -> Result<Self> {
        Self::on_cpu(options.cpu()?, options)
    }

    pub(crate) fn on_cpu(cpu: Cpu, options: ContextOptions) -> Result<Self> {
        Self::with_heap(cpu, options.heap()?, options)
    }

    fn with_heap(cpu: Cpu, heap: Heap, options: ContextOptions) -> Result<Self> {
        let gpu = options.gpu_pools(&heap)?;
        let threads = options.threads.unwrap_or_else(cpu::available_threads);
        ensure!(
            (1..=MAX_THREADS).contains(&threads),
            InvalidArgument,
            "threads is {threads}; expected 1 to {MAX_THREADS}"
        );
        let spare_workspace = Arc::default();
        heap.account.track(Arc::<Lock<Option<Elastic>>>::downgrade(&spare_workspace));
        let resources = Resources {
            cpu,
            l2_cache_bytes: cpu::l2_cache_bytes(),
            pool: ThreadPool::new(threads, options.pool),
            spare_results: Recycler::new(heap.clone(), 2),
            spare_workspace,
        };
        Ok(Self { resources: Arc::new(resources), heap: Arc::new(heap), gpu })
    }

    /// The process's own context, made with the default options on first use.
    pub fn shared() -> Result<Self> {
        static SHARED: Lock<Option<Context>> = Lock::new(None);
        SHARED.with(|shared| match shared {
            Some(context) => Ok(context.clone()),
            None => {
                let options = ContextOptions::default();
                let (cpu, heap) = (options.cpu()?, options.heap()?.following_default());
                Ok(shared.insert(Self::with_heap(cpu, heap, options)?).clone())
            }
        })
    }

    /// How many threads share a kernel's work, the caller's included.
    pub fn threads(&self) -> usize {
        self.resources.pool.threads()
    }

    /// The instruction set of its CPU kernels.
    pub fn isa(&self) -> Isa {
        self.resources.cpu.isa()
    }

    /// How its buffers grow and shrink, and those of new handles that are given no policy.
    pub fn buffer_policy(&self) -> BufferPolicy {
        self.heap().policy().get()
    }

    /// Its use of one kind of memory, with that of every handle and tensor that was made in it.
    pub fn memory_statistics(&self, kind: MemoryKind) -> MemoryStatistics {
        self.heap().account.statistics(kind)
    }

    /// Lowers the peaks of its statistics to the present levels.
    pub fn reset_memory_peaks(&self) {
        self.heap().account.reset_peaks();
    }

    /// Frees what it and its handles keep only for reuse. Work under way is not disturbed.
    pub fn release_unused_memory(&self) {
        self.heap().account.release_unused();
    }

    /// A context for one handle, such as a session, with the same threads and allocator. It has its
    /// own statistics, which also count in this one's, its own spare memory, and `policy` if given.
    pub(crate) fn child(&self, policy: Option<BufferPolicy>) -> Result<Self> {
        Ok(Self { heap: Arc::new(self.heap.child(policy)?), ..self.clone() })
    }

    pub(crate) fn heap(&self) -> &Heap {
        &self.heap
    }

    /// A place for a handle's arenas or scratch between uses, which a release empties.
    pub(crate) fn new_idle<T: Send + 'static>(&self) -> Idle<T> {
        Idle::new(&self.heap().account)
    }

    pub(crate) fn cpu(&self) -> Cpu {
        self.resources.cpu
    }

    pub(crate) fn l2_cache_bytes(&self) -> usize {
        self.resources.l2_cache_bytes
    }

    pub(crate) fn pool(&self) -> &ThreadPool {
        &self.resources.pool
    }

    /// A context with the same memory, whose work stays on the calling thread.
    pub(crate) fn on_one_thread(&self) -> Result<Self> {
        self.with_threads(1)
    }

    /// A context with the same memory, and threads of its own.
    pub(crate) fn with_threads(&self, threads: usize) -> Result<Self> {
        let options = ContextOptions { threads: Some(threads), ..Default::default() };
        let host = Self::with_heap(self.cpu(), self.heap().for_handle(), options)?;
        Ok(Self { gpu: self.gpu.clone(), ..host })
    }

    /// A source of buffers that keeps up to `capacity` of them for reuse.
    pub(crate) fn new_recycler(&self, capacity: usize) -> Recycler {
        Recycler::new(self.heap().for_handle(), capacity)
    }

    /// The buffers for results of calls that have no handle to keep them in.
    pub(crate) fn spare_results(&self) -> &Recycler {
        &self.resources.spare_results
    }

    /// Allocates `size` bytes of zeros.
    pub(crate) fn allocate(&self, size: usize) -> Result<Buffer> {
        Buffer::zeroed(self.heap(), size)
    }

    /// # Safety
    /// As for [`Buffer::unwritten`].
    pub(crate) unsafe fn allocate_unwritten(&self, size: usize) -> Result<Buffer> {
        // SAFETY: the caller vouches for that.
        unsafe { Buffer::unwritten(self.heap(), size) }
    }

    /// Lends `body` at least `size` aligned bytes, which hold whatever their last user left.
    pub(crate) fn with_workspace<R>(
        &self,
        size: usize,
        body: impl FnOnce(*mut u8) -> Result<R>,
    ) -> Result<R> {
        let about = |error: Error| error.about("the workspace");
        if size > MAX_SPARE_WORKSPACE {
            return body(self.allocate(size).map_err(about)?.as_ptr());
        }
        let (spare, policy) = (&self.resources.spare_workspace, self.heap().policy());
        let mut workspace = spare.with(Option::take).unwrap_or_else(|| Elastic::new(policy));
        (workspace.sizing.policy, workspace.sizing.limit) = (policy, MAX_SPARE_WORKSPACE);
        let outcome = body(workspace.fit(self.heap(), size).map_err(about)?);
        // Another thread's is dropped outside the lock, as that may call the host.
        drop(spare.with(|spare| spare.replace(workspace)));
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
