//! The driver's stream-ordered pools.

use std::ptr::{self, null_mut};

use cudarc::driver::sys::CUmemPool_attribute::*;
use cudarc::driver::sys::{self, CUmemLocationType};

use super::driver::driver;
use super::{DevicePtr, Gpu, Stream};
use crate::error::Result;

/// It keeps what is freed until it is trimmed. Other libraries' pools are not touched.
pub struct MemoryPool {
    gpu: &'static Gpu,
    raw: sys::CUmemoryPool,
}

// SAFETY: any thread may use the driver's handles.
unsafe impl Send for MemoryPool {}
// SAFETY: as above.
unsafe impl Sync for MemoryPool {}

impl MemoryPool {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let properties = sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: location(gpu),
            win32SecurityAttributes: null_mut(),
            reserved: [0; 64],
        };
        let (mut raw, mut kept_bytes) = (null_mut(), u64::MAX);
        let kept_bytes = ptr::from_mut(&mut kept_bytes).cast();
        // SAFETY: the pool is new, and the threshold has the attribute's type.
        gpu.enter(|| unsafe {
            driver!(cuMemPoolCreate(&mut raw, &properties))?;
            let pool = Self { gpu, raw };
            driver!(cuMemPoolSetAttribute(raw, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, kept_bytes))?;
            Ok(pool)
        })
    }

    /// A block that work queued on `stream` from now on may use. `size` is not zero.
    pub fn allocate(&self, stream: &Stream, size: usize) -> Result<DevicePtr> {
        let mut block = DevicePtr::NULL;
        // SAFETY: the driver writes only the one value.
        self.gpu.enter(|| unsafe {
            driver!(cuMemAllocFromPoolAsync(&mut block.0, size, self.raw, stream.raw()?))
        })?;
        Ok(block)
    }

    /// # Safety
    /// The block must be of this pool, and unused once `stream` has done what is queued on it.
    pub unsafe fn free(&self, stream: &Stream, block: DevicePtr) -> Result<()> {
        // SAFETY: the caller vouches for that.
        self.gpu.enter(|| unsafe { driver!(cuMemFreeAsync(block.0, stream.raw()?)) })
    }

    /// How much of the GPU's memory it holds, in use or not.
    pub fn reserved_bytes(&self) -> Result<usize> {
        let mut bytes = 0_u64;
        let value = ptr::from_mut(&mut bytes).cast();
        // SAFETY: the value has the attribute's type.
        self.gpu.enter(|| unsafe {
            driver!(cuMemPoolGetAttribute(self.raw, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, value))
        })?;
        Ok(bytes as usize)
    }

    /// Gives back the blocks whose frees the host has waited for.
    pub fn trim(&self) -> Result<()> {
        // SAFETY: the pool is valid.
        self.gpu.enter(|| unsafe { driver!(cuMemPoolTrimTo(self.raw, 0)) })
    }

    /// Lets the kernels of another GPU touch its blocks, present and future.
    pub fn allow_access_from(&self, peer: &Gpu) -> Result<()> {
        peer.ensure_can_access(self.gpu)?;
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let grant = sys::CUmemAccessDesc { location: location(peer), flags };
        // SAFETY: there is one grant.
        self.gpu.enter(|| unsafe { driver!(cuMemPoolSetAccess(self.raw, &grant, 1)) })
    }
}

impl Drop for MemoryPool {
    fn drop(&mut self) {
        // SAFETY: this is its only owner, and the driver lets queued frees finish.
        let _ = self.gpu.enter(|| unsafe { driver!(cuMemPoolDestroy(self.raw)) });
    }
}

fn location(gpu: &Gpu) -> sys::CUmemLocation {
    let type_ = CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
    sys::CUmemLocation { type_, id: gpu.index() as i32 }
}
