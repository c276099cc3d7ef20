//! The weight gradient as a product of `dy`, transposed, and the patches of `x`.
//!
//! Its depth is the output's pixels, along which neither operand is contiguous. So a task packs a
//! chunk of both at a time, and multiplies them while they are in its cache.

use std::ops::Range;

use super::images::StoreSums;
use super::patches::{Patches, Walk, Walker};
use super::{FilterShape, Images, Sweep, Target};
use crate::context::Context;
use crate::device::cpu::simd::{MAX_LANES, Routine, Simd, Vector};
use crate::device::cpu::{Shared, share};
use crate::error::Result;
use crate::gemm::{
    Activate, AddSlices, Direct, Epilogue, Gather, MAX_ROWS, Matrices, Panels, Rows, Split, Sums,
    Tile, Turn, knob,
};
use crate::memory::{Region, Scratch};

/// How many tasks there should be before slicing stops: enough for many threads.
const WANTED_TASKS: usize = 32;
/// Pixels that are worth a slice of their own, with its store and its addition for each weight.
const SLICE_PIXELS: usize = 512;
/// Multiply-adds that are worth a task: some microseconds.
const TASK_WORK: usize = 1 << 18;
/// Sums that are worth a task, when slices are added up.
const REDUCTION_GRAIN: usize = 8192;

#[derive(Debug)]
pub struct Wgrad {
    shape: FilterShape,
    sweep: Sweep,
    patches: Patches,
    /// Its depth is the longest chunk's.
    panels: Panels,
    split: Split,
    row_blocks: usize,
    column_blocks: usize,
    /// For each thread: where the patches' runs are, and the packed `x`.
    table: Region<*const f32>,
    packed: Region<f32>,
    /// For each thread: the transposed `dy`, and where its rows are.
    transposed: Region<f32>,
    rows: Region<*const f32>,
    /// A whole gradient for each parallel slice, if there are several.
    partial: Region<f32>,
}

/// The blocks that the gradient's rows and columns are cut into, for the cache's sake.
fn cache_blocks(shape: FilterShape) -> [usize; 2] {
    [
        shape.group_filters().div_ceil(knob("GM", 192)),
        (shape.taps() * shape.group_channels()).div_ceil(knob("GN", 192)),
    ]
}

impl Wgrad {
    /// The slices that it takes when left to choose, whatever the number of threads.
    pub fn usual_slices(shape: FilterShape, sweep: &Sweep) -> usize {
        let [down, across] = cache_blocks(shape);
        let slices =
            (WANTED_TASKS / (shape.groups * down * across)).min(sweep.pixels() / SLICE_PIXELS);
        1 << slices.max(1).ilog2()
    }

    pub fn new(
        context: &Context,
        (shape, sweep): (FilterShape, Sweep),
        walk: Walk,
        split: Split,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let (patches, threads) = (Patches::new(walk, shape, sweep, scratch)?, context.threads());
        let split = Split { slices: split.slices.min(sweep.pixels()), ..split };
        let depth =
            sweep.pixels().div_ceil(split.slices).min(knob("GK", 128)).next_multiple_of(MAX_LANES);
        let panels = Panels::new(context.cpu(), depth, shape.taps() * shape.group_channels());
        let tiles = shape.group_filters().div_ceil(MAX_ROWS);

        let [mut down, mut across] = cache_blocks(shape);
        let wanted = (shape.flops(&sweep) as usize / 2 / TASK_WORK).min(if threads > 1 {
            2 * threads
        } else {
            1
        });
        while shape.groups * split.parallel_slices() * down * across < wanted
            && (down < tiles || across < panels.count)
        {
            // Halving the longer side adds the least packing.
            let is_tall = shape.group_filters() / down > panels.columns / across;
            if across >= panels.count || is_tall && down < tiles { down *= 2 } else { across *= 2 }
        }
        let (row_blocks, column_blocks) = (down.min(tiles), across.min(panels.count));
        let rows = tiles.div_ceil(row_blocks) * MAX_ROWS;
        let columns = panels.span(panels.count.div_ceil(column_blocks)).start;
        let partial_slices =
            Some(split.parallel_slices()).filter(|&slices| slices > 1).unwrap_or(0);
        Ok(Self {
            table: scratch.reserve_copies(threads, &[patches.runs().0, depth])?,
            packed: scratch.reserve_copies(threads, &[depth, columns])?,
            transposed: scratch.reserve_copies(threads, &[rows, depth])?,
            rows: scratch.reserve_copies(threads, &[rows])?,
            partial: scratch.reserve(&[partial_slices, shape.filters, panels.columns])?,
            shape,
            sweep,
            patches,
            panels,
            split,
            row_blocks,
            column_blocks,
        })
    }

    pub fn name(&self) -> &'static str {
        self.patches.name()
    }

    pub fn slices(&self) -> usize {
        self.split.slices
    }

    /// The pixels of `dy` must be evenly spaced. The target is one row of pixels, each a filter.
    ///
    /// # Safety
    /// The context and workspace must be those it was planned for, and the rest valid for its sweep.
    pub unsafe fn run(
        &self,
        context: &Context,
        [dy, x]: [Images<*const f32>; 2],
        target: Target,
        workspace: *mut u8,
    ) -> Result<()> {
        let dy_stride = dy
            .strides
            .spacing(self.sweep.batch, self.sweep.output)
            .expect("pixels are evenly spaced");
        // SAFETY: the caller vouches for both.
        let x = unsafe { self.patches.of(context, x.into(), workspace) }?;
        let run = Run { plan: self, context, dy: dy.data, dy_stride, x, target, workspace };
        let (pool, shared, slices) = (context.pool(), Shared(&run), self.split.parallel_slices());
        let tasks = slices * self.shape.groups * self.row_blocks * self.column_blocks;
        // SAFETY: a slot's scratch is its own, and tasks write separate parts of the sums.
        pool.for_each(tasks, |index, slot| unsafe { shared.get().task(self.task(index), slot) })?;
        if slices == 1 {
            return Ok(());
        }
        // SAFETY: all slices are complete, and tasks take separate filters.
        pool.for_ranges(
            self.shape.filters,
            REDUCTION_GRAIN / slices / self.panels.columns,
            |rows, _| unsafe { shared.get().reduce(rows) },
        )
    }

    fn task(&self, index: usize) -> Task {
        let (index, column_block) = (index / self.column_blocks, index % self.column_blocks);
        let (index, row_block) = (index / self.row_blocks, index % self.row_blocks);
        let (slice, group, filters) =
            (index / self.shape.groups, index % self.shape.groups, self.shape.group_filters());
        let tiles = share(filters.div_ceil(MAX_ROWS), self.row_blocks, row_block);
        Task {
            slice,
            group,
            filters: group * filters + tiles.start * MAX_ROWS
                ..group * filters + filters.min(tiles.end * MAX_ROWS),
            panels: share(self.panels.count, self.column_blocks, column_block),
        }
    }

    /// The pixels of a parallel slice, or of all the serial ones, in chunks of at most the depth.
    fn chunks(&self, parallel_slice: usize) -> impl Iterator<Item = Range<usize>> {
        let slices = share(self.split.slices, self.split.parallel_slices(), parallel_slice);
        slices.map(|slice| share(self.sweep.pixels(), self.split.slices, slice)).flat_map(
            |pixels| {
                let count = pixels.len().div_ceil(self.panels.depth);
                (0..count).map(move |index| {
                    let chunk = share(pixels.len(), count, index);
                    pixels.start + chunk.start..pixels.start + chunk.end
                })
            },
        )
    }
}

struct Task {
    slice: usize,
    group: usize,
    /// Counted through all groups.
    filters: Range<usize>,
    panels: Range<usize>,
}

struct Run<'a> {
    plan: &'a Wgrad,
    context: &'a Context,
    dy: *const f32,
    dy_stride: isize,
    x: Walker<'a>,
    target: Target<'a>,
    workspace: *mut u8,
}

impl Run<'_> {
    fn output(&self, slice: usize) -> Direct<'_> {
        let (plan, columns) = (self.plan, self.plan.panels.columns);
        if plan.split.parallel_slices() == 1 {
            return self.target.as_matrices(1, [1, plan.shape.filters], 0);
        }
        let data =
            plan.partial.at(self.workspace, 0).wrapping_add(slice * plan.shape.filters * columns);
        Direct {
            matrices: Matrices { data, row_stride: columns as isize, group_stride: 0 },
            addend: None,
            epilogue: Epilogue::PLAIN,
        }
    }

    unsafe fn task(&self, task: Task, slot: usize) {
        let (plan, cpu, output) = (self.plan, self.context.cpu(), self.output(task.slice));
        let (transposed, depth) = (plan.transposed.at(self.workspace, slot), plan.panels.depth);
        let mut chunks = plan.chunks(task.slice).enumerate().peekable();
        // SAFETY: the caller vouches for the operands and the slot, whose regions fit any task.
        unsafe {
            let rows = &mut plan.rows.slice(self.workspace, slot)[..task.filters.len()];
            rows.iter_mut()
                .enumerate()
                .for_each(|(index, row)| *row = transposed.add(index * depth));
            while let Some((index, pixels)) = chunks.next() {
                let table = &mut plan.table.slice(self.workspace, slot)
                    [..plan.patches.runs().0 * pixels.len()];
                self.x.locate(task.group, pixels.clone(), table, &mut []);
                cpu.run(Gather {
                    rows: rows.len(),
                    columns: pixels.len(),
                    source: self
                        .dy
                        .offset(pixels.start as isize * self.dy_stride)
                        .add(task.filters.start),
                    source_strides: [1, self.dy_stride],
                    target: transposed,
                    target_stride: depth,
                });
                let turn = Turn { is_first: index == 0, is_last: chunks.peek().is_none() };
                let packed = plan.packed.at(self.workspace, slot);
                cpu.run(Chunk {
                    plan,
                    task: &task,
                    pixels: pixels.len(),
                    table,
                    packed,
                    rows,
                    output,
                    turn,
                });
            }
            let columns = plan.panels.columns_of(task.panels);
            let first = output.matrices.data.offset(output.matrices.offset(
                0,
                task.filters.start,
                columns.start,
            ));
            let (activation, size) =
                (output.epilogue.activation.split().1, [task.filters.len(), columns.len()]);
            if let Some(activate) =
                Activate::in_place(activation, first, size, output.matrices.row_stride)
            {
                cpu.run(activate);
            }
        }
    }

    unsafe fn reduce(&self, rows: Range<usize>) {
        let (plan, cpu, stride) = (self.plan, self.context.cpu(), self.plan.panels.columns);
        let first = plan.partial.at(self.workspace, 0).wrapping_add(rows.start * stride);
        let (slices, slice_stride) = (plan.split.parallel_slices(), plan.shape.filters * stride);
        // SAFETY: every slice has these rows, and the caller vouches for the target.
        unsafe {
            cpu.run(AddSlices { first, count: rows.len() * stride, slices, slice_stride });
            let sums = Sums { data: first, stride, rows, columns: 0..stride };
            cpu.run(StoreSums { target: &self.target, size: [1, plan.shape.filters], sums });
        }
    }
}

/// Packs a chunk of the patches, and multiplies the transposed `dy` by it.
struct Chunk<'a> {
    plan: &'a Wgrad,
    task: &'a Task,
    pixels: usize,
    table: &'a [*const f32],
    packed: *mut f32,
    rows: &'a [*const f32],
    output: Direct<'a>,
    turn: Turn,
}

impl Routine for Chunk<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        /// Pixels that are packed into every panel before the next, so each is read from end to end.
        const BAND: usize = 16;
        for first in (0..self.pixels).step_by(BAND) {
            for panel in self.task.panels.clone() {
                // SAFETY: the caller vouches for the table and the panels.
                unsafe { self.pack(simd, panel, first..self.pixels.min(first + BAND)) };
            }
        }
        for panel in self.task.panels.clone() {
            let columns = self.plan.panels.columns_of(panel..panel + 1);
            let tile = Tile {
                table: self.rows.as_ptr(),
                length: self.pixels,
                weights: self.panel(panel),
                columns: columns.len(),
                upcoming: self.panel(panel),
                ..self.output.tile(
                    [0, self.task.filters.start, columns.start],
                    columns.start,
                    self.turn,
                )
            };
            // SAFETY: both operands have just been packed, and these sums are the task's.
            unsafe { tile.sweep(simd, self.rows.len()) };
        }
    }
}

impl Chunk<'_> {
    #[inline(always)]
    fn panel(&self, panel: usize) -> *mut f32 {
        let panels = &self.plan.panels;
        self.packed.wrapping_add(
            (panels.span(panel).start - panels.span(self.task.panels.start).start) * panels.depth,
        )
    }

    /// Fills some rows of a panel, a vector at a time or less where a run of the patch ends.
    #[inline(always)]
    unsafe fn pack<S: Simd>(&self, simd: S, panel: usize, pixels: Range<usize>) {
        let (span, columns) = (self.plan.panels.span(panel), self.plan.panels.columns);
        let (run_length, width) = (self.plan.patches.runs().1, span.len());
        let (mut column, mut run, mut offset) =
            (span.start, span.start / run_length, span.start % run_length);
        while column < span.end.min(columns) {
            let count = (run_length - offset).min(S::LANES - column % S::LANES);
            let sources = &self.table[run * self.pixels..][pixels.clone()];
            let target = self.panel(panel).wrapping_add(pixels.start * width + column - span.start);
            // The first store to each vector fills all of it, which zeroes the panel's padding.
            let stored = if column.is_multiple_of(S::LANES) { S::LANES } else { count };
            for (index, source) in sources.iter().enumerate() {
                // SAFETY: the run has `count` more values, and the store stays in one vector.
                unsafe {
                    simd.load_up_to(source.add(offset), count)
                        .store_up_to(target.add(index * width), stored)
                };
            }
            (column, offset) = (column + count, offset + count);
            if offset == run_length {
                (run, offset) = (run + 1, 0);
            }
        }
    }
}
