//! A quantised layer as a matrix product: for each panel of weights, for each few rows, the whole
//! depth at once.

use std::ops::Range;

use super::patches::{Matrix, Patches, widen};
use super::{ByteFilter, ByteOperands};
use crate::context::Context;
use crate::conv::Sweep;
use crate::device::cpu::amx::{self, Tiles};
use crate::device::cpu::simd::{MAX_LANES, Routine, Simd};
use crate::device::cpu::{CACHE_LINE, share};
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
    /// The distance between rows in the next two.
    pitch: usize,
    gathered: Region<u8>,
    widened: Region<u8>,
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
        let step = if filter.amx.is_some() { 2 * amx::SIDE } else { MAX_ROWS };
        // An odd number of lines spreads the rows over all of the cache's sets.
        let pitch = ((panels.depth * WORD).div_ceil(CACHE_LINE) | 1) * CACHE_LINE;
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
            pitch,
            gathered: scratch.reserve_copies(threads, &[block, pitch])?,
            widened: scratch
                .reserve_copies(threads, &[(filter.per_word() == 2).into(), block, pitch])?,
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
    /// Its rows in the input, if that is a matrix already and the microkernel can read it there.
    fn in_place(&self) -> Option<Matrix> {
        let (ByteOperands { input, strides, filter, .. }, sweep) =
            (*self.operands, &self.plan.sweep);
        let spacing = strides.spacing(sweep.batch, sweep.input).filter(|_| sweep.is_pointwise())?;
        let (spacing, skipped) =
            (usize::try_from(spacing).ok()?, self.group * filter.shape.group_channels());
        let first = input.wrapping_add(self.rows.start * spacing + skipped);
        // It reads whole steps, of depth and perhaps of rows. The surplus meets zeros or is dropped.
        let rows = if filter.amx.is_some() {
            self.rows.len().next_multiple_of(amx::SIDE)
        } else {
            self.rows.len()
        };
        let end = (self.rows.start + rows - 1) * spacing + skipped + filter.panels.depth * WORD;
        let is_inside = end <= (sweep.pixels() - 1) * spacing + filter.shape.channels;
        let is_aligned = (first.addr() | spacing).is_multiple_of(WORD);
        (filter.per_word() == 2 || is_inside && is_aligned).then_some((first, spacing))
    }

    /// Its rows, in words.
    unsafe fn left(&self) -> Matrix {
        let (&Self { plan, operands, slot, group, .. }, filter) = (self, self.operands.filter);
        let bytes = self.in_place().unwrap_or_else(|| {
            let target = (plan.gathered.at(operands.workspace, slot), plan.pitch);
            let patches =
                Patches { operands, sweep: &plan.sweep, group, pixels: self.rows.clone(), target };
            // SAFETY: the room has a row for each of a task's pixels.
            unsafe { patches.copy() };
            (target.0, target.1)
        });
        if filter.per_word() != 2 {
            return bytes;
        }
        let target = (plan.widened.at(operands.workspace, slot), plan.pitch);
        // SAFETY: so has this room.
        unsafe {
            widen(
                bytes,
                target,
                [self.rows.len(), filter.shape.taps() * filter.shape.group_channels()],
            )
        };
        (target.0, target.1)
    }

    unsafe fn run(&self, mut which_panels: Range<usize>) {
        let filter = self.operands.filter;
        // SAFETY: the caller vouches for the input.
        let (left, unit) = (unsafe { self.left() }, filter.amx.map(|amx| amx.start()));
        while !which_panels.is_empty() {
            let first = filter.panels.span(which_panels.start).start;
            let fits = |&panel: &usize| filter.panels.span(panel).end - first <= COLUMNS;
            let end = which_panels.start + which_panels.clone().take_while(fits).count();
            // SAFETY: the caller vouches for the operands.
            unsafe { self.multiply(left, unit.as_ref(), which_panels.start..end) };
            which_panels.start = end;
        }
    }

    /// Multiplies its rows by as many panels as are finished at once.
    unsafe fn multiply(
        &self,
        (left, stride): Matrix,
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
            for span in which_panels.clone().map(|panel| panels.span(panel)) {
                let work = Tiles {
                    rows,
                    columns: span.len(),
                    steps: depth / amx::DEPTH,
                    left: (left.wrapping_add(done * stride), stride),
                    panel: packed.wrapping_add(span.start * depth),
                    starts: starts.wrapping_add(first + span.start),
                    sums: (data.wrapping_add(span.start - own.start).cast(), COLUMNS * WORD),
                    ahead: (ahead, span.len() * per_column),
                };
                ahead = ahead.wrapping_add(work.ahead.1);
                // SAFETY: these are rows of the task and one panel, and the sums are this slot's.
                unsafe {
                    match unit {
                        Some(unit) => unit.multiply(work),
                        None => multiply_in_vectors(filter, work),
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
        length: filter.panels.depth,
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
    unsafe { filter.words.run(Rows { tile: &tile, count: work.rows, ahead }) }
}

struct Rows<'a> {
    tile: &'a Tile,
    count: usize,
    ahead: &'a mut Ahead,
}

impl Routine for Rows<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for that many rows.
        unsafe { self.tile.sweep(simd, self.count, self.ahead) }
    }
}
