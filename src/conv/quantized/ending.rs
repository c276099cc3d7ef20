//! What becomes of a quantised layer's sums.

use crate::device::cpu::simd::bytes::{ByteRange, ROUNDER, load_floats};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::gemm::Sums;

/// Rows whose bytes are packed together.
const ROWS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub enum Ending {
    /// They are stored as they are.
    Sums,
    /// They are scaled and shifted, as for the rest.
    Floats,
    Bytes(ByteRange),
    /// Those bytes are not stored, but are the first operand of an addition.
    Added(ByteRange, Addition),
}

/// `(first - its zero) * factors[0] + second * factors[1] + offset`, as bytes.
#[derive(Clone, Copy, Debug)]
pub struct Addition {
    pub factors: [f32; 2],
    pub offset: f32,
    pub range: ByteRange,
}

/// An ending and its operands.
#[derive(Clone, Copy)]
pub struct Finish {
    pub ending: Ending,
    /// One of each for each filter, and [`super::SLACK`] more.
    pub scales: *const f32,
    pub shifts: *const f32,
    /// These two are the first row, and the distance in bytes to the next. They may be the same.
    pub addend: (*const u8, isize),
    pub output: (*mut u8, isize),
}

/// The sums' rows must be readable in whole vectors.
impl Routine for (&Finish, &Sums) {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "this form unrolls into registers")]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (finish, sums) = (*self.0, self.1);
        // SAFETY: the caller vouches for the sums, and for their rows and columns of the rest.
        unsafe {
            match finish.ending {
                Ending::Sums | Ending::Floats => finish.store_words(simd, sums),
                Ending::Bytes(range) => finish.store_bytes(simd, sums, range, None),
                Ending::Added(own, sum) => {
                    finish.store_bytes(simd, sums, sum.range, Some((own, sum)))
                }
            }
        }
    }
}

impl Finish {
    #[inline(always)]
    unsafe fn scaled<S: Simd>(&self, simd: S, sums: S::Vector, column: usize) -> S::Vector {
        // SAFETY: both lists have slack for a whole vector.
        unsafe {
            simd.to_floats(sums)
                .mul_add(simd.load(self.scales.add(column)), simd.load(self.shifts.add(column)))
        }
    }

    #[inline(always)]
    unsafe fn store_words<S: Simd>(&self, simd: S, sums: &Sums) {
        let (first, count) = (sums.columns.start, sums.columns.len());
        for (index, row) in sums.rows.clone().enumerate() {
            for done in (0..count).step_by(S::LANES) {
                // SAFETY: the caller vouches for these columns of both rows.
                unsafe {
                    let mut values = simd.load(sums.data.add(index * sums.stride + done));
                    if matches!(self.ending, Ending::Floats) {
                        values = self.scaled(simd, values, first + done);
                    }
                    let output = self.output.0.offset(row as isize * self.output.1).cast::<f32>();
                    values.store_up_to(output.add(first + done), count - done);
                }
            }
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "this form unrolls into registers")]
    unsafe fn store_bytes<S: Simd>(
        &self,
        simd: S,
        sums: &Sums,
        range: ByteRange,
        added: Option<(ByteRange, Addition)>,
    ) {
        let Sums { data, stride, rows, columns } = sums.clone();
        let (zeros, rounder) = (simd.splat(0.0), simd.splat(ROUNDER));
        for first in (0..rows.len()).step_by(ROWS) {
            let (mut sources, mut addends, mut targets) =
                ([data; ROWS], [self.addend.0; ROWS], [self.output.0; ROWS]);
            for i in 0..ROWS {
                // The last row stands in for any that are missing.
                let index = (first + i).min(rows.len() - 1);
                let row = (rows.start + index) as isize;
                sources[i] = data.wrapping_add(index * stride).wrapping_sub(columns.start);
                addends[i] = addends[i].wrapping_offset(row * self.addend.1);
                targets[i] = targets[i].wrapping_offset(row * self.output.1);
            }
            let mut column = columns.start;
            while column < columns.end {
                let (mut values, mut places, left) = ([zeros; ROWS], targets, columns.end - column);
                // SAFETY: the caller vouches for these, and addends are read before any store.
                unsafe {
                    for i in 0..ROWS {
                        values[i] =
                            self.scaled(simd, simd.load(sources[i].wrapping_add(column)), column);
                        places[i] = targets[i].add(column);
                        if let Some((own, Addition { factors, offset, .. })) = added {
                            let [low, high] = own.bounds();
                            let kept =
                                values[i].at_least(simd.splat(low)).at_most(simd.splat(high));
                            let second = load_floats(simd, addends[i].add(column), left)
                                .mul_add(simd.splat(factors[1]), simd.splat(offset));
                            values[i] =
                                (kept + rounder - rounder).mul_add(simd.splat(factors[0]), second);
                        }
                    }
                    range.store(simd, values, places, left);
                }
                column += S::LANES;
            }
        }
    }
}
