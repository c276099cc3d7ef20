//! The calling thread's current device, and a stream's device.
//!
//! The CUDA runtime keeps no current device apart from the driver's current context. These read and
//! set that context, so they agree with `cudaGetDevice` and `cudaSetDevice`.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::driver::{DriverError, result, sys};

use super::{device_count, driver_error};
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::fork::Lock;

/// The null stream is 0, the legacy default stream 1, and the per-thread default stream this.
const LAST_DEFAULT_STREAM: usize = 2;

/// The index of the calling thread's current CUDA device, which is 0 until one is set.
pub fn current_cuda_device() -> Result<usize> {
    let count = present_devices("there is no current CUDA device")?;
    match result::ctx::get_current().map_err(driver_error)? {
        Some(_) => index_of(device_of_current_context().map_err(driver_error)?, count),
        None => Ok(0),
    }
}

/// Makes a device's primary context current on the calling thread, as `cudaSetDevice` does.
pub fn set_current_cuda_device(index: usize) -> Result<()> {
    present_devices("cannot set the current CUDA device")?;
    Device::cuda(index).ensure_present()?;
    let context = lasting_primary_context(index).map_err(driver_error)?;
    // SAFETY: the context is retained for the life of the process.
    unsafe { result::ctx::set_current(context) }.map_err(driver_error)
}

/// The index of the device that a stream belongs to. A default stream belongs to none, and gives
/// the calling thread's current device, which this call never changes.
///
/// # Safety
/// `stream` must be a default stream, or a `CUstream` that has not been destroyed.
pub unsafe fn cuda_stream_device(stream: *mut c_void) -> Result<usize> {
    let count = present_devices("cannot find a stream's device")?;
    if stream.addr() <= LAST_DEFAULT_STREAM {
        return current_cuda_device();
    }
    // SAFETY: the caller vouches for the stream.
    let device = unsafe { device_of_stream(stream.cast()) };
    index_of(device.map_err(|e| driver_error(e).about(format_args!("stream {stream:p}")))?, count)
}

/// How many devices there are. With any, the driver has been loaded and initialised.
fn present_devices(refusal: &str) -> Result<usize> {
    let count = device_count()?;
    ensure!(count > 0, Device, "{refusal}: this machine has no CUDA driver, or no visible GPU");
    Ok(count)
}

/// Keeps one reference for each device, since a thread may use its current context at any time.
fn lasting_primary_context(index: usize) -> Result<sys::CUcontext, DriverError> {
    static RETAINED: Lock<BTreeSet<usize>> = Lock::new(BTreeSet::new());
    let device = result::device::get(index as i32)?;
    // SAFETY: the driver gave the device, and a reference is released only if another stays.
    unsafe {
        // Retaining also revives a context that the host has reset.
        let context = result::primary_ctx::retain(device)?;
        if !RETAINED.with(|retained| retained.insert(index)) {
            result::primary_ctx::release(device)?;
        }
        Ok(context)
    }
}

fn device_of_current_context() -> Result<sys::CUdevice, DriverError> {
    let mut device = 0;
    // SAFETY: the driver writes only the one value.
    unsafe { sys::cuCtxGetDevice(&mut device) }.result()?;
    Ok(device)
}

unsafe fn device_of_stream(stream: sys::CUstream) -> Result<sys::CUdevice, DriverError> {
    let mut context = null_mut();
    // SAFETY: the caller vouches for the stream, whose context lives at least as long.
    unsafe {
        sys::cuStreamGetCtx(stream, &mut context).result()?;
        sys::cuCtxPushCurrent_v2(context).result()?;
        let device = device_of_current_context();
        sys::cuCtxPopCurrent_v2(&mut context).result()?;
        device
    }
}

/// The driver does not promise that a device's handle is its index.
fn index_of(device: sys::CUdevice, count: usize) -> Result<usize> {
    let index = (0..count).find(|&index| result::device::get(index as i32) == Ok(device));
    index.ok_or_else(|| {
        error!(Device, "the CUDA driver names device {device}, but does not list it")
    })
}
