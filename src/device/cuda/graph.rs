//! Work that is captured once, and then queued with one call.
//!
//! Graphs are built node by node. The driver's own capture of a stream would make it an error for
//! any other thread of the process, the host's too, to wait for the GPU meanwhile.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use cudarc::driver::sys::{self, CUDA_KERNEL_NODE_PARAMS, CUDA_MEMSET_NODE_PARAMS};

use super::driver::driver;
use super::{DevicePtr, Gpu, Stream};
use crate::error::Result;

/// A CUDA graph. Its launches keep the addresses and parameters that they were captured with.
pub struct CapturedGraph {
    gpu: &'static Gpu,
    raw: sys::CUgraphExec,
}

// SAFETY: a graph may move between threads, though only one at a time may use it.
unsafe impl Send for CapturedGraph {}

impl CapturedGraph {
    /// Captures what `queue` puts on the stream that it is given, which takes only launches and
    /// fills, from one thread. None of that runs yet.
    pub fn capture(gpu: &'static Gpu, queue: impl FnOnce(&Stream) -> Result<()>) -> Result<Self> {
        let (mut graph, mut raw) = (null_mut(), null_mut());
        // SAFETY: the driver writes only the one value.
        gpu.enter(|| unsafe { driver!(cuGraphCreate(&mut graph, 0)) })?;
        let chain = Arc::new(Chain { gpu, graph, last: AtomicPtr::default() });
        queue(&Stream::capturing(gpu, chain.clone()))?;
        // SAFETY: the chain keeps the graph.
        gpu.enter(|| unsafe { driver!(cuGraphInstantiateWithFlags(&mut raw, chain.graph, 0)) })?;
        Ok(Self { gpu, raw })
    }

    /// Queues the captured work.
    ///
    /// # Safety
    /// All the memory that it touches must still be valid, and stay so until it is done.
    pub unsafe fn replay(&mut self, stream: &Stream) -> Result<()> {
        let stream = stream.raw()?;
        // SAFETY: the caller vouches for the memory.
        self.gpu.enter(|| unsafe { driver!(cuGraphLaunch(self.raw, stream)) })
    }
}

impl Drop for CapturedGraph {
    fn drop(&mut self) {
        // SAFETY: this is its only owner, and the driver lets a launch in flight finish.
        let _ = self.gpu.enter(|| unsafe { driver!(cuGraphExecDestroy(self.raw)) });
    }
}

/// A graph that is being built, in which each node waits for the one before.
pub(super) struct Chain {
    gpu: &'static Gpu,
    graph: sys::CUgraph,
    /// NULL while there is none.
    last: AtomicPtr<sys::CUgraphNode_st>,
}

// SAFETY: any thread may use the driver's handles, and only the capturing one adds to it.
unsafe impl Send for Chain {}
// SAFETY: as above.
unsafe impl Sync for Chain {}

impl Chain {
    /// # Safety
    /// The kernel's arguments must be readable. They are copied.
    pub unsafe fn add_kernel(&self, kernel: &CUDA_KERNEL_NODE_PARAMS) -> Result<()> {
        // SAFETY: the caller vouches for the kernel, and `add` for the rest.
        self.add(|node, before| unsafe {
            driver!(cuGraphAddKernelNode_v2(node, self.graph, start(before), before.len(), kernel))
        })
    }

    pub fn add_fill(&self, target: DevicePtr, value: u8, size: usize) -> Result<()> {
        let (dst, value, context) = (target.0, value.into(), self.gpu.context());
        let fill = CUDA_MEMSET_NODE_PARAMS {
            dst,
            pitch: size,
            value,
            elementSize: 1,
            width: size,
            height: 1,
        };
        // SAFETY: the target is not touched before a replay, and `add` vouches for the rest.
        self.add(|node, before| unsafe {
            let count = before.len();
            driver!(cuGraphAddMemsetNode(node, self.graph, start(before), count, &fill, context))
        })
    }

    /// `add` is given room for the new node, and the nodes of this graph that it is to wait for.
    fn add(
        &self,
        add: impl FnOnce(&mut sys::CUgraphNode, &[sys::CUgraphNode]) -> Result<()>,
    ) -> Result<()> {
        let (mut node, last) = (null_mut(), self.last.load(Ordering::Relaxed));
        self.gpu.enter(|| add(&mut node, (!last.is_null()).then_some(last).as_slice()))?;
        self.last.store(node, Ordering::Relaxed);
        Ok(())
    }
}

/// The driver wants NULL for a list of none.
fn start(nodes: &[sys::CUgraphNode]) -> *const sys::CUgraphNode {
    nodes.first().map_or(std::ptr::null(), std::ptr::from_ref)
}

impl Drop for Chain {
    fn drop(&mut self) {
        // SAFETY: this is its only owner, and what was instantiated from it does not need it.
        let _ = self.gpu.enter(|| unsafe { driver!(cuGraphDestroy(self.graph)) });
    }
}
