//! A GPU with its primary context, which other libraries in the process share.

use std::collections::BTreeMap;
use std::fmt;
use std::ptr::null_mut;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{self, CUresult};

use super::driver::{self, driver};
use super::kernel::Loaded;
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::fork::Lock;

/// CUDA 12.0, whose compiler made the PTX.
const OLDEST_DRIVER: i32 = 12000;

/// It is opened on first use, and stays open for the life of the process.
pub struct Gpu {
    index: usize,
    handle: sys::CUdevice,
    context: sys::CUcontext,
    pub(super) loaded: Loaded,
    pub multiprocessors: usize,
    /// The most shared memory that one block can have, static and dynamic together.
    pub max_shared_bytes: usize,
    /// The compute capability, such as 86 for 8.6.
    pub capability: usize,
}

// SAFETY: any thread may use the driver's handles.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

impl Gpu {
    pub fn get(index: usize) -> Result<&'static Self> {
        static OPEN: Lock<BTreeMap<usize, &Gpu>> = Lock::new(BTreeMap::new());
        driver::ensure_not_forked()?;
        OPEN.with(|open| {
            if let Some(&gpu) = open.get(&index) {
                return Ok(gpu);
            }
            Device::cuda(index).ensure_present()?;
            let gpu = Self::open(index).map_err(|error| error.about(Device::cuda(index)))?;
            Ok(*open.entry(index).or_insert(Box::leak(Box::new(gpu))))
        })
    }

    fn open(index: usize) -> Result<Self> {
        // An older driver lacks functions, and cudarc would panic at the first of them.
        ensure_recent_driver()?;
        let (mut handle, mut context) = (0, null_mut());
        // SAFETY: the driver writes only the one value.
        unsafe { driver!(cuDeviceGet(&mut handle, index as i32)) }?;
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: as above.
            unsafe { driver!(cuDeviceGetAttribute(&mut value, attribute, handle)) }
                .map(|()| value as usize)
        };
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        ensure!(
            major >= 8,
            Unsupported,
            "its compute capability is {major}.{minor}; expected 8.0 (Ampere) or later"
        );
        ensure!(
            attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
            Unsupported,
            "it has no stream-ordered memory pools, which Tenon needs"
        );
        let multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let max_shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        // SAFETY: as above.
        unsafe { driver!(cuDevicePrimaryCtxRetain(&mut context, handle)) }?;
        let (loaded, capability) = (Loaded::new(), 10 * major + minor);
        Ok(Self { index, handle, context, loaded, multiprocessors, max_shared_bytes, capability })
    }

    pub fn index(&self) -> usize {
        self.index
    }

    pub fn device(&self) -> Device {
        Device::cuda(self.index)
    }

    pub(super) fn context(&self) -> sys::CUcontext {
        self.context
    }

    /// Runs `body` with this GPU's context current, and then puts the thread's own back.
    pub(super) fn enter<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<R> {
        struct Entered;
        impl Drop for Entered {
            fn drop(&mut self) {
                // SAFETY: it pops what `enter` pushed.
                let _ = unsafe { driver!(cuCtxPopCurrent_v2(&mut null_mut())) };
            }
        }
        // SAFETY: the context is retained for the life of the process.
        unsafe { driver!(cuCtxPushCurrent_v2(self.context)) }?;
        let _entered = Entered;
        body()
    }

    /// Waits for the work on all its streams, those of other libraries too.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the call has no arguments.
        self.enter(|| unsafe { driver!(cuCtxSynchronize()) })
    }

    /// How many bytes of its memory are free, and how many it has.
    pub fn free_and_total_bytes(&self) -> Result<(usize, usize)> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the driver writes only the two values.
        self.enter(|| unsafe { driver!(cuMemGetInfo_v2(&mut free, &mut total)) })?;
        Ok((free, total))
    }

    /// Whether its kernels can be given access to the memory of `owner`.
    pub fn can_access(&self, owner: &Self) -> Result<bool> {
        let mut can = 1;
        if self != owner {
            // SAFETY: the driver writes only the one value.
            unsafe { driver!(cuDeviceCanAccessPeer(&mut can, self.handle, owner.handle)) }?;
        }
        Ok(can != 0)
    }

    pub fn ensure_can_access(&self, owner: &Self) -> Result<()> {
        let (own, other) = (self.device(), owner.device());
        ensure!(self.can_access(owner)?, Unsupported, "{own} has no peer access to {other}");
        Ok(())
    }

    /// Lets its kernels touch the memory of `owner`, except what is in pools.
    pub fn enable_access(&self, owner: &Self) -> Result<()> {
        self.ensure_can_access(owner)?;
        // SAFETY: both contexts are retained.
        self.enter(|| match unsafe { sys::cuCtxEnablePeerAccess(owner.context, 0) } {
            CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED => Ok(()),
            status => driver::check(status, "cuCtxEnablePeerAccess"),
        })
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gpu({})", self.index)
    }
}

impl PartialEq for Gpu {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

fn ensure_recent_driver() -> Result<()> {
    let mut version = 0;
    // SAFETY: the driver writes only the one value.
    unsafe { driver!(cuDriverGetVersion(&mut version)) }?;
    let (major, minor) = (version / 1000, version % 1000 / 10);
    ensure!(
        version >= OLDEST_DRIVER,
        Device,
        "the driver is for CUDA {major}.{minor}; expected 12.0 (driver 525) or later"
    );
    Ok(())
}
