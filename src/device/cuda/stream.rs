//! Streams, which do their work in order, and events, which mark places in them.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::CUevent_flags::{self, CU_EVENT_DEFAULT, CU_EVENT_DISABLE_TIMING};
use cudarc::driver::sys::CUstream_flags::CU_STREAM_DEFAULT;
use cudarc::driver::sys::{self, CUresult};

use super::driver::{self, driver};
use super::graph::Chain;
use super::{DevicePtr, Gpu};
use crate::error::{Result, ensure};

/// How much of the host's memory is copied at a time where the driver refuses the whole.
const DETOUR_BYTES: usize = 4 << 20;

/// A `CUstream` or `cudaStream_t` that belongs to the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CudaStream(usize);

impl CudaStream {
    /// The legacy default stream, which PyTorch uses unless it is told otherwise.
    pub const LEGACY: Self = Self(1);
    /// The calling thread's own default stream.
    pub const PER_THREAD: Self = Self(2);

    /// NULL stands for [`Self::LEGACY`].
    ///
    /// # Safety
    /// The stream must outlive every context that is given it, and every tensor that they touch.
    pub unsafe fn from_raw(stream: *mut c_void) -> Self {
        Self(stream.expose_provenance().max(Self::LEGACY.0))
    }

    /// The handle, as CUDA takes it.
    pub fn as_raw(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

/// Clones are the same stream, and any thread may use them.
#[derive(Clone)]
pub struct Stream(Arc<Queue>);

struct Queue {
    gpu: &'static Gpu,
    handle: CudaStream,
    origin: Origin,
}

enum Origin {
    Own,
    Borrowed,
    /// Its work goes into a graph, and its handle means nothing.
    Capture(Arc<Chain>),
}

impl Stream {
    /// It takes turns with the legacy default stream, so a host that uses only that need not wait.
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let mut raw = null_mut();
        // SAFETY: the driver writes only the one value.
        gpu.enter(|| unsafe { driver!(cuStreamCreate(&mut raw, CU_STREAM_DEFAULT as u32)) })?;
        let handle = CudaStream(raw.expose_provenance());
        Ok(Self(Arc::new(Queue { gpu, handle, origin: Origin::Own })))
    }

    pub(super) fn capturing(gpu: &'static Gpu, chain: Arc<Chain>) -> Self {
        Self(Arc::new(Queue { gpu, handle: CudaStream(0), origin: Origin::Capture(chain) }))
    }

    /// The host's stream, if it is one of this GPU's.
    pub fn borrowed(gpu: &'static Gpu, handle: CudaStream) -> Result<Self> {
        let stream = Self(Arc::new(Queue { gpu, handle, origin: Origin::Borrowed }));
        let mut context = null_mut();
        // SAFETY: a `CudaStream` is valid.
        gpu.enter(|| unsafe { driver!(cuStreamGetCtx(stream.raw()?, &mut context)) })?;
        ensure!(
            context == gpu.context(),
            InvalidArgument,
            "stream {:p} is not in the primary context of {}",
            handle.as_raw(),
            gpu.device()
        );
        Ok(stream)
    }

    pub fn gpu(&self) -> &'static Gpu {
        self.0.gpu
    }

    pub fn handle(&self) -> CudaStream {
        self.0.handle
    }

    pub(super) fn raw(&self) -> Result<sys::CUstream> {
        ensure!(!self.is_capturing(), Internal, "a CUDA graph takes only launches and fills");
        Ok(self.0.handle.as_raw().cast())
    }

    /// Whether its work goes into a graph.
    pub fn is_capturing(&self) -> bool {
        self.chain().is_some()
    }

    pub(super) fn chain(&self) -> Option<&Chain> {
        if let Origin::Capture(chain) = &self.0.origin { Some(chain) } else { None }
    }

    /// Waits until the work queued so far is done.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is valid.
        self.gpu().enter(|| unsafe { driver!(cuStreamSynchronize(self.raw()?)) })
    }

    /// Marks the end of the work queued so far.
    pub fn record(&self) -> Result<Event> {
        self.record_with(CU_EVENT_DISABLE_TIMING)
    }

    fn record_with(&self, flags: CUevent_flags) -> Result<Event> {
        let (gpu, mut raw) = (self.gpu(), null_mut());
        // SAFETY: the event is new, and of the stream's context.
        gpu.enter(|| unsafe {
            driver!(cuEventCreate(&mut raw, flags as u32))?;
            let event = Event { gpu, raw };
            driver!(cuEventRecord(raw, self.raw()?)).map(|()| event)
        })
    }

    /// Has later work wait for an event, which may be another GPU's. The host does not wait.
    pub fn wait(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are valid.
        self.gpu().enter(|| unsafe { driver!(cuStreamWaitEvent(self.raw()?, event.raw, 0)) })
    }

    /// Has later work wait for what has been queued on `other` so far.
    pub fn follow(&self, other: &Self) -> Result<()> {
        if self == other { Ok(()) } else { self.wait(&other.record()?) }
    }

    /// How long the GPU takes over the work that `queue` queues. The emulator always says zero.
    pub fn time(&self, queue: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let start = self.record_with(CU_EVENT_DEFAULT)?;
        queue()?;
        let (end, mut millis) = (self.record_with(CU_EVENT_DEFAULT)?, 0.0);
        end.synchronize()?;
        let gpu = self.gpu();
        // SAFETY: both events are valid.
        gpu.enter(|| unsafe { driver!(cuEventElapsedTime(&mut millis, start.raw, end.raw)) })?;
        Ok(Duration::try_from_secs_f32(millis / 1000.0).unwrap_or_default())
    }

    /// Queues a copy within this GPU's memory, or between that and the host's.
    ///
    /// # Safety
    /// Both blocks must hold `size` bytes, lie apart, and stay valid until the copy is done.
    pub unsafe fn copy(&self, target: DevicePtr, source: DevicePtr, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for the blocks.
        self.gpu()
            .enter(|| unsafe { driver!(cuMemcpyAsync(target.0, source.0, size, self.raw()?)) })
    }

    /// Queues a copy to this GPU from the memory of `owner`. It needs no peer access.
    ///
    /// # Safety
    /// As for [`Self::copy`].
    pub unsafe fn copy_from_peer(
        &self,
        target: DevicePtr,
        (owner, source): (&Gpu, DevicePtr),
        size: usize,
    ) -> Result<()> {
        let (to, from) = (self.gpu().context(), owner.context());
        // SAFETY: the caller vouches for the blocks.
        self.gpu().enter(|| unsafe {
            driver!(cuMemcpyPeerAsync(target.0, to, source.0, from, size, self.raw()?))
        })
    }

    /// Copies to this GPU after the work queued so far, and waits for that.
    ///
    /// # Safety
    /// `target` must hold as many bytes as `source`.
    pub unsafe fn upload(&self, target: DevicePtr, source: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the target, and the bytes outlive the wait.
        let send = |offset, bytes: &[u8]| unsafe {
            self.copy(target.plus(offset), DevicePtr::of_host(bytes.as_ptr()), bytes.len())?;
            self.synchronize()
        };
        // The driver refuses memory of which only a part is pinned, as a table's may be.
        send(0, source).or_else(|_| {
            let mut pieces = (0..).step_by(DETOUR_BYTES).zip(source.chunks(DETOUR_BYTES));
            pieces.try_for_each(|(offset, piece)| send(offset, &Vec::from(piece)))
        })
    }

    /// As [`Self::upload`], the other way.
    ///
    /// # Safety
    /// `source` must hold as many bytes as `target`.
    pub unsafe fn download(&self, target: &mut [u8], source: DevicePtr) -> Result<()> {
        // SAFETY: the caller vouches for the source, and the bytes outlive the wait.
        let fetch = |offset, bytes: &mut [u8]| unsafe {
            self.copy(DevicePtr::of_host(bytes.as_mut_ptr()), source.plus(offset), bytes.len())?;
            self.synchronize()
        };
        fetch(0, target).or_else(|_| {
            let mut pieces = (0..).step_by(DETOUR_BYTES).zip(target.chunks_mut(DETOUR_BYTES));
            pieces.try_for_each(|(offset, piece)| {
                let mut own = vec![0; piece.len()];
                fetch(offset, &mut own).map(|()| piece.copy_from_slice(&own))
            })
        })
    }

    /// Queues the setting of `size` bytes to `value`.
    ///
    /// # Safety
    /// The block must hold them, and stay valid until that is done.
    pub unsafe fn fill(&self, target: DevicePtr, value: u8, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        if let Some(chain) = self.chain() {
            return chain.add_fill(target, value, size);
        }
        // SAFETY: the caller vouches for the block.
        self.gpu().enter(|| unsafe { driver!(cuMemsetD8Async(target.0, value, size, self.raw()?)) })
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        self.gpu() == other.gpu() && self.handle() == other.handle()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if matches!(self.origin, Origin::Own) {
            let raw = self.handle.as_raw().cast();
            // SAFETY: this is its only owner, and the driver lets queued work finish.
            let _ = self.gpu.enter(|| unsafe { driver!(cuStreamDestroy_v2(raw)) });
        }
    }
}

/// A place in a stream.
pub struct Event {
    gpu: &'static Gpu,
    raw: sys::CUevent,
}

// SAFETY: any thread may use the driver's handles.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    /// Whether the stream has got there.
    pub fn is_reached(&self) -> Result<bool> {
        // SAFETY: the event is valid.
        self.gpu.enter(|| match unsafe { sys::cuEventQuery(self.raw) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => driver::check(status, "cuEventQuery").map(|()| true),
        })
    }

    /// Waits until it has.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is valid.
        self.gpu.enter(|| unsafe { driver!(cuEventSynchronize(self.raw)) })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is its only owner, and streams that wait for it are not disturbed.
        let _ = self.gpu.enter(|| unsafe { driver!(cuEventDestroy_v2(self.raw)) });
    }
}
