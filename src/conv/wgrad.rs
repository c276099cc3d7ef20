//! The weight gradient as a product of `dy`, transposed, and the patches of `x`.
//!
//! Its depth is the output's pixels. A task takes a chunk of them at a time: it packs their patches,
//! unless `x` is a narrow matrix already, and multiplies while it fetches the next chunk.

use std::ops::Range;

use super::images::StoreSums;
use super::patches::{Patches, Walk, Walker};
use super::{FilterShape, Images, Sweep, Target};
use crate::context::Context;
use crate::device::cpu::simd::{MAX_LANES, Routine, Simd, Vector};
use crate::device::cpu::{Shared, share};
use crate::error::Result;
use crate::gemm::{
    Activate, AddSlices, Ahead, Direct, Epilogue, Gather, MAX_ROWS, Matrices, OuterTile, Panels,
    Rows, Span, Split, Steps, Sums, Turn,
};
use crate::memory::{Region, Scratch};

/// The most rows and columns in a task's block of the gradient, and pixels in a chunk. The block
/// and a chunk of both operands then take half a megabyte, and a panel fits the nearest cache.
const BLOCK_SIDE: usize = 256;
const CHUNK_PIXELS: usize = 128;
/// Rows of `dy` that are further apart crowd into a few of the cache's sets, so they are copied:
/// past the first distance if many panels read them, and else past the second.
const NEAR_STRIDE: usize = 200;
const FAR_STRIDE: usize = 512;
/// The same for `x`, which every tile reads.
const X_STRIDE: usize = 256;
/// How many tasks there should be before slicing stops: enough for many threads.
const WANTED_TASKS: usize = 32;
/// Pixels that are worth a slice of their own, with its store and its addition for each weight.
const SLICE_PIXELS: usize = 384;
/// The same, where all slices together have more sums than stay in the cache.
const UNCACHED_SLICE_PIXELS: usize = 2048;
const CACHED_SUMS: usize = 1 << 17;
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
    /// For each thread: a copy of its part of `dy`, and the distance between that copy's rows.
    copied: Region<f32>,
    copy_stride: usize,
    /// A whole gradient for each parallel slice, if there are several.
    partial: Region<f32>,
}

/// The blocks that the gradient's rows and columns are cut into, for the cache's sake.
fn cache_blocks(shape: FilterShape) -> [usize; 2] {
    let (rows, columns) = (shape.group_filters(), shape.taps() * shape.group_channels());
    // A block with few rows may be wider, and then it reads `x` without gaps.
    let width = (BLOCK_SIDE * BLOCK_SIDE / rows).clamp(BLOCK_SIDE, 3 * BLOCK_SIDE);
    [rows.div_ceil(BLOCK_SIDE), columns.div_ceil(width)]
}

impl Wgrad {
    /// The slices that it takes when left to choose, whatever the number of threads.
    pub fn usual_slices(shape: FilterShape, sweep: &Sweep) -> usize {
        let [down, across] = cache_blocks(shape);
        let cached = CACHED_SUMS / (shape.filters * shape.taps() * shape.group_channels());
        let worthwhile =
            (sweep.pixels() / SLICE_PIXELS).min(cached).max(sweep.pixels() / UNCACHED_SLICE_PIXELS);
        let slices = (WANTED_TASKS / (shape.groups * down * across)).min(worthwhile);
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
            sweep.pixels().div_ceil(split.slices).min(CHUNK_PIXELS).next_multiple_of(MAX_LANES);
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
        // An odd number of lines spreads the rows over the cache's sets.
        let copy_stride = (rows.div_ceil(MAX_LANES) | 1) * MAX_LANES;
        let partial_slices =
            Some(split.parallel_slices()).filter(|&slices| slices > 1).unwrap_or(0);
        Ok(Self {
            table: scratch.reserve_copies(threads, &[patches.runs().0, depth])?,
            packed: scratch.reserve_copies(threads, &[depth, columns])?,
            copied: scratch.reserve_copies(threads, &[depth, copy_stride])?,
            copy_stride,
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
        let mut chunks = plan.chunks(task.slice).enumerate().peekable();
        // SAFETY: the caller vouches for the operands and the slot, whose regions fit any task.
        unsafe {
            while let Some((index, pixels)) = chunks.next() {
                let next = chunks.peek().map(|(_, next)| next.clone());
                cpu.run(Chunk {
                    plan,
                    task: &task,
                    pixels: pixels.len(),
                    dy: self.dy_of(&task, pixels.clone(), slot),
                    x: self.x_of(&task, pixels, slot),
                    output,
                    turn: Turn { is_first: index == 0, is_last: next.is_none() },
                    ahead: next.map_or([Span::EMPTY; 3], |next| self.spans(&task, next)),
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

    fn dy_at(&self, task: &Task, pixel: usize) -> *const f32 {
        self.dy.wrapping_offset(pixel as isize * self.dy_stride).wrapping_add(task.filters.start)
    }

    /// A task's part of `dy` for some pixels, in place or copied.
    unsafe fn dy_of(&self, task: &Task, pixels: Range<usize>, slot: usize) -> Steps {
        let (plan, source) = (self.plan, self.dy_at(task, pixels.start));
        let limit = if task.panels.len() > 2 { NEAR_STRIDE } else { FAR_STRIDE };
        if self.dy_stride.unsigned_abs() <= limit {
            return Steps { data: source, stride: self.dy_stride };
        }
        let (target, target_stride) = (plan.copied.at(self.workspace, slot), plan.copy_stride);
        let (rows, columns, source_strides) =
            (pixels.len(), task.filters.len(), [self.dy_stride, 1]);
        // SAFETY: the caller vouches for `dy` and the slot.
        unsafe {
            self.context.cpu().run(Gather {
                rows,
                columns,
                source,
                source_strides,
                target,
                target_stride,
            })
        };
        Steps { data: target, stride: target_stride as isize }
    }

    /// A task's part of the patches of some pixels, in place or packed.
    unsafe fn x_of(&self, task: &Task, pixels: Range<usize>, slot: usize) -> Right {
        let (plan, cpu) = (self.plan, self.context.cpu());
        if let Some((data, stride)) = self.x.as_matrix()
            && stride.unsigned_abs() <= X_STRIDE
            && plan.panels.columns.is_multiple_of(cpu.lanes())
        {
            let first = data.wrapping_offset(pixels.start as isize * stride);
            return Right::InPlace(Steps {
                data: first.wrapping_add(task.group * plan.panels.columns),
                stride,
            });
        }
        let packed = plan.packed.at(self.workspace, slot);
        // SAFETY: the caller vouches for `x` and the slot.
        unsafe {
            let table =
                &mut plan.table.slice(self.workspace, slot)[..plan.patches.runs().0 * pixels.len()];
            self.x.locate(task.group, pixels.clone(), table, &mut []);
            cpu.run(Pack { plan, task, pixels: pixels.len(), table, packed });
        }
        Right::Packed(packed)
    }

    /// What a task reads for some pixels.
    fn spans(&self, task: &Task, pixels: Range<usize>) -> [Span; 3] {
        let dy = Span::of_matrix(
            self.dy_at(task, pixels.start),
            [pixels.len(), task.filters.len()],
            self.dy_stride,
        );
        let columns = self.plan.panels.columns_of(task.panels.clone()).len();
        let reads_most = 2 * columns >= self.plan.shape.channels;
        [dy, if reads_most { self.x.span(task.group, pixels) } else { Span::EMPTY }, Span::EMPTY]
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

#[derive(Clone, Copy)]
enum Right {
    InPlace(Steps),
    /// The task's first panel.
    Packed(*mut f32),
}

/// Multiplies a chunk of `dy`, transposed, by the patches.
struct Chunk<'a> {
    plan: &'a Wgrad,
    task: &'a Task,
    pixels: usize,
    dy: Steps,
    x: Right,
    output: Direct<'a>,
    turn: Turn,
    ahead: [Span; 3],
}

impl Routine for Chunk<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        /// Filters that meet every panel before the next do, so that few rows are written at a time.
        const BAND: usize = 24;
        let Task { filters, panels, .. } = self.task;
        let mut ahead = Ahead::new(self.ahead, panels.len() * filters.len().div_ceil(BAND));
        for first in (0..filters.len()).step_by(BAND) {
            for panel in panels.clone() {
                let tile = self.tile(first, panel);
                // SAFETY: the caller vouches for both operands, and these sums are the task's.
                unsafe { tile.sweep(simd, BAND.min(filters.len() - first), &mut ahead) };
            }
        }
    }
}

impl Chunk<'_> {
    /// `row` is counted from the task's first.
    #[inline(always)]
    fn tile(&self, row: usize, panel: usize) -> OuterTile {
        let (panels, task) = (&self.plan.panels, self.task);
        let (span, columns) = (panels.span(panel), panels.columns_of(panel..panel + 1));
        let right = match self.x {
            Right::InPlace(steps) => Steps { data: steps.data.wrapping_add(span.start), ..steps },
            Right::Packed(first) => Steps {
                data: first.wrapping_add(task.offset_of(panels, panel)),
                stride: span.len() as isize,
            },
        };
        OuterTile {
            left: Steps { data: self.dy.data.wrapping_add(row), ..self.dy },
            right,
            depth: self.pixels,
            output: self.output.tile((0, task.filters.start + row, columns), span.start, self.turn),
        }
    }
}

impl Task {
    /// Where a panel is among the task's packed ones.
    #[inline(always)]
    fn offset_of(&self, panels: &Panels, panel: usize) -> usize {
        (panels.span(panel).start - panels.span(self.panels.start).start) * panels.depth
    }
}

/// Packs a chunk of the patches into a task's panels.
struct Pack<'a> {
    plan: &'a Wgrad,
    task: &'a Task,
    pixels: usize,
    table: &'a [*const f32],
    packed: *mut f32,
}

impl Routine for Pack<'_> {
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
    }
}

impl Pack<'_> {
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
            let target = self.packed.wrapping_add(
                self.task.offset_of(&self.plan.panels, panel) + pixels.start * width + column
                    - span.start,
            );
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
