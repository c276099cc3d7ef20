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

    /// Stores up to `count` lanes of each of `N` vectors. Four take little longer than one.
    ///
    /// # Safety
    /// Each target must be writable for that many bytes.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "this form unrolls into registers")]
    pub unsafe fn store<S: Simd, const N: usize>(
        self,
        simd: S,
        vectors: [S::Vector; N],
        targets: [*mut u8; N],
        count: usize,
    ) {
        let mut four = [simd.splat(self.bounds()[1]); 4];
        for i in 0..4 {
            four[i] = vectors[i % N].at_most(four[i]);
        }
        let packed = simd.narrow(four, self);
        // SAFETY: the lanes hold four vectors' bytes, and the caller vouches for the targets.
        unsafe {
            if count < S::LANES {
                return store_parts(&packed.lanes(), S::LANES, &targets, count);
            }
            let lanes = packed.lanes();
            for i in 0..N {
                targets[i].copy_from_nonoverlapping(
                    lanes.as_ptr().byte_add(i * S::LANES).cast(),
                    S::LANES,
                );
            }
        }
    }
}

#[inline(never)]
unsafe fn store_parts(lanes: &[f32; MAX_LANES], step: usize, targets: &[*mut u8], count: usize) {
    for (index, &target) in targets.iter().enumerate() {
        // SAFETY: the caller vouches for the targets, and has put a part for each in the lanes.
        unsafe { copy_bytes(target, lanes.as_ptr().byte_add(index * step).cast(), count) };
    }
}

/// Loads a vector's worth of bytes as floats, or `count` if that is fewer.
///
/// # Safety
/// `source` must be readable for that many.
#[inline(always)]
pub unsafe fn load_floats<S: Simd>(simd: S, source: *const u8, count: usize) -> S::Vector {
    #[inline(never)]
    unsafe fn padded(source: *const u8, count: usize) -> [u8; MAX_LANES] {
        let mut bytes = [0; MAX_LANES];
        // SAFETY: the caller vouches for `source`, and asks for less than a vector.
        unsafe { copy_bytes(bytes.as_mut_ptr(), source, count) };
        bytes
    }
    // SAFETY: neither branch reads more than the caller vouches for.
    simd.to_floats(unsafe {
        if count >= S::LANES {
            simd.load_bytes(source)
        } else {
            simd.load_bytes(padded(source, count).as_ptr())
        }
    })
}

/// Copies a run that is too short to be worth a call, in pieces of which the last may overlap.
///
/// # Safety
/// Both must be valid for `count` bytes, and lie apart.
#[inline(always)]
pub unsafe fn copy_bytes(target: *mut u8, source: *const u8, count: usize) {
    // SAFETY: each piece lies within `count`.
    unsafe {
        let piece = |at: usize, size| target.add(at).copy_from_nonoverlapping(source.add(at), size);
        macro_rules! two_pieces {
            ($($size:literal)+) => {$(
                if count >= $size {
                    piece(0, $size);
                    return piece(count - $size, $size);
                }
            )+};
        }
        if count > 256 {
            return piece(0, count);
        }
        two_pieces!(128 64 32 16 8 4 2 1);
    }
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
