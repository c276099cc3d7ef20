//! Questions to the CUDA driver, which is loaded only when one is asked.

mod current;

use cudarc::driver::{DriverError, result, sys};
pub use current::{cuda_stream_device, current_cuda_device, set_current_cuda_device};

use crate::error::{Error, Result, error};

pub(super) fn device_count() -> Result<usize> {
    // cudarc panics when it cannot load the driver, so ask first.
    // SAFETY: this only loads the system's CUDA driver, whose initialisers are safe to run.
    if !unsafe { sys::is_culib_present() } {
        return Ok(0);
    }
    match result::init().and_then(|()| result::device::get_count()) {
        Ok(count) => Ok(count as usize),
        Err(DriverError(
            sys::CUresult::CUDA_ERROR_NO_DEVICE | sys::CUresult::CUDA_ERROR_STUB_LIBRARY,
        )) => Ok(0),
        Err(failure) => Err(driver_error(failure)),
    }
}

/// `index` must be below [`device_count`], which has then loaded the driver.
pub(super) fn device_name(index: usize) -> Result<String> {
    result::device::get(index as i32).and_then(result::device::get_name).map_err(driver_error)
}

fn driver_error(failure: DriverError) -> Error {
    error!(Device, "the CUDA driver reports {:?}", failure.0)
}
