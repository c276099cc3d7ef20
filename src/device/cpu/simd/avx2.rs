//! AVX2 with FMA: 16 registers of 8 lanes.

use std::arch::x86_64::*;

use super::bytes::ByteRange;
use super::{Routine, Simd, Vector, arithmetic, lanewise};

#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

#[derive(Clone, Copy)]
pub struct F32x8(__m256);

impl Avx2 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Self(()))
    }

    #[target_feature(enable = "avx2,fma")]
    #[inline]
    unsafe fn enter(self, routine: impl Routine) {
        // SAFETY: the caller vouches for the routine.
        unsafe { routine.run(self) }
    }
}

/// Selects the first `count` lanes.
#[inline(always)]
unsafe fn mask(count: usize) -> __m256i {
    // SAFETY: the callers hold proof of AVX2.
    unsafe {
        let lane_numbers = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
        _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), lane_numbers)
    }
}

/// Loading half-rows into place saves the shuffles that would cross a register's halves.
#[inline(always)]
pub(super) unsafe fn transpose_8x8(
    source: *const f32,
    source_stride: isize,
    target: *mut f32,
    target_stride: usize,
) {
    for half in [0, 4] {
        // SAFETY: the callers hold proof of AVX, and vouch for the squares.
        unsafe {
            let mut rows = [_mm256_setzero_ps(); 4];
            for (index, row) in rows.iter_mut().enumerate() {
                let upper = source.offset(index as isize * source_stride).add(half);
                *row = _mm256_loadu2_m128(upper.offset(4 * source_stride), upper);
            }
            let [a, b, c, d] = rows;
            let pairs = [
                (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d)),
                (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)),
            ];
            for (index, (ab, cd)) in pairs.into_iter().enumerate() {
                let target = target.add((half + 2 * index) * target_stride);
                _mm256_storeu_ps(target, _mm256_shuffle_ps::<0b01_00_01_00>(ab, cd));
                _mm256_storeu_ps(
                    target.add(target_stride),
                    _mm256_shuffle_ps::<0b11_10_11_10>(ab, cd),
                );
            }
        }
    }
}

impl Simd for Avx2 {
    type Vector = F32x8;
    const LANES: usize = 8;
    const REGISTERS: usize = 16;

    #[inline]
    unsafe fn enable(self, routine: impl Routine) {
        // SAFETY: `self` proves the features, and the caller vouches for the routine.
        unsafe { self.enter(routine) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> F32x8 {
        // SAFETY: `self` proves AVX2.
        F32x8(unsafe { _mm256_set1_ps(value) })
    }

    #[inline(always)]
    unsafe fn load(self, source: *const f32) -> F32x8 {
        // SAFETY: `self` proves AVX2, and the caller vouches for `source`.
        F32x8(unsafe { _mm256_loadu_ps(source) })
    }

    #[inline(always)]
    unsafe fn load_partial(self, source: *const f32, count: usize) -> F32x8 {
        // SAFETY: as for `load`; lanes outside the mask are not read.
        F32x8(unsafe { _mm256_maskload_ps(source, mask(count)) })
    }

    #[inline(always)]
    unsafe fn load_bytes(self, source: *const u8) -> F32x8 {
        // SAFETY: `self` proves AVX2, and the caller vouches for `source`.
        F32x8(unsafe { _mm256_castsi256_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(source.cast()))) })
    }

    #[inline(always)]
    fn to_floats(self, integers: F32x8) -> F32x8 {
        // SAFETY: `self` proves AVX2.
        F32x8(unsafe { _mm256_cvtepi32_ps(_mm256_castps_si256(integers.0)) })
    }

    #[inline(always)]
    fn or_shifted(self, low: F32x8, high: F32x8, bits: u32) -> F32x8 {
        // SAFETY: `self` proves AVX2.
        F32x8(unsafe {
            let high =
                _mm256_sllv_epi32(_mm256_castps_si256(high.0), _mm256_set1_epi32(bits as i32));
            _mm256_castsi256_ps(_mm256_or_si256(_mm256_castps_si256(low.0), high))
        })
    }

    /// Packing saturates, and works within each 128 bits, which the last step puts in order.
    #[inline(always)]
    fn narrow(self, [a, b, c, d]: [F32x8; 4], range: ByteRange) -> F32x8 {
        // SAFETY: `self` proves AVX2.
        F32x8(unsafe {
            let zero = _mm256_set1_epi16(range.zero.into());
            let ab = _mm256_packs_epi32(_mm256_cvtps_epi32(a.0), _mm256_cvtps_epi32(b.0));
            let cd = _mm256_packs_epi32(_mm256_cvtps_epi32(c.0), _mm256_cvtps_epi32(d.0));
            let bytes =
                _mm256_packus_epi16(_mm256_adds_epi16(ab, zero), _mm256_adds_epi16(cd, zero));
            let bytes = _mm256_max_epu8(bytes, _mm256_set1_epi8(range.least as i8));
            let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
            _mm256_castsi256_ps(_mm256_permutevar8x32_epi32(bytes, order))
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
        unsafe { transpose_8x8(source, source_stride, target, target_stride) }
    }
}

arithmetic!(F32x8: Add add _mm256_add_ps, Sub sub _mm256_sub_ps);
arithmetic!(F32x8: Mul mul _mm256_mul_ps, Div div _mm256_div_ps);

impl Vector for F32x8 {
    const LANES: usize = 8;

    // `max` and `min` give their second operand when either is NaN.
    lanewise! {
        fn mul_add(x, factor, addend) = _mm256_fmadd_ps(x, factor, addend);
        fn at_least(x, bound) = _mm256_max_ps(bound, x);
        fn at_most(x, bound) = _mm256_min_ps(bound, x);
        fn maximum(x, y) = _mm256_or_ps(_mm256_max_ps(y, x), _mm256_cmp_ps::<_CMP_UNORD_Q>(y, y));
        fn abs(x) = _mm256_andnot_ps(_mm256_set1_ps(-0.0), x);
        fn sqrt(x) = _mm256_sqrt_ps(x);
        fn if_less(x, limit, below, otherwise) =
            _mm256_blendv_ps(otherwise, below, _mm256_cmp_ps::<_CMP_LT_OQ>(x, limit));
        fn permute(x, sources) = _mm256_permutevar8x32_ps(x, _mm256_castps_si256(sources));
        fn shift_into_exponent(x) =
            _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(x)));
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32) {
        // SAFETY: `self` proves AVX2, and the caller vouches for `target`.
        unsafe { _mm256_storeu_ps(target, self.0) }
    }

    /// Stores 4, 2 and 1 lanes as needed: the masked store takes dozens of cycles on AMD cores.
    #[inline(always)]
    unsafe fn store_partial(self, mut target: *mut f32, count: usize) {
        // SAFETY: as for `store`; the pieces add up to `count` lanes.
        unsafe {
            if count >= 8 {
                return self.store(target);
            }
            let mut rest = _mm256_castps256_ps128(self.0);
            if count & 4 != 0 {
                _mm_storeu_ps(target, rest);
                rest = _mm256_extractf128_ps::<1>(self.0);
                target = target.add(4);
            }
            if count & 2 != 0 {
                _mm_storeu_si64(target.cast(), _mm_castps_si128(rest));
                rest = _mm_movehl_ps(rest, rest);
                target = target.add(2);
            }
            if count & 1 != 0 {
                _mm_store_ss(target, rest);
            }
        }
    }
}
