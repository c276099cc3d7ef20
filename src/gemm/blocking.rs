//! How a product is cut up: into tasks for threads, and into blocks that fit the caches.

use std::ops::Range;

use super::Shape;
use super::tile::MAX_ROWS;
use crate::context::Context;
use crate::device::cpu::share;

/// The most depth in one pass over a tile.
const MAX_DEPTH: usize = 512;
/// The most rows in a task.
const MAX_TASK_ROWS: usize = 96;
/// Multiply-adds that are worth a task: about two microseconds.
const TASK_WORK: usize = 1 << 16;
/// Enough tasks that a thread which falls behind can be helped.
const TASKS_PER_THREAD: usize = 4;

/// The part of the product's depth that one pass over a tile covers.
#[derive(Clone, Debug)]
pub struct DepthBlock {
    pub runs: Range<usize>,
    /// The part of each of those runs.
    pub values: Range<usize>,
}

/// The part of the output that one task computes.
#[derive(Clone, Debug)]
pub struct Task {
    pub group: usize,
    pub rows: Range<usize>,
    pub panels: Range<usize>,
}

#[derive(Debug)]
pub struct Blocking {
    shape: Shape,
    panels: usize,
    row_blocks: usize,
    column_blocks: usize,
    /// Whether consecutive tasks share their weights rather than their rows.
    columns_outermost: bool,
    /// Depth is cut between runs or within them, never both.
    run_blocks: usize,
    blocks_per_run: usize,
}

impl Blocking {
    pub fn new(context: &Context, shape: Shape, panels: usize) -> Self {
        let Shape { groups, rows, columns, runs, run_length } = shape;
        let max_depth = MAX_DEPTH;
        let max_rows = MAX_TASK_ROWS;
        let blocks_per_run = run_length.div_ceil(max_depth).max(1);
        let run_blocks = runs.div_ceil((max_depth / run_length.max(1)).max(1));

        let tiles = rows.div_ceil(MAX_ROWS);
        let mut row_blocks = rows.div_ceil(max_rows);
        let max_columns = context.l2_cache_bytes() / 2 / size_of::<f32>() / rows.clamp(1, max_rows);
        let mut column_blocks = columns.div_ceil(max_columns).min(panels);
        // Threads should divide the larger operand between them, and each read the smaller.
        let columns_outermost = columns * runs > rows;

        let threads = context.threads();
        if threads > 1 && groups * row_blocks * column_blocks > 0 {
            let work =
                [rows, columns, runs, run_length].into_iter().fold(groups, usize::saturating_mul);
            let wanted = (work / TASK_WORK).clamp(1, threads * TASKS_PER_THREAD).div_ceil(groups);
            if columns_outermost {
                column_blocks = refine(column_blocks, wanted.div_ceil(row_blocks), panels, threads);
                row_blocks = row_blocks.max(wanted.min(threads).div_ceil(column_blocks)).min(tiles);
            } else {
                row_blocks = refine(row_blocks, wanted.div_ceil(column_blocks), tiles, threads);
                column_blocks = column_blocks.max(wanted.div_ceil(row_blocks)).min(panels);
            }
        }
        Self {
            shape,
            panels,
            row_blocks,
            column_blocks,
            columns_outermost,
            run_blocks,
            blocks_per_run,
        }
    }

    pub fn tasks(&self) -> usize {
        self.shape.groups * self.row_blocks * self.column_blocks
    }

    /// The most rows in any task.
    pub fn task_rows(&self) -> usize {
        self.shape.rows.div_ceil(MAX_ROWS).div_ceil(self.row_blocks.max(1)) * MAX_ROWS
    }

    pub fn task(&self, index: usize) -> Task {
        let across = self.shape.groups * self.column_blocks;
        let (row_block, position) = if self.columns_outermost {
            (index % self.row_blocks, index / self.row_blocks)
        } else {
            (index / across, index % across)
        };
        let tiles = share(self.shape.rows.div_ceil(MAX_ROWS), self.row_blocks, row_block);
        Task {
            group: position / self.column_blocks,
            rows: tiles.start * MAX_ROWS..self.shape.rows.min(tiles.end * MAX_ROWS),
            panels: share(self.panels, self.column_blocks, position % self.column_blocks),
        }
    }

    pub fn depth_blocks(&self) -> usize {
        self.run_blocks * self.blocks_per_run
    }

    pub fn depth_block(&self, index: usize) -> DepthBlock {
        DepthBlock {
            runs: share(self.shape.runs, self.run_blocks, index / self.blocks_per_run),
            values: share(self.shape.run_length, self.blocks_per_run, index % self.blocks_per_run),
        }
    }
}

/// Raises a count of blocks to `wanted`, and to a multiple of `threads`, as far as `most` allows.
fn refine(blocks: usize, wanted: usize, most: usize, threads: usize) -> usize {
    let blocks = blocks.max(wanted);
    if blocks > threads { blocks.next_multiple_of(threads).min(most) } else { blocks.min(most) }
}
