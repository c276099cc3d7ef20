//! The microkernels. The loop over tiles is in them, since a shallow tile takes less than a call.
//!
//! Their arithmetic is in assembly: given intrinsics, the compiler regroups the additions, and then
//! runs out of registers.

#![allow(clippy::needless_range_loop, reason = "this form unrolls into registers")]

use std::arch::asm;
use std::arch::x86_64::*;

use super::{Form, Outlier, Tiles};
use crate::device::cpu::prefetch;

const WORD: usize = size_of::<u32>();
const LANES: usize = 8;
const VECTOR: usize = LANES * WORD;

#[repr(align(32))]
struct Ones([i16; 16]);
static ONES: Ones = Ones([1; 16]);

type Sums<const ROWS: usize, const VECTORS: usize> = [[__m256i; VECTORS]; ROWS];

/// Where a tile's operands for the next step are.
#[derive(Clone, Copy)]
struct Place {
    left: *const u8,
    left_stride: usize,
    panel: *const u8,
    panel_stride: usize,
}

impl Place {
    #[inline(always)]
    unsafe fn left(self, row: usize, word: usize) -> __m256i {
        // SAFETY: the callers have AVX2, and vouch for that word of that row.
        unsafe {
            let word = self.left.add(row * self.left_stride + word * WORD);
            _mm256_castps_si256(_mm256_set1_ps(word.cast::<f32>().read_unaligned()))
        }
    }

    #[inline(always)]
    unsafe fn right<const VECTORS: usize>(self, word: usize) -> [__m256i; VECTORS] {
        // SAFETY: the callers vouch for that row of the panel.
        unsafe {
            self.panel.add(word * self.panel_stride).cast::<[__m256i; VECTORS]>().read_unaligned()
        }
    }
}

/// One step of depth, for a [`Form`].
trait Step {
    /// The words of a left-hand row, and the rows of the panel, that it reads.
    const LEFT: usize;
    const RIGHT: usize;

    unsafe fn add<const ROWS: usize, const VECTORS: usize>(
        sums: &mut Sums<ROWS, VECTORS>,
        at: Place,
    );
}

struct Octets;
struct Mixed;
struct Pairs;

impl Step for Octets {
    const LEFT: usize = 2;
    const RIGHT: usize = 2;

    #[inline(always)]
    unsafe fn add<const ROWS: usize, const VECTORS: usize>(
        sums: &mut Sums<ROWS, VECTORS>,
        at: Place,
    ) {
        // SAFETY: the caller has AVX2, and vouches for this step.
        unsafe {
            let right = [at.right::<VECTORS>(0), at.right(1)];
            for row in 0..ROWS {
                let left = [at.left(row, 0), at.left(row, 1)];
                for v in 0..VECTORS {
                    sums[row][v] = add_octet(sums[row][v], left, [right[0][v], right[1][v]]);
                }
            }
        }
    }
}

impl Step for Mixed {
    const LEFT: usize = 2;
    const RIGHT: usize = 1;

    #[inline(always)]
    unsafe fn add<const ROWS: usize, const VECTORS: usize>(
        sums: &mut Sums<ROWS, VECTORS>,
        at: Place,
    ) {
        for half in 0..2 {
            // SAFETY: the caller has AVX2, and vouches for this step.
            unsafe {
                // Puts two bytes of each word at the tops of its halves, for a shift to widen.
                let first = 0x0100_0000 + 0x0200_0200 * half as i32;
                let word = |index: i32| first + 0x0400_0400 * index;
                let order =
                    _mm256_broadcastsi128_si256(_mm_setr_epi32(word(0), word(1), word(2), word(3)));
                let mut right = at.right::<VECTORS>(0);
                for v in 0..VECTORS {
                    right[v] = _mm256_srai_epi16::<8>(_mm256_shuffle_epi8(right[v], order));
                }
                add_pairs(sums, at, half, right);
            }
        }
    }
}

impl Step for Pairs {
    const LEFT: usize = 2;
    const RIGHT: usize = 2;

    #[inline(always)]
    unsafe fn add<const ROWS: usize, const VECTORS: usize>(
        sums: &mut Sums<ROWS, VECTORS>,
        at: Place,
    ) {
        for word in 0..2 {
            // SAFETY: the caller has AVX2, and vouches for this step.
            unsafe { add_pairs(sums, at, word, at.right(word)) };
        }
    }
}

/// The ones stay in memory, as no register is left for them.
#[target_feature(enable = "avx2")]
#[inline]
fn add_octet(mut sums: __m256i, left: [__m256i; 2], right: [__m256i; 2]) -> __m256i {
    // SAFETY: the function has the feature, and touches only these registers and the constant.
    unsafe {
        asm!(
            "vpmaddubsw {first}, {left0}, {right0}",
            "vpmaddubsw {second}, {left1}, {right1}",
            "vpaddw {first}, {first}, {second}",
            "vpmaddwd {first}, {first}, [{ones}]",
            "vpaddd {sums}, {sums}, {first}",
            first = out(ymm_reg) _,
            second = out(ymm_reg) _,
            left0 = in(ymm_reg) left[0],
            left1 = in(ymm_reg) left[1],
            right0 = in(ymm_reg) right[0],
            right1 = in(ymm_reg) right[1],
            ones = in(reg) ONES.0.as_ptr(),
            sums = inout(ymm_reg) sums,
            options(readonly, nostack, preserves_flags),
        );
    }
    sums
}

#[target_feature(enable = "avx2")]
#[inline]
unsafe fn add_pairs<const ROWS: usize, const VECTORS: usize>(
    sums: &mut Sums<ROWS, VECTORS>,
    at: Place,
    word: usize,
    right: [__m256i; VECTORS],
) {
    for row in 0..ROWS {
        // SAFETY: the caller vouches for the word, and only these registers are touched.
        unsafe {
            let left = at.left(row, word);
            for v in 0..VECTORS {
                asm!(
                    "vpmaddwd {products}, {left}, {right}",
                    "vpaddd {sums}, {sums}, {products}",
                    products = out(ymm_reg) _,
                    left = in(ymm_reg) left,
                    right = in(ymm_reg) right[v],
                    sums = inout(ymm_reg) sums[row][v],
                    options(readonly, nostack, preserves_flags),
                );
            }
        }
    }
}

/// The heights are the most whose sums fit 16 registers beside a step's operands.
#[target_feature(enable = "avx2")]
pub unsafe fn any_form(form: Form, tiles: &Tiles) {
    // SAFETY: the caller vouches for the tiles.
    unsafe {
        match form {
            Form::Octets => columns::<Octets, 4>(tiles),
            Form::Mixed => columns::<Mixed, 6>(tiles),
            Form::Pairs => columns::<Pairs, 6>(tiles),
        }
    }
}

#[target_feature(enable = "avx2")]
unsafe fn columns<S: Step, const ROWS: usize>(tiles: &Tiles) {
    let whole = tiles.rows / ROWS * ROWS;
    for column in (0..tiles.columns).step_by(2 * LANES) {
        // SAFETY: these are some of the rows and columns that the caller vouches for.
        unsafe {
            if column + LANES < tiles.columns {
                sweep::<S, ROWS, 2>(tiles, 0..whole, column);
                sweep::<S, 1, 2>(tiles, whole..tiles.rows, column);
            } else {
                sweep::<S, ROWS, 1>(tiles, 0..whole, column);
                sweep::<S, 1, 1>(tiles, whole..tiles.rows, column);
            }
        }
    }
}

/// Multiplies whole tiles of rows, and meanwhile fetches what is ahead.
#[target_feature(enable = "avx2")]
unsafe fn sweep<S: Step, const ROWS: usize, const VECTORS: usize>(
    tiles: &Tiles,
    rows: std::ops::Range<usize>,
    column: usize,
) {
    if rows.is_empty() {
        return;
    }
    let Tiles { left: (left, left_stride), sums: (target, stride), .. } = *tiles;
    let (steps, panel_stride) = (tiles.steps / S::RIGHT, tiles.columns * WORD);
    let (mut ahead, pace) =
        (tiles.ahead.0, tiles.ahead.1.div_ceil((rows.len() / ROWS * steps).max(1)));
    let panel = tiles.panel.wrapping_add(column * WORD);
    for first in rows.step_by(ROWS) {
        // SAFETY: the caller vouches for these rows and columns, and for every step.
        unsafe {
            let starts = tiles.starts.add(column).cast::<[__m256i; VECTORS]>().read_unaligned();
            let mut sums = [starts; ROWS];
            let mut at =
                Place { left: left.add(first * left_stride), left_stride, panel, panel_stride };
            for _ in 0..steps {
                prefetch::to_l2(ahead);
                S::add(&mut sums, at);
                at.left = at.left.wrapping_add(S::LEFT * WORD);
                at.panel = at.panel.wrapping_add(S::RIGHT * panel_stride);
                ahead = ahead.wrapping_add(pace);
            }
            for row in 0..ROWS {
                let target = target.byte_add((first + row) * stride).add(column);
                target.cast::<[__m256i; VECTORS]>().write_unaligned(sums[row]);
            }
        }
    }
}

/// One byte times one weight cannot saturate.
#[target_feature(enable = "avx2")]
pub unsafe fn outliers(tiles: &Tiles, first: usize, outliers: &[Outlier]) {
    let (width, ones) = (tiles.columns * WORD, _mm256_set1_epi16(1));
    for &Outlier { row, word, bits } in outliers {
        let weights = tiles.panel.wrapping_add(word as usize * width);
        let sums = tiles.sums.0.wrapping_byte_add((row as usize - first) * tiles.sums.1);
        let left = _mm256_set1_epi32(bits as i32);
        for at in (0..width).step_by(VECTOR) {
            // SAFETY: the caller vouches for the outlier's row of the sums, and of the panel.
            unsafe {
                let (right, sums) =
                    (_mm256_loadu_si256(weights.add(at).cast()), sums.byte_add(at).cast());
                let products = _mm256_madd_epi16(_mm256_maddubs_epi16(left, right), ones);
                _mm256_storeu_si256(sums, _mm256_add_epi32(_mm256_loadu_si256(sums), products));
            }
        }
    }
}
