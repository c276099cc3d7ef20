//! The operators that a quantised network runs on, and the nodes that stand for them in a file.
//!
//! Only a pass makes these operators. Their activations are `uint8`, with one scale for each
//! tensor; `int8` is the same with 128 added to the values and to the zero point.

mod layer;
mod lookup;
mod map;
mod nodes;
mod pool;

pub use layer::{Layer, Weights};
pub use lookup::Lookup;
pub use map::ByteMap;
pub use nodes::{DEFINITIONS, Form, Part};
pub use pool::{ByteAverage, maximum_kernel};

use super::Operand;
use super::exact_product::ensure_bytes;
use super::operator::Operator;
use crate::device::cpu::simd::bytes::{ByteRange, ROUNDER};
use crate::error::{Result, ensure};
use crate::tensor::{DType, Tensor};

/// What an `int8` differs by from the `uint8` that stands for it.
pub const SIGN: u8 = 0x80;

/// What a composite operator does in a quantised network, for the pass that looks for such.
#[derive(Clone)]
pub enum Role {
    /// A `QuantizeLinear` or `DequantizeLinear` with no blocks, and no dtype among its attributes.
    Quantize,
    Dequantize {
        axis: i64,
    },
    /// A float operator between the two, in one node.
    Whole(Form),
    /// The integer sums of this float operator.
    Sums(std::sync::Arc<dyn Operator>),
}

/// A byte stands for `(byte - zero) * scale`.
#[derive(Clone, Copy, Debug)]
pub struct Coding {
    pub scale: f32,
    pub zero: u8,
}

// Inlined, these would be vectorised into each loop that fills a table at load.
impl Coding {
    /// From one positive `float32` and one 8-bit zero point. A missing one is a `uint8` 0.
    pub fn new(scale: &Tensor, zero: Option<&Tensor>) -> Option<Self> {
        let scale = Operand::constant(scale).float().filter(|it| it.is_normal() && *it > 0.0)?;
        let zero = match zero {
            Some(zero) if zero.element_count() == 1 => unsigned_bytes(zero)?[0],
            Some(_) => return None,
            None => 0,
        };
        Some(Self { scale, zero })
    }

    #[inline(never)]
    pub fn decode(self, byte: u8) -> f32 {
        (f32::from(byte) - f32::from(self.zero)) * self.scale
    }

    #[inline(never)]
    pub fn encode(self, value: f32) -> u8 {
        let [low, high] = ByteRange::whole(self.zero).bounds();
        let rounded = (value / self.scale).max(low).min(high) + ROUNDER;
        (rounded.to_bits() as u8).wrapping_add(self.zero)
    }

    /// The bytes of the values from `low` to `high`.
    pub fn range(self, [low, high]: [f32; 2]) -> ByteRange {
        ByteRange { zero: self.zero, least: self.encode(low), most: self.encode(high) }
    }
}

/// The `uint8` for each element of an 8-bit tensor.
#[inline(never)]
fn unsigned_bytes(tensor: &Tensor) -> Option<Vec<u8>> {
    match tensor.dtype() {
        DType::I8 => {
            Some(tensor.to_vec::<i8>().ok()?.into_iter().map(|it| it as u8 ^ SIGN).collect())
        }
        _ => tensor.to_vec().ok(),
    }
}

/// Checks a value whose dtype the pass took from its zero point.
#[inline(never)]
fn ensure_dtype(input: Operand, dtype: DType) -> Result<()> {
    ensure_bytes(input, None)?;
    ensure!(input.dtype == dtype, InvalidArgument, "the inputs mix {} and {dtype}", input.dtype);
    Ok(())
}
