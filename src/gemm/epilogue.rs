//! What happens to a product's sums on their way to memory.

use std::ops::Range;

use super::Activation;
use crate::device::cpu::simd::{Routine, Simd, Vector};

/// `activation(alpha * sum + bias + beta * addend)`, but for the addend itself.
#[derive(Clone, Copy, Debug)]
pub struct Epilogue<'a> {
    pub alpha: f32,
    /// One value for each column of each group.
    pub bias: Option<&'a [f32]>,
    pub beta: f32,
    pub activation: Activation,
}

impl Epilogue<'_> {
    /// Leaves sums as they are, and adds any addend unscaled.
    pub const PLAIN: Self =
        Self { alpha: 1.0, bias: None, beta: 1.0, activation: Activation::Identity };

    /// Its part that runs in registers, for up to `count` columns from `column` on.
    #[inline(always)]
    pub fn for_columns<S: Simd>(&self, simd: S, column: usize, count: usize) -> VectorEpilogue<S> {
        let [low, high] = self.activation.split().0.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        let bias = match self.bias {
            // SAFETY: no more is read than the rest of the slice holds.
            Some(bias) => unsafe {
                simd.load_up_to(bias[column..].as_ptr(), count.min(bias.len() - column))
            },
            None => simd.splat(0.0),
        };
        let (alpha, beta) = (simd.splat(self.alpha), simd.splat(self.beta));
        VectorEpilogue {
            simd,
            alpha,
            bias,
            beta,
            low: simd.splat(low),
            high: simd.splat(high),
            count,
        }
    }
}

/// An [`Epilogue`] for one vector of columns, without any activation but a clamp.
#[derive(Clone, Copy)]
pub struct VectorEpilogue<S: Simd> {
    simd: S,
    alpha: S::Vector,
    bias: S::Vector,
    beta: S::Vector,
    low: S::Vector,
    high: S::Vector,
    count: usize,
}

impl<S: Simd> VectorEpilogue<S> {
    /// # Safety
    /// Both addresses must be valid for its columns.
    #[inline(always)]
    pub unsafe fn store(&self, sums: S::Vector, addend: Option<*const f32>, output: *mut f32) {
        let mut result = sums.mul_add(self.alpha, self.bias);
        // SAFETY: the caller vouches for the addresses.
        unsafe {
            if let Some(addend) = addend {
                result = self.simd.load_up_to(addend, self.count).mul_add(self.beta, result);
            }
            result.at_least(self.low).at_most(self.high).store_up_to(output, self.count);
        }
    }
}

/// Finished sums in a workspace, for part of an output. Whoever is given them may change them.
#[derive(Clone, Debug)]
pub struct Sums {
    pub data: *mut f32,
    pub stride: usize,
    pub rows: Range<usize>,
    /// Counted through all groups.
    pub columns: Range<usize>,
}

/// Adds to `count` partial sums those of the slices after them, in order.
pub struct AddSlices {
    pub first: *mut f32,
    pub count: usize,
    pub slices: usize,
    pub slice_stride: usize,
}

impl Routine for AddSlices {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        /// Values that stay in the nearest cache while every slice is added to them.
        const PIECE: usize = 1024;
        for start in (0..self.count).step_by(PIECE) {
            for slice in 1..self.slices {
                for index in (start..self.count.min(start + PIECE)).step_by(S::LANES) {
                    // SAFETY: each slice has `count` values.
                    unsafe {
                        let (total, left) = (self.first.add(index), self.count - index);
                        let part = simd.load_up_to(total.add(slice * self.slice_stride), left);
                        simd.add_sums(part, simd.splat(1.0), simd.load_up_to(total, left))
                            .store_up_to(total, left);
                    }
                }
            }
        }
    }
}
