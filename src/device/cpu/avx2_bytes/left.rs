//! Makes left-hand matrices from rows of bytes.

use std::arch::x86_64::*;

use super::{OCTET, Outlier, RowCopy};

const VECTOR: usize = size_of::<__m256i>();
/// The most that the four bytes of a 16-bit sum may add up to. Times -128, it is `i16::MIN`.
const LIMIT: u32 = 256;
/// The rows whose share of the outliers the first may spend, since outliers come in clusters.
const GRACE_ROWS: usize = 8;

#[target_feature(enable = "avx2")]
pub unsafe fn limit(copy: RowCopy, outliers: &mut [Outlier]) -> Option<usize> {
    let RowCopy { rows, depth, source, target } = copy;
    let words = _mm256_set1_epi32((depth % VECTOR / size_of::<u32>()) as i32);
    let tail = _mm256_cmpgt_epi32(words, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    let (share, mut count) = (outliers.len().div_ceil(rows), 0);
    for row in 0..rows {
        let (from, to) =
            (source.0.wrapping_add(row * source.1), target.0.wrapping_add(row * target.1));
        for at in (0..depth).step_by(VECTOR) {
            // SAFETY: no more than the row is read, and the target has room for whole vectors.
            let (bytes, copied) = unsafe {
                let bytes = match at + VECTOR <= depth {
                    true => _mm256_loadu_si256(from.add(at).cast()),
                    false => _mm256_maskload_epi32(from.add(at).cast(), tail),
                };
                _mm256_storeu_si256(to.add(at).cast(), bytes);
                (bytes, &mut *to.add(at).cast::<[u8; VECTOR]>())
            };
            let excesses = excesses(bytes);
            if excesses != 0 {
                count += take_out(copied, excesses, [row, at], &mut outliers[count..])?;
            }
        }
        if count > share * (row + GRACE_ROWS) {
            return None;
        }
    }
    Some(count)
}

/// A bit for the first of each four bytes that are over the limit: a pair, and the pair a word on.
#[target_feature(enable = "avx2")]
fn excesses(bytes: __m256i) -> u32 {
    let pairs = _mm256_maddubs_epi16(bytes, _mm256_set1_epi8(1));
    let fours = _mm256_add_epi16(pairs, _mm256_srli_epi64::<32>(pairs));
    let is_over = _mm256_cmpgt_epi16(fours, _mm256_set1_epi16(LIMIT as i16));
    _mm256_movemask_epi8(is_over) as u32 & 0x0505_0505
}

/// Moves the largest bytes to `outliers` until the rest keep the rule, and counts them.
#[inline(always)]
fn take_out(
    bytes: &mut [u8; VECTOR],
    mut excesses: u32,
    [row, at]: [usize; 2],
    outliers: &mut [Outlier],
) -> Option<usize> {
    let mut count = 0;
    while excesses != 0 {
        let first = excesses.trailing_zeros() as usize;
        let places = [0, 1, OCTET / 2, OCTET / 2 + 1].map(|offset| (first + offset) % VECTOR);
        // With the place below the byte, the greatest is found without a branch.
        let keys = places.map(|place| u32::from(bytes[place]) << 8 | place as u32);
        let greatest = keys.into_iter().fold(0, u32::max);
        let (byte, place) = (greatest >> 8, greatest as usize % VECTOR);
        let (word, bits) = (((at + place) / 4) as u32, byte << (place % 4 * 8));
        *outliers.get_mut(count)? = Outlier { row: row as u32, word, bits };
        (bytes[place], count) = (0, count + 1);
        if keys.iter().map(|key| key >> 8).sum::<u32>() - byte <= LIMIT {
            excesses &= excesses - 1;
        }
    }
    Some(count)
}

#[target_feature(enable = "avx2")]
pub unsafe fn widen(RowCopy { rows, depth, source, target }: RowCopy) {
    const HALF: usize = VECTOR / 2;
    for row in 0..rows {
        let from = source.0.wrapping_add(row * source.1);
        let to = target.0.wrapping_add(row * target.1).cast::<u16>();
        // SAFETY: all that is read lies in the row, as the last vector is moved back to end with it.
        unsafe {
            if depth < HALF {
                (0..depth).for_each(|at| *to.add(at) = (*from.add(at)).into());
                continue;
            }
            for at in (0..depth).step_by(HALF).map(|at| at.min(depth - HALF)) {
                let wide = _mm256_cvtepu8_epi16(_mm_loadu_si128(from.add(at).cast()));
                _mm256_storeu_si256(to.add(at).cast(), wide);
            }
        }
    }
}
