//! The microkernel for a left-hand matrix that is stored transposed, as `dy` is for wgrad.
//!
//! Each step is the outer product of some neighbouring values of each operand. That takes just two
//! pointers, so narrow panels can have taller tiles than [`super::Tile`] has registers to address.

use super::ahead::{Ahead, Stream, UNROLL};
use super::registers::{TileOutput, step};
use crate::device::cpu::simd::{Routine, Simd};

/// A matrix with a contiguous row for each step of depth.
#[derive(Clone, Copy)]
pub struct Steps {
    pub data: *const f32,
    pub stride: isize,
}

#[derive(Clone, Copy)]
pub struct OuterTile {
    pub left: Steps,
    /// Its rows are whole vectors.
    pub right: Steps,
    pub depth: usize,
    pub output: TileOutput,
}

impl OuterTile {
    /// As [`super::Tile::sweep`].
    ///
    /// # Safety
    /// The pointers must be valid for that many rows, and the columns those of one panel.
    #[inline(always)]
    pub unsafe fn sweep<S: Simd>(mut self, simd: S, rows: usize, ahead: &mut Ahead) {
        let vectors = self.output.columns.div_ceil(S::LANES);
        let tallest = match (vectors, S::REGISTERS) {
            (1, _) | (2, 32) => 12,
            (3, 32) => 8,
            // Four would leave no register to spare, and a sum would be kept in memory.
            (3, _) => 3,
            _ => 6,
        };
        let (mut left, pace) = (rows, ahead.pace(rows.div_ceil(tallest), self.depth));
        while left > 0 {
            // Nearly equal heights, of those that there are kernels for.
            let height = match left.div_ceil(left.div_ceil(tallest)) {
                7 => 6,
                9..=11 => {
                    if left >= 12 {
                        12
                    } else {
                        8
                    }
                }
                height => height,
            };
            // SAFETY: these are some of the rows that the caller vouches for.
            unsafe { self.multiply(simd, height, vectors, ahead.next(pace, self.right.data)) };
            (self.left.data, left) = (self.left.data.wrapping_add(height), left - height);
            self.output.skip_rows(height);
        }
    }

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
            1 => by_rows!(1: 1 2 3 4 5 6 8 12),
            2 if const { S::REGISTERS < 32 } => by_rows!(2: 1 2 3 4 5 6),
            3 if const { S::REGISTERS < 32 } => by_rows!(3: 1 2 3),
            2 if const { S::REGISTERS >= 32 } => by_rows!(2: 1 2 3 4 5 6 8 12),
            3 if const { S::REGISTERS >= 32 } => by_rows!(3: 1 2 3 4 5 6 8),
            4 if const { S::REGISTERS >= 32 } => by_rows!(4: 1 2 3 4 5 6),
            _ => unreachable!("no tile has {vectors} vectors"),
        }
    }
}

struct Sized<'a, const ROWS: usize, const VECTORS: usize>(&'a OuterTile, Stream);

impl<const ROWS: usize, const VECTORS: usize> Routine for Sized<'_, ROWS, VECTORS> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let Self(tile, mut stream) = self;
        let (mut left, mut right) = (tile.left, tile.right);
        // SAFETY: the caller vouches for the output, and for a row of each operand for each step.
        unsafe {
            let mut sums = tile.output.start::<S, ROWS, VECTORS>(simd);
            macro_rules! steps {
                ($count:expr) => {
                    for _ in 0..$count {
                        step(simd, &mut sums, |r| *left.data.add(r), right.data);
                        left.data = left.data.wrapping_offset(left.stride);
                        right.data = right.data.wrapping_offset(right.stride);
                    }
                };
            }
            for _ in 0..tile.depth / UNROLL {
                stream.fetch(simd);
                steps!(UNROLL);
            }
            steps!(tile.depth % UNROLL);
            tile.output.finish(simd, sums);
        }
    }
}
