//! AVX-512 F and BW: 32 registers of 16 lanes.

use std::arch::x86_64::*;

use super::bytes::ByteRange;
use super::{Routine, Simd, Vector, arithmetic, lanewise};

#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

#[derive(Clone, Copy)]
pub struct F32x16(__m512);

impl Avx512 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw"))
            .then_some(Self(()))
    }

    #[target_feature(enable = "avx512f,avx512bw")]
    #[inline]
    unsafe fn enter(self, routine: impl Routine) {
        // SAFETY: the caller vouches for the routine.
        unsafe { routine.run(self) }
    }
}

/// Selects the first `count` lanes, of at most 16.
#[inline(always)]
fn mask(count: usize) -> __mmask16 {
    ((1_u32 << count) - 1) as __mmask16
}

/// Selects the first `count` bytes, of at most 64.
#[inline(always)]
fn byte_mask(count: usize) -> __mmask64 {
    u64::MAX.unbounded_shr(u64::BITS - count as u32)
}

impl Simd for Avx512 {
    type Vector = F32x16;
    const LANES: usize = 16;
    const REGISTERS: usize = 32;

    #[inline]
    unsafe fn enable(self, routine: impl Routine) {
        // SAFETY: `self` proves the feature, and the caller vouches for the routine.
        unsafe { self.enter(routine) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> F32x16 {
        // SAFETY: `self` proves AVX-512F.
        F32x16(unsafe { _mm512_set1_ps(value) })
    }

    #[inline(always)]
    unsafe fn load(self, source: *const f32) -> F32x16 {
        // SAFETY: `self` proves AVX-512F, and the caller vouches for `source`.
        F32x16(unsafe { _mm512_loadu_ps(source) })
    }

    #[inline(always)]
    unsafe fn load_partial(self, source: *const f32, count: usize) -> F32x16 {
        // SAFETY: as for `load`; lanes outside the mask are not read.
        F32x16(unsafe { _mm512_maskz_loadu_ps(mask(count), source) })
    }

    #[inline(always)]
    unsafe fn load_bytes(self, source: *const u8) -> F32x16 {
        // SAFETY: `self` proves AVX-512 F and BW, and the caller vouches for `source`.
        F32x16(unsafe { _mm512_castsi512_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(source.cast()))) })
    }

    #[inline(always)]
    unsafe fn load_first_bytes(self, source: *const u8, count: usize) -> F32x16 {
        // SAFETY: as for `load_bytes`; bytes outside the mask are not read.
        F32x16(unsafe {
            _mm512_castsi512_ps(_mm512_maskz_loadu_epi8(byte_mask(count), source.cast()))
        })
    }

    #[inline(always)]
    unsafe fn store_first_bytes(self, vector: F32x16, target: *mut u8, count: usize) {
        // SAFETY: the caller vouches for `target`; bytes outside the mask are not written.
        unsafe {
            _mm512_mask_storeu_epi8(target.cast(), byte_mask(count), _mm512_castps_si512(vector.0))
        }
    }

    #[inline(always)]
    fn to_floats(self, integers: F32x16) -> F32x16 {
        // SAFETY: `self` proves AVX-512 F and BW.
        F32x16(unsafe { _mm512_cvtepi32_ps(_mm512_castps_si512(integers.0)) })
    }

    #[inline(always)]
    fn or_shifted(self, low: F32x16, high: F32x16, bits: u32) -> F32x16 {
        // SAFETY: `self` proves AVX-512 F and BW.
        F32x16(unsafe {
            let high =
                _mm512_sllv_epi32(_mm512_castps_si512(high.0), _mm512_set1_epi32(bits as i32));
            _mm512_castsi512_ps(_mm512_or_si512(_mm512_castps_si512(low.0), high))
        })
    }

    /// Packing saturates, and works within each 128 bits, which the last step puts in order.
    #[inline(always)]
    fn narrow(self, [a, b, c, d]: [F32x16; 4], range: ByteRange) -> F32x16 {
        // SAFETY: `self` proves AVX-512 F and BW.
        F32x16(unsafe {
            let zero = _mm512_set1_epi16(range.zero.into());
            let ab = _mm512_packs_epi32(_mm512_cvtps_epi32(a.0), _mm512_cvtps_epi32(b.0));
            let cd = _mm512_packs_epi32(_mm512_cvtps_epi32(c.0), _mm512_cvtps_epi32(d.0));
            let bytes =
                _mm512_packus_epi16(_mm512_adds_epi16(ab, zero), _mm512_adds_epi16(cd, zero));
            let bytes = _mm512_max_epu8(bytes, _mm512_set1_epi8(range.least as i8));
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            _mm512_castsi512_ps(_mm512_permutexvar_epi32(order, bytes))
        })
    }

    #[inline(always)]
    unsafe fn transpose(
        self,
        source: *const f32,
        source_stride: isize,
        target: *mut f32,
        target_stride: usize,
    ) {
        // SAFETY: `self` proves AVX, and the caller vouches for the squares.
        unsafe { super::avx2::transpose_8x8(source, source_stride, target, target_stride) }
    }
}

arithmetic!(F32x16: Add add _mm512_add_ps, Sub sub _mm512_sub_ps);
arithmetic!(F32x16: Mul mul _mm512_mul_ps, Div div _mm512_div_ps);

impl Vector for F32x16 {
    const LANES: usize = 16;

    // `max` and `min` give their second operand when either is NaN.
    lanewise! {
        fn mul_add(x, factor, addend) = _mm512_fmadd_ps(x, factor, addend);
        fn at_least(x, bound) = _mm512_max_ps(bound, x);
        fn at_most(x, bound) = _mm512_min_ps(bound, x);
        fn maximum(x, y) = _mm512_mask_max_ps(y, _mm512_cmp_ps_mask::<_CMP_ORD_Q>(y, y), y, x);
        fn abs(x) = _mm512_abs_ps(x);
        fn sqrt(x) = _mm512_sqrt_ps(x);
        fn if_less(x, limit, below, otherwise) =
            _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(x, limit), otherwise, below);
        fn permute(x, sources) = _mm512_permutexvar_ps(_mm512_castps_si512(sources), x);
        fn shift_into_exponent(x) =
            _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(x)));
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32) {
        // SAFETY: `self` proves AVX-512F, and the caller vouches for `target`.
        unsafe { _mm512_storeu_ps(target, self.0) }
    }

    #[inline(always)]
    unsafe fn store_partial(self, target: *mut f32, count: usize) {
        // SAFETY: as for `store`; lanes outside the mask are not written.
        unsafe { _mm512_mask_storeu_ps(target, mask(count), self.0) }
    }
}
