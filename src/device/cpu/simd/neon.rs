//! NEON, which every 64-bit Arm CPU has: 32 registers of 4 lanes.

use std::arch::aarch64::*;

use super::{Routine, Simd, Vector, arithmetic, lanewise};

#[derive(Clone, Copy, Debug)]
pub struct Neon;

#[derive(Clone, Copy)]
pub struct F32x4(float32x4_t);

impl Simd for Neon {
    type Vector = F32x4;
    const LANES: usize = 4;
    const REGISTERS: usize = 32;

    #[inline]
    unsafe fn enable(self, routine: impl Routine) {
        // SAFETY: the caller vouches for the routine.
        unsafe { routine.run(self) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> F32x4 {
        // SAFETY: NEON is part of the target.
        F32x4(unsafe { vdupq_n_f32(value) })
    }

    #[inline(always)]
    unsafe fn load(self, source: *const f32) -> F32x4 {
        // SAFETY: the caller vouches for `source`.
        F32x4(unsafe { vld1q_f32(source) })
    }
}

arithmetic!(F32x4: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);

impl Vector for F32x4 {
    const LANES: usize = 4;

    // `vmaxq` and `vminq` give NaN when either operand is.
    lanewise! {
        fn mul_add(x, factor, addend) = vfmaq_f32(addend, x, factor);
        fn at_least(x, bound) = vmaxq_f32(x, bound);
        fn at_most(x, bound) = vminq_f32(x, bound);
        fn maximum(x, y) = vmaxq_f32(x, y);
        fn abs(x) = vabsq_f32(x);
        fn sqrt(x) = vsqrtq_f32(x);
        fn if_less(x, limit, below, otherwise) = vbslq_f32(vcltq_f32(x, limit), below, otherwise);
        fn shift_into_exponent(x) =
            vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(x)));
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32) {
        // SAFETY: the caller vouches for `target`.
        unsafe { vst1q_f32(target, self.0) }
    }
}
