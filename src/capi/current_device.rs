//! The current CUDA device
//!
//! It belongs to the calling thread, and is the one that `cudaGetDevice` and `cudaSetDevice` know.
//! Without a driver or a GPU, each of these functions gives TENON_HARDWARE_ERROR.

use std::ffi::c_void;

use super::device::{TENON_DEVICE_CUDA, device};
use super::ffi;
use super::status::{guard, tenon_status};
use crate::device::{cuda_stream_device, current_cuda_device, set_current_cuda_device};

/// Gives the index of the current device, which is 0 until one is set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_cuda_current_device(out_index: *mut i32) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let out = unsafe { ffi::out(out_index, "out_index") }?;
        out.set(current_cuda_device()? as i32);
        Ok(())
    })
}

/// Makes a device current. Its primary context then lasts as long as the process.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_cuda_set_current_device(device_index: i32) -> tenon_status {
    guard(|| set_current_cuda_device(device(TENON_DEVICE_CUDA, device_index)?.index))
}

/// Gives the index of the device that a live `cudaStream_t` or `CUstream` belongs to. For NULL and
/// the legacy and per-thread default streams that is the current device, which never changes here.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_cuda_stream_device(
    stream: *mut c_void,
    out_index: *mut i32,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe {
        let out = ffi::out(out_index, "out_index")?;
        out.set(cuda_stream_device(stream)? as i32);
        Ok(())
    })
}
