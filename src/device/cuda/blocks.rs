//! Memory that the driver hands out apart from pools: pinned on the host, or shared by processes.
//!
//! Each is freed when it is dropped, so its owner must first wait for the work that uses it.

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS};

use super::driver::driver;
use super::{DevicePtr, Gpu};
use crate::error::{Result, ensure, error};

/// Host memory that is locked in place, which the kernels of every GPU can touch.
#[derive(Debug)]
pub struct Pinned {
    gpu: &'static Gpu,
    start: *mut u8,
    is_borrowed: bool,
}

// SAFETY: it only holds the address, and any thread may free it.
unsafe impl Send for Pinned {}
// SAFETY: as above.
unsafe impl Sync for Pinned {}

impl Pinned {
    /// `size` is not zero.
    pub fn allocate(gpu: &'static Gpu, size: usize) -> Result<Self> {
        let (mut start, flags) =
            (null_mut(), sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP);
        // SAFETY: the driver writes only the one value.
        gpu.enter(|| unsafe { driver!(cuMemHostAlloc(&mut start, size, flags)) })?;
        Ok(Self { gpu, start: start.cast(), is_borrowed: false })
    }

    /// Pins memory where it is. The driver refuses any that is read-only, or pinned already.
    ///
    /// # Safety
    /// The `size` bytes must stay mapped until the result is dropped.
    pub unsafe fn register(gpu: &'static Gpu, start: *mut u8, size: usize) -> Result<Self> {
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: the caller vouches for the memory.
        gpu.enter(|| unsafe { driver!(cuMemHostRegister_v2(start.cast(), size, flags)) })?;
        Ok(Self { gpu, start, is_borrowed: true })
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start
    }

    /// Where the kernels of `gpu` find it.
    pub fn address_on(&self, gpu: &Gpu) -> Result<DevicePtr> {
        let mut address = DevicePtr::NULL;
        // SAFETY: the driver writes only the one value.
        gpu.enter(|| unsafe {
            driver!(cuMemHostGetDevicePointer_v2(&mut address.0, self.start.cast(), 0))
        })?;
        Ok(address)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: it undoes what made it.
        let _ = self.gpu.enter(|| unsafe {
            match self.is_borrowed {
                true => driver!(cuMemHostUnregister(self.start.cast())),
                false => driver!(cuMemFreeHost(self.start.cast())),
            }
        });
    }
}

/// What another process needs to open a shareable tensor: a `CUipcMemHandle`.
pub type IpcHandle = [u8; 64];

/// Device memory that several processes can map.
pub struct Shared {
    gpu: &'static Gpu,
    start: DevicePtr,
    /// The handle that it was opened with, unless this process allocated it.
    opened_with: Option<IpcHandle>,
}

impl Shared {
    /// `size` is not zero.
    pub fn allocate(gpu: &'static Gpu, size: usize) -> Result<Self> {
        let mut start = DevicePtr::NULL;
        // SAFETY: the driver writes only the one value.
        gpu.enter(|| unsafe { driver!(cuMemAlloc_v2(&mut start.0, size)) })?;
        Ok(Self { gpu, start, opened_with: None })
    }

    /// Maps another process's block for `gpu`, which must hold it or have peer access to it.
    pub fn open(gpu: &'static Gpu, handle: &IpcHandle, size: usize) -> Result<Self> {
        let raw = sys::CUipcMemHandle { reserved: bytemuck::cast(*handle) };
        let (mut start, flags) = (DevicePtr::NULL, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32);
        // SAFETY: the driver checks the handle, and writes only the one value.
        let opened =
            gpu.enter(|| unsafe { driver!(cuIpcOpenMemHandle_v2(&mut start.0, raw, flags)) });
        opened.map_err(|error| {
            error!(
                Device,
                "{error}; expected the handle of memory that another process still has, \
                 on {} or on a GPU that it has peer access to",
                gpu.device()
            )
        })?;
        let (block, mut base, mut held) = (Self { gpu, start, opened_with: Some(*handle) }, 0, 0);
        // SAFETY: the driver writes only the two values.
        gpu.enter(|| unsafe { driver!(cuMemGetAddressRange_v2(&mut base, &mut held, start.0)) })?;
        let room = held - (start.0 - base) as usize;
        ensure!(
            size <= room,
            InvalidArgument,
            "the shared memory has {room} bytes; expected {size}"
        );
        Ok(block)
    }

    pub fn start(&self) -> DevicePtr {
        self.start
    }

    pub fn handle(&self) -> Result<IpcHandle> {
        if let Some(handle) = self.opened_with {
            return Ok(handle);
        }
        let mut raw = sys::CUipcMemHandle { reserved: [0; 64] };
        // SAFETY: the address is the start of a block from `cuMemAlloc`.
        self.gpu.enter(|| unsafe { driver!(cuIpcGetMemHandle(&mut raw, self.start.0)) })?;
        Ok(bytemuck::cast(raw.reserved))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: it undoes what made it.
        let _ = self.gpu.enter(|| unsafe {
            match self.opened_with {
                Some(_) => driver!(cuIpcCloseMemHandle(self.start.0)),
                None => driver!(cuMemFree_v2(self.start.0)),
            }
        });
    }
}
