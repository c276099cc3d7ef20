//! The microkernel: a few rows times one panel, summed in registers.
//!
//! The left-hand matrix is never packed. The kernel reads it in place through a table of row
//! pointers, one set for each *run* of contiguous values, which is what makes convolution an
//! implicit GEMM: a run is one filter tap's channels, and padding is a pointer to zeros.

use super::ahead::{Ahead, Pace, Stream, UNROLL};
use super::registers::{TileOutput, step};
use crate::device::cpu::simd::{Routine, Simd};

/// Six rows of two vectors fill 16 registers, and six of four nearly fill 32.
pub const MAX_ROWS: usize = 6;

/// The most rows whose accumulators fit in registers beside a row of the panel, a factor and one to
/// spare. Without that one the compiler keeps a sum in memory, which more than halves the speed.
#[inline(always)]
fn max_rows<S: Simd>(vectors: usize) -> usize {
    match vectors {
        3.. if S::REGISTERS < 32 => 3,
        _ if S::IS_PLAIN => 4,
        _ => MAX_ROWS,
    }
}

#[derive(Clone, Copy)]
pub struct Tile {
    /// The rows' pointers for the first run; those for the next are `table_stride` further on.
    pub table: *const *const f32,
    pub table_stride: usize,
    pub runs: usize,
    /// The part of each run to multiply.
    pub start: usize,
    pub length: usize,
    /// A run in which every row points here is skipped.
    pub zeros: *const f32,
    /// `runs * length` rows of a panel.
    pub weights: *const f32,
    pub output: TileOutput,
}

impl Tile {
    /// Multiplies `rows` rows from this tile's first on, and meanwhile fetches a share of `ahead`.
    ///
    /// # Safety
    /// The pointers must be valid for that many rows, and the columns those of one panel.
    #[inline(always)]
    pub unsafe fn sweep<S: Simd>(mut self, simd: S, rows: usize, ahead: &mut Ahead) {
        // Tiles of nearly equal height: a last one of one or two rows would run at half speed.
        let vectors = self.output.columns.div_ceil(S::LANES);
        let tiles = rows.div_ceil(max_rows::<S>(vectors));
        let (height, taller) = (rows / tiles, rows % tiles);
        let pace = ahead.pace(tiles, self.runs * self.length);
        for (rows, count) in [(height + 1, taller), (height, tiles - taller)] {
            if count > 0 {
                let tiles = Tiles { next: &mut self, count, ahead, pace };
                // SAFETY: these are some of the rows that the caller vouches for.
                unsafe { tiles.multiply(simd, rows, vectors) };
            }
        }
    }
}

/// Tiles of one height, one below another. A shallow one takes little longer than a call does.
struct Tiles<'a> {
    next: &'a mut Tile,
    count: usize,
    ahead: &'a mut Ahead,
    pace: Pace,
}

impl Tiles<'_> {
    /// # Safety
    /// The pointers must be valid for tiles of `rows` rows, at most [`max_rows`], and `vectors`.
    #[inline(always)]
    unsafe fn multiply<S: Simd>(self, simd: S, rows: usize, vectors: usize) {
        macro_rules! by_rows {
            ($vectors:literal: $($rows:literal)+) => {
                match rows {
                    // SAFETY: the caller vouches for a tile of this size.
                    $($rows => unsafe { simd.run(Sized::<$rows, $vectors>(self)) },)+
                    _ => unreachable!("no tile has {rows} rows of {vectors} vectors"),
                }
            };
        }
        match vectors {
            1 if S::IS_PLAIN => by_rows!(1: 1 2 3 4),
            2 if S::IS_PLAIN => by_rows!(2: 1 2 3 4),
            1 if const { !S::IS_PLAIN } => by_rows!(1: 1 2 3 4 5 6),
            2 if const { !S::IS_PLAIN } => by_rows!(2: 1 2 3 4 5 6),
            3 if const { S::REGISTERS < 32 } => by_rows!(3: 1 2 3),
            3 if const { S::REGISTERS >= 32 } => by_rows!(3: 1 2 3 4 5 6),
            4 if const { S::REGISTERS >= 32 } => by_rows!(4: 1 2 3 4 5 6),
            _ => unreachable!("no tile has {vectors} vectors"),
        }
    }
}

struct Sized<'a, const ROWS: usize, const VECTORS: usize>(Tiles<'a>);

impl<const ROWS: usize, const VECTORS: usize> Routine for Sized<'_, ROWS, VECTORS> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let Tiles { next, count, ahead, pace } = self.0;
        for _ in 0..count {
            // SAFETY: the caller vouches for that many tiles.
            unsafe { Self::multiply(simd, next, ahead.next(pace, next.weights)) };
            next.table = next.table.wrapping_add(ROWS);
            next.output.skip_rows(ROWS);
        }
    }
}

impl<const ROWS: usize, const VECTORS: usize> Sized<'_, ROWS, VECTORS> {
    #[inline(always)]
    unsafe fn multiply<S: Simd>(simd: S, tile: &Tile, mut stream: Stream) {
        let width = VECTORS * S::LANES;
        let (mut weights, end) = (tile.weights, tile.start + tile.length);
        // SAFETY: the caller vouches for the output. The table has `ROWS` pointers for each run,
        // each valid up to `end`, and the panel has a row of whole vectors for each step.
        unsafe {
            let mut sums = tile.output.start::<S, ROWS, VECTORS>(simd);
            for run in 0..tile.runs {
                let rows =
                    tile.table.add(run * tile.table_stride).cast::<[*const f32; ROWS]>().read();
                if rows[0] == tile.zeros && rows.iter().all(|&row| row == tile.zeros) {
                    weights = weights.add(tile.length * width);
                    continue;
                }
                let mut depth = tile.start;
                while depth + UNROLL <= end {
                    stream.fetch(simd);
                    for i in 0..UNROLL {
                        step(simd, &mut sums, |r| *rows[r].add(depth + i), weights.add(i * width));
                    }
                    (depth, weights) = (depth + UNROLL, weights.add(UNROLL * width));
                }
                while depth < end {
                    step(simd, &mut sums, |r| *rows[r].add(depth), weights);
                    (depth, weights) = (depth + 1, weights.add(width));
                }
            }
            tile.output.finish(simd, sums);
        }
    }
}
