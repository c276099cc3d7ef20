//! Sums and means of rows that share an id: a graph network's aggregation, and `Gather`'s gradient.
//!
//! The rows are first sorted by id. Each sum is then made in registers by one thread, in the order
//! that its rows came in, so it does not depend on how many threads there are.

use std::ops::Range;
use std::sync::Arc;

use super::gpu::{Entries, GpuKernel, List};
use super::gradient::{Backward, Gradients};
use super::grouping::{Grouping, Groups, Members, bad_id, bad_source};
use super::indices::{Indices, ensure_integers, require_row_major};
use super::inputs::ensure_f32;
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::table::{Built, Definition, built};
use super::{Inputs, TensorType};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::{Result, bail, ensure};
use crate::memory::Scratch;
use crate::tensor::{DType, Layout};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("tenon.SegmentMean", 3..=4, |_| segments(true)).differentiable(),
    Definition::new("tenon.SegmentSum", 3..=4, |_| segments(false)).differentiable(),
];

const IDS: usize = 1;
const COUNT: usize = 2;
const SOURCES: usize = 3;

fn segments(is_mean: bool) -> Built {
    built(Segments { is_mean, axis: 0, size: None })
}

/// A mean has a second output, for its gradient: what each segment's sum was multiplied by.
#[derive(Debug)]
pub struct Segments {
    is_mean: bool,
    axis: usize,
    /// The number of segments, in a gradient. There, ids count from the end if negative.
    size: Option<usize>,
}

impl Segments {
    /// Adds its first input's entries along `axis` into `size` places, which its second names.
    pub fn scatter(axis: usize, size: usize) -> Self {
        Self { is_mean: false, axis, size: Some(size) }
    }

    fn count(&self, inputs: &Inputs) -> Result<usize> {
        match (self.size, &inputs.ints(COUNT, "the number of segments")?.unwrap_or_default()[..]) {
            (Some(size), _) => Ok(size),
            (_, &[count @ 0..=i64::MAX]) => Ok(count as usize),
            (_, other) => bail!(
                InvalidArgument,
                "the number of segments is {other:?}; expected one number, 0 or more"
            ),
        }
    }
}

impl Operator for Segments {
    fn deciding_inputs(&self) -> &'static [usize] {
        &[COUNT]
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let (data, ids, count) = (inputs[0], inputs[IDS], self.count(inputs)?);
        ensure_f32(data.dtype)?;
        ensure_integers("the ids", ids)?;
        let mut rows = vec![data.shape()[data.axis(self.axis as i64)?]];
        if let Some(sources) = inputs.get(SOURCES) {
            ensure_integers("the sources", sources)?;
            rows = vec![sources.layout.count()];
            let shape = sources.shape();
            ensure!(
                shape == rows,
                InvalidArgument,
                "the sources have shape {shape:?}; expected a list"
            );
        }
        let shape = ids.shape();
        ensure!(shape == rows, InvalidArgument, "the ids have shape {shape:?}; expected {rows:?}");
        // With no output, no kernel would run to say so.
        ensure!(count > 0 || rows == [0], InvalidArgument, "there are ids, but no segments");
        let mut sums = data.tensor_type();
        sums.shape[self.axis] = count;
        let mut factors = TensorType { dtype: DType::F32, shape: vec![1; data.rank()] };
        factors.shape[self.axis] = count;
        Ok([sums].into_iter().chain(self.is_mean.then_some(factors)).collect())
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (ids, mut gradient) = (backward.input(IDS), backward.gradient(0)?);
        if self.is_mean {
            gradient = backward.node("Mul", &[gradient, backward.outputs[1]], &[])?;
        }
        let Some(&Some(sources)) = backward.inputs.get(SOURCES) else {
            return Ok(vec![Some(backward.node("Gather", &[gradient, ids], &[])?)]);
        };
        // It is the same sum, with each edge turned round.
        let operator = Arc::new(Self::scatter(0, backward.shape(backward.input(0))[0]));
        let inputs = vec![Some(gradient), Some(sources), None, Some(ids)];
        Ok(vec![Some(backward.builder.add("SegmentSum", operator, inputs)?[0])])
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        require_row_major(inputs[index])
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Several(vec![Layout::row_major(&output.shape)]))
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let shape = site.inputs[0].shape();
        let (rows, segments) = (shape[self.axis], site.output.shape[self.axis]);
        GpuKernel::of("cuda segment sum", |kernel| {
            let ids = kernel.list((site, IDS), segments, move |id| bad_id(id, segments));
            let sources = match site.inputs.get(SOURCES) {
                Some(_) => kernel.list((site, SOURCES), rows, move |row| bad_source(row, rows)),
                None => List::in_order(rows),
            };
            let entries = Entries {
                tables: shape[..self.axis].iter().product(),
                positions: site.inputs[IDS].layout.count(),
                width: shape[self.axis + 1..].iter().product(),
                sources,
            };
            kernel.add_up(site, entries, if self.size.is_some() { ids.wrapping() } else { ids })
        })
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (shape, mut scratch) = (site.inputs[0].shape(), Scratch::default());
        let members = Members {
            ids: Indices::new(IDS, site.inputs[IDS]),
            segments: site.output.shape[self.axis],
            ids_wrap: self.size.is_some(),
            sources: site.inputs.get(SOURCES).map(|sources| Indices::new(SOURCES, sources)),
            rows: shape[self.axis],
        };
        Ok(Box::new(SegmentKernel {
            is_mean: self.is_mean,
            tables: shape[..self.axis].iter().product(),
            width: shape[self.axis + 1..].iter().product(),
            grouping: Grouping::new(members, site.context.pool().threads(), &mut scratch)?,
            scratch,
        }))
    }
}

/// Turns each of `tables` matrices `[rows, width]` into one `[segments, width]`.
struct SegmentKernel {
    is_mean: bool,
    tables: usize,
    width: usize,
    grouping: Grouping,
    scratch: Scratch,
}

impl Kernel for SegmentKernel {
    fn name(&self) -> &'static str {
        "segment sum"
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        /// Values that are worth a task.
        const GRAIN: usize = 1 << 14;
        // SAFETY: this is the site's workspace.
        let groups = unsafe { self.grouping.run(io) }?;
        let Members { ids, segments, .. } = self.grouping.members;
        let values = (ids.count / segments + 1).saturating_mul(self.width.max(16));
        io.context.pool().for_ranges(self.tables * segments, GRAIN / values, |targets, _| {
            // SAFETY: the members are checked, and tasks write separate rows.
            unsafe { io.context.cpu().run(Sums { kernel: self, io, groups, targets }) }
        })
    }
}

struct Sums<'a> {
    kernel: &'a SegmentKernel,
    io: Io<'a>,
    groups: Groups<'a>,
    /// Rows of the output, through all tables.
    targets: Range<usize>,
}

impl Routine for Sums<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (SegmentKernel { is_mean, width, grouping, .. }, io) = (self.kernel, self.io);
        let Members { rows, segments, .. } = grouping.members;
        let (mut table, mut segment) =
            (self.targets.start / segments, self.targets.start % segments);
        for target in self.targets {
            let (start, end) =
                (self.groups.bounds[segment] as usize, self.groups.bounds[segment + 1] as usize);
            let sum = Sum {
                table: io.input::<f32>(0).wrapping_add(table * rows * width),
                width: *width,
                members: &self.groups.rows[start..],
                count: end - start,
                factor: if *is_mean { 1.0 / (end - start).max(1) as f32 } else { 1.0 },
                target: io.output::<f32>().wrapping_add(target * width),
            };
            // SAFETY: the caller vouches for the members and the row, and a mean has its factors.
            unsafe {
                sum.write(simd);
                if *is_mean {
                    *io.output_at::<f32>(1).add(segment) = sum.factor;
                }
            }
            (table, segment) =
                if segment + 1 == segments { (table + 1, 0) } else { (table, segment + 1) };
        }
    }
}

/// One row of the output.
struct Sum<'a> {
    table: *const f32,
    width: usize,
    /// Its own `count` rows, and then those of the segments after it.
    members: &'a [u32],
    count: usize,
    factor: f32,
    target: *mut f32,
}

impl Sum<'_> {
    #[inline(always)]
    unsafe fn write<S: Simd>(&self, simd: S) {
        let mut column = 0;
        while column < self.width {
            // SAFETY: each strip has all its vectors within the row, but for a last single one.
            column += unsafe {
                match (self.width - column) / S::LANES {
                    8.. => self.strip::<S, 8>(simd, column),
                    4.. => self.strip::<S, 4>(simd, column),
                    2.. => self.strip::<S, 2>(simd, column),
                    _ => self.strip::<S, 1>(simd, column),
                }
            };
        }
    }

    /// Writes `VECTORS` vectors from `column` on, and gives their width.
    #[inline(always)]
    unsafe fn strip<S: Simd, const VECTORS: usize>(&self, simd: S, column: usize) -> usize {
        /// Rows lie anywhere, so each is asked for this many rows before it is needed.
        const AHEAD: usize = 8;
        const LINE: usize = 16;
        let lanes = if VECTORS == 1 { self.width - column } else { S::LANES };
        let (first, mut sums) = (self.table.wrapping_add(column), [simd.splat(0.0); VECTORS]);
        for (place, &row) in self.members[..self.count].iter().enumerate() {
            if let Some(&later) = self.members.get(place + AHEAD) {
                for line in 0..(VECTORS * S::LANES).div_ceil(LINE) {
                    simd.prefetch_l1(first.wrapping_add(later as usize * self.width + line * LINE));
                }
            }
            for (vector, sum) in sums.iter_mut().enumerate() {
                let offset = row as usize * self.width + vector * S::LANES;
                // SAFETY: the caller vouches for the rows and for the columns.
                *sum = *sum + unsafe { simd.load_up_to(first.add(offset), lanes) };
            }
        }
        for (vector, sum) in sums.into_iter().enumerate() {
            let result = sum * simd.splat(self.factor);
            // SAFETY: the same columns of the target.
            unsafe { result.store_up_to(self.target.add(column + vector * S::LANES), lanes) };
        }
        VECTORS * S::LANES
    }
}
