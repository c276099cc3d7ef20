//! Winograd's convolution for 3x3 filters at stride 1: F(2x2, 3x3) and F(4x4, 3x3), which take
//! 2.25 and 4 times fewer multiplications than a direct kernel.
//!
//! A tile of the input is transformed into 16 or 36 *positions*. Each position is then a plain
//! product of tiles by channels by filters, and the products are transformed back into a tile of
//! the output. A task does all three for a block of tiles, so what lies between stays in its cache.

mod block;
mod cost;
mod transforms;
mod weights;

use std::ops::Range;

use block::Block;
pub use cost::Costs;
pub use weights::{pack, pitch, repack, widen};

use super::packing::Packing;
use super::{Images, Sweep, Target};
use crate::context::Context;
use crate::device::cpu::simd::MAX_LANES;
use crate::device::cpu::{CACHE_LINE, Shared, share};
use crate::error::Result;
use crate::gemm::{Blocks, MAX_ROWS};
use crate::memory::{Region, Scratch};

/// The most tiles in a block: enough that multiplying takes longer than reading weights from memory.
const MAX_TILES: usize = 9 * MAX_ROWS;
/// The tiles in a block whose weights stay in the cache, which leaves room there for the rest.
const FEW_TILES: usize = 4 * MAX_ROWS;
/// Filters that are multiplied before their products are transformed back.
const COLUMNS_AT_ONCE: usize = 64;

/// The side of a tile's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TileSize {
    Two,
    Four,
}

impl TileSize {
    fn side(self) -> usize {
        if self == Self::Two { 2 } else { 4 }
    }

    pub fn positions(self) -> usize {
        (self.side() + 2).pow(2)
    }

    /// The same sweep, with a tile for each output pixel.
    fn grid(self, sweep: &Sweep) -> Sweep {
        Sweep { output: sweep.output.map(|size| size.div_ceil(self.side())), ..*sweep }
    }

    fn tiles(self, sweep: &Sweep) -> usize {
        self.grid(sweep).pixels()
    }
}

pub fn fits(sweep: &Sweep) -> bool {
    sweep.windows.iter().all(|window| (window.size, window.stride, window.dilation) == (3, 1, 1))
}

#[derive(Debug)]
pub struct Winograd {
    size: TileSize,
    packing: Packing,
    sweep: Sweep,
    tile_blocks: usize,
    /// If there are several, all of the input is transformed first, for them to share.
    column_blocks: usize,
    /// How many panels are multiplied before their products are transformed back.
    panels_at_once: usize,
    zeros: Region<f32>,
    inputs: Matrices,
    products: Matrices,
}

/// A matrix for each position, with a row for each tile of a block.
#[derive(Clone, Copy, Debug)]
struct Matrices {
    region: Region<f32>,
    row_stride: usize,
    position_stride: usize,
}

impl Matrices {
    fn reserve(
        scratch: &mut Scratch,
        copies: usize,
        [positions, rows, columns]: [usize; 3],
    ) -> Result<Self> {
        const LINE: usize = CACHE_LINE / size_of::<f32>();
        // An odd number of lines between positions spreads them over the cache's sets.
        let position_stride = ((rows * columns).div_ceil(LINE) | 1) * LINE;
        Ok(Self {
            region: scratch.reserve_copies(copies, &[positions, position_stride])?,
            row_stride: columns,
            position_stride,
        })
    }
}

impl Winograd {
    pub fn new(
        context: &Context,
        size: TileSize,
        packing: Packing,
        sweep: Sweep,
        blocks: Blocks,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let (shape, panels, threads) = (packing.shape, packing.panels, context.threads());
        let (tiles, positions, channels) =
            (size.tiles(&sweep), size.positions(), shape.group_channels());
        let are_weights_cached = packing.bytes() / shape.groups <= context.l2_cache_bytes() / 2;
        let most_tiles = if are_weights_cached { FEW_TILES } else { MAX_TILES };
        let mut tile_blocks = tiles.div_ceil(most_tiles.min(blocks.rows));
        let mut column_blocks = 1;
        // Threads that share a block share its weights out, but must wait for all of its input.
        if threads > 1
            && tile_blocks * shape.groups < threads * if are_weights_cached { 1 } else { 2 }
        {
            column_blocks = panels.count.min(2 * threads);
        } else {
            tile_blocks = tile_blocks.next_multiple_of(threads).min(tiles);
        }
        let rows = tiles.div_ceil(MAX_ROWS).div_ceil(tile_blocks) * MAX_ROWS;
        let panels_at_once = (COLUMNS_AT_ONCE / panels.span(0).len()).clamp(1, panels.count);
        let input_copies = if column_blocks > 1 { shape.groups * tile_blocks } else { threads };
        Ok(Self {
            size,
            packing,
            sweep,
            tile_blocks: tile_blocks.min(tiles.div_ceil(MAX_ROWS)),
            column_blocks,
            panels_at_once,
            zeros: scratch.reserve(&[channels])?,
            inputs: Matrices::reserve(
                scratch,
                input_copies,
                [positions, rows, channels.next_multiple_of(MAX_LANES)],
            )?,
            products: Matrices::reserve(
                scratch,
                threads,
                [positions, rows, panels.span(panels_at_once).start],
            )?,
        })
    }

    pub fn name(&self) -> &'static str {
        if self.size == TileSize::Two { "winograd_2x2" } else { "winograd_4x4" }
    }

    /// # Safety
    /// As for [`super::Forward::run`].
    pub unsafe fn run(
        &self,
        context: &Context,
        input: Images<*const f32>,
        weights: *const f32,
        target: Target,
        workspace: *mut u8,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the workspace.
        unsafe { self.zeros.slice(workspace, 0).fill(0.0) };
        let (pool, cpu, shared) =
            (context.pool(), context.cpu(), Shared((input, weights, target, workspace)));
        let block = |index: usize, copy: usize| {
            let (input, weights, target, workspace) = shared.get();
            let (group, tiles) =
                (index / self.tile_blocks, self.tiles_of(index % self.tile_blocks));
            Block {
                plan: self,
                group,
                tiles,
                input,
                weights,
                target,
                workspace,
                inputs: self.inputs.region.at(workspace, copy),
            }
        };
        let (blocks, panels) =
            (self.packing.shape.groups * self.tile_blocks, self.packing.panels.count);
        if self.column_blocks == 1 {
            // SAFETY: a slot's matrices are its own, and tasks write separate tiles of the output.
            return pool.for_each(blocks, |index, slot| unsafe {
                let block = block(index, slot);
                block.transform_input(cpu, 0..block.tiles.len());
                block.multiply(cpu, 0..panels, slot);
            });
        }
        let parts = self.column_blocks;
        // SAFETY: tasks write separate rows of each block's inputs.
        pool.for_each(blocks * parts, |task, _| unsafe {
            let block = block(task / parts, task / parts);
            block.transform_input(cpu, share(block.tiles.len(), parts, task % parts));
        })?;
        // SAFETY: the inputs are complete, and tasks write separate channels or tiles of the output.
        pool.for_each(blocks * parts, |task, slot| unsafe {
            block(task % blocks, task % blocks).multiply(
                cpu,
                share(panels, parts, task / blocks),
                slot,
            );
        })
    }

    fn tiles_of(&self, block: usize) -> Range<usize> {
        let tiles = self.size.tiles(&self.sweep);
        let sixes = share(tiles.div_ceil(MAX_ROWS), self.tile_blocks, block);
        sixes.start * MAX_ROWS..tiles.min(sixes.end * MAX_ROWS)
    }
}
