//! NVIDIA GPUs, through a driver that is loaded only when one is asked for.

mod blocks;
mod current;
mod driver;
mod gpu;
mod graph;
mod kernel;
pub mod kernels;
mod pointer;
mod pool;
mod stream;

pub use blocks::{IpcHandle, Pinned, Shared};
use cudarc::driver::sys::CUresult;
use cudarc::driver::{DriverError, result};
pub use current::{cuda_stream_device, current_cuda_device, set_current_cuda_device};
pub use gpu::Gpu;
pub use graph::CapturedGraph;
pub use kernel::{Kernel, Launch, Params};
pub use pointer::{DevicePtr, cuda_address_device};
pub use pool::MemoryPool;
pub use stream::{CudaStream, Event, Stream};

use crate::error::{Error, Result};

pub(super) fn device_count() -> Result<usize> {
    if !driver::is_present() {
        return Ok(0);
    }
    driver::ensure_not_forked()?;
    match result::init().and_then(|()| result::device::get_count()) {
        Ok(count) => Ok(count as usize),
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE | CUresult::CUDA_ERROR_STUB_LIBRARY)) => {
            Ok(0)
        }
        Err(failure) => Err(driver_error(failure)),
    }
}

/// `index` must be below [`device_count`], which has then loaded the driver.
pub(super) fn device_name(index: usize) -> Result<String> {
    result::device::get(index as i32).and_then(result::device::get_name).map_err(driver_error)
}

/// Why there is no device at all.
pub(super) fn absence() -> &'static str {
    match driver::is_present() {
        true => "the CUDA driver sees no GPU",
        false => "no CUDA driver (libcuda.so.1) is installed",
    }
}

fn driver_error(failure: DriverError) -> Error {
    driver::failure(failure.0, "the CUDA driver")
}
