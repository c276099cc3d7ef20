//! Softmax and layer normalisation: each row of a tensor is scaled by statistics of its own.

use std::sync::Arc;

use super::gradient::{Backward, Gradients};
use super::inputs::ensure_fits;
use super::normalize_gradient::NormalizeGradient;
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Inputs, TensorType};
use crate::device::cpu::simd::{Routine, Simd, Vector, math};
use crate::error::{Result, ensure};
use crate::tensor::{DType, Layout};

// `stash_type` asks for statistics in at least some precision, and they are always `f32`.
pub const DEFINITIONS: &[Definition] = &[
    Definition::new("LayerNormalization", 2..=3, layer_norm).attributes(&[
        "axis",
        "epsilon",
        "stash_type",
    ]),
    Definition::new("LogSoftmax", 1..=1, |spec| softmax(spec, Function::LogSoftmax))
        .attributes(&["axis"]),
    Definition::new("Softmax", 1..=1, |spec| softmax(spec, Function::Softmax))
        .attributes(&["axis"]),
];

/// Values that are worth a task: a few microseconds.
pub const GRAIN: usize = 4096;

fn layer_norm(spec: &NodeSpec) -> Built {
    let function =
        Function::LayerNorm { epsilon: spec.attributes.float("epsilon")?.unwrap_or(1e-5) };
    built(Normalize {
        function,
        axis: spec.attributes.int("axis")?.unwrap_or(-1),
        to_last_axis: true,
    })
}

/// Before opset 13, a softmax spans every axis from the given one on.
fn softmax(spec: &NodeSpec, function: Function) -> Built {
    let to_last_axis = spec.attributes.opset < 13;
    let axis = spec.attributes.int("axis")?.unwrap_or(if to_last_axis { 1 } else { -1 });
    built(Normalize { function, axis, to_last_axis })
}

#[derive(Clone, Copy, Debug)]
pub enum Function {
    Softmax,
    LogSoftmax,
    LayerNorm { epsilon: f32 },
}

#[derive(Clone, Copy, Debug)]
pub struct Normalize {
    pub function: Function,
    axis: i64,
    to_last_axis: bool,
}

impl Normalize {
    /// Over the classes of a tensor `[N, C, ...]`.
    pub const LOG_PROBABILITIES: Self =
        Self { function: Function::LogSoftmax, axis: 1, to_last_axis: false };

    /// The axes that make up a row.
    pub fn axes(&self, inputs: &Inputs) -> Result<std::ops::Range<usize>> {
        let first = inputs[0].axis(self.axis)?;
        Ok(first..if self.to_last_axis { inputs[0].rank() } else { first + 1 })
    }

    /// The input's layout, but with rows contiguous and no gaps.
    pub fn layout(&self, inputs: &Inputs) -> Result<Layout> {
        let (input, axes) = (inputs[0].layout, self.axes(inputs)?);
        let others = input.order().into_iter().filter(|axis| !axes.contains(axis));
        Ok(Layout::dense(&input.shape, &Vec::from_iter(others.chain(axes.clone()))))
    }
}

impl Operator for Normalize {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        inputs.ensure_f32()?;
        let row = &inputs[0].shape()[self.axes(inputs)?];
        for (name, input) in ["the scale", "the bias"].into_iter().zip(inputs.present().skip(1)) {
            ensure_fits(name, input.shape(), inputs[0].shape())?;
            let is_row = input.rank() <= row.len();
            ensure!(is_row, Unsupported, "{name} has more axes than are normalised");
        }
        TensorType::single(DType::F32, inputs[0].shape())
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (operator, gradient) = (NormalizeGradient(*self), backward.gradient(0)?);
        let Function::LayerNorm { .. } = self.function else {
            let values = [backward.outputs[0], gradient];
            return Ok(vec![Some(backward.apply("SoftmaxGrad", operator, &values)?)]);
        };
        let values = [backward.input(0), gradient, backward.input(1)].map(Some).to_vec();
        let found = backward.builder.add("LayerNormalizationGrad", Arc::new(operator), values)?;
        backward.for_each_input(&|_, index| Ok([found[0], found[1], gradient][index]))
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let wanted = match index {
            0 => self.layout(inputs).ok()?,
            _ => Layout::row_major(&inputs[0].shape()[self.axes(inputs).ok()?]),
        };
        (!inputs[index].layout.matches(&wanted)).then_some(wanted)
    }

    fn placement(&self, inputs: &Inputs, _: &TensorType) -> Result<Placement> {
        self.layout(inputs).map(Placement::Fresh)
    }

    fn can_overwrite(&self, index: usize) -> bool {
        index == 0
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let length = site.output.shape[self.axes(site.inputs)?].iter().product();
        Ok(Box::new(NormalizeKernel {
            function: self.function,
            rows: site.output.count() / length,
            length,
        }))
    }
}

struct NormalizeKernel {
    function: Function,
    rows: usize,
    length: usize,
}

impl Kernel for NormalizeKernel {
    fn name(&self) -> &'static str {
        "normalize"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        io.context.pool().for_ranges(self.rows, GRAIN / self.length, |rows, _| {
            for start in rows.map(|row| row * self.length) {
                // SAFETY: both tensors are `rows` contiguous rows, and tasks take separate ones.
                unsafe { io.context.cpu().run(Row { kernel: self, io, start }) }
            }
        })
    }
}

struct Row<'a> {
    kernel: &'a NormalizeKernel,
    io: Io<'a>,
    start: usize,
}

impl Routine for Row<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for the row, and a scale or bias is as long as one.
        unsafe {
            match self.kernel.function {
                Function::Softmax => self.softmax(simd),
                Function::LogSoftmax => self.log_softmax(simd),
                Function::LayerNorm { epsilon } => self.layer_norm(simd, epsilon),
            }
        }
    }
}

/// The input and output may be the same memory, so no slice of either is kept across a write.
impl Row<'_> {
    #[inline(always)]
    unsafe fn values(&self, tensor: *const f32) -> &[f32] {
        // SAFETY: the caller gives the input or the output, which both have this row.
        unsafe { std::slice::from_raw_parts(tensor.add(self.start), self.kernel.length) }
    }

    /// Writes `function(values, position)` for each vector of the row in `tensor`.
    #[inline(always)]
    unsafe fn map<S: Simd>(
        &self,
        simd: S,
        tensor: *const f32,
        function: impl Fn(S::Vector, usize) -> S::Vector,
    ) {
        for position in (0..self.kernel.length).step_by(S::LANES) {
            let (offset, left) = (self.start + position, self.kernel.length - position);
            // SAFETY: as for `values`; no access passes the row's end.
            unsafe {
                let values = simd.load_up_to(tensor.add(offset), left);
                function(values, position).store_up_to(self.io.output::<f32>().add(offset), left);
            }
        }
    }

    #[inline(always)]
    unsafe fn greatest<S: Simd>(&self, simd: S) -> S::Vector {
        // SAFETY: the input has this row.
        let values = unsafe { self.values(self.io.input(0)) };
        simd.splat(simd.greatest(simd.fold(
            values,
            f32::NEG_INFINITY,
            #[inline(always)]
            |most, x| most.maximum(x),
        )))
    }

    #[inline(always)]
    unsafe fn softmax<S: Simd>(&self, simd: S) {
        let (input, output) = (self.io.input(0), self.io.output::<f32>());
        // SAFETY: these are the input and the output.
        unsafe {
            let most = self.greatest(simd);
            self.map(
                simd,
                input,
                #[inline(always)]
                |x, _| math::exp_early_overflow(simd, x - most),
            );
            let total = simd
                .fold(
                    self.values(output),
                    0.0,
                    #[inline(always)]
                    |sum, x| sum + x,
                )
                .sum();
            let scale = simd.splat(1.0 / total);
            self.map(
                simd,
                output,
                #[inline(always)]
                |x, _| x * scale,
            );
        }
    }

    #[inline(always)]
    unsafe fn log_softmax<S: Simd>(&self, simd: S) {
        let input = self.io.input(0);
        // SAFETY: this is the input.
        unsafe {
            let most = self.greatest(simd);
            let total = simd.fold(
                self.values(input),
                0.0,
                #[inline(always)]
                |sum, x| sum + math::exp_early_overflow(simd, x - most),
            );
            let log_total = simd.splat(total.sum().ln());
            self.map(
                simd,
                input,
                #[inline(always)]
                |x, _| x - most - log_total,
            );
        }
    }

    #[inline(always)]
    unsafe fn layer_norm<S: Simd>(&self, simd: S, epsilon: f32) {
        let (input, length) = (self.io.input(0), self.kernel.length);
        let (scale, bias) = (self.io.input::<f32>(1), self.io.optional_input::<f32>(2));
        // SAFETY: this is the input, and the scale and bias have a value for each position.
        unsafe {
            let total = simd
                .fold(
                    self.values(input),
                    0.0,
                    #[inline(always)]
                    |sum, x| sum + x,
                )
                .sum();
            let mean = simd.splat(total / length as f32);
            let squares = simd.fold(
                self.values(input),
                0.0,
                #[inline(always)]
                |sum, x| (x - mean).mul_add(x - mean, sum),
            );
            let factor = simd.splat(1.0 / (squares.sum() / length as f32 + epsilon).sqrt());
            self.map(
                simd,
                input,
                #[inline(always)]
                |x, position| {
                    let scaled = (x - mean)
                        * factor
                        * simd.load_up_to(scale.add(position), length - position);
                    match bias {
                        Some(bias) => {
                            scaled + simd.load_up_to(bias.add(position), length - position)
                        }
                        None => scaled,
                    }
                },
            );
        }
    }
}
