//! Matrix products with packed weights and a fused epilogue, under convolution and `MatMul` alike.

mod activation;
mod blocking;
mod pack;
mod tile;

use std::ops::Range;

pub use activation::{Activate, Activation};
use blocking::{Blocking, DepthBlock, Task};
pub use pack::{PackedWeights, Panels, Unpacked};
use tile::Tile;

use crate::context::Context;
use crate::device::cpu::simd::{Routine, Simd};
use crate::device::cpu::{CACHE_LINE, Shared};
use crate::error::Result;
use crate::tensor::element_count;

/// The size of `groups` independent products. A left-hand row is `runs` separate runs of
/// `run_length` contiguous values, so the depth is their product. There is at least one run.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub groups: usize,
    pub rows: usize,
    pub columns: usize,
    pub runs: usize,
    pub run_length: usize,
}

/// Says where the left-hand matrices' rows are.
pub trait Rows {
    /// Sets `table[run * rows.len() + i]` to the address of that run of row `rows.start + i`.
    fn locate(&self, group: usize, rows: Range<usize>, table: &mut [*const f32]);

    /// The address that stands for a run of zeros, if any does.
    fn zeros(&self) -> *const f32 {
        std::ptr::null()
    }
}

/// One matrix for each group, with contiguous rows.
#[derive(Clone, Copy, Debug)]
pub struct Matrices<Pointer> {
    pub data: Pointer,
    pub row_stride: isize,
    pub group_stride: isize,
}

impl<Pointer> Matrices<Pointer> {
    #[inline(always)]
    fn offset(&self, group: usize, row: usize, column: usize) -> isize {
        group as isize * self.group_stride + row as isize * self.row_stride + column as isize
    }
}

/// The operands of `output = activation(rows * weights + bias + addend_scale * addend)`.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub rows: &'a dyn Rows,
    /// Packed matrices, one after another.
    pub weights: *const f32,
    /// One value for each column of each group.
    pub bias: Option<&'a [f32]>,
    /// It may be the output itself, but must not overlap it otherwise.
    pub addend: Option<Matrices<*const f32>>,
    pub addend_scale: f32,
    pub activation: Activation,
    pub output: Matrices<*mut f32>,
}

/// A product of one shape, planned once and run by any number of threads at once.
///
/// Each output is summed in an order that depends only on the shape and the instruction set, so
/// results do not change with the number of threads.
#[derive(Debug)]
pub struct Gemm {
    shape: Shape,
    panels: Panels,
    blocking: Blocking,
    /// The size of one thread's table of row pointers.
    table_bytes: usize,
    workspace_bytes: usize,
}

impl Gemm {
    pub fn new(context: &Context, shape: Shape) -> Result<Self> {
        let panels = Panels::new(context.cpu(), shape.runs * shape.run_length, shape.columns);
        let blocking = Blocking::new(context, shape, panels.count);
        let table_bytes = element_count(&[shape.runs, blocking.task_rows(), size_of::<usize>()])?;
        let table_bytes = table_bytes.next_multiple_of(CACHE_LINE);
        let workspace_bytes = element_count(&[table_bytes, context.threads()])?;
        Ok(Self { shape, panels, blocking, table_bytes, workspace_bytes })
    }

    pub fn panels(&self) -> Panels {
        self.panels
    }

    /// A multiple of the cache line.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    /// Two for each multiply-add.
    pub fn flops(&self) -> u64 {
        let sizes = [self.shape.groups, self.shape.rows, self.shape.columns, self.panels.depth];
        sizes.into_iter().fold(2, |flops, size| flops.saturating_mul(size as u64))
    }

    /// # Safety
    /// `context` must be the one it was planned for, the operands valid for its shape, and
    /// `workspace` aligned, initialised and writable for [`Self::workspace_bytes`].
    pub unsafe fn run(
        &self,
        context: &Context,
        operands: Operands,
        workspace: *mut u8,
    ) -> Result<()> {
        let shared = Shared((&operands, workspace));
        context.pool().for_each(self.blocking.tasks(), |index, slot| {
            let (operands, workspace) = shared.get();
            let task = self.blocking.task(index);
            // SAFETY: a slot's table is its own, and tasks write separate parts of the output.
            unsafe {
                let table = workspace.add(slot * self.table_bytes).cast();
                let table =
                    std::slice::from_raw_parts_mut(table, self.shape.runs * task.rows.len());
                operands.rows.locate(task.group, task.rows.clone(), table);
                let following = self.blocking.task((index + 1) % self.blocking.tasks());
                context.cpu().run(Block { gemm: self, operands, table, task, following });
            }
        })
    }
}

/// One task: for each block of depth, for each panel, for each tile of rows.
///
/// A panel's block is read from memory once and then from the nearest cache by every tile, and
/// meanwhile each tile fetches its share of the next block.
struct Block<'a> {
    gemm: &'a Gemm,
    operands: &'a Operands<'a>,
    table: &'a [*const f32],
    task: Task,
    /// The task that this thread will most likely run next.
    following: Task,
}

impl Routine for Block<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let Self { gemm, operands, ref task, .. } = self;
        let (clamp, activation) = operands.activation.split();
        let blocks = gemm.blocking.depth_blocks();
        for index in 0..blocks {
            let depth = gemm.blocking.depth_block(index);
            let mut tile = self.tile_for(&depth);
            tile.clamp = clamp.filter(|_| index + 1 == blocks);
            for panel in task.panels.clone() {
                tile.upcoming = self.weights_after(index, &depth, panel);
                // SAFETY: the caller vouches for the operands, and the panel is the task's.
                unsafe { self.multiply_panel(simd, &mut tile, &depth, panel) };
            }
        }
        let first = gemm.panels.span(task.panels.start).start;
        let end = gemm.panels.span(task.panels.end - 1).end.min(gemm.shape.columns);
        let (output, size) = (operands.output, [task.rows.len(), end - first]);
        // SAFETY: this is the part of the output that the task has just written.
        unsafe {
            let data = output.data.offset(output.offset(task.group, task.rows.start, first));
            Activate::in_place(simd, activation, data, size, output.row_stride);
        }
    }
}

impl Block<'_> {
    /// A tile with what all the panels in a block of depth have in common.
    #[inline(always)]
    fn tile_for(&self, depth: &DepthBlock) -> Tile {
        Tile {
            table: std::ptr::null(),
            table_stride: self.task.rows.len(),
            runs: depth.runs.len(),
            start: depth.values.start,
            length: depth.values.len(),
            zeros: self.operands.rows.zeros(),
            weights: std::ptr::null(),
            columns: 0,
            bias: std::ptr::null(),
            addend: std::ptr::null(),
            addend_stride: 0,
            addend_scale: 1.0,
            clamp: None,
            output: std::ptr::null_mut(),
            output_stride: self.operands.output.row_stride,
            upcoming: std::ptr::null(),
            upcoming_step: 0,
        }
    }

    #[inline(always)]
    fn weights(&self, group: usize, panel: usize, first_row: usize) -> *const f32 {
        let (panels, span) = (self.gemm.panels, self.gemm.panels.span(panel));
        let offset = group * panels.size() + span.start * panels.depth + first_row * span.len();
        self.operands.weights.wrapping_add(offset)
    }

    #[inline(always)]
    fn first_row(&self, depth: &DepthBlock) -> usize {
        depth.runs.start * self.gemm.shape.run_length + depth.values.start
    }

    #[inline(always)]
    fn weights_after(&self, index: usize, depth: &DepthBlock, panel: usize) -> *const f32 {
        let (task, first_row) = (&self.task, self.first_row(depth));
        if panel + 1 < task.panels.end {
            self.weights(task.group, panel + 1, first_row)
        } else if index + 1 < self.gemm.blocking.depth_blocks() {
            let length = depth.runs.len() * depth.values.len();
            self.weights(task.group, task.panels.start, first_row + length)
        } else {
            self.weights(self.following.group, self.following.panels.start, 0)
        }
    }

    #[inline(always)]
    unsafe fn multiply_panel<S: Simd>(
        &self,
        simd: S,
        tile: &mut Tile,
        depth: &DepthBlock,
        panel: usize,
    ) {
        let Self { gemm, operands, task, .. } = self;
        let (span, output) = (gemm.panels.span(panel), operands.output);
        let first_row = self.first_row(depth);
        tile.weights = self.weights(task.group, panel, first_row);
        tile.columns = span.len().min(gemm.shape.columns - span.start);
        tile.table = self.table[depth.runs.start * task.rows.len()..].as_ptr();
        tile.output =
            output.data.wrapping_offset(output.offset(task.group, task.rows.start, span.start));
        if first_row > 0 {
            // The output holds the sums so far. The addend went into the first of them, because
            // it may have been where they are now.
            (tile.addend, tile.addend_stride) = (tile.output, output.row_stride);
        } else {
            if let Some(bias) = operands.bias {
                tile.bias = bias[task.group * gemm.shape.columns + span.start..].as_ptr();
            }
            if let Some(addend) = operands.addend {
                tile.addend = addend.data.wrapping_offset(addend.offset(
                    task.group,
                    task.rows.start,
                    span.start,
                ));
                (tile.addend_stride, tile.addend_scale) =
                    (addend.row_stride, operands.addend_scale);
            }
        }

        // Tiles of nearly equal height: a last one of one or two rows would run at half speed.
        let vectors = span.len() / S::LANES;
        let tiles = task.rows.len().div_ceil(tile::max_rows::<S>(vectors));
        let (height, taller) = (task.rows.len() / tiles, task.rows.len() % tiles);
        let row_bytes = span.len() * size_of::<f32>();
        tile.upcoming_step = (tile::UNROLL * row_bytes).div_ceil(tiles.max(tile::UNROLL));
        let share = tile.upcoming_step * tile.runs * tile.length / tile::UNROLL;
        for index in 0..tiles {
            let rows = height + usize::from(index < taller);
            // SAFETY: the caller vouches for the operands, and these rows are the task's.
            unsafe { tile.multiply(simd, rows, vectors) };
            tile.table = tile.table.wrapping_add(rows);
            tile.output = tile.output.wrapping_offset(rows as isize * tile.output_stride);
            tile.addend = tile.addend.wrapping_offset(rows as isize * tile.addend_stride);
            tile.upcoming = tile.upcoming.wrapping_byte_add(share);
        }
    }
}
