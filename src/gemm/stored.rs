//! Packed weights as a session keeps them: in `f32`, or in `f16` for kernels to widen.

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::context::Context;
use crate::error::Result;
use crate::memory::Buffer;

/// The type that packed weights are held in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Single,
    Half,
    /// `f32`, because their greatest finite magnitude, which this is, is no normal `f16`.
    OutOfRange(f32),
}

#[derive(Debug)]
pub struct Stored {
    buffer: Buffer,
    storage: Storage,
}

impl Stored {
    /// Takes weights that are packed as `f32`, and narrows them if that is wanted and they fit.
    /// Subnormal ones become zero.
    pub fn new(context: &Context, mut packed: Buffer, wants_half: bool) -> Result<Self> {
        flush_subnormals(packed.as_mut_slice());
        if !wants_half {
            return Ok(Self { buffer: packed, storage: Storage::Single });
        }
        let values: &[f32] = packed.as_slice();
        let finite = values.iter().filter(|value| value.is_finite());
        let greatest = finite.fold(0.0, |greatest, value| value.abs().max(greatest));
        if greatest > 0.0 && !f16::from_f32(greatest).is_normal() {
            return Ok(Self { buffer: packed, storage: Storage::OutOfRange(greatest) });
        }
        let mut buffer = context.allocate(values.len() * size_of::<f16>())?;
        buffer.as_mut_slice::<f16>().convert_from_f32_slice(values);
        Ok(Self { buffer, storage: Storage::Half })
    }

    pub fn storage(&self) -> Storage {
        self.storage
    }

    pub fn bytes(&self) -> usize {
        self.buffer.size()
    }

    /// The values, if they are `f16`.
    pub fn halves(&self) -> Option<&[f16]> {
        (self.storage == Storage::Half).then(|| self.buffer.as_slice())
    }

    /// For [`super::Operands::weights`], whose product must be set up for this storage.
    pub fn as_ptr(&self) -> *const f32 {
        self.buffer.as_ptr().cast()
    }
}

/// Weight decay leaves the weights of unused channels below 1.2e-38, where they add nothing to a
/// sum, but make each multiplication a hundred times slower.
pub fn flush_subnormals(values: &mut [f32]) {
    for value in values {
        *value = if value.abs() < f32::MIN_POSITIVE { 0.0 } else { *value };
    }
}
