//! The gradients of softmax and layer normalisation, a row at a time.

use super::normalize::{Function, GRAIN, Normalize};
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::{Inputs, TensorType};
use crate::device::cpu::simd::{Routine, Simd, Vector, math};
use crate::error::Result;
use crate::tensor::Layout;

const SAVED: usize = 0;
const GRADIENT: usize = 1;
const SCALE: usize = 2;

/// For a softmax it takes the output and its gradient. For layer normalisation it takes the input,
/// the output's gradient and the scale, and also gives each row's part of the scale's gradient.
#[derive(Debug)]
pub struct NormalizeGradient(pub Normalize);

impl Operator for NormalizeGradient {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[SAVED].tensor_type(); inputs.0.len() - 1])
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let wanted = match index {
            SCALE => Layout::row_major(&inputs[SAVED].shape()[self.0.axes(inputs).ok()?]),
            _ => self.0.layout(inputs).ok()?,
        };
        (!inputs[index].layout.matches(&wanted)).then_some(wanted)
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

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let length: usize = site.output.shape[self.0.axes(site.inputs)?].iter().product();
        let rows = site.output.count() / length;
        Ok(Box::new(RowsKernel { function: self.0.function, rows, length }))
    }
}

struct RowsKernel {
    function: Function,
    rows: usize,
    length: usize,
}

impl Kernel for RowsKernel {
    fn name(&self) -> &'static str {
        "normalize gradient"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let Self { function, rows, length } = *self;
        io.context.pool().for_ranges(rows, GRAIN / length, |rows, _| {
            for start in rows.map(|row| row * length) {
                // SAFETY: the tensors are `rows` contiguous rows, and tasks take separate ones.
                unsafe { io.context.cpu().run(Row { function, io, start, length }) }
            }
        })
    }
}

struct Row<'a> {
    function: Function,
    io: Io<'a>,
    start: usize,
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
                Function::LayerNorm { epsilon } => self.layer_norm(simd, epsilon),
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
        let offset = position + if input == SCALE { 0 } else { self.start };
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

    /// The input's mean, and the reciprocal of its deviation, which cost less to find than to keep.
    #[inline(always)]
    unsafe fn statistics<S: Simd>(&self, simd: S, epsilon: f32) -> [S::Vector; 2] {
        // SAFETY: the input has this row, and nothing is written while the slice lives.
        let values = unsafe {
            std::slice::from_raw_parts(self.io.input::<f32>(SAVED).add(self.start), self.length)
        };
        let total = simd.fold(
            values,
            0.0,
            #[inline(always)]
            |sum, x| sum + x,
        );
        let mean = simd.splat(total.sum() / self.length as f32);
        let squares = simd.fold(
            values,
            0.0,
            #[inline(always)]
            |sum, x| (x - mean).mul_add(x - mean, sum),
        );
        [mean, simd.splat(1.0 / (squares.sum() / self.length as f32 + epsilon).sqrt())]
    }

    #[inline(always)]
    unsafe fn layer_norm<S: Simd>(&self, simd: S, epsilon: f32) {
        let positions = (0..self.length).step_by(S::LANES);
        let (mut sums, mut products) = (simd.splat(0.0), simd.splat(0.0));
        // SAFETY: the positions are in the row, and there is a scale and a second output.
        unsafe {
            let [mean, factor] = self.statistics(simd, epsilon);
            for at in positions.clone() {
                let scaled = self.load(simd, GRADIENT, at) * self.load(simd, SCALE, at);
                sums = sums + scaled;
                products = scaled.mul_add((self.load(simd, SAVED, at) - mean) * factor, products);
            }
            let shift = simd.splat(sums.sum() / self.length as f32);
            let tilt = simd.splat(products.sum() / self.length as f32);
            for at in positions {
                let normal = (self.load(simd, SAVED, at) - mean) * factor;
                let gradient = self.load(simd, GRADIENT, at);
                let scaled = gradient * self.load(simd, SCALE, at);
                self.store(0, at, (scaled - normal.mul_add(tilt, shift)) * factor);
                self.store(1, at, gradient * normal);
            }
        }
    }
}
