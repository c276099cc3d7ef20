//! What becomes of a quantised layer's sums.

use crate::device::cpu::simd::bytes::{ByteRange, ROUNDER};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::gemm::Sums;

/// Vectors whose bytes fill one.
const STRIP: usize = 4;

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

/// The sums must be readable in whole strips, and for a multiple of [`STRIP`] rows.
impl Routine for (&Finish, &Sums) {
    #[inline(always)]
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
    unsafe fn store_words<S: Simd>(&self, simd: S, sums: &Sums) {
        let (first, count) = (sums.columns.start, sums.columns.len());
        for (index, row) in sums.rows.clone().enumerate() {
            for done in (0..count).step_by(S::LANES) {
                // SAFETY: the caller vouches for these columns of both rows.
                unsafe {
                    let mut values = simd.load(sums.data.add(index * sums.stride + done));
                    if matches!(self.ending, Ending::Floats) {
                        let [scales, shifts] =
                            [self.scales, self.shifts].map(|all| all.add(first + done));
                        values =
                            simd.to_floats(values).mul_add(simd.load(scales), simd.load(shifts));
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
        let (width, full, rounder) = (columns.len(), STRIP * S::LANES, simd.splat(ROUNDER));
        // Rows of one or two vectors share a strip, if their bytes follow one another.
        let is_dense =
            self.output.1 == width as isize && (added.is_none() || self.addend.1 == width as isize);
        let folds = if is_dense && (width == S::LANES || width == 2 * S::LANES) {
            STRIP / (width / S::LANES)
        } else {
            1
        };
        for done in (0..width).step_by(full) {
            let (first, count) = (columns.start + done, (folds * width - done).min(full));
            let (mut scales, mut shifts, mut offsets) =
                ([rounder; STRIP], [rounder; STRIP], [0; STRIP]);
            for i in 0..STRIP {
                let (row, vector) = if folds == 1 {
                    (0, i)
                } else if folds == 2 {
                    (i / 2, i % 2)
                } else {
                    (i, 0)
                };
                let column = vector * S::LANES;
                // SAFETY: both lists have slack for a whole strip.
                unsafe {
                    scales[i] = simd.load(self.scales.add(first + column));
                    shifts[i] = simd.load(self.shifts.add(first + column));
                }
                offsets[i] = row * stride + column;
            }
            let start = |row_stride: isize| rows.start as isize * row_stride + first as isize;
            let mut source = data.wrapping_add(done);
            let mut addend = self.addend.0.wrapping_offset(start(self.addend.1));
            let mut target = self.output.0.wrapping_offset(start(self.output.1));
            let mut left = rows.len();
            while left > 0 {
                let (count, mut values) = (count.min(left * width), scales);
                // SAFETY: the caller vouches for these, and addends are read before the store.
                unsafe {
                    for i in 0..STRIP {
                        values[i] = simd
                            .to_floats(simd.load(source.add(offsets[i])))
                            .mul_add(scales[i], shifts[i]);
                    }
                    if let Some((own, Addition { factors, offset, .. })) = added {
                        let padded;
                        let bytes = if count == full {
                            addend
                        } else {
                            padded = simd.load_first_bytes(addend, count).lanes();
                            padded.as_ptr().cast()
                        };
                        for i in 0..STRIP {
                            let [low, high] = own.bounds();
                            let kept =
                                values[i].at_least(simd.splat(low)).at_most(simd.splat(high));
                            let second = simd.to_floats(simd.load_bytes(bytes.add(i * S::LANES)));
                            let second = second.mul_add(simd.splat(factors[1]), simd.splat(offset));
                            values[i] =
                                (kept + rounder - rounder).mul_add(simd.splat(factors[0]), second);
                        }
                    }
                    range.store(simd, values, target, count);
                }
                source = source.wrapping_add(folds * stride);
                addend = addend.wrapping_offset(folds as isize * self.addend.1);
                target = target.wrapping_offset(folds as isize * self.output.1);
                left = left.saturating_sub(folds);
            }
        }
    }
}
