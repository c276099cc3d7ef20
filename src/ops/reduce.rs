//! Reductions along axes, global pooling among them.

use std::ops::Range;

use super::gradient::{Backward, Gradients};
use super::inputs::{IntList, checked_axes, ensure_f32};
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::scalar::Formula;
use super::table::{Built, Definition, NodeSpec, built};
use super::{Inputs, TensorType};
use crate::device::cpu::share;
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::{Result, ensure};
use crate::tensor::{DType, Layout};

const ATTRIBUTES: &[&str] = &["axes", "keepdims", "noop_with_empty_axes"];

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("GlobalAveragePool", 1..=1, |_| global(Reduction::Mean)),
    Definition::new("GlobalMaxPool", 1..=1, |_| global(Reduction::Max)),
    Definition::new("ReduceL2", 1..=2, |spec| reduce(spec, Reduction::Norm)).attributes(ATTRIBUTES),
    Definition::new("ReduceMax", 1..=2, |spec| reduce(spec, Reduction::Max)).attributes(ATTRIBUTES),
    Definition::new("ReduceMean", 1..=2, |spec| reduce(spec, Reduction::Mean))
        .attributes(ATTRIBUTES),
    Definition::new("ReduceSum", 1..=2, |spec| reduce(spec, Reduction::Sum)).attributes(ATTRIBUTES),
];

/// A long reduction is cut into chunks of about this many values, whose results are then reduced.
/// That spreads it over threads, in an order that does not depend on how many there are, and keeps
/// rounding errors from piling up.
const CHUNK_VALUES: usize = 1 << 14;
/// Chunks have at least this many rows, so that their results are small beside the input.
const CHUNK_ROWS: usize = 32;

fn global(reduction: Reduction) -> Built {
    built(Reduce { reduction, axes: None, keep_axes: true, empty_means_none: false })
}

fn reduce(spec: &NodeSpec, reduction: Reduction) -> Built {
    built(Reduce {
        reduction,
        axes: Some(IntList::new(spec, "axes", 1)?),
        keep_axes: spec.attributes.flag("keepdims", true)?,
        empty_means_none: spec.attributes.flag("noop_with_empty_axes", false)?,
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reduction {
    Sum,
    Mean,
    Max,
    Norm,
}

#[derive(Debug)]
struct Reduce {
    reduction: Reduction,
    /// `None` for all the spatial axes of an image.
    axes: Option<IntList>,
    keep_axes: bool,
    empty_means_none: bool,
}

impl Reduce {
    fn axes(&self, inputs: &Inputs) -> Result<Vec<usize>> {
        let (shape, rank) = (inputs[0].shape(), inputs[0].rank());
        let Some(axes) = &self.axes else {
            ensure!(
                rank >= 2,
                InvalidArgument,
                "the input has shape {shape:?}; expected [N, C, ...]"
            );
            return Ok((2..rank).collect());
        };
        let axes = checked_axes(&axes.get(inputs)?.unwrap_or_default(), rank)?;
        Ok(if axes.is_empty() && !self.empty_means_none { (0..rank).collect() } else { axes })
    }

    /// The input's axes in three groups, outermost first: kept, reduced and kept. They are as the
    /// input has them in memory, unless kept axes lie between reduced ones.
    fn groups(&self, inputs: &Inputs) -> Result<[Vec<usize>; 3]> {
        let (layout, axes) = (inputs[0].layout, self.axes(inputs)?);
        let order = layout.order();
        let innermost =
            order.iter().rposition(|axis| axes.contains(axis) && layout.shape[*axis] != 1);
        let mut groups: [Vec<usize>; 3] = Default::default();
        for (place, &axis) in order.iter().enumerate() {
            let kept_group =
                if innermost.is_none_or(|innermost| place > innermost) { 2 } else { 0 };
            groups[if axes.contains(&axis) { 1 } else { kept_group }].push(axis);
        }
        Ok(groups)
    }
}

impl Operator for Reduce {
    fn deciding_inputs(&self) -> &'static [usize] {
        &[1]
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        ensure_f32(inputs[0].dtype)?;
        let axes = self.axes(inputs)?;
        let size = |(axis, &size)| {
            if axes.contains(&axis) { self.keep_axes.then_some(1) } else { Some(size) }
        };
        TensorType::single(
            DType::F32,
            Vec::from_iter(inputs[0].shape().iter().enumerate().filter_map(size)),
        )
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (input, gradient) = (backward.input(0), backward.gradient(0)?);
        let shape = backward.shape(input);
        let (mut kept, mut count) = (shape.clone(), 1);
        for axis in self.axes(&backward.operands())? {
            count *= std::mem::replace(&mut kept[axis], 1);
        }
        let gradient = backward.reshape(gradient, &kept)?;
        Ok(vec![Some(match self.reduction {
            Reduction::Sum | Reduction::Mean => {
                let divisor = if self.reduction == Reduction::Mean { count } else { 1 };
                let part = backward.scale(gradient, 1.0 / divisor as f32)?;
                let shape = backward.ints(shape)?;
                backward.node("Expand", &[part, shape], &[])?
            }
            Reduction::Max => {
                // Values that tie share the gradient.
                let most = backward.reshape(backward.outputs[0], &kept)?;
                let equal = Formula(|[x, most, _]| (x == most).into());
                let winners = backward.apply("Equal", equal, &[input, most])?;
                let ties = backward.sum_to(winners, &kept)?;
                let part = backward.node("Div", &[gradient, ties], &[])?;
                backward.node("Mul", &[winners, part], &[])?
            }
            Reduction::Norm => {
                let norm = backward.reshape(backward.outputs[0], &kept)?;
                let divide = Formula(|[g, norm, _]| if norm == 0.0 { 0.0 } else { g / norm });
                let factor = backward.apply("Div", divide, &[gradient, norm])?;
                backward.node("Mul", &[input, factor], &[])?
            }
        })])
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let (layout, order) = (inputs[0].layout, self.groups(inputs).ok()?.concat());
        (index == 0 && !layout.is_dense_in(&order)).then(|| Layout::dense(&layout.shape, &order))
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        let [outer, reduced, inner] = self.groups(inputs)?;
        let order = if self.keep_axes {
            [outer, reduced, inner].concat()
        } else {
            let renumber =
                |axis: usize| axis - reduced.iter().filter(|&&other| other < axis).count();
            outer.into_iter().chain(inner).map(renumber).collect()
        };
        Ok(Placement::Fresh(Layout::dense(&output.shape, &order)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let layout = site.inputs[0].layout;
        let [outer, rows, columns] =
            self.groups(site.inputs)?.map(|axes| layout.select(&axes).count());
        let chunks = rows.div_ceil((CHUNK_VALUES / columns).max(CHUNK_ROWS)).max(1);
        Ok(Box::new(ReduceKernel { reduction: self.reduction, outer, rows, columns, chunks }))
    }
}

/// Reduces each of `outer` contiguous matrices to one row.
struct ReduceKernel {
    reduction: Reduction,
    outer: usize,
    rows: usize,
    columns: usize,
    chunks: usize,
}

impl ReduceKernel {
    /// Reduces the chunks numbered `chunks`, through all matrices, to a row of `partial` each.
    unsafe fn reduce_chunks(&self, io: Io, chunks: Range<usize>, partial: *mut f32) {
        let step = match self.reduction {
            Reduction::Sum | Reduction::Mean => Step::Add,
            Reduction::Max => Step::Max,
            Reduction::Norm => Step::AddSquare,
        };
        for chunk in chunks {
            let rows = share(self.rows, self.chunks, chunk % self.chunks);
            let first = chunk / self.chunks * self.rows + rows.start;
            // SAFETY: the rows are in the input, and each chunk has its own row of results.
            unsafe {
                let (source, target) = (
                    io.input::<f32>(0).add(first * self.columns),
                    partial.add(chunk * self.columns),
                );
                io.context.cpu().run(Fold {
                    step,
                    source,
                    rows: rows.len(),
                    columns: self.columns,
                    target,
                });
            }
        }
    }

    unsafe fn finish(&self, io: Io, matrix: usize) {
        // SAFETY: this is the matrix's own row of the output, and its rows of the workspace.
        let row = unsafe {
            let target = io.output::<f32>().add(matrix * self.columns);
            if self.chunks > 1 {
                let source = io.workspace::<f32>().add(matrix * self.chunks * self.columns);
                let step = if self.reduction == Reduction::Max { Step::Max } else { Step::Add };
                io.context.cpu().run(Fold {
                    step,
                    source,
                    rows: self.chunks,
                    columns: self.columns,
                    target,
                });
            }
            std::slice::from_raw_parts_mut(target, self.columns)
        };
        match self.reduction {
            Reduction::Mean => row.iter_mut().for_each(|value| *value /= self.rows as f32),
            Reduction::Norm => row.iter_mut().for_each(|value| *value = value.sqrt()),
            Reduction::Sum | Reduction::Max => {}
        }
    }
}

impl Kernel for ReduceKernel {
    fn name(&self) -> &'static str {
        "reduce"
    }

    fn workspace_bytes(&self) -> usize {
        if self.chunks > 1 { self.outer * self.chunks * self.columns * size_of::<f32>() } else { 0 }
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let (pool, grain) = (io.context.pool(), CHUNK_VALUES / (self.rows * self.columns).max(1));
        pool.for_ranges(self.outer * self.chunks, grain, |chunks, _| {
            let partial = if self.chunks > 1 { io.workspace() } else { io.output() };
            // SAFETY: either has a row for each chunk.
            unsafe { self.reduce_chunks(io, chunks, partial) }
        })?;
        pool.for_ranges(self.outer, CHUNK_VALUES / (self.chunks * self.columns), |matrices, _| {
            // SAFETY: all chunks are reduced by now.
            matrices.for_each(|matrix| unsafe { self.finish(io, matrix) });
        })
    }
}

#[derive(Clone, Copy)]
enum Step {
    Add,
    AddSquare,
    Max,
}

/// Reduces a contiguous matrix to one row.
struct Fold {
    step: Step,
    source: *const f32,
    rows: usize,
    columns: usize,
    target: *mut f32,
}

impl Routine for Fold {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for the matrix and the row.
        unsafe {
            match self.step {
                Step::Add => self.fold(
                    simd,
                    0.0,
                    #[inline(always)]
                    |sum, x| sum + x,
                ),
                Step::AddSquare => self.fold(
                    simd,
                    0.0,
                    #[inline(always)]
                    |sum, x| x.mul_add(x, sum),
                ),
                Step::Max => self.fold(
                    simd,
                    f32::NEG_INFINITY,
                    #[inline(always)]
                    |most, x| most.maximum(x),
                ),
            }
        }
    }
}

impl Fold {
    #[inline(always)]
    unsafe fn fold<S: Simd>(
        &self,
        simd: S,
        start: f32,
        step: impl Fn(S::Vector, S::Vector) -> S::Vector,
    ) {
        /// Rows added for each trip of the running results through memory.
        const BAND: usize = 8;
        // SAFETY: every access is to `rows * columns` values of the source, or `columns` results.
        unsafe {
            if self.columns == 1 {
                let values = std::slice::from_raw_parts(self.source, self.rows);
                let lanes = simd.fold(values, start, step);
                *self.target =
                    if matches!(self.step, Step::Max) { simd.greatest(lanes) } else { lanes.sum() };
                return;
            }
            std::slice::from_raw_parts_mut(self.target, self.columns).fill(start);
            for first in (0..self.rows).step_by(BAND) {
                for column in (0..self.columns).step_by(S::LANES) {
                    let count = self.columns - column;
                    let mut result = simd.load_up_to(self.target.add(column), count);
                    for row in first..self.rows.min(first + BAND) {
                        result = step(
                            result,
                            simd.load_up_to(self.source.add(row * self.columns + column), count),
                        );
                    }
                    result.store_up_to(self.target.add(column), count);
                }
            }
        }
    }
}
