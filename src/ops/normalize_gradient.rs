//! The gradients of softmax and the normalisations, a row at a time.

use super::gpu::{At, GpuKernel};
use super::normalize::{Function, GRAIN, Normalize};
use super::normalize_rows::Statistics;
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::{Inputs, TensorType};
use crate::device::cpu::simd::{Routine, Simd, Vector, math};
use crate::device::cuda::kernels;
use crate::error::Result;
use crate::tensor::Layout;

const SAVED: usize = 0;
const GRADIENT: usize = 1;
const SCALE: usize = 2;

/// For a softmax it takes the output and its gradient. For a normalisation it takes the input and
/// the output's gradient. Given a scale too, it also gives each row's part of the scale's gradient.
#[derive(Debug)]
pub struct NormalizeGradient(pub Normalize);

impl Operator for NormalizeGradient {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[SAVED].tensor_type(); inputs.0.len() - 1])
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        match index {
            SCALE => self.0.required_for_parameter(inputs, index),
            _ => self.0.layout(inputs).ok().filter(|wanted| !inputs[index].layout.matches(wanted)),
        }
    }

    fn placement(&self, inputs: &Inputs, _: &TensorType) -> Result<Placement> {
        let layout = self.0.layout(inputs)?;
        Ok(match inputs.get(SCALE) {
            Some(_) => Placement::Several(vec![layout; 2]),
            None => Placement::Fresh(layout),
        })
    }

    fn can_overwrite(&self, index: usize) -> bool {
        index != SCALE
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let function = match self.0.function {
            Function::Softmax => kernels::ROWS_SOFTMAX_GRADIENT,
            Function::LogSoftmax => kernels::ROWS_LOG_SOFTMAX_GRADIENT,
            _ => return None,
        };
        GpuKernel::of("cuda rows", |kernel| {
            let inputs = [At::Input(SAVED), At::Input(GRADIENT), At::Null];
            kernel.rows(self.0.rows_on_gpu(site, function)?, inputs, At::Output(0));
            Some(())
        })
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let length = self.0.row_length(site.inputs)?;
        let scale_varies =
            site.inputs.get(SCALE).is_some_and(|scale| scale.layout.count() > length);
        let rows = site.output.count() / length;
        Ok(Box::new(RowsKernel { function: self.0.function, rows, length, scale_varies }))
    }
}

struct RowsKernel {
    function: Function,
    rows: usize,
    length: usize,
    /// Whether each row has a scale of its own.
    scale_varies: bool,
}

impl Kernel for RowsKernel {
    fn name(&self) -> &'static str {
        "normalize gradient"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let Self { function, rows, length, scale_varies } = *self;
        io.context.pool().for_ranges(rows, GRAIN / length, |rows, _| {
            for start in rows.map(|row| row * length) {
                let scale_start = if scale_varies { start } else { 0 };
                // SAFETY: the tensors are `rows` contiguous rows, and tasks take separate ones.
                unsafe { io.context.cpu().run(Row { function, io, start, scale_start, length }) }
            }
        })
    }
}

struct Row<'a> {
    function: Function,
    io: Io<'a>,
    start: usize,
    scale_start: usize,
    length: usize,
}

impl Routine for Row<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for the row, and a scale is as long as one.
        unsafe {
            match self.function {
                Function::Softmax => self.softmax(simd),
                Function::LogSoftmax => self.log_softmax(simd),
                _ => self.normalization(simd),
            }
        }
    }
}

/// The first output may be an input's memory, so each place is read for the last time before it is
/// written.
impl Row<'_> {
    /// Lanes past the row's end are zero, so they add nothing to a sum of products.
    #[inline(always)]
    unsafe fn load<S: Simd>(&self, simd: S, input: usize, position: usize) -> S::Vector {
        let offset = position + if input == SCALE { self.scale_start } else { self.start };
        // SAFETY: the caller gives a position in the row.
        unsafe { simd.load_up_to(self.io.input::<f32>(input).add(offset), self.length - position) }
    }

    #[inline(always)]
    unsafe fn store(&self, output: usize, position: usize, values: impl Vector) {
        // SAFETY: the caller gives a position in the row.
        unsafe {
            let target = self.io.output_at::<f32>(output).add(self.start + position);
            values.store_up_to(target, self.length - position);
        }
    }

    #[inline(always)]
    unsafe fn softmax<S: Simd>(&self, simd: S) {
        let (positions, mut sums) = ((0..self.length).step_by(S::LANES), simd.splat(0.0));
        // SAFETY: the positions are in the row.
        unsafe {
            for at in positions.clone() {
                sums = self.load(simd, SAVED, at).mul_add(self.load(simd, GRADIENT, at), sums);
            }
            let total = simd.splat(sums.sum());
            for at in positions {
                let centred = self.load(simd, GRADIENT, at) - total;
                self.store(0, at, self.load(simd, SAVED, at) * centred);
            }
        }
    }

    #[inline(always)]
    unsafe fn log_softmax<S: Simd>(&self, simd: S) {
        let (positions, mut sums) = ((0..self.length).step_by(S::LANES), simd.splat(0.0));
        // SAFETY: the positions are in the row.
        unsafe {
            for at in positions.clone() {
                sums = sums + self.load(simd, GRADIENT, at);
            }
            let total = simd.splat(sums.sum());
            for at in positions {
                let probability = math::exp_early_overflow(simd, self.load(simd, SAVED, at));
                self.store(0, at, self.load(simd, GRADIENT, at) - probability * total);
            }
        }
    }

    /// The output's gradient times the scale, if there is one.
    #[inline(always)]
    unsafe fn scaled_gradient<S: Simd>(&self, simd: S, position: usize) -> S::Vector {
        // SAFETY: the caller gives a position in the row.
        unsafe {
            let gradient = self.load(simd, GRADIENT, position);
            if self.has_scale() { gradient * self.load(simd, SCALE, position) } else { gradient }
        }
    }

    #[inline(always)]
    fn has_scale(&self) -> bool {
        self.io.inputs.len() > SCALE
    }

    /// The weights of the gradient's sum and of its product with the output, in what is taken off.
    #[inline(always)]
    fn weights(&self, factor: f32) -> [f32; 2] {
        let share = 1.0 / self.length as f32;
        match self.function {
            Function::LayerNorm { .. } => [share, share],
            Function::RmsNorm { .. } => [0.0, share],
            Function::MeanVariance { epsilon } => {
                [share, share / (1.0 - epsilon * factor).max(f32::EPSILON)]
            }
            _ => [0.0, 1.0],
        }
    }

    /// The statistics cost less to find again than to keep.
    #[inline(always)]
    unsafe fn normalization<S: Simd>(&self, simd: S) {
        let (positions, zero) = ((0..self.length).step_by(S::LANES), simd.splat(0.0));
        let (mut sums, mut products) = (zero, zero);
        // SAFETY: the positions are in the row, and with a scale there is a second output.
        unsafe {
            let first = self.io.input::<f32>(SAVED).add(self.start);
            let Statistics { mean, factor } =
                Statistics::of(simd, self.function, std::slice::from_raw_parts(first, self.length));
            let weights = self.weights(factor);
            let (mean, factor) = (simd.splat(mean), simd.splat(factor));
            for at in positions.clone() {
                let scaled = self.scaled_gradient(simd, at);
                sums = sums + scaled;
                products = scaled.mul_add((self.load(simd, SAVED, at) - mean) * factor, products);
            }
            let shift = simd.splat(sums.sum() * weights[0]);
            let tilt = simd.splat(products.sum() * weights[1]);
            for at in positions {
                let normal = (self.load(simd, SAVED, at) - mean) * factor;
                let slope = match self.function {
                    Function::L1 => {
                        let above = zero.if_less(normal, simd.splat(1.0), zero);
                        normal.if_less(zero, simd.splat(-1.0), above)
                    }
                    _ => normal,
                };
                let (gradient, scaled) =
                    (self.load(simd, GRADIENT, at), self.scaled_gradient(simd, at));
                self.store(0, at, (scaled - slope.mul_add(tilt, shift)) * factor);
                if self.has_scale() {
                    self.store(1, at, gradient * normal);
                }
            }
        }
    }
}
