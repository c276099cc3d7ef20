//! Vectors on their way from and to the bytes of quantised tensors.

use super::{MAX_LANES, Simd, Vector};

/// Adding this to a float below 2^22 rounds it to an integer, which its low bits then hold.
pub const ROUNDER: f32 = (3 << 22) as f32;

/// How floats become bytes: each is rounded to the nearest or the even integer, `zero` is added,
/// and the result is kept from `least` to `most`. NaN gives `least`.
#[derive(Clone, Copy, Debug)]
pub struct ByteRange {
    pub zero: u8,
    pub least: u8,
    pub most: u8,
}

impl ByteRange {
    pub fn whole(zero: u8) -> Self {
        Self { zero, least: u8::MIN, most: u8::MAX }
    }

    /// The floats that give its two ends.
    #[inline(always)]
    pub fn bounds(self) -> [f32; 2] {
        [f32::from(self.least) - f32::from(self.zero), f32::from(self.most) - f32::from(self.zero)]
    }

    /// Stores the first `count` lanes of some vectors, of which four take little longer than one.
    ///
    /// # Safety
    /// `target` must be writable for `count` bytes, which are no more than the lanes.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "this form unrolls into registers")]
    pub unsafe fn store<S: Simd, const N: usize>(
        self,
        simd: S,
        vectors: [S::Vector; N],
        target: *mut u8,
        count: usize,
    ) {
        let mut four = [simd.splat(self.bounds()[1]); 4];
        for i in 0..4 {
            four[i] = vectors[i % N].at_most(four[i]);
        }
        let packed = simd.narrow(four, self);
        // SAFETY: the lanes hold four vectors' bytes, and the caller vouches for the target.
        unsafe {
            if count == N * S::LANES {
                target.copy_from_nonoverlapping(packed.lanes().as_ptr().cast(), N * S::LANES);
            } else {
                simd.store_first_bytes(packed, target, count);
            }
        }
    }
}

/// Loads a vector's worth of bytes as floats, or `count` if that is fewer.
///
/// # Safety
/// `source` must be readable for that many.
#[inline(always)]
pub unsafe fn load_floats<S: Simd>(simd: S, source: *const u8, count: usize) -> S::Vector {
    // SAFETY: neither branch reads more than the caller vouches for.
    simd.to_floats(unsafe {
        if count >= S::LANES {
            simd.load_bytes(source)
        } else {
            simd.load_bytes(simd.load_first_bytes(source, count).lanes().as_ptr().cast())
        }
    })
}

/// Copies no more bytes than a vector has, as two pieces that may overlap. A call in its
/// place would have the loop around it keep its vectors on the stack.
#[inline(always)]
pub(super) unsafe fn copy_few<S: Simd>(target: *mut u8, source: *const u8, count: usize) {
    // SAFETY: each piece lies within `count`, which the caller vouches for.
    let piece =
        |at: usize, size| unsafe { target.add(at).copy_from_nonoverlapping(source.add(at), size) };
    macro_rules! two_pieces {
        ($($size:literal)+) => {$(
            if 4 * S::LANES > $size && count >= $size {
                piece(0, $size);
                return piece(count - $size, $size);
            }
        )+};
    }
    two_pieces!(32 16 8 4 2 1);
}

/// A vector whose lanes have the bits that `lane` gives.
#[inline(always)]
pub(super) fn from_words<S: Simd>(simd: S, lane: impl Fn(usize) -> u32) -> S::Vector {
    let mut words = [0; MAX_LANES];
    for (index, word) in words[..S::LANES].iter_mut().enumerate() {
        *word = lane(index);
    }
    // SAFETY: the array holds any vector.
    unsafe { simd.load(words.as_ptr().cast()) }
}

/// [`Simd::narrow`] in plain code.
#[inline(always)]
pub(super) fn narrow<S: Simd>(simd: S, vectors: [S::Vector; 4], range: ByteRange) -> S::Vector {
    let (low, mut bytes) = (simd.splat(range.bounds()[0]), [0_u8; 4 * MAX_LANES]);
    for (vector, bytes) in vectors.into_iter().zip(bytes.chunks_exact_mut(S::LANES)) {
        let rounded = (low.if_less(vector, vector, low) + simd.splat(ROUNDER)).lanes();
        for (byte, lane) in bytes.iter_mut().zip(rounded) {
            *byte = (lane.to_bits() as u8).wrapping_add(range.zero);
        }
    }
    // SAFETY: the array holds any vector.
    unsafe { simd.load(bytes.as_ptr().cast()) }
}
