//! The gradient of batch normalisation, and of the clamp that it may end with.
//!
//! One pass sums the result's gradient for each channel, plain and weighted by the input. The
//! input's gradient is then a linear function of both, which a second pass applies.

use std::sync::Arc;

use super::columns::{self, Matrix, Table, Tile};
use super::{ADDEND, BIAS, BatchNorm, MEAN, SCALE, VARIANCE};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::Result;
use crate::memory::Scratch;
use crate::ops::gpu::GpuKernel;
use crate::ops::gradient::{Backward, Value};
use crate::ops::operator::{Io, Kernel, Operator, Placement, Site};
use crate::ops::{Inputs, TensorType, image};
use crate::tensor::Layout;

/// The inputs after the forward's five.
pub const GRADIENT: usize = 5;
pub const RESULT: usize = 6;

/// Each output is the gradient of the forward's input in that place.
#[derive(Clone, Copy, Debug)]
pub struct NormGradient {
    pub stored: BatchNorm,
    /// Whether the statistics are the input's own.
    pub is_measured: bool,
    pub clamp: Option<[f32; 2]>,
    /// Whether an addend came before the clamp. Only the result then shows what was clamped, and
    /// the addend's gradient is an output.
    pub is_clamped_sum: bool,
}

impl NormGradient {
    pub fn apply(self, backward: &mut Backward, statistics: [Value; 2]) -> Result<Vec<Value>> {
        let mut inputs = backward.inputs[..MEAN].to_vec();
        inputs.extend(statistics.map(Some));
        inputs.push(Some(backward.gradient(0)?));
        inputs.push(self.is_clamped_sum.then_some(backward.outputs[0]));
        backward.builder.add("BatchNormalizationGradient", Arc::new(self), inputs)
    }
}

impl Operator for NormGradient {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let outputs = ADDEND + usize::from(self.is_clamped_sum);
        Ok(inputs.present().take(outputs).map(|input| input.tensor_type()).collect())
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        columns::required_layout(inputs[index].layout)
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        let mut layouts = vec![Layout::row_major(inputs[SCALE].shape()); ADDEND];
        layouts[0] = image::channels_last(&output.shape);
        layouts.extend(self.is_clamped_sum.then(|| layouts[0].clone()));
        Ok(Placement::Several(layouts))
    }

    fn can_overwrite(&self, index: usize) -> bool {
        matches!(index, 0 | GRADIENT | RESULT)
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        super::on_gpu::backward(site, *self)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (matrix, mut scratch) = (Matrix::of(site.inputs[0]), Scratch::default());
        Ok(Box::new(GradientKernel {
            rule: *self,
            matrix,
            partial: Table::reserve(&mut scratch, matrix.slices(), matrix.channels)?,
            totals: Table::reserve(&mut scratch, 1, matrix.channels)?,
            lines: Table::reserve(&mut scratch, 1, matrix.channels)?,
            corrections: Table::reserve(&mut scratch, 1, matrix.channels)?,
            scratch,
        }))
    }
}

struct GradientKernel {
    rule: NormGradient,
    matrix: Matrix,
    /// For each slice, the sums of the gradient, and of it times the input's distance from its mean.
    partial: Table<f32, 2>,
    totals: Table<f64, 2>,
    /// The forward's factors and shifts.
    lines: Table<f32, 2>,
    /// What reaches the input through its statistics: a slope in that distance, and a constant.
    corrections: Table<f32, 2>,
    scratch: Scratch,
}

impl GradientKernel {
    /// Adds up the slices, and writes the four small gradients and the corrections.
    unsafe fn conclude(&self, io: Io) {
        // SAFETY: the slices' tasks are over, and each array has a value for each channel.
        unsafe {
            let mut totals = self.totals.zeroed(io, 0);
            for slice in 0..self.matrix.slices() {
                for (totals, parts) in totals.iter_mut().zip(self.partial.slices(io, slice)) {
                    totals.iter_mut().zip(parts).for_each(|(sum, part)| *sum += f64::from(*part));
                }
            }
            let ([factors, _], [slopes, constants]) =
                (self.lines.slices(io, 0), self.corrections.slices(io, 0));
            for channel in 0..self.matrix.channels {
                let (plain, weighted) = (totals[0][channel], totals[1][channel]);
                let variance = *io.input::<f32>(VARIANCE).add(channel) + self.rule.stored.epsilon;
                let (variance, factor) = (f64::from(variance), f64::from(factors[channel]));
                let (of_mean, of_variance) = (-factor * plain, -0.5 * factor * weighted / variance);
                let gradients = [weighted / variance.sqrt(), plain, of_mean, of_variance];
                for (output, gradient) in [SCALE, BIAS, MEAN, VARIANCE].into_iter().zip(gradients) {
                    *io.output_at::<f32>(output).add(channel) = gradient as f32;
                }
                slopes[channel] = (2.0 * of_variance / self.matrix.rows as f64) as f32;
                constants[channel] = (of_mean / self.matrix.rows as f64) as f32;
            }
        }
    }
}

impl Kernel for GradientKernel {
    fn name(&self) -> &'static str {
        "batch_norm_gradient"
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let (kernel, cpu) = (self, io.context.cpu());
        // SAFETY: the layouts were required to suit, and tasks write separate rows and sums.
        unsafe {
            let [factors, shifts] = self.lines.slices(io, 0);
            for channel in 0..self.matrix.channels {
                let read = |index| *io.input::<f32>(index).add(channel);
                [factors[channel], shifts[channel]] =
                    self.rule.stored.line([SCALE, BIAS, MEAN, VARIANCE].map(read));
            }
            self.matrix.for_slices(io, |slice| cpu.run(Sum { kernel, io, slice }))?;
            self.conclude(io);
            self.matrix.for_slices(io, |slice| cpu.run(Spread { kernel, io, slice }))
        }
    }
}

/// The gradient as it is before the clamp.
#[derive(Clone, Copy)]
struct Unclamped {
    gradient: *const f32,
    clamp: Option<[f32; 2]>,
    /// Without it, what the clamp was given is computed again.
    result: Option<*const f32>,
}

impl Unclamped {
    #[inline(always)]
    unsafe fn load<S: Simd>(
        self,
        simd: S,
        (tile, row): (Tile, usize),
        normalized: S::Vector,
    ) -> S::Vector {
        // SAFETY: the caller vouches for both matrices.
        unsafe {
            let (gradient, zero) = (tile.load(simd, self.gradient, row), simd.splat(0.0));
            let Some([low, high]) = self.clamp else { return gradient };
            let value = match self.result {
                Some(result) => tile.load(simd, result, row),
                None => normalized,
            };
            simd.splat(low).if_less(value, value.if_less(simd.splat(high), gradient, zero), zero)
        }
    }
}

/// The first pass, which also writes the addend's gradient.
struct Sum<'a> {
    kernel: &'a GradientKernel,
    io: Io<'a>,
    slice: usize,
}

impl Routine for Sum<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let Self { kernel, io, slice } = self;
        let (x, means, [factors, shifts]) = (io.input(0), io.input(MEAN), kernel.lines.at(io, 0));
        let (clamp, result) = (kernel.rule.clamp, io.optional_input(RESULT));
        let source = Unclamped { gradient: io.input(GRADIENT), clamp, result };
        let of_addend = kernel.rule.is_clamped_sum.then(|| io.output_at(ADDEND));
        // SAFETY: the caller vouches for the tensors and for this slice's sums.
        unsafe {
            let sums = kernel.partial.zeroed(io, slice).map(<[f32]>::as_mut_ptr);
            kernel.matrix.for_tiles::<S>(
                slice,
                #[inline(always)]
                |tile| {
                    let (factor, shift) =
                        (tile.parameter(simd, factors), tile.parameter(simd, shifts));
                    let mean = tile.parameter(simd, means);
                    let (mut plain, mut weighted) = (simd.splat(0.0), simd.splat(0.0));
                    for row in 0..tile.rows {
                        let x = tile.load(simd, x, row);
                        let gradient = source.load(simd, (tile, row), x.mul_add(factor, shift));
                        (plain, weighted) =
                            (plain + gradient, gradient.mul_add(x - mean, weighted));
                        if let Some(of_addend) = of_addend {
                            tile.store(gradient, of_addend, row);
                        }
                    }
                    tile.add_to(simd, sums[0], plain);
                    tile.add_to(simd, sums[1], weighted);
                },
            );
        }
    }
}

/// The second pass.
struct Spread<'a> {
    kernel: &'a GradientKernel,
    io: Io<'a>,
    slice: usize,
}

impl Routine for Spread<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (Self { kernel, io, slice }, rule) = (&self, self.kernel.rule);
        let (x, means, of_x) = (io.input(0), io.input(MEAN), io.output());
        let ([factors, shifts], [slopes, constants]) =
            (kernel.lines.at(*io, 0), kernel.corrections.at(*io, 0));
        let source = match rule.is_clamped_sum {
            true => Unclamped { gradient: io.output_at(ADDEND), clamp: None, result: None },
            false => Unclamped { gradient: io.input(GRADIENT), clamp: rule.clamp, result: None },
        };
        kernel.matrix.for_tiles::<S>(
            *slice,
            // SAFETY: the caller vouches for the tensors and the tables.
            #[inline(always)]
            |tile| unsafe {
                let (factor, shift) = (tile.parameter(simd, factors), tile.parameter(simd, shifts));
                let (mean, slope) = (tile.parameter(simd, means), tile.parameter(simd, slopes));
                let constant = tile.parameter(simd, constants);
                for row in 0..tile.rows {
                    let x = tile.load(simd, x, row);
                    let gradient = source.load(simd, (tile, row), x.mul_add(factor, shift));
                    let result = match rule.is_measured {
                        true => gradient.mul_add(factor, (x - mean).mul_add(slope, constant)),
                        false => gradient * factor,
                    };
                    tile.store(result, of_x, row);
                }
            },
        );
    }
}
