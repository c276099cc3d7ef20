//! Calls into the CUDA driver, whose failures become errors.

use std::ffi::CStr;
use std::ptr;
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUresult};

use crate::error::{Error, ErrorKind, Result, ensure};
use crate::fork;

/// Calls a function of the driver, as in `driver!(cuInit(0))`. It needs an `unsafe` block.
macro_rules! driver {
    ($function:ident($($argument:expr),* $(,)?)) => {
        super::driver::ensure_not_forked().and_then(|()| {
            let status = cudarc::driver::sys::$function($($argument),*);
            super::driver::check(status, stringify!($function))
        })
    };
}

pub(super) use driver;

/// The process that first called the driver, as [`fork::generation`] numbers them.
static FIRST_CALLER: OnceLock<u64> = OnceLock::new();

const AFTER_FORK: &str = "CUDA cannot be used in the forked child of a process that has used it; \
                          start the child afresh (\"spawn\"), or fork first";

/// Whether there is a driver. cudarc panics in any call if there is none.
pub(super) fn is_present() -> bool {
    static PRESENT: OnceLock<bool> = OnceLock::new();
    PRESENT.get().copied().unwrap_or_else(|| {
        // Threads that race may each load it. A child forked meanwhile then has none to wait for.
        // SAFETY: this only loads the system's CUDA driver, whose initialisers are safe to run.
        let is_present = unsafe { sys::is_culib_present() };
        fork::hold_off(|| *PRESENT.get_or_init(|| is_present))
    })
}

pub(super) fn ensure_not_forked() -> Result<()> {
    ensure!(
        *FIRST_CALLER.get_or_init(fork::generation) == fork::generation(),
        Device,
        "{AFTER_FORK}"
    );
    Ok(())
}

pub(super) fn check(status: CUresult, function: &str) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(failure(status, function)) }
}

pub(super) fn failure(status: CUresult, function: &str) -> Error {
    let (kind, advice) = match status {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => (ErrorKind::OutOfMemory, None),
        // Another library used CUDA before the fork.
        CUresult::CUDA_ERROR_NOT_INITIALIZED => (ErrorKind::Device, Some(AFTER_FORK)),
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS
        | CUresult::CUDA_ERROR_MISALIGNED_ADDRESS
        | CUresult::CUDA_ERROR_LAUNCH_FAILED => {
            (ErrorKind::Device, Some("a kernel faulted, and this process cannot use the GPU again"))
        }
        _ => (ErrorKind::Device, None),
    };
    let advice = advice.map(|advice| format!(": {advice}")).unwrap_or_default();
    let function = function.trim_end_matches("_v2");
    Error::new(kind, format!("{function} reports {}{advice}", name(status)))
}

/// The driver is asked, since it may be newer than cudarc's list.
fn name(status: CUresult) -> String {
    let mut name = ptr::null();
    // SAFETY: the driver gives a static string, or NULL for a status that it does not know.
    unsafe {
        let _ = sys::cuGetErrorName(status, &mut name);
        let name = (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned());
        name.unwrap_or_else(|| format!("CUDA error {}", status as u32))
    }
}
