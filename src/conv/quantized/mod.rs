//! The convolutions and matrix products of quantised networks: unsigned bytes in, exact sums, and
//! bytes out again while the sums are in the nearest cache.

mod depthwise;
mod ending;
mod filter;
mod left;
mod patches;
mod product;

use depthwise::Depthwise;
pub use ending::{Addition, Ending, Finish};
use filter::Multiplier;
pub use filter::{ByteFilter, ByteWeights};
use product::Product;

use super::{ImageStrides, Sweep};
use crate::context::Context;
use crate::device::cpu::simd::Word;
use crate::error::Result;
use crate::memory::Scratch;

/// How many values must follow the last filter's in a list that has one for each.
pub const SLACK: usize = 4 * crate::device::cpu::simd::MAX_LANES;

/// A pass of one size, planned once and run by any number of threads at once.
pub enum BytePass {
    Product(Product),
    Depthwise(Depthwise),
}

/// The operands of one run.
#[derive(Clone, Copy)]
pub struct ByteOperands<'a> {
    pub context: &'a Context,
    /// Its channels are side by side, and for a depthwise filter so are the pixels of a row.
    pub input: *const u8,
    pub strides: ImageStrides,
    /// The byte that padding has.
    pub zero: u8,
    pub filter: &'a ByteFilter,
    /// What each filter's sum starts from.
    pub starts: *const i32,
    pub finish: Finish,
    pub workspace: *mut u8,
}

// SAFETY: addresses are harmless to share; each use of one is an `unsafe` block of its own.
unsafe impl Sync for ByteOperands<'_> {}

impl BytePass {
    pub fn new(
        context: &Context,
        filter: &ByteFilter,
        sweep: Sweep,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        Ok(match filter.is_depthwise {
            true => Self::Depthwise(Depthwise::new(context, filter, sweep, scratch)?),
            false => Self::Product(Product::new(context, filter, sweep, scratch)?),
        })
    }

    /// # Safety
    /// The context, filter and workspace must be those it was planned for, and the rest valid for
    /// its sweep.
    pub unsafe fn run(&self, operands: &ByteOperands) -> Result<()> {
        // SAFETY: the caller vouches for everything.
        unsafe {
            match self {
                Self::Product(product) => product.run(operands),
                Self::Depthwise(depthwise) => depthwise.run(operands),
            }
        }
    }
}

impl ByteFilter {
    /// What profiles call its kernel.
    pub fn kernel_name(&self) -> &'static str {
        match (self.multiplier, self.word) {
            (_, Word::ByteQuad) if self.is_depthwise => "depthwise_i8x4",
            _ if self.is_depthwise => "depthwise_i16x2",
            (Multiplier::Amx(_), _) => "product_amx",
            (Multiplier::Avx2(_), Word::ByteQuad) => "product_i8x8",
            (_, Word::ByteQuad) => "product_i8x4",
            _ => "product_i16x2",
        }
    }
}
