//! Operators that select or reorder elements by changing strides, and copy nothing.

use super::gpu::{At, GpuKernel};
use super::gradient::{Backward, Gradients};
use super::inputs::{IntList, broadcast, checked_axes};
use super::operator::{Io, Kernel, Operator, Placement, Site, View};
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Attribute, Halves, Inputs, TensorType};
use crate::error::{Result, ensure};
use crate::tensor::{DType, Layout, StridedCopy, checked_shape};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("Expand", 2..=2, |_| built(Viewer::Expand))
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("Slice", 1..=5, slice)
        .attributes(&["starts", "ends", "axes"])
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("Split", 1..=2, split)
        .attributes(&["axis", "split", "num_outputs"])
        .any_outputs()
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("Transpose", 1..=1, transpose)
        .attributes(&["perm"])
        .dtypes(Dtypes::Any)
        .differentiable(),
];

fn slice(spec: &NodeSpec) -> Built {
    built(Viewer::Slice(Slice {
        starts: IntList::new(spec, "starts", 1)?,
        ends: IntList::new(spec, "ends", 2)?,
        axes: IntList::new(spec, "axes", 3)?,
    }))
}

fn split(spec: &NodeSpec) -> Built {
    let parts = spec.outputs;
    let stated = spec.attributes.int("num_outputs")?.unwrap_or(parts as i64);
    ensure!(
        stated == parts as i64,
        InvalidArgument,
        "num_outputs is {stated}, but it has {parts} outputs"
    );
    let axis = spec.attributes.int("axis")?.unwrap_or(0);
    built(Viewer::Split(Split { axis, parts, sizes: IntList::new(spec, "split", 1)? }))
}

fn transpose(spec: &NodeSpec) -> Built {
    built(Viewer::Transpose(spec.attributes.ints("perm")?.map(<[i64]>::to_vec)))
}

#[derive(Debug)]
enum Viewer {
    Expand,
    Slice(Slice),
    Split(Split),
    Transpose(Option<Vec<i64>>),
}

impl Viewer {
    fn views(&self, inputs: &Inputs) -> Result<Vec<View>> {
        let input = inputs[0].layout;
        let whole = |layout| vec![View { layout, offset: 0 }];
        match self {
            Self::Expand => {
                let requested = checked_shape(&inputs.ints(1, "the shape")?.unwrap_or_default())?;
                Ok(whole(input.broadcast_to(&broadcast(&input.shape, &requested)?)))
            }
            Self::Slice(slice) => Ok(vec![cut(input, &slice.cuts(inputs)?)]),
            Self::Split(split) => split.views(inputs),
            Self::Transpose(None) => {
                Ok(whole(input.select(&Vec::from_iter((0..input.rank()).rev()))))
            }
            Self::Transpose(Some(order)) => {
                let rank = input.rank();
                ensure!(
                    order.len() == rank,
                    InvalidArgument,
                    "perm is {order:?}, but the rank is {rank}"
                );
                Ok(whole(input.select(&checked_axes(order, rank)?)))
            }
        }
    }
}

impl Operator for Viewer {
    fn halves(&self) -> Halves {
        Halves::Moved
    }

    fn deciding_inputs(&self) -> &'static [usize] {
        &[1, 2, 3, 4]
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let type_of =
            |view: View| TensorType { dtype: inputs[0].dtype, shape: view.layout.shape.into_vec() };
        Ok(self.views(inputs)?.into_iter().map(type_of).collect())
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (shape, gradient) = (backward.shape(backward.input(0)), backward.gradient(0)?);
        Ok(vec![Some(match self {
            Self::Expand => backward.sum_to(gradient, &shape)?,
            Self::Slice(slice) => {
                let cuts = slice.cuts(&backward.operands())?;
                backward.apply("SliceGrad", Embed { shape, cuts }, &[gradient])?
            }
            Self::Split(split) => {
                let parts = (0..split.parts).map(|part| backward.gradient(part));
                let parts = parts.collect::<Result<Vec<_>>>()?;
                backward.node("Concat", &parts, &[("axis", Attribute::Int(split.axis))])?
            }
            Self::Transpose(None) => backward.node("Transpose", &[gradient], &[])?,
            Self::Transpose(Some(order)) => {
                let mut inverse = vec![0; shape.len()];
                for (axis, place) in checked_axes(order, shape.len())?.into_iter().zip(0..) {
                    inverse[axis] = place;
                }
                backward.node("Transpose", &[gradient], &[("perm", Attribute::Ints(inverse))])?
            }
        })])
    }

    fn placement(&self, inputs: &Inputs, _: &TensorType) -> Result<Placement> {
        self.views(inputs).map(Placement::Views)
    }
}

#[derive(Debug)]
struct Slice {
    starts: IntList,
    ends: IntList,
    axes: IntList,
}

impl Slice {
    fn cuts(&self, inputs: &Inputs) -> Result<Vec<Cut>> {
        let (starts, ends) = (self.starts.require(inputs)?, self.ends.require(inputs)?);
        let count = starts.len();
        let axes = self.axes.get(inputs)?.unwrap_or_else(|| (0..count as i64).collect());
        let steps = inputs.ints(4, "steps")?.unwrap_or_else(|| vec![1; count]);
        ensure!(
            [ends.len(), axes.len(), steps.len()] == [count; 3],
            InvalidArgument,
            "starts {starts:?}, ends {ends:?}, axes {axes:?} and steps {steps:?} differ in length"
        );
        ensure!(!steps.contains(&0), InvalidArgument, "steps {steps:?} include 0");
        let axes = checked_axes(&axes, inputs[0].rank())?;
        Ok((0..count).map(|i| (axes[i], [starts[i], ends[i], steps[i]])).collect())
    }
}

/// An axis, and its start, end and step.
type Cut = (usize, [i64; 3]);

fn cut(layout: &Layout, cuts: &[Cut]) -> View {
    let mut view = View { layout: layout.clone(), offset: 0 };
    cuts.iter().for_each(|&(axis, range)| narrow(&mut view, axis, range));
    view
}

/// Applies `start:end:step` to an axis, clamping as ONNX does.
fn narrow(view: &mut View, axis: usize, [start, end, step]: [i64; 3]) {
    let (size, stride) = (view.layout.shape[axis] as i64, view.layout.strides[axis]);
    let position = |index: i64, least, most| {
        (if index < 0 { index + size } else { index }).max(least).min(most)
    };
    let (start, distance) = if step > 0 {
        let start = position(start, 0, size);
        (start, position(end, 0, size) - start)
    } else {
        let start = position(start, 0, size - 1);
        (start, start - position(end, -1, size - 1))
    };
    let length = (distance.max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
    view.layout.shape[axis] = length;
    if length > 0 {
        view.offset += start as isize * stride;
    }
    if length > 1 {
        view.layout.strides[axis] *= step as isize;
    }
}

/// A slice's gradient: zeros of `shape`, with its input in the slice's place.
#[derive(Debug)]
struct Embed {
    shape: Vec<usize>,
    cuts: Vec<Cut>,
}

impl Operator for Embed {
    fn infer(&self, _: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(DType::F32, &*self.shape)
    }

    fn placement(&self, inputs: &Inputs, _: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(Layout::dense(&self.shape, &inputs[0].layout.order())))
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let View { layout, offset } = cut(site.output, &self.cuts);
        GpuKernel::of("cuda copy", |kernel| {
            kernel.clear(At::Output(0), site.output.count());
            kernel.copy_input(site, 0, (&layout, offset));
            Some(())
        })
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let View { layout, offset } = cut(site.output, &self.cuts);
        let copy = StridedCopy::new(DType::F32, &layout, site.inputs[0].layout);
        Ok(Box::new(EmbedKernel { count: site.output.count(), offset, copy }))
    }
}

struct EmbedKernel {
    count: usize,
    offset: isize,
    copy: StridedCopy,
}

impl Kernel for EmbedKernel {
    fn name(&self) -> &'static str {
        "slice gradient"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let output = io.output::<f32>();
        // SAFETY: the output has no gaps, and the copy was planned for a slice of it.
        unsafe {
            output.write_bytes(0, self.count);
            self.copy.run(
                io.context.pool(),
                output.wrapping_offset(self.offset).cast(),
                io.input(0),
            )
        }
    }
}

#[derive(Debug)]
struct Split {
    axis: i64,
    parts: usize,
    sizes: IntList,
}

impl Split {
    fn views(&self, inputs: &Inputs) -> Result<Vec<View>> {
        let (input, axis) = (inputs[0].layout, inputs[0].axis(self.axis)?);
        let (total, parts) = (input.shape[axis] as i64, self.parts as i64);
        let even = (total + parts - 1) / parts;
        let evenly = || (0..parts).map(|part| (total - part * even).clamp(0, even)).collect();
        let sizes: Vec<i64> = self.sizes.get(inputs)?.unwrap_or_else(evenly);
        let adds_up = sizes.iter().all(|&size| size >= 0)
            && sizes.iter().map(|&size| i128::from(size)).sum::<i128>() == total.into();
        ensure!(
            sizes.len() == self.parts && adds_up,
            InvalidArgument,
            "split is {sizes:?}; expected {parts} sizes that add up to {total}"
        );
        let mut start = 0;
        let part = |size: i64| {
            let (layout, offset): (Layout, _) = input.slice(axis, start..start + size as usize);
            start += size as usize;
            View { layout, offset }
        };
        Ok(sizes.into_iter().map(part).collect())
    }
}
