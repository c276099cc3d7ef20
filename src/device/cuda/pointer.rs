//! Addresses as a GPU sees them.

use std::ops::Range;
use std::ptr;

use cudarc::driver::sys::CUmemorytype::{CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST};
use cudarc::driver::sys::CUpointer_attribute::*;

use super::driver::driver;
use super::{Gpu, device_count};
use crate::device::Device;
use crate::error::{Result, bail, ensure};

/// An address for kernels and copies. It is no pointer, so that the host cannot read through it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct DevicePtr(pub u64);

impl DevicePtr {
    pub const NULL: Self = Self(0);

    /// Host memory, for one end of a copy. A kernel can touch it only if it is pinned.
    pub fn of_host(pointer: *const u8) -> Self {
        Self(pointer.expose_provenance() as u64)
    }

    /// The address `bytes` further on.
    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes as u64))
    }
}

impl Gpu {
    /// Refuses addresses that are not in this GPU's memory. There must be at least one.
    pub fn ensure_holds(&self, addresses: Range<usize>) -> Result<()> {
        let (device, first, last) = (self.device(), addresses.start, addresses.end.wrapping_sub(1));
        match self.locate(first)? {
            Place::Device(found) if found == device => {}
            Place::Device(found) => {
                bail!(InvalidArgument, "the memory at {first:#x} is on {found}; expected {device}")
            }
            Place::Pinned => {
                bail!(
                    InvalidArgument,
                    "{first:#x} is pinned host memory; expected memory of {device}"
                )
            }
            Place::Unknown => {
                bail!(InvalidArgument, "{first:#x} is not CUDA memory; expected memory of {device}")
            }
        }
        // The two may be in different blocks, which an allocator has mapped side by side.
        ensure!(
            self.locate(last)? == Place::Device(device),
            InvalidArgument,
            "the {} bytes from {first:#x} run past the end of that memory of {device}",
            addresses.len()
        );
        Ok(())
    }

    fn locate(&self, address: usize) -> Result<Place> {
        self.enter(|| locate(address))
    }
}

/// The index of the GPU whose memory holds an address, if any does. It starts no GPU's context.
pub fn cuda_address_device(address: usize) -> Result<Option<usize>> {
    if device_count()? == 0 {
        return Ok(None);
    }
    Ok(match locate(address)? {
        Place::Device(device) => Some(device.index),
        Place::Pinned | Place::Unknown => None,
    })
}

/// The driver must have been initialised.
fn locate(address: usize) -> Result<Place> {
    let (mut memory_type, mut ordinal) = (0_u32, 0_i32);
    let mut names = [CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL];
    let mut values = [ptr::from_mut(&mut memory_type).cast(), ptr::from_mut(&mut ordinal).cast()];
    let (names, values) = (names.as_mut_ptr(), values.as_mut_ptr());
    // SAFETY: each value has its attribute's type. An unknown address leaves the type at 0.
    unsafe { driver!(cuPointerGetAttributes(2, names, values, address as u64)) }?;
    Ok(match memory_type {
        found if found == CU_MEMORYTYPE_DEVICE as u32 => {
            Place::Device(Device::cuda(ordinal as usize))
        }
        found if found == CU_MEMORYTYPE_HOST as u32 => Place::Pinned,
        _ => Place::Unknown,
    })
}

#[derive(PartialEq)]
enum Place {
    Device(Device),
    Pinned,
    Unknown,
}
