//! Arrays of the host that are put within reach of a GPU's kernels, for as long as a handle lives.

use std::collections::BTreeMap;
use std::slice;
use std::sync::{Arc, Weak};

use crate::context::Context;
use crate::device::cuda::{DevicePtr, Gpu, Pinned};
use crate::error::Result;
use crate::fork::Lock;
use crate::memory::{Charge, MemoryKind};
use crate::sampling::CsrMode;
use crate::tensor::{Owner, Tensor};

/// Any stream of the GPU may read it at once. Dropping it waits for them all.
pub struct Resident {
    gpu: &'static Gpu,
    pub at: DevicePtr,
    _memory: Owner,
}

/// Bytes of the host, and what keeps them.
pub struct HostBytes {
    pub start: *const u8,
    pub size: usize,
    pub owner: Owner,
}

impl Resident {
    /// `at` is the tensor's first element, and its strides are as they were.
    pub fn of_tensor(context: &Context, tensor: &Tensor, mode: CsrMode) -> Result<Self> {
        let addresses = tensor.addresses();
        let lead = tensor.as_ptr().addr().wrapping_sub(addresses.start);
        let (start, size) = (tensor.as_ptr().wrapping_sub(lead), addresses.len());
        let owner = Arc::new(tensor.clone());
        // SAFETY: a tensor's elements lie in one allocation, which a clone keeps.
        let mut resident = unsafe { Self::new(context, HostBytes { start, size, owner }, mode) }?;
        resident.at = resident.at.plus(lead);
        Ok(resident)
    }

    /// # Safety
    /// The bytes must be valid for as long as their owner lives.
    pub unsafe fn new(context: &Context, bytes: HostBytes, mode: CsrMode) -> Result<Self> {
        let (stream, gpu) = (context.stream()?, context.stream()?.gpu());
        if mode == CsrMode::ZeroCopy && bytes.size > 0 {
            // SAFETY: the caller vouches for the bytes.
            let pin = unsafe { Pin::of(context, gpu, bytes) }?;
            return Ok(Self { gpu, at: pin.memory.address_on(gpu)?, _memory: pin });
        }
        let buffer = context.allocate_on_gpu(bytes.size)?;
        if bytes.size > 0 {
            // SAFETY: both have that size, and the caller vouches for the bytes.
            unsafe {
                stream.upload(buffer.start(), slice::from_raw_parts(bytes.start, bytes.size))
            }?;
        }
        Ok(Self { gpu, at: buffer.start(), _memory: Arc::new(buffer) })
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        // It fails only when the GPU is lost to this process, and its kernels with it.
        let _ = self.gpu.synchronize();
    }
}

struct Pin {
    /// Dropped before its owner.
    memory: Pinned,
    _owner: Option<Owner>,
    _charge: Charge,
}

/// By start and size. The driver pins memory only once, however many handles and GPUs read it.
static PINS: Lock<BTreeMap<(usize, usize), Weak<Pin>>> = Lock::new(BTreeMap::new());

impl Pin {
    /// Pins the bytes where they are, or a copy if the driver refuses: they may be read-only, or
    /// overlap others that are pinned.
    unsafe fn of(context: &Context, gpu: &'static Gpu, bytes: HostBytes) -> Result<Arc<Self>> {
        let HostBytes { start, size, owner } = bytes;
        let key = (start.addr(), size);
        if let Some(pin) = PINS.with(|pins| pins.get(&key).and_then(Weak::upgrade)) {
            return Ok(pin);
        }
        let charge = || context.heap().account.charge(MemoryKind::Pinned, size);
        // SAFETY: the pin keeps the owner of the bytes.
        let Ok(memory) = (unsafe { Pinned::register(gpu, start.cast_mut(), size) }) else {
            let memory = Pinned::allocate(gpu, size)?;
            // SAFETY: both have that size, and the copy is new.
            unsafe { memory.as_ptr().copy_from_nonoverlapping(start, size) };
            return Ok(Arc::new(Self { memory, _owner: None, _charge: charge() }));
        };
        let pin = Arc::new(Self { memory, _owner: Some(owner), _charge: charge() });
        PINS.with(|pins| {
            pins.retain(|_, pin| pin.strong_count() > 0);
            pins.insert(key, Arc::downgrade(&pin));
        });
        Ok(pin)
    }
}
