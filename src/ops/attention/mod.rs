//! Attention, as ONNX defines it and as exporters spell it out, and the operators that feed it.

mod block;
mod fused;
mod kernel;
mod rotary;
mod standard;
mod tensor_scatter;

pub use fused::{FusedAttention, Masking};

use super::table::Definition;
use crate::tensor::Layout;

pub const DEFINITIONS: &[Definition] =
    &[standard::DEFINITION, rotary::DEFINITION, tensor_scatter::DEFINITION];

const QUERY: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;

/// What a mask does to the scores.
#[derive(Clone, Copy, Debug)]
pub enum Effect {
    /// It has floats, which are added.
    Add,
    /// It has truth values, and a score becomes `fill` where its own is `when`.
    Replace { when: bool, fill: f32 },
}

/// A copy with contiguous rows of `length`, unless they are so already.
fn required_for_rows(layout: &Layout, length: usize) -> Option<Layout> {
    let mut shape = layout.shape.clone();
    shape.pop();
    shape.push(length);
    let is_contiguous = length <= 1 || layout.broadcast_to(&shape).strides.last() == Some(&1);
    (!is_contiguous).then(|| Layout::row_major(&shape))
}
