//! A quantised layer as a matrix product: for each panel of weights, for each few rows, the whole
//! depth at once.

use std::ops::Range;

use super::left::{Left, LeftRoom};
use super::patches::Patches;
use super::{ByteFilter, ByteOperands, Multiplier};
use crate::context::Context;
use crate::conv::Sweep;
use crate::device::cpu::amx::{self, Tiles};
use crate::device::cpu::avx2_bytes;
use crate::device::cpu::share;
use crate::device::cpu::simd::{MAX_LANES, Routine, Simd};
use crate::error::Result;
use crate::gemm::{Ahead, MAX_ROWS, Sums, Tile, TileOutput};
use crate::memory::{Region, Scratch};

const WORD: usize = size_of::<u32>();
/// The most columns that are finished at once, which are those of the widest panel.
const COLUMNS: usize = 4 * MAX_LANES;
/// The most rows that are finished at once. Their sums take a third of a level-1 cache.
const ROWS: usize = 8 * MAX_ROWS;
/// Bytes of patches that stay in that cache beside the sums and a small panel.
const NEAR_BYTES: usize = 16 << 10;
/// Multiply-adds that are worth a task: about two microseconds.
const TASK_WORK: usize = 1 << 19;
/// Enough tasks that a thread which falls behind can be helped.
const TASKS_PER_THREAD: usize = 4;

pub struct Product {
    sweep: Sweep,
    /// The rows of a microkernel, of which a task has a multiple.
    step: usize,
    row_blocks: usize,
    column_blocks: usize,
    left: LeftRoom,
    sums: Region<f32>,
}

impl Product {
    pub fn new(
        context: &Context,
        filter: &ByteFilter,
        sweep: Sweep,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let (threads, panels) = (context.threads(), filter.panels);
        let step = match filter.multiplier {
            Multiplier::Vectors => MAX_ROWS,
            Multiplier::Amx(_) => 2 * amx::SIDE,
            Multiplier::Avx2(_) => avx2_bytes::ROWS,
        };
        let pitch = LeftRoom::pitch(panels.depth * WORD);
        let (rows, weights) = (sweep.pixels(), panels.size() * WORD);
        // Each block of rows reads all the weights, so the more of those, the larger it is.
        let block_bytes = (2 * weights).min(context.l2_cache_bytes() / 4).max(NEAR_BYTES);
        let tiles = rows.div_ceil(step).max(1);
        let (mut down, mut across) = (tiles.div_ceil((block_bytes / pitch).max(ROWS) / step), 1);
        if threads > 1 {
            let work = rows.saturating_mul(filter.bytes());
            let wanted = (work / TASK_WORK)
                .clamp(1, threads * TASKS_PER_THREAD)
                .div_ceil(filter.shape.groups);
            // Threads divide the larger operand. Those that share rows each copy the patches.
            if weights > rows.saturating_mul(pitch) {
                across = wanted.min(threads).min(panels.count);
                down = down.max(wanted.min(threads).div_ceil(across)).min(tiles);
            } else {
                down = down.max(wanted);
                down =
                    if down > threads { down.next_multiple_of(threads) } else { down }.min(tiles);
                across = wanted.min(threads).div_ceil(down).min(panels.count);
            }
        }
        let block = tiles.div_ceil(down) * step;
        Ok(Self {
            sweep,
            step,
            row_blocks: down,
            column_blocks: across,
            left: LeftRoom::new(context, filter, block, scratch)?,
            sums: scratch.reserve_copies(threads, &[ROWS, COLUMNS])?,
        })
    }

    /// # Safety
    /// As for [`super::BytePass::run`].
    pub unsafe fn run(&self, operands: &ByteOperands) -> Result<()> {
        let (filter, pixels) = (operands.filter, self.sweep.pixels());
        let (down, across) = (self.row_blocks, self.column_blocks);
        operands.context.pool().for_each(across * down * filter.shape.groups, |index, slot| {
            let (group, index) = (index % filter.shape.groups, index / filter.shape.groups);
            let tiles = share(pixels.div_ceil(self.step), down, index % down);
            let rows = tiles.start * self.step..pixels.min(tiles.end * self.step);
            let task = Task { plan: self, operands, slot, group, rows };
            // SAFETY: a slot's scratch is its own, and tasks write separate parts of the output.
            unsafe { task.run(share(filter.panels.count, across, index / down)) }
        })
    }
}

struct Task<'a> {
    plan: &'a Product,
    operands: &'a ByteOperands<'a>,
    slot: usize,
    group: usize,
    rows: Range<usize>,
}

impl Task<'_> {
    unsafe fn run(&self, mut which_panels: Range<usize>) {
        let (&Self { plan, operands, slot, group, .. }, filter) = (self, self.operands.filter);
        let patches = Patches { operands, sweep: &plan.sweep, group, pixels: self.rows.clone() };
        // SAFETY: the caller vouches for the input, and the slot is this task's.
        let left = unsafe {
            plan.left.fill(slot, &patches, filter.panels.columns_of(which_panels.clone()).len())
        };
        let unit = match filter.multiplier {
            Multiplier::Amx(amx) => Some(amx.start()),
            _ => None,
        };
        while !which_panels.is_empty() {
            let first = filter.panels.span(which_panels.start).start;
            let fits = |&panel: &usize| filter.panels.span(panel).end - first <= COLUMNS;
            let end = which_panels.start + which_panels.clone().take_while(fits).count();
            // SAFETY: the caller vouches for the operands.
            unsafe { self.multiply(&left, unit.as_ref(), which_panels.start..end) };
            which_panels.start = end;
        }
    }

    /// Multiplies its rows by as many panels as are finished at once.
    unsafe fn multiply(
        &self,
        left: &Left,
        unit: Option<&amx::Started>,
        which_panels: Range<usize>,
    ) {
        let ByteOperands { context, filter, starts, ref finish, workspace, .. } = *self.operands;
        let (panels, data) = (filter.panels, self.plan.sums.at(workspace, self.slot));
        let (step, tiles) = (self.plan.step, self.rows.len().div_ceil(self.plan.step));
        let (chunks, own) = (tiles.div_ceil(ROWS / step), panels.columns_of(which_panels.clone()));
        let (first, depth) = (self.group * panels.columns, panels.depth * WORD);
        let packed =
            filter.packed.as_ptr().wrapping_add(self.group * panels.size() * WORD).cast_const();
        // Each chunk of rows fetches its share of the next panels.
        let (mut ahead, per_column) =
            (packed.wrapping_add(own.end * depth), depth.div_ceil(chunks));
        let mut done = 0;
        for chunk in 0..chunks {
            let rows = (share(tiles, chunks, chunk).len() * step).min(self.rows.len() - done);
            let outliers = left.outliers_in(done..done + rows);
            for span in which_panels.clone().map(|panel| panels.span(panel)) {
                let work = Tiles {
                    rows,
                    columns: span.len(),
                    steps: depth / if unit.is_some() { amx::DEPTH } else { WORD },
                    left: left.rows_from(done),
                    panel: packed.wrapping_add(span.start * depth),
                    starts: starts.wrapping_add(first + span.start),
                    sums: (data.wrapping_add(span.start - own.start).cast(), COLUMNS * WORD),
                    ahead: (ahead, span.len() * per_column),
                };
                ahead = ahead.wrapping_add(work.ahead.1);
                // SAFETY: these are rows of the task and one panel, and the sums are this slot's.
                unsafe {
                    match (unit, filter.multiplier) {
                        (Some(unit), _) => unit.multiply(work),
                        (_, Multiplier::Avx2(unit)) => {
                            unit.multiply(left.form, &work);
                            unit.add_outliers(&work, done, outliers);
                        }
                        _ => multiply_in_vectors(filter, work),
                    }
                }
            }
            let rows = self.rows.start + done..self.rows.start + done + rows;
            done += rows.len();
            let sums =
                Sums { data, stride: COLUMNS, rows, columns: first + own.start..first + own.end };
            // SAFETY: these sums have just been written.
            unsafe { context.cpu().run((finish, &sums)) };
        }
    }
}

/// Has the microkernel that floats use do what the matrix unit would.
unsafe fn multiply_in_vectors(filter: &ByteFilter, work: Tiles) {
    let mut table = [std::ptr::null(); ROWS];
    for (row, entry) in table.iter_mut().enumerate() {
        *entry = work.left.0.wrapping_add(row * work.left.1).cast();
    }
    let tile = Tile {
        table: table.as_ptr(),
        table_stride: 0,
        runs: 1,
        start: 0,
        length: work.steps,
        zeros: std::ptr::null(),
        weights: work.panel.cast(),
        output: TileOutput {
            columns: work.columns,
            bias: work.starts.cast(),
            data: work.sums.0.cast(),
            stride: COLUMNS as isize,
            ..TileOutput::PLAIN
        },
    };
    let ahead = &mut Ahead::one(work.ahead.0.cast(), work.ahead.1 / WORD);
    // SAFETY: the caller vouches for the work, and the table has its rows.
    unsafe { filter.words.run(Tiled { tile: &tile, count: work.rows, ahead }) }
}

struct Tiled<'a> {
    tile: &'a Tile,
    count: usize,
    ahead: &'a mut Ahead,
}

impl Routine for Tiled<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for that many rows.
        unsafe { self.tile.sweep(simd, self.count, self.ahead) }
    }
}
