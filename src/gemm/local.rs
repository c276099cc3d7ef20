//! A product on the calling thread, for kernels that run many small ones within each task.

use std::ops::Range;

use super::{Ahead, MAX_ROWS, Panels, Tile, TileOutput};
use crate::device::cpu::simd::{Routine, Simd};

/// Rows that go through every panel before the next ones start.
const ROWS: usize = 8 * MAX_ROWS;

/// Sets `output = alpha * left * weights + bias`, in the columns of some panels.
#[derive(Clone)]
pub struct LocalProduct {
    pub rows: usize,
    /// A matrix with contiguous rows, and the distance between them.
    pub left: (*const f32, isize),
    pub panels: Panels,
    /// One packed matrix.
    pub weights: *const f32,
    pub which_panels: Range<usize>,
    /// The part of the depth that counts. The rest is not read.
    pub depth: Range<usize>,
    pub alpha: f32,
    /// One value for each of all the columns.
    pub bias: Option<*const f32>,
    /// Like `left`, and from the first of all the columns.
    pub output: (*mut f32, isize),
}

impl Routine for &LocalProduct {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let LocalProduct { left: (left, left_stride), output: (data, stride), panels, .. } = *self;
        let mut table = [std::ptr::null(); ROWS];
        for first in (0..self.rows).step_by(ROWS) {
            let table = &mut table[..ROWS.min(self.rows - first)];
            for (entry, row) in table.iter_mut().zip(first as isize..) {
                *entry = left.wrapping_offset(row * left_stride);
            }
            for panel in self.which_panels.clone() {
                let span = panels.span(panel);
                let offset = span.start * panels.depth + self.depth.start * span.len();
                let tile = Tile {
                    table: table.as_ptr(),
                    table_stride: 0,
                    runs: 1,
                    start: self.depth.start,
                    length: self.depth.len(),
                    zeros: std::ptr::null(),
                    weights: self.weights.wrapping_add(offset),
                    output: TileOutput {
                        columns: panels.columns_of(panel..panel + 1).len(),
                        alpha: self.alpha,
                        bias: self.bias.map_or(std::ptr::null(), |at| at.wrapping_add(span.start)),
                        data: data.wrapping_offset(first as isize * stride + span.start as isize),
                        stride,
                        ..TileOutput::PLAIN
                    },
                };
                // SAFETY: the caller vouches for the matrices, and these are some of their rows.
                unsafe { tile.sweep(simd, table.len(), &mut Ahead::one(tile.weights, 0)) };
            }
        }
    }
}
