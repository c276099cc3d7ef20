//! One task of a product: for each block of depth, for each panel, for each tile of rows.
//!
//! A panel's block is read from memory once and then from the nearest cache by every tile, and
//! meanwhile each tile fetches its share of the next block, or else of the next task's rows.

use half::f16;

use super::blocking::{DepthBlock, Task};
use super::{Ahead, Direct, Gemm, Tile, TileOutput, Turn};
use crate::device::cpu::halves;
use crate::device::cpu::simd::{Cpu, Routine, Simd};

pub struct Block<'a> {
    pub gemm: &'a Gemm,
    pub table: &'a [*const f32],
    /// The values of the groups before this one, at each of the table's addresses.
    pub skipped: usize,
    pub zeros: *const f32,
    pub weights: *const f32,
    /// Room for one block of one panel, if the weights are `f16`.
    pub widened: *mut f32,
    pub cpu: Cpu,
    pub output: Direct<'a>,
    pub task: &'a Task,
    /// The task that this thread will most likely run next.
    pub following: Task,
    /// That task's input and output, if those and not the weights are what must be fetched.
    pub rows_ahead: Option<Ahead>,
}

impl Routine for &Block<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (task, mut rows_ahead) = (self.task, self.rows_ahead);
        for index in task.depth_blocks.clone() {
            let depth = self.gemm.blocking.depth_block(index);
            for panel in task.panels.clone() {
                let mut tile = self.first_tile(index, &depth, panel);
                let mut size = tile.runs * tile.length * self.gemm.panels.span(panel).len();
                if self.gemm.setup.half_weights {
                    // SAFETY: these are the weights of one block.
                    tile.weights = unsafe { self.widen(tile.weights.cast(), size) };
                    size /= 2;
                }
                let ahead = match &mut rows_ahead {
                    Some(ahead) => ahead,
                    None => &mut Ahead::one(self.weights_after(index, &depth, panel), size),
                };
                // SAFETY: the caller vouches for the operands, and these rows are the task's.
                unsafe { tile.sweep(simd, task.rows.len(), ahead) };
                if self.gemm.setup.half_sums && index + 1 < task.depth_blocks.end {
                    // SAFETY: the sweep has just written these sums.
                    unsafe { round_sums(&tile.output, task.rows.len()) };
                }
            }
        }
    }
}

#[inline(never)]
unsafe fn round_sums(output: &TileOutput, rows: usize) {
    for row in 0..rows as isize {
        // SAFETY: the caller vouches for that many rows.
        halves::round(unsafe {
            std::slice::from_raw_parts_mut(output.data.offset(row * output.stride), output.columns)
        });
    }
}

impl Block<'_> {
    #[inline(never)]
    unsafe fn widen(&self, weights: *const f16, count: usize) -> *const f32 {
        // SAFETY: the caller vouches for a block of weights, and the room is this thread's.
        unsafe {
            let room = std::slice::from_raw_parts_mut(self.widened, count);
            halves::widen(self.cpu, std::slice::from_raw_parts(weights, count), room);
        }
        self.widened
    }

    #[inline(always)]
    fn weights(&self, group: usize, panel: usize, depth: &DepthBlock) -> *const f32 {
        let (panels, span) = (&self.gemm.panels, self.gemm.panels.span(panel));
        let first_row = depth.runs.start * self.gemm.shape.run_length + depth.values.start;
        let index = group * panels.size() + span.start * panels.depth + first_row * span.len();
        let size = if self.gemm.setup.half_weights { size_of::<f16>() } else { size_of::<f32>() };
        self.weights.wrapping_byte_add(index * size)
    }

    #[inline(always)]
    fn weights_after(&self, index: usize, depth: &DepthBlock, panel: usize) -> *const f32 {
        let task = self.task;
        if panel + 1 < task.panels.end {
            return self.weights(task.group, panel + 1, depth);
        }
        let (task, index) = match &self.following {
            _ if index + 1 < task.depth_blocks.end => (task, index + 1),
            following => (following, following.depth_blocks.start),
        };
        self.weights(task.group, task.panels.start, &self.gemm.blocking.depth_block(index))
    }

    #[inline(always)]
    fn first_tile(&self, index: usize, depth: &DepthBlock, panel: usize) -> Tile {
        let task = self.task;
        let columns = self.gemm.panels.columns_of(panel..panel + 1);
        let turn = Turn {
            is_first: index == task.depth_blocks.start,
            is_last: index + 1 == task.depth_blocks.end,
        };
        let bias_index = task.group * self.gemm.shape.columns + columns.start;
        Tile {
            table: self.table[depth.runs.start * task.rows.len()..].as_ptr(),
            table_stride: task.rows.len(),
            runs: depth.runs.len(),
            start: self.skipped + depth.values.start,
            length: depth.values.len(),
            zeros: self.zeros,
            weights: self.weights(task.group, panel, depth),
            output: self.output.tile((task.group, task.rows.start, columns), bias_index, turn),
        }
    }
}
