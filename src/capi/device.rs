//! Devices and instruction sets

use std::ffi::{c_char, c_void};

use super::ffi;
use super::status::{guard, guard_answer, tenon_status};
use crate::device::cpu::Isa;
use crate::device::{Device, DeviceType, cuda_address_device};
use crate::error::{Result, bail, error};

/// A family of devices, numbered as in DLPack. A device is a type and an index from 0.
pub type tenon_device_type = i32;
pub const TENON_DEVICE_CPU: tenon_device_type = 1;
pub const TENON_DEVICE_CUDA: tenon_device_type = 2;

/// Counts the devices of a type. There is one CPU, and without a driver there is no CUDA device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_count(
    device_type: tenon_device_type,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let out = unsafe { ffi::out(out_count, "out_count") }?;
        out.set(device(device_type, 0)?.device_type.count()?);
        Ok(())
    })
}

/// Says whose memory holds an address: a GPU's, or for any other address, pinned or not, the
/// CPU's. It never reads the address, and starts no GPU's context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_of_address(
    address: *const c_void,
    out_device_type: *mut tenon_device_type,
    out_device_index: *mut i32,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe {
        let out_type = ffi::out(out_device_type, "out_device_type")?;
        let out_index = ffi::out(out_device_index, "out_device_index")?;
        let device = cuda_address_device(address.addr())?.map_or(Device::CPU, Device::cuda);
        let (device_type, index) = device_codes(device);
        out_type.set(device_type);
        out_index.set(index);
        Ok(())
    })
}

/// Gives the maker's name for a device. The string is never freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_name(
    device_type: tenon_device_type,
    device_index: i32,
    out_name: *mut *const c_char,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let out = unsafe { ffi::out(out_name, "out_name") }?;
        out.set(ffi::permanent_string(&device(device_type, device_index)?.name()?));
        Ok(())
    })
}

/// An instruction set with CPU kernels of its own. They are numbered from 1 without gaps.
pub type tenon_isa = i32;
/// The one that the environment variable TENON_ISA names, or else the fastest available.
pub const TENON_ISA_AUTO: tenon_isa = 0;
pub const TENON_ISA_PORTABLE: tenon_isa = 1;
pub const TENON_ISA_AVX2: tenon_isa = 2;
pub const TENON_ISA_AVX512: tenon_isa = 3;
pub const TENON_ISA_NEON: tenon_isa = 4;

/// An instruction set's name, such as "avx2", or NULL for any other number, TENON_ISA_AUTO
/// included. The string is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_isa_name(isa: tenon_isa) -> *const c_char {
    guard_answer(|| known_isa(isa).map(Isa::name).map(ffi::permanent_string))
}

/// Whether this machine can run an instruction set.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_isa_is_available(isa: tenon_isa) -> bool {
    guard_answer(|| Some(isa == TENON_ISA_AUTO || known_isa(isa)?.is_available()))
}

pub(super) fn device(code: tenon_device_type, index: i32) -> Result<Device> {
    let device_type = match code {
        TENON_DEVICE_CPU => DeviceType::Cpu,
        TENON_DEVICE_CUDA => DeviceType::Cuda,
        _ => bail!(
            InvalidArgument,
            "device_type is {code}; expected TENON_DEVICE_CPU or TENON_DEVICE_CUDA"
        ),
    };
    let index = usize::try_from(index)
        .map_err(|_| error!(InvalidArgument, "device_index is {index}; expected 0 or more"))?;
    Ok(Device { device_type, index })
}

/// A device's type and index.
pub(super) fn device_codes(device: Device) -> (tenon_device_type, i32) {
    let code = match device.device_type {
        DeviceType::Cpu => TENON_DEVICE_CPU,
        DeviceType::Cuda => TENON_DEVICE_CUDA,
    };
    (code, device.index as i32)
}

/// The instruction set that was asked for, if any was.
pub(super) fn chosen_isa(code: tenon_isa) -> Result<Option<Isa>> {
    match known_isa(code) {
        None if code != TENON_ISA_AUTO => {
            bail!(InvalidArgument, "isa is {code}; expected a TENON_ISA_ constant")
        }
        chosen => Ok(chosen),
    }
}

pub(super) fn isa_code(isa: Isa) -> tenon_isa {
    match isa {
        Isa::Portable => TENON_ISA_PORTABLE,
        Isa::Avx2 => TENON_ISA_AVX2,
        Isa::Avx512 => TENON_ISA_AVX512,
        Isa::Neon => TENON_ISA_NEON,
    }
}

fn known_isa(code: tenon_isa) -> Option<Isa> {
    Isa::ALL.iter().copied().find(|&isa| isa_code(isa) == code)
}
