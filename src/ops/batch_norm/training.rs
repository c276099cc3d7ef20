//! Batch normalisation by the batch's own statistics, with the `Add` and the clamp that follow it.

use std::sync::Arc;

use super::columns::{self, Matrix, Table};
use super::gradient::NormGradient;
use super::on_gpu;
use super::{ADDEND, BIAS, BatchNorm, MEAN, SCALE, VARIANCE, check_inputs};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::{Result, ensure};
use crate::gemm::Activation;
use crate::memory::Scratch;
use crate::ops::gpu::GpuKernel;
use crate::ops::gradient::{Backward, Gradients, Value};
use crate::ops::operator::{Io, Kernel, Operator, Placement, Recomputation, Site};
use crate::ops::{Inputs, TensorType, image};
use crate::tensor::{DType, Layout};

/// The outputs after the first: ONNX's running mean and variance, and then the batch's.
pub const RUNNING: [usize; 2] = [1, 2];
pub const MEASURED: [usize; 2] = [3, 4];

#[derive(Clone, Copy, Debug)]
pub struct TrainingNorm {
    stored: BatchNorm,
    /// The old running statistics' share of the new. Without one it only repeats an earlier run,
    /// whose measured statistics it is given.
    momentum: Option<f32>,
    clamp: Option<[f32; 2]>,
}

impl TrainingNorm {
    pub(super) fn new(stored: BatchNorm, momentum: f32) -> Self {
        Self { stored, momentum: Some(momentum), clamp: None }
    }

    /// The same with an activation at its end, if that is its first and a clamp. Its gradient takes
    /// that in too, so unlike other epilogues this one may come before differentiation.
    pub fn followed_by(self, activation: Activation) -> Option<Self> {
        let clamp = activation.split().0.filter(|_| self.clamp.is_none())?;
        Some(Self { clamp: Some(clamp), ..self })
    }

    /// The place for an addend of the result's shape, unless it has been clamped already.
    pub fn open_addend(self) -> Option<usize> {
        self.clamp.is_none().then_some(ADDEND)
    }
}

impl Operator for TrainingNorm {
    fn for_inference(&self) -> Option<Arc<dyn Operator>> {
        Some(Arc::new(self.stored))
    }

    fn state_updates(&self) -> &'static [[usize; 2]] {
        &[[RUNNING[0], MEAN], [RUNNING[1], VARIANCE]]
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let (mut outputs, shape) = (vec![check_inputs(inputs)?], inputs[0].shape());
        ensure!(
            !shape.contains(&0),
            InvalidArgument,
            "the input has shape {shape:?}, which has no statistics"
        );
        if self.momentum.is_some() {
            outputs.resize(5, TensorType { dtype: DType::F32, shape: vec![shape[1]] });
        }
        Ok(outputs)
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        ensure!(
            backward.output_gradients[1..].iter().all(Option::is_none),
            Unsupported,
            "its running statistics have no gradient"
        );
        let has_addend = backward.inputs.get(ADDEND).is_some_and(Option::is_some);
        let rule = NormGradient {
            stored: self.stored,
            is_measured: true,
            clamp: self.clamp,
            is_clamped_sum: has_addend && self.clamp.is_some(),
        };
        let statistics = MEASURED.map(|output| backward.outputs[output]);
        let found = rule.apply(backward, statistics)?;
        let addend = if rule.is_clamped_sum { found[ADDEND] } else { backward.gradient(0)? };
        Ok(vec![Some(found[0]), Some(found[SCALE]), Some(found[BIAS]), None, None, Some(addend)])
    }

    fn recomputation(&self, inputs: &[Option<Value>], outputs: &[Value]) -> Option<Recomputation> {
        let mut inputs = inputs.to_vec();
        [inputs[MEAN], inputs[VARIANCE]] = MEASURED.map(|output| Some(outputs[output]));
        Some(Recomputation { operator: Arc::new(Self { momentum: None, ..*self }), inputs })
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        columns::required_layout(inputs[index].layout)
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Several(vec![image::channels_last(&output.shape)]))
    }

    fn can_overwrite(&self, index: usize) -> bool {
        index == 0 || index == ADDEND
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        on_gpu::forward(site, self.stored, self.momentum, on_gpu::clamp(self.clamp))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (matrix, mut scratch) = (Matrix::of(site.inputs[0]), Scratch::default());
        Ok(Box::new(NormKernel {
            norm: *self,
            matrix,
            partial: Table::reserve(&mut scratch, matrix.slices(), matrix.channels)?,
            totals: Table::reserve(&mut scratch, 1, matrix.channels)?,
            lines: Table::reserve(&mut scratch, 1, matrix.channels)?,
            scratch,
        }))
    }
}

struct NormKernel {
    norm: TrainingNorm,
    matrix: Matrix,
    /// For each slice, the sums of its distances from its first row and of their squares. Measuring
    /// from there keeps the variance's digits when the mean is far from zero.
    partial: Table<f32, 2>,
    /// The same for the whole matrix.
    totals: Table<f64, 2>,
    /// The factors and the shifts.
    lines: Table<f32, 2>,
    scratch: Scratch,
}

impl NormKernel {
    /// Writes the four outputs that are statistics.
    unsafe fn measure(&self, io: Io, momentum: f32) -> Result<()> {
        let (Matrix { rows, channels, .. }, cpu) = (self.matrix, io.context.cpu());
        // SAFETY: the caller vouches for the tensors, and each slice has sums of its own.
        unsafe {
            self.matrix.for_slices(io, |slice| cpu.run(Measure { kernel: self, io, slice }))?;
            let [sums, squares] = self.add_slices(io);
            for channel in 0..channels {
                let offset = sums[channel] / rows as f64;
                let variance = squares[channel] / rows as f64 - offset * offset;
                let mean = f64::from(*io.input::<f32>(0).add(channel)) + offset;
                let measured = [mean as f32, variance.clamp(0.0, f64::INFINITY) as f32];
                for (index, (input, value)) in
                    [MEAN, VARIANCE].into_iter().zip(measured).enumerate()
                {
                    let old = *io.input::<f32>(input).add(channel);
                    *io.output_at::<f32>(MEASURED[index]).add(channel) = value;
                    *io.output_at::<f32>(RUNNING[index]).add(channel) =
                        old * momentum + value * (1.0 - momentum);
                }
            }
        }
        Ok(())
    }

    unsafe fn add_slices<'a>(&self, io: Io) -> [&'a mut [f64]; 2] {
        let channels = self.matrix.channels;
        // SAFETY: the rows are the input's, and the slices' tasks are over.
        unsafe {
            let row = |row| std::slice::from_raw_parts(io.input::<f32>(0).add(row), channels);
            let [sums, squares] = self.totals.zeroed(io, 0);
            for slice in 0..self.matrix.slices() {
                let (rows, [own_sums, own_squares]) =
                    (self.matrix.slice(slice), self.partial.slices(io, slice));
                let (origin, own_origin) = (row(0), row(rows.start * channels));
                for channel in 0..channels {
                    let gap = f64::from(own_origin[channel]) - f64::from(origin[channel]);
                    let (sum, moved) = (f64::from(own_sums[channel]), gap * rows.len() as f64);
                    sums[channel] += sum + moved;
                    squares[channel] += f64::from(own_squares[channel]) + gap * (2.0 * sum + moved);
                }
            }
            [sums, squares]
        }
    }
}

impl Kernel for NormKernel {
    fn name(&self) -> &'static str {
        if self.norm.momentum.is_some() { "batch_norm_training" } else { "batch_norm_again" }
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: the layouts were required to suit, and tasks write separate rows.
        unsafe {
            let mut parameters = [SCALE, BIAS, MEAN, VARIANCE].map(|index| io.input::<f32>(index));
            if let Some(momentum) = self.norm.momentum {
                self.measure(io, momentum)?;
                [parameters[2], parameters[3]] =
                    MEASURED.map(|output| io.output_at::<f32>(output).cast_const());
            }
            let [factors, shifts] = self.lines.slices(io, 0);
            for channel in 0..self.matrix.channels {
                [factors[channel], shifts[channel]] =
                    self.norm.stored.line(parameters.map(|values| *values.add(channel)));
            }
            let normalize = |slice| io.context.cpu().run(Normalize { kernel: self, io, slice });
            self.matrix.for_slices(io, normalize)
        }
    }
}

struct Measure<'a> {
    kernel: &'a NormKernel,
    io: Io<'a>,
    slice: usize,
}

impl Routine for Measure<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (Self { kernel, io, slice }, x) = (&self, self.io.input::<f32>(0));
        let origins = x.wrapping_add(kernel.matrix.slice(*slice).start * kernel.matrix.channels);
        // SAFETY: the caller vouches for the input and for this slice's sums.
        unsafe {
            let [sums, squares] = kernel.partial.zeroed(*io, *slice).map(<[f32]>::as_mut_ptr);
            kernel.matrix.for_tiles::<S>(
                *slice,
                #[inline(always)]
                |tile| {
                    let origin = tile.parameter(simd, origins);
                    let (mut sum, mut square) = (simd.splat(0.0), simd.splat(0.0));
                    for row in 0..tile.rows {
                        let distance = tile.load(simd, x, row) - origin;
                        (sum, square) = (sum + distance, distance.mul_add(distance, square));
                    }
                    tile.add_to(simd, sums, sum);
                    tile.add_to(simd, squares, square);
                },
            );
        }
    }
}

struct Normalize<'a> {
    kernel: &'a NormKernel,
    io: Io<'a>,
    slice: usize,
}

impl Routine for Normalize<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let Self { kernel, io, slice } = self;
        let (x, addend, y) = (io.input(0), io.optional_input(ADDEND), io.output());
        let [factors, shifts] = kernel.lines.at(io, 0);
        let [low, high] = kernel.norm.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        let (low, high) = (simd.splat(low), simd.splat(high));
        kernel.matrix.for_tiles::<S>(
            slice,
            // SAFETY: the caller vouches for the tensors and the lines.
            #[inline(always)]
            |tile| unsafe {
                let (factor, shift) = (tile.parameter(simd, factors), tile.parameter(simd, shifts));
                for row in 0..tile.rows {
                    let mut result = tile.load(simd, x, row).mul_add(factor, shift);
                    if let Some(addend) = addend {
                        result = result + tile.load(simd, addend, row);
                    }
                    tile.store(result.at_least(low).at_most(high), y, row);
                }
            },
        );
    }
}
