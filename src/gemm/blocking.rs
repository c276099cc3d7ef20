//! How a product is cut up: into tasks for threads, and into blocks that fit the caches.

use std::ops::Range;

use super::{MAX_ROWS, Panels, Setup, Shape};
use crate::context::Context;
use crate::device::cpu::share;

/// The most rows in a task. Their inputs stay in the cache from one panel to the next.
const MAX_TASK_ROWS: usize = 16 * MAX_ROWS;
/// The most steps in a block of depth: long enough to hide the reloading of its sums.
pub const MAX_DEPTH: usize = 512;
/// Multiply-adds that are worth a task: about two microseconds.
const TASK_WORK: usize = 1 << 16;
/// Enough tasks that a thread which falls behind can be helped.
const TASKS_PER_THREAD: usize = 4;

/// The columns of the groups that share a table. Making it then costs a tenth of what they do.
const BUNDLE_COLUMNS: usize = 128;

/// The most steps of depth whose sum is kept in `f32`, with [`Setup::half_sums`].
const HALF_SUM_DEPTH: usize = 128;

/// Bounds on the pieces that a product is done in. Smaller ones need less workspace.
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    /// In a task: a multiple of [`MAX_ROWS`].
    pub rows: usize,
    /// The steps of depth of `f16` weights that are widened at once.
    widened_depth: usize,
}

impl Blocks {
    pub const FASTEST: Self = Self { rows: MAX_TASK_ROWS, widened_depth: MAX_DEPTH };
    pub const BY_SPEED: &[Self] = &[
        Self::FASTEST,
        Self { rows: MAX_TASK_ROWS, widened_depth: HALF_SUM_DEPTH },
        Self { rows: 8 * MAX_ROWS, widened_depth: HALF_SUM_DEPTH },
        Self { rows: 4 * MAX_ROWS, widened_depth: HALF_SUM_DEPTH / 2 },
        Self { rows: 2 * MAX_ROWS, widened_depth: HALF_SUM_DEPTH / 4 },
        Self { rows: MAX_ROWS, widened_depth: HALF_SUM_DEPTH / 8 },
    ];
}

/// The part of the product's depth that one pass over a tile covers.
#[derive(Clone, Debug)]
pub struct DepthBlock {
    pub runs: Range<usize>,
    /// The part of each of those runs.
    pub values: Range<usize>,
}

/// The part of the product that one task computes.
#[derive(Clone, Debug)]
pub struct Task {
    pub slice: usize,
    pub group: usize,
    pub rows: Range<usize>,
    pub panels: Range<usize>,
    pub depth_blocks: Range<usize>,
}

#[derive(Debug)]
pub struct Blocking {
    shape: Shape,
    panels: usize,
    /// How many groups share a table. Their tasks follow one another, on one thread.
    bundle: usize,
    row_blocks: usize,
    column_blocks: usize,
    /// Whether consecutive tasks share their weights rather than their rows.
    columns_outermost: bool,
    /// Depth is cut between runs, and within them only if each block has a single one.
    run_blocks: usize,
    blocks_per_run: usize,
    parallel_slices: usize,
}

impl Blocking {
    pub fn new(context: &Context, shape: Shape, panels: &Panels, setup: Setup) -> Self {
        let Shape { rows, columns, runs, .. } = shape;
        let Setup { split, blocks, .. } = setup;
        let (run_blocks, blocks_per_run) = if setup.half_sums {
            (runs, shape.run_length.div_ceil(HALF_SUM_DEPTH).max(1))
        } else {
            let most = if setup.half_weights { blocks.widened_depth } else { MAX_DEPTH };
            cut_depth(shape, split.slices, most)
        };
        // A task's sums stay in half the cache from one block of depth to the next.
        let max_columns =
            context.l2_cache_bytes() / 2 / size_of::<f32>() / rows.clamp(1, blocks.rows);
        let most = if setup.groups_adjoin { BUNDLE_COLUMNS / columns.max(1) } else { 1 };
        let mut blocking = Self {
            shape,
            bundle: (1..=most)
                .rfind(|&count| count <= shape.groups && shape.groups.is_multiple_of(count))
                .unwrap_or(1),
            panels: panels.count,
            row_blocks: rows.div_ceil(blocks.rows),
            column_blocks: columns.div_ceil(max_columns).min(panels.count),
            // Threads should divide the larger operand between them, and each read the smaller.
            columns_outermost: columns * runs > rows,
            run_blocks,
            blocks_per_run,
            parallel_slices: if split.parallel {
                split.slices.min(run_blocks * blocks_per_run)
            } else {
                1
            },
        };
        if context.threads() > 1 && blocking.tasks() > 0 {
            blocking.spread(context.threads());
        }
        blocking
    }

    /// Cuts blocks further until every thread has some.
    fn spread(&mut self, threads: usize) {
        let Shape { groups, rows, columns, runs, run_length } = self.shape;
        let work =
            [rows, columns, runs, run_length].into_iter().fold(groups, usize::saturating_mul);
        let wanted = (work / TASK_WORK)
            .clamp(1, threads * TASKS_PER_THREAD)
            .div_ceil(groups / self.bundle * self.parallel_slices);
        let (tiles, panels) = (rows.div_ceil(MAX_ROWS), self.panels);
        let (mut down, mut across) = (self.row_blocks, self.column_blocks);
        if self.columns_outermost {
            across = refine(across.max(wanted.div_ceil(down)), threads).min(panels);
            down = down.max(wanted.min(threads).div_ceil(across)).min(tiles);
        } else {
            down = refine(down.max(wanted.div_ceil(across)), threads).min(tiles);
            across = across.max(wanted.div_ceil(down)).min(panels);
        }
        (self.row_blocks, self.column_blocks) = (down, across);
    }

    pub fn parallel_slices(&self) -> usize {
        self.parallel_slices
    }

    pub fn bundle(&self) -> usize {
        self.bundle
    }

    pub fn tasks(&self) -> usize {
        self.parallel_slices * self.shape.groups * self.row_blocks * self.column_blocks
    }

    /// Bounds on the rows and the columns of any task.
    pub fn largest_task(&self, panels: &Panels) -> [usize; 2] {
        let rows = self.shape.rows.div_ceil(MAX_ROWS).div_ceil(self.row_blocks.max(1)) * MAX_ROWS;
        [rows, panels.span(panels.count.div_ceil(self.column_blocks.max(1))).start]
    }

    /// A bound on the steps in any block of depth.
    pub fn largest_depth(&self) -> usize {
        let Shape { runs, run_length, .. } = self.shape;
        runs.div_ceil(self.run_blocks) * run_length.div_ceil(self.blocks_per_run)
    }

    pub fn task(&self, index: usize) -> Task {
        let (member, index) = (index % self.bundle, index / self.bundle);
        let across = self.shape.groups / self.bundle * self.column_blocks;
        let (slice, index) =
            (index / (across * self.row_blocks), index % (across * self.row_blocks));
        let (row_block, position) = if self.columns_outermost {
            (index % self.row_blocks, index / self.row_blocks)
        } else {
            (index / across, index % across)
        };
        let tiles = share(self.shape.rows.div_ceil(MAX_ROWS), self.row_blocks, row_block);
        Task {
            slice,
            group: position / self.column_blocks * self.bundle + member,
            rows: tiles.start * MAX_ROWS..self.shape.rows.min(tiles.end * MAX_ROWS),
            panels: share(self.panels, self.column_blocks, position % self.column_blocks),
            depth_blocks: share(self.run_blocks * self.blocks_per_run, self.parallel_slices, slice),
        }
    }

    pub fn depth_block(&self, index: usize) -> DepthBlock {
        DepthBlock {
            runs: share(self.shape.runs, self.run_blocks, index / self.blocks_per_run),
            values: share(self.shape.run_length, self.blocks_per_run, index % self.blocks_per_run),
        }
    }
}

/// The numbers of blocks of runs and of blocks in a run, which make at least `slices` if they can.
fn cut_depth(Shape { runs, run_length, .. }: Shape, slices: usize, most: usize) -> (usize, usize) {
    let blocks_per_run =
        run_length.div_ceil(most).max(slices.div_ceil(runs).min(run_length)).max(1);
    let runs_per_block = if blocks_per_run > 1 { 1 } else { most / run_length.max(1) };
    (runs.div_ceil(runs_per_block).max(slices.min(runs)), blocks_per_run)
}

/// Rounds a count of blocks up so that threads get equal shares.
fn refine(blocks: usize, threads: usize) -> usize {
    if blocks > threads { blocks.next_multiple_of(threads) } else { blocks }
}
