//! Exact products of bytes on a CPU that has AVX2 and no VNNI.
//!
//! Its 8-bit multiply adds pairs of products in 16 bits, which saturate. Widening the operands is
//! exact, and takes 8 instructions for 8 steps of depth. But four products also fit 16 bits if
//! their unsigned bytes add up to at most 256, as after a `Relu` they nearly always do. Then an
//! *octet* of depth takes 5. The few bytes that break the rule are taken out and added afterwards.

#[cfg(target_arch = "x86_64")]
mod left;
#[cfg(target_arch = "x86_64")]
mod multiply;

use super::amx::Tiles;
use super::simd::WordCpu;

/// The bytes of depth in one step of [`Form::Octets`].
pub const OCTET: usize = 8;
/// Every tile's height divides this.
pub const ROWS: usize = 12;

/// Proof that the CPU has AVX2.
#[derive(Clone, Copy, Debug)]
pub struct Avx2Bytes(Proof);

#[cfg(target_arch = "x86_64")]
type Proof = ();
#[cfg(not(target_arch = "x86_64"))]
type Proof = std::convert::Infallible;

/// What the left-hand rows and the panel hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Bytes that keep the rule, and weights of 8 bits.
    Octets,
    /// Widened bytes, and the same weights, which are widened as they are read.
    Mixed,
    /// Both are widened.
    Pairs,
}

/// A byte that was taken out of its row.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub struct Outlier {
    pub row: u32,
    /// Its word of the row, and that word with the other three bytes zero.
    word: u32,
    bits: u32,
}

/// Rows of bytes to make a left-hand matrix of. Strides count bytes.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub struct RowCopy {
    pub rows: usize,
    /// The bytes that are read from each.
    pub depth: usize,
    pub source: (*const u8, usize),
    /// Each row has room for whole vectors.
    pub target: (*mut u8, usize),
}

/// Calls a function that exists only where a proof does.
macro_rules! with_proof {
    ($unit:ident, $($argument:ident),+ => $call:expr) => {{
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the unit proves AVX2, and the caller vouches for the addresses.
        return unsafe { $call };
        #[cfg(not(target_arch = "x86_64"))]
        {
            let _ = ($($argument),+);
            match $unit.0 {}
        }
    }};
}

impl Avx2Bytes {
    /// `None` unless `words` is AVX2's 16-bit multiply.
    pub fn in_place_of(words: WordCpu) -> Option<Self> {
        match words {
            #[cfg(target_arch = "x86_64")]
            WordCpu::Madd256(_) => Some(Self(())),
            _ => None,
        }
    }

    /// Copies rows of whole octets for [`Form::Octets`], and counts the outliers, which are in the
    /// order of their rows. Gives `None` as soon as they come faster than there is room for them.
    ///
    /// # Safety
    /// The addresses must be valid as [`RowCopy`] describes them.
    pub unsafe fn limit(self, rows: RowCopy, outliers: &mut [Outlier]) -> Option<usize> {
        with_proof!(self, rows, outliers => left::limit(rows, outliers))
    }

    /// Copies rows as 16-bit numbers, for the other forms.
    ///
    /// # Safety
    /// As for [`Self::limit`].
    pub unsafe fn widen(self, rows: RowCopy) {
        with_proof!(self, rows => left::widen(rows))
    }

    /// Any number of rows, and whole vectors of columns. Steps are the panel's rows of words.
    ///
    /// # Safety
    /// The addresses must be valid for that many, and hold that form.
    pub unsafe fn multiply(self, form: Form, tiles: &Tiles) {
        with_proof!(self, form, tiles => multiply::any_form(form, tiles))
    }

    /// Adds the products of outliers to the sums, whose first row is row `first` of the copy.
    ///
    /// # Safety
    /// As for [`Self::multiply`], and the outliers must be of those rows.
    pub unsafe fn add_outliers(self, tiles: &Tiles, first: usize, outliers: &[Outlier]) {
        with_proof!(self, tiles, first, outliers => multiply::outliers(tiles, first, outliers))
    }
}
