//! Work that is captured once, and then queued with one call.

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED};

use super::driver::driver;
use super::{Gpu, Stream};
use crate::error::Result;

/// A CUDA graph. Its launches keep the addresses and parameters that they were captured with.
pub struct CapturedGraph {
    gpu: &'static Gpu,
    raw: sys::CUgraphExec,
}

// SAFETY: a graph may move between threads, though only one at a time may use it.
unsafe impl Send for CapturedGraph {}

impl CapturedGraph {
    /// Captures what `queue` puts on the stream that it is given; none of that runs yet.
    ///
    /// That stream takes launches, fills, and copies of device or pinned memory, but cannot wait or
    /// be waited for. It is a new one, so other threads' work cannot stray into the graph.
    pub fn capture(gpu: &'static Gpu, queue: impl FnOnce(&Stream) -> Result<()>) -> Result<Self> {
        let stream = Stream::for_capture(gpu)?;
        let (mut graph, mut raw) = (null_mut(), null_mut());
        // SAFETY: the stream is new, and the graph is destroyed after its one use.
        gpu.enter(|| unsafe {
            // In the relaxed mode, a kernel can be loaded at its first launch.
            driver!(cuStreamBeginCapture_v2(stream.raw(), CU_STREAM_CAPTURE_MODE_RELAXED))?;
            let queued = crate::panic::catch(|| queue(&stream));
            let ended = driver!(cuStreamEndCapture(stream.raw(), &mut graph));
            let instantiate = |()| driver!(cuGraphInstantiateWithFlags(&mut raw, graph, 0));
            let outcome = queued.and(ended).and_then(instantiate);
            if !graph.is_null() {
                let _ = driver!(cuGraphDestroy(graph));
            }
            outcome
        })?;
        Ok(Self { gpu, raw })
    }

    /// Queues the captured work.
    ///
    /// # Safety
    /// All the memory that it touches must still be valid, and stay so until it is done.
    pub unsafe fn replay(&mut self, stream: &Stream) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        self.gpu.enter(|| unsafe { driver!(cuGraphLaunch(self.raw, stream.raw())) })
    }
}

impl Drop for CapturedGraph {
    fn drop(&mut self) {
        // SAFETY: this is its only owner, and the driver lets a launch in flight finish.
        let _ = self.gpu.enter(|| unsafe { driver!(cuGraphExecDestroy(self.raw)) });
    }
}
