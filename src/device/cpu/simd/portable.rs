//! Vectors as plain arrays, which the compiler maps to whatever the target always has.

use std::ops::{Add, Div, Mul, Sub};

use super::{Routine, Simd, Vector};

#[derive(Clone, Copy, Debug)]
pub struct Portable<const LANES: usize, const REGISTERS: usize>;

#[derive(Clone, Copy)]
pub struct Array<const LANES: usize>(pub(super) [f32; LANES]);

impl<const LANES: usize, const REGISTERS: usize> Simd for Portable<LANES, REGISTERS> {
    type Vector = Array<LANES>;
    const LANES: usize = LANES;
    const REGISTERS: usize = REGISTERS;
    // The tests' stand-in for AVX-512 has more.
    const IS_PLAIN: bool = REGISTERS < 32;

    #[inline]
    unsafe fn enable(self, routine: impl Routine) {
        // SAFETY: the caller vouches for the routine.
        unsafe { routine.run(self) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Array<LANES> {
        Array([value; LANES])
    }

    #[inline(always)]
    unsafe fn load(self, source: *const f32) -> Array<LANES> {
        // SAFETY: the caller vouches for `source`.
        Array(unsafe { source.cast::<[f32; LANES]>().read_unaligned() })
    }

    /// A copy of any length is a call anyway, and kernels have hundreds of these.
    #[inline(never)]
    unsafe fn load_partial(self, source: *const f32, count: usize) -> Array<LANES> {
        // SAFETY: the caller vouches for that many.
        Array::each(|i| if i < count { unsafe { source.add(i).read_unaligned() } } else { 0.0 })
    }
}

impl<const LANES: usize> Array<LANES> {
    // A debug build does not vectorise, and would spend minutes on every lane of every kernel.
    #[cfg_attr(debug_assertions, inline(never))]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn each(lane: impl Fn(usize) -> f32) -> Self {
        Self(std::array::from_fn(lane))
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident),+) => {$(
        impl<const LANES: usize> $operator for Array<LANES> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::each(|i| self.0[i].$method(other.0[i]))
            }
        }
    )+};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl<const LANES: usize> Vector for Array<LANES> {
    const LANES: usize = LANES;

    /// Rounds twice: without the instruction, `f32::mul_add` is a slow library call.
    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    #[inline(always)]
    fn at_least(self, bound: Self) -> Self {
        self.if_less(bound, bound, self)
    }

    #[inline(always)]
    fn at_most(self, bound: Self) -> Self {
        bound.if_less(self, bound, self)
    }

    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        let raised = self.at_least(other);
        Self::each(|i| if other.0[i].is_nan() { other.0[i] } else { raised.0[i] })
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self::each(|i| self.0[i].abs())
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Self::each(|i| self.0[i].sqrt())
    }

    #[inline(always)]
    fn if_less(self, limit: Self, below: Self, otherwise: Self) -> Self {
        Self::each(|i| if self.0[i] < limit.0[i] { below.0[i] } else { otherwise.0[i] })
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        Self::each(|i| f32::from_bits(self.0[i].to_bits() << 23))
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32) {
        // SAFETY: the caller vouches for `target`.
        unsafe { target.cast::<[f32; LANES]>().write(self.0) }
    }

    #[inline(never)]
    unsafe fn store_partial(self, target: *mut f32, count: usize) {
        // SAFETY: the caller vouches for that many.
        unsafe { self.0.as_ptr().copy_to_nonoverlapping(target, count) }
    }
}
