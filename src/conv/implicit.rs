//! Convolution as a matrix product whose rows are read from the image in place, with no im2col.

use std::ops::Range;

use super::{FilterShape, ImageStrides, Operands, Sweep, Weights, Window};
use crate::context::Context;
use crate::error::Result;
use crate::gemm::{self, Gemm, Matrices, Rows};

#[derive(Debug)]
pub struct ImplicitGemm {
    shape: FilterShape,
    sweep: Sweep,
    strides: ImageStrides,
    gemm: Gemm,
}

impl ImplicitGemm {
    pub fn new(
        context: &Context,
        shape: FilterShape,
        sweep: Sweep,
        strides: ImageStrides,
    ) -> Result<Self> {
        let product = gemm::Shape {
            groups: shape.groups,
            rows: sweep.pixels(),
            columns: shape.group_filters(),
            runs: shape.taps(),
            run_length: shape.group_channels(),
        };
        Ok(Self { shape, sweep, strides, gemm: Gemm::new(context, product)? })
    }

    /// Whether the input is a plain matrix already, with one evenly spaced row for each output.
    pub fn is_pointwise(&self) -> bool {
        let (Sweep { batch, input: [height, width], windows, .. }, strides) =
            (self.sweep, self.strides);
        windows == [Window::UNIT; 2]
            && self.sweep.output == [height, width]
            && (height == 1 || strides.row == strides.pixel * width as isize)
            && (batch == 1 || strides.image == strides.pixel * (height * width) as isize)
    }

    pub fn workspace_bytes(&self) -> usize {
        self.gemm.workspace_bytes()
    }

    /// # Safety
    /// As for [`super::Convolution::run`].
    pub unsafe fn run(
        &self,
        context: &Context,
        operands: Operands,
        workspace: *mut u8,
    ) -> Result<()> {
        let Operands { input, filter, residual, activation, output } = operands;
        let Weights::Panels { packed, zeros } = &filter.weights else {
            unreachable!("only a depthwise filter has no panels");
        };
        let (taps, points) = (
            Taps { plan: self, input, zeros: zeros.as_ptr().cast() },
            Points { plan: self, input },
        );
        let group_stride = self.shape.group_filters() as isize;
        let operands = gemm::Operands {
            rows: if self.is_pointwise() { &points } else { &taps },
            weights: packed.as_ptr(),
            bias: Some(filter.bias()),
            addend: residual.map(|r| Matrices { data: r.data, row_stride: r.stride, group_stride }),
            addend_scale: 1.0,
            activation,
            output: Matrices { data: output.data, row_stride: output.stride, group_stride },
        };
        // SAFETY: every located run is a group's channels in a pixel, or as many zeros.
        unsafe { self.gemm.run(context, operands, workspace) }
    }
}

/// The rows of a 1x1 convolution.
struct Points<'a> {
    plan: &'a ImplicitGemm,
    input: *const f32,
}

impl Rows for Points<'_> {
    fn locate(&self, group: usize, rows: Range<usize>, table: &mut [*const f32]) {
        let input = self.input.wrapping_add(group * self.plan.shape.group_channels());
        for (entry, row) in table.iter_mut().zip(rows) {
            *entry = input.wrapping_offset(row as isize * self.plan.strides.pixel);
        }
    }
}

/// The rows of any convolution: for each output pixel, one run for each tap of the filter.
struct Taps<'a> {
    plan: &'a ImplicitGemm,
    input: *const f32,
    zeros: *const f32,
}

impl Rows for Taps<'_> {
    fn locate(&self, group: usize, rows: Range<usize>, table: &mut [*const f32]) {
        let Sweep { output: [height, width], windows: [down, across], .. } = self.plan.sweep;
        let input = self.input.wrapping_add(group * self.plan.shape.group_channels());
        let mut pixel = rows.start;
        while pixel < rows.end {
            let (image, y, x) = (pixel / width / height, pixel / width % height, pixel % width);
            let (first, count) = (pixel - rows.start, (width - x).min(rows.end - pixel));
            let mut runs = table.chunks_exact_mut(rows.len());
            for r in 0..down.size {
                for (s, run) in runs.by_ref().take(across.size).enumerate() {
                    let start = [down.position(y, r), across.position(x, s)];
                    self.locate_along_row(input, image, start, &mut run[first..][..count]);
                }
            }
            pixel += count;
        }
    }

    fn zeros(&self) -> *const f32 {
        self.zeros
    }
}

impl Taps<'_> {
    /// Finds one tap for consecutive output pixels, the first of which reads `[y, x]`.
    #[inline(always)]
    fn locate_along_row(
        &self,
        input: *const f32,
        image: usize,
        [y, x]: [isize; 2],
        entries: &mut [*const f32],
    ) {
        let Sweep { input: [height, width], windows: [_, across], .. } = self.plan.sweep;
        if y as usize >= height {
            return entries.fill(self.zeros);
        }
        for (i, entry) in entries.iter_mut().enumerate() {
            let x = x + (i * across.stride) as isize;
            let pixel = input.wrapping_offset(self.plan.strides.offset(image, y, x));
            *entry = if (x as usize) < width { pixel } else { self.zeros };
        }
    }
}
