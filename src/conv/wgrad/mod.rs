//! The weight gradient as a product of `dy`, transposed, and the patches of `x`.
//!
//! Its depth is the output's pixels. A task takes a chunk of them at a time: it packs their patches,
//! unless `x` is a narrow matrix already, and multiplies while it fetches the next chunk.

mod chunk;
mod run;

use std::ops::Range;

use run::Run;

use super::patches::{Patches, Walk};
use super::{FilterShape, Images, Sweep, Target};
use crate::context::Context;
use crate::device::cpu::simd::MAX_LANES;
use crate::device::cpu::{Shared, share};
use crate::error::Result;
use crate::gemm::{MAX_ROWS, Panels, Split};
use crate::memory::{Region, Scratch};

/// The most rows and columns in a task's block of the gradient, and pixels in a chunk. The block
/// and a chunk of both operands then take half a megabyte, and a panel fits the nearest cache.
const BLOCK_SIDE: usize = 256;
const CHUNK_PIXELS: usize = 128;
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
        // The depth runs along the pixels, so it takes a long stretch of them for each tap.
        let walk = if walk == Walk::Masked { Walk::Stepped } else { walk };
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

pub struct Task {
    slice: usize,
    group: usize,
    /// Counted through all groups.
    filters: Range<usize>,
    panels: Range<usize>,
}
