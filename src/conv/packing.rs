//! The forms that weights are packed in. None depends on the size of the input.

use super::winograd::{self, TileSize};
use super::{FilterShape, Method, depthwise};
use crate::context::Context;
use crate::device::cpu::simd::Cpu;
use crate::error::Result;
use crate::gemm::{Panels, Unpacked};
use crate::tensor::element_count;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Panels,
    Depthwise,
    Winograd(TileSize),
}

/// Weights that were packed under equal packings can stand in for one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packing {
    pub form: Form,
    pub shape: FilterShape,
    pub panels: Panels,
    /// How many values the packed weights have.
    pub size: usize,
}

impl Form {
    pub fn of(method: Method) -> Self {
        match method {
            Method::Gemm(_) => Self::Panels,
            Method::Depthwise | Method::NarrowGroups => Self::Depthwise,
            Method::Winograd(size) => Self::Winograd(size),
        }
    }
}

impl Packing {
    pub fn new(cpu: Cpu, form: Form, shape: FilterShape) -> Result<Self> {
        let channels = shape.group_channels();
        let (matrices, depth, columns) = match form {
            Form::Panels => (shape.groups, shape.taps() * channels, shape.group_filters()),
            Form::Depthwise => (1, shape.taps() * channels, shape.filters),
            Form::Winograd(size) => {
                (shape.groups, size.positions() * winograd::pitch(channels), shape.group_filters())
            }
        };
        let panels = Panels::new(cpu, depth, columns);
        Ok(Self {
            form,
            shape,
            panels,
            size: element_count(&[matrices, depth, panels.padded_columns()])?,
        })
    }

    pub fn bytes(&self) -> usize {
        self.size * size_of::<f32>()
    }

    /// # Safety
    /// `data` must be valid for `source`, which must have this shape, and `target` be aligned and
    /// writable for [`Self::size`] values.
    pub unsafe fn pack(
        &self,
        context: &Context,
        source: &Unpacked,
        data: *const f32,
        target: *mut f32,
    ) -> Result<()> {
        // SAFETY: the caller vouches for both.
        unsafe {
            match self.form {
                Form::Panels => self.panels.pack(context, source, data, target),
                Form::Winograd(size) => winograd::pack(context, size, self, (source, data), target),
                Form::Depthwise => {
                    depthwise::pack(
                        context.cpu(),
                        source,
                        data,
                        std::slice::from_raw_parts_mut(target, self.size),
                    );
                    Ok(())
                }
            }
        }
    }
}
