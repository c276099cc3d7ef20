//! Conversions between `f16` and `f32` that are fast enough to sit inside a matrix product.
//!
//! The `half` crate's make a call for every eight values on x86-64.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::simd::Cpu;

/// Converts each value exactly. The slices must be equally long.
pub fn widen(cpu: Cpu, source: &[f16], target: &mut [f32]) {
    assert_eq!(source.len(), target.len());
    let done = vectors::widen(cpu, source, target);
    source[done..].convert_to_f32_slice(&mut target[done..]);
}

/// Replaces each value by the nearest `f16`, ties to even, which past its range is infinity.
pub fn round(values: &mut [f32]) {
    let done = vectors::round(values);
    values[done..].iter_mut().for_each(|value| *value = f16::from_f32(*value).to_f32());
}

#[cfg(not(target_arch = "x86_64"))]
mod vectors {
    pub fn widen(_: super::Cpu, _: &[half::f16], _: &mut [f32]) -> usize {
        0
    }

    pub fn round(_: &mut [f32]) -> usize {
        0
    }
}

/// Each function does the whole vectors, and says how many values they have.
#[cfg(target_arch = "x86_64")]
mod vectors {
    use std::arch::x86_64::*;

    use half::f16;

    use crate::device::cpu::Isa;

    pub fn widen(cpu: super::Cpu, source: &[f16], target: &mut [f32]) -> usize {
        match cpu.isa() {
            // SAFETY: `cpu` proves the feature.
            Isa::Avx512 => unsafe { widen_by_16(source, target) },
            // SAFETY: the feature has just been detected.
            Isa::Avx2 if is_x86_feature_detected!("f16c") => unsafe { widen_by_8(source, target) },
            _ => 0,
        }
    }

    pub fn round(values: &mut [f32]) -> usize {
        // SAFETY: the feature has just been detected.
        if is_x86_feature_detected!("f16c") { unsafe { round_by_8(values) } } else { 0 }
    }

    #[target_feature(enable = "avx512f")]
    fn widen_by_16(source: &[f16], target: &mut [f32]) -> usize {
        for (from, to) in source.as_chunks::<16>().0.iter().zip(target.as_chunks_mut::<16>().0) {
            // SAFETY: each chunk is one vector.
            unsafe {
                let halves = _mm256_loadu_si256(from.as_ptr().cast());
                _mm512_storeu_ps(to.as_mut_ptr(), _mm512_cvtph_ps(halves));
            }
        }
        source.len() / 16 * 16
    }

    #[target_feature(enable = "f16c")]
    fn widen_by_8(source: &[f16], target: &mut [f32]) -> usize {
        for (from, to) in source.as_chunks::<8>().0.iter().zip(target.as_chunks_mut::<8>().0) {
            // SAFETY: each chunk is one vector.
            unsafe {
                let halves = _mm_loadu_si128(from.as_ptr().cast());
                _mm256_storeu_ps(to.as_mut_ptr(), _mm256_cvtph_ps(halves));
            }
        }
        source.len() / 8 * 8
    }

    #[target_feature(enable = "f16c")]
    fn round_by_8(values: &mut [f32]) -> usize {
        for chunk in values.as_chunks_mut::<8>().0 {
            // SAFETY: the chunk is one vector.
            unsafe {
                let wide = _mm256_loadu_ps(chunk.as_ptr());
                let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(wide);
                _mm256_storeu_ps(chunk.as_mut_ptr(), _mm256_cvtph_ps(halves));
            }
        }
        values.len() / 8 * 8
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_f16_widens_exactly_on_every_instruction_set() {
        // Leaving out one makes a tail.
        let all = Vec::from_iter((1..=u16::MAX).map(f16::from_bits));
        for cpu in Cpu::all() {
            let mut wide = vec![0.0; all.len()];
            widen(cpu, &all, &mut wide);
            for (half, wide) in all.iter().zip(wide) {
                assert!(half.to_f32_const() == wide || half.is_nan() && wide.is_nan(), "{half}");
            }
        }
    }

    #[test]
    fn rounding_is_to_the_nearest_even_in_vectors_and_in_the_tail() {
        let cases = [(2049.0, 2048.0), (2051.0, 2052.0), (-7e4, f32::NEG_INFINITY), (1e-9, 0.0)];
        for (value, expected) in cases {
            let mut values = [value; 11];
            round(&mut values);
            assert_eq!(values, [expected; 11]);
        }
    }
}
