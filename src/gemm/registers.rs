//! A microkernel's sums: what they start from, one step of adding to them, and how they are stored.

use std::ptr::{null, null_mut};

use crate::device::cpu::CACHE_LINE;
use crate::device::cpu::simd::{Simd, Vector};

/// Says that `output = clamp(alpha * sums + bias + beta * addend)`.
#[derive(Clone, Copy)]
pub struct TileOutput {
    /// How many of the tile's columns are real.
    pub columns: usize,
    pub alpha: f32,
    /// One value for each column, or null.
    pub bias: *const f32,
    /// A matrix or null. It may be the output itself.
    pub addend: *const f32,
    pub addend_stride: isize,
    pub beta: f32,
    pub clamp: Option<[f32; 2]>,
    pub data: *mut f32,
    pub stride: isize,
}

pub type Registers<S, const ROWS: usize, const VECTORS: usize> =
    [[<S as Simd>::Vector; VECTORS]; ROWS];

// Indexing keeps the loops in the plain form that the compiler unrolls into registers.
#[allow(clippy::needless_range_loop)]
impl TileOutput {
    /// No epilogue, and no place yet.
    pub const PLAIN: Self = Self {
        columns: 0,
        alpha: 1.0,
        bias: null(),
        addend: null(),
        addend_stride: 0,
        beta: 1.0,
        clamp: None,
        data: null_mut(),
        stride: 0,
    };

    /// The same, continuing the sums that are in the output.
    #[inline(always)]
    pub fn adding_to_output(self) -> Self {
        Self { addend: self.data, addend_stride: self.stride, ..self }
    }

    #[inline(always)]
    pub fn skip_rows(&mut self, rows: usize) {
        self.data = self.data.wrapping_offset(rows as isize * self.stride);
        self.addend = self.addend.wrapping_offset(rows as isize * self.addend_stride);
    }

    /// The sums' first values.
    ///
    /// # Safety
    /// The bias must be valid for the columns, which must fill all but the last of the vectors.
    #[inline(always)]
    pub unsafe fn start<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
    ) -> Registers<S, ROWS, VECTORS> {
        // The tile's rows are far apart, which hardware prefetchers do not follow.
        for row in 0..ROWS as isize {
            for column in (0..VECTORS * S::LANES).step_by(CACHE_LINE / size_of::<f32>()) {
                simd.prefetch_l1(self.data.wrapping_offset(row * self.stride).wrapping_add(column));
            }
        }
        // The bias costs nothing as the sums' first value, but must not be scaled.
        if S::SUMS_FLOATS && self.alpha != 1.0 {
            return [[simd.splat(0.0); VECTORS]; ROWS];
        }
        // SAFETY: the caller vouches for the bias.
        [unsafe { self.bias(simd) }; ROWS]
    }

    /// # Safety
    /// As for [`Self::start`], and the matrices must be valid for the rows and columns.
    #[inline(always)]
    pub unsafe fn finish<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        mut sums: Registers<S, ROWS, VECTORS>,
    ) {
        macro_rules! each {
            (|$r:ident, $v:ident| $body:expr) => {
                for $r in 0..ROWS {
                    for $v in 0..VECTORS {
                        $body
                    }
                }
            };
        }
        let offset = |r: usize, v: usize, stride| r as isize * stride + (v * S::LANES) as isize;
        // SAFETY: only real columns of the tile's rows are touched.
        unsafe {
            if S::SUMS_FLOATS && self.alpha != 1.0 {
                let (alpha, bias) = (simd.splat(self.alpha), self.bias::<S, VECTORS>(simd));
                each!(|r, v| sums[r][v] = sums[r][v].mul_add(alpha, bias[v]));
            }
            if !self.addend.is_null() {
                each!(|r, v| {
                    let addend = self.addend.offset(offset(r, v, self.addend_stride));
                    let addend = simd.load_up_to(addend, self.filled::<S, VECTORS>(v));
                    sums[r][v] = simd.add_sums(addend, simd.splat(self.beta), sums[r][v]);
                });
            }
            if S::SUMS_FLOATS
                && let Some([low, high]) = self.clamp
            {
                let (low, high) = (simd.splat(low), simd.splat(high));
                each!(|r, v| sums[r][v] = sums[r][v].at_least(low).at_most(high));
            }
            each!(|r, v| {
                let output = self.data.offset(offset(r, v, self.stride));
                sums[r][v].store_up_to(output, self.filled::<S, VECTORS>(v));
            });
        }
    }

    /// How many lanes of a vector are real columns, or more than it has if all are.
    #[inline(always)]
    fn filled<S: Simd, const VECTORS: usize>(&self, vector: usize) -> usize {
        if vector + 1 < VECTORS { S::LANES } else { self.columns - vector * S::LANES }
    }

    #[inline(always)]
    unsafe fn bias<S: Simd, const VECTORS: usize>(&self, simd: S) -> [S::Vector; VECTORS] {
        let mut bias = [simd.splat(0.0); VECTORS];
        if !self.bias.is_null() {
            for v in 0..VECTORS {
                // SAFETY: only real columns are read.
                bias[v] = unsafe {
                    simd.load_up_to(self.bias.add(v * S::LANES), self.filled::<S, VECTORS>(v))
                };
            }
        }
        bias
    }
}

/// One step of depth: adds `factor(row)` times a row of whole vectors to each row of sums.
///
/// # Safety
/// `right` must be readable for those vectors.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "this form unrolls into registers")]
pub unsafe fn step<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    sums: &mut Registers<S, ROWS, VECTORS>,
    factor: impl Fn(usize) -> f32,
    right: *const f32,
) {
    let mut vectors = [simd.splat(0.0); VECTORS];
    for v in 0..VECTORS {
        // SAFETY: the caller vouches for them.
        vectors[v] = unsafe { simd.load(right.add(v * S::LANES)) };
    }
    for r in 0..ROWS {
        let factor = simd.splat(factor(r));
        for v in 0..VECTORS {
            sums[r][v] = simd.dot(factor, vectors[v], sums[r][v]);
        }
    }
}
