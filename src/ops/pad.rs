//! Padding, and cropping by negative amounts, where no convolution has absorbed it.

use super::gradient::{Backward, Gradients, Value};
use super::inputs::{IntList, checked_axes};
use super::lists::list_of;
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::segment::Segments;
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Halves, Inputs, TensorType};
use crate::error::{Result, bail, ensure};
use crate::tensor::{Element, Layout, Scalar, StridedCopy, Tensor, with_element};

pub const DEFINITIONS: &[Definition] = &[Definition::new("Pad", 1..=4, pad)
    .attributes(&["mode", "pads", "value"])
    .dtypes(Dtypes::Any)
    .differentiable()];

fn pad(spec: &NodeSpec) -> Built {
    let mode = match spec.attributes.string("mode")?.unwrap_or("constant") {
        "constant" => Mode::Constant,
        "edge" => Mode::Edge,
        "reflect" => Mode::Reflect,
        "wrap" => Mode::Wrap,
        other => {
            bail!(InvalidArgument, "mode is {other:?}; expected constant, edge, reflect or wrap")
        }
    };
    let value = spec.attributes.float("value")?.unwrap_or(0.0);
    built(Pad { mode, value, amounts: IntList::new(spec, "pads", 1)? })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Constant,
    Edge,
    Reflect,
    Wrap,
}

impl Mode {
    /// The element of an axis of `size` that a position outside it repeats.
    fn source(self, position: isize, size: isize) -> isize {
        match self {
            Self::Constant | Self::Edge => position.clamp(0, size - 1),
            Self::Wrap => position.rem_euclid(size),
            Self::Reflect => {
                size - 1 - (position.rem_euclid((2 * size - 2).max(1)) - (size - 1)).abs()
            }
        }
    }
}

#[derive(Debug)]
pub struct Pad {
    mode: Mode,
    /// What to pad with, unless an input says.
    value: f32,
    amounts: IntList,
}

impl Pad {
    /// How much is added before and after each axis.
    fn amounts(&self, inputs: &Inputs) -> Result<Vec<[i64; 2]>> {
        let (rank, pads) = (inputs[0].rank(), self.amounts.require(inputs)?);
        let axes = inputs
            .ints(3, "axes")?
            .map_or(Ok((0..rank).collect()), |axes| checked_axes(&axes, rank))?;
        ensure!(
            pads.len() == 2 * axes.len(),
            InvalidArgument,
            "pads is {pads:?}; expected {} values",
            2 * axes.len()
        );
        let mut amounts = vec![[0; 2]; rank];
        for (i, &axis) in axes.iter().enumerate() {
            amounts[axis] = [pads[i], pads[i + axes.len()]];
        }
        Ok(amounts)
    }

    /// The amounts for each axis, if all it does is add zeros.
    pub fn zeros_added(&self, inputs: &Inputs) -> Option<Vec<[usize; 2]>> {
        let value = inputs.get(2).map_or(Some(self.value), |value| value.float());
        let amounts = self
            .amounts(inputs)
            .ok()
            .filter(|_| self.mode == Mode::Constant && value == Some(0.0))?;
        amounts
            .into_iter()
            .map(|[before, after]| Some([before.try_into().ok()?, after.try_into().ok()?]))
            .collect()
    }

    /// Undoes the padding of one axis, adding each repeat to the element that it repeats.
    fn fold(
        &self,
        backward: &mut Backward,
        gradient: Value,
        axis: usize,
        [before, after]: [i64; 2],
    ) -> Result<Value> {
        let (size, padded) =
            (backward.shape(backward.input(0))[axis], backward.shape(gradient)[axis]);
        let kept = size as i64 + before.min(0) + after.min(0);
        let sources = list_of(padded, |position| {
            let position = position as i64 - before.max(0);
            self.mode.source(position as isize, kept as isize) as i64 - before.min(0)
        })?;
        let sources = backward.builder.constant(Tensor::from_vec(&[padded], sources)?);
        backward.apply("PadGrad", Segments::scatter(axis, size), &[gradient, sources])
    }
}

/// Pads with zeros, or crops.
fn pad_by(backward: &mut Backward, value: Value, amounts: &[[i64; 2]]) -> Result<Value> {
    let pads = Vec::from_iter((0..2).flat_map(|side| amounts.iter().map(move |axis| axis[side])));
    let pads = backward.builder.constant(Tensor::from_vec(&[pads.len()], pads)?);
    backward.node("Pad", &[value, pads], &[])
}

impl Operator for Pad {
    fn halves(&self) -> Halves {
        Halves::Either
    }

    fn deciding_inputs(&self) -> &'static [usize] {
        &[1, 3]
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let input = inputs[0];
        if let Some(value) = inputs.get(2) {
            let fits = value.dtype == input.dtype && value.layout.count() == 1;
            ensure!(
                fits,
                InvalidArgument,
                "the value is {} {:?}; expected one {}",
                value.dtype,
                value.shape(),
                input.dtype
            );
        }
        let mut shape = Vec::new();
        for (&size, [before, after]) in input.shape().iter().zip(self.amounts(inputs)?) {
            let [size, before, after] = [size as i64, before, after].map(i128::from);
            let (kept, padded) = (size + before.min(0) + after.min(0), size + before + after);
            let has_source = kept > 0 || self.mode == Mode::Constant || padded == 0;
            let Some(padded) = usize::try_from(padded).ok().filter(|_| has_source) else {
                bail!(InvalidArgument, "cannot pad an axis of size {size} by {before} and {after}");
            };
            shape.push(padded);
        }
        TensorType::single(input.dtype, shape)
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (amounts, mut gradient) = (self.amounts(&backward.operands())?, backward.gradient(0)?);
        if self.mode != Mode::Constant {
            if backward.shape(gradient).contains(&0) {
                return Ok(vec![None]);
            }
            for (axis, &amount) in amounts.iter().enumerate().filter(|(_, a)| **a != [0; 2]) {
                gradient = self.fold(backward, gradient, axis, amount)?;
            }
            return Ok(vec![Some(gradient)]);
        }
        let opposite = Vec::from_iter(amounts.iter().map(|axis| axis.map(i64::saturating_neg)));
        backward.for_each_input(&|backward, index| {
            let inside = pad_by(backward, gradient, &opposite)?;
            if index == 0 {
                return Ok(inside);
            }
            let without_border = pad_by(backward, inside, &amounts)?;
            let border = backward.node("Sub", &[gradient, without_border], &[])?;
            let total = backward.sum_to(border, &[])?;
            backward.reshape(total, &backward.shape(backward.input(index)))
        })
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(Layout::dense(&output.shape, &inputs[0].layout.order())))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (input, amounts) = (site.inputs[0], self.amounts(site.inputs)?);
        let mut kept = (input.layout.clone(), 0);
        let mut middle = (site.output.clone(), 0);
        for (axis, &[before, after]) in amounts.iter().enumerate() {
            for ((layout, offset), sign) in [(&mut kept, -1), (&mut middle, 1)] {
                let [before, after] =
                    [before, after].map(|amount| amount.saturating_mul(sign).max(0) as usize);
                let (slice, shift) =
                    layout.slice(axis, before..layout.shape[axis].saturating_sub(after));
                (*layout, *offset) = (slice, *offset + shift);
            }
        }
        let value = Scalar::Float(self.value.into());
        Ok(Box::new(PadKernel {
            mode: self.mode,
            value: with_element!(input.dtype, T => bytemuck::bytes_of(&T::from_scalar(value)).to_vec()),
            fill: StridedCopy::new(input.dtype, site.output, &Layout::row_major(&[])),
            copy: StridedCopy::new(input.dtype, &middle.0, &kept.0),
            middle_offset: middle.1,
            before: amounts.iter().map(|&[before, _]| before.max(0) as isize).collect(),
            output: site.output.clone(),
            kept: kept.0,
            kept_offset: kept.1,
        }))
    }
}

struct PadKernel {
    mode: Mode,
    /// The bytes of one element.
    value: Vec<u8>,
    fill: StridedCopy,
    /// From the part of the input that is kept to the middle of the output.
    copy: StridedCopy,
    middle_offset: isize,
    before: Vec<isize>,
    output: Layout,
    kept: Layout,
    kept_offset: isize,
}

impl PadKernel {
    /// The offset, in the kept part of the input, of what an element of the output repeats.
    fn source_of(&self, mut index: usize) -> isize {
        let mut offset = 0;
        for axis in (0..self.output.rank()).rev() {
            let position = (index % self.output.shape[axis]) as isize - self.before[axis];
            offset += self.mode.source(position, self.kept.shape[axis] as isize)
                * self.kept.strides[axis];
            index /= self.output.shape[axis];
        }
        offset
    }
}

impl Kernel for PadKernel {
    fn name(&self) -> &'static str {
        "pad"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        /// Elements that are worth a task, when each is located on its own.
        const GRAIN: usize = 512;
        let (pool, size) = (io.context.pool(), self.value.len() as isize);
        let kept = || io.input::<u8>(0).wrapping_offset(self.kept_offset * size);
        if self.mode == Mode::Constant {
            let given = io.optional_input(2);
            // SAFETY: the copies were planned for these tensors, and the value is one element.
            return unsafe {
                self.fill.run(pool, io.output::<u8>(), given.unwrap_or(self.value.as_ptr()))?;
                self.copy.run(
                    pool,
                    io.output::<u8>().wrapping_offset(self.middle_offset * size),
                    kept(),
                )
            };
        }
        pool.for_ranges(self.output.count(), GRAIN, |indices, _| {
            for index in indices {
                // SAFETY: both offsets are those of elements.
                unsafe {
                    let target = io.output::<u8>().offset(self.output.offset_of(index) * size);
                    kept()
                        .offset(self.source_of(index) * size)
                        .copy_to_nonoverlapping(target, size as usize);
                }
            }
        })
    }
}
