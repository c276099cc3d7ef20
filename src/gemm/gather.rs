//! Copies of strided matrices into contiguous rows, which is all that packing is.

use crate::device::cpu::simd::{Routine, Simd, TRANSPOSE_SIDE, Vector};

/// Copies a matrix with any strides and alignment into contiguous rows.
#[derive(Clone, Copy)]
pub struct Gather {
    pub rows: usize,
    pub columns: usize,
    pub source: *const f32,
    /// Between rows, and between columns.
    pub source_strides: [isize; 2],
    pub target: *mut f32,
    pub target_stride: usize,
}

impl Routine for Gather {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for both matrices, and each way stays within them.
        unsafe {
            match self.source_strides {
                [_, 1] => self.copy_rows(simd),
                [1, _] if self.rows.min(self.columns) >= TRANSPOSE_SIDE => self.transpose(simd),
                _ => self.copy_each(),
            }
        }
    }
}

impl Gather {
    #[inline(always)]
    fn addresses(&self, row: usize, column: usize) -> (*const f32, *mut f32) {
        let from = row as isize * self.source_strides[0] + column as isize * self.source_strides[1];
        (
            self.source.wrapping_offset(from),
            self.target.wrapping_add(row * self.target_stride + column),
        )
    }

    #[inline(always)]
    unsafe fn copy_rows<S: Simd>(&self, simd: S) {
        for row in 0..self.rows {
            let mut column = 0;
            while column < self.columns {
                let ((source, target), left) = (self.addresses(row, column), self.columns - column);
                // SAFETY: no more than the rest of the row is touched.
                unsafe { simd.load_up_to(source, left).store_up_to(target, left) };
                column += S::LANES;
            }
        }
    }

    /// The last square along each side is moved back to end at the edge, so it repeats some values.
    #[inline(always)]
    unsafe fn transpose<S: Simd>(&self, simd: S) {
        /// Columns in a band. Each is a stream of source lines, which stay cached until used up.
        const BAND: usize = 4 * TRANSPOSE_SIDE;
        for band in (0..self.columns).step_by(BAND) {
            for row in (0..self.rows).step_by(TRANSPOSE_SIDE) {
                for column in (band..self.columns.min(band + BAND)).step_by(TRANSPOSE_SIDE) {
                    let (source, target) = self.addresses(
                        row.min(self.rows - TRANSPOSE_SIDE),
                        column.min(self.columns - TRANSPOSE_SIDE),
                    );
                    // SAFETY: the square is inside both matrices.
                    unsafe {
                        simd.transpose(source, self.source_strides[1], target, self.target_stride)
                    };
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn copy_each(&self) {
        for row in 0..self.rows {
            for column in 0..self.columns {
                let (source, target) = self.addresses(row, column);
                // SAFETY: this is an element of both matrices.
                unsafe { *target = source.read_unaligned() };
            }
        }
    }
}
