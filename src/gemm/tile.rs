//! The microkernel: a few rows times one panel, summed in registers.
//!
//! The left-hand matrix is never packed. The kernel reads it in place through a table of row
//! pointers, one set for each *run* of contiguous values, which is what makes convolution an
//! implicit GEMM: a run is one filter tap's channels, and padding is a pointer to zeros.

use super::ahead::{Ahead, Stream, UNROLL};
use super::registers::{TileOutput, step};
use crate::device::cpu::simd::{Routine, Simd};

/// Six rows of two vectors fill 16 registers, and six of four nearly fill 32.
pub const MAX_ROWS: usize = 6;

/// The most rows whose accumulators fit in registers beside a row of the panel and one factor.
#[inline(always)]
fn max_rows<S: Simd>(vectors: usize) -> usize {
    if S::REGISTERS < 32 && vectors > 2 { 4 } else { MAX_ROWS }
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
        for index in 0..tiles {
            let rows = height + usize::from(index < taller);
            // SAFETY: these are some of the rows that the caller vouches for.
            unsafe { self.multiply(simd, rows, vectors, ahead.next(pace, self.weights)) };
            self.table = self.table.wrapping_add(rows);
            self.output.skip_rows(rows);
        }
    }

    /// # Safety
    /// The pointers must be valid for `rows` rows, at most [`max_rows`], and `vectors` vectors.
    #[inline(always)]
    unsafe fn multiply<S: Simd>(&self, simd: S, rows: usize, vectors: usize, stream: Stream) {
        macro_rules! by_rows {
            ($vectors:literal: $($rows:literal)+) => {
                match rows {
                    // SAFETY: the caller vouches for a tile of this size.
                    $($rows => unsafe { simd.run(Sized::<$rows, $vectors>(self, stream)) },)+
                    _ => unreachable!("no tile has {rows} rows of {vectors} vectors"),
                }
            };
        }
        match vectors {
            1 => by_rows!(1: 1 2 3 4 5 6),
            2 => by_rows!(2: 1 2 3 4 5 6),
            3 if const { S::REGISTERS < 32 } => by_rows!(3: 1 2 3 4),
            3 if const { S::REGISTERS >= 32 } => by_rows!(3: 1 2 3 4 5 6),
            4 if const { S::REGISTERS >= 32 } => by_rows!(4: 1 2 3 4 5 6),
            _ => unreachable!("no tile has {vectors} vectors"),
        }
    }
}

struct Sized<'a, const ROWS: usize, const VECTORS: usize>(&'a Tile, Stream);

impl<const ROWS: usize, const VECTORS: usize> Routine for Sized<'_, ROWS, VECTORS> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (Self(tile, mut stream), width) = (self, VECTORS * S::LANES);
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
