//! `softmax(masked(scale * queries * keys)) * values`, as a pass finds it for one set of shapes.

use super::kernel::{AttentionKernel, Heads, Mask, Problem, Window, Zeroed};
use super::{Effect, KEY, QUERY, VALUE, required_for_rows};
use crate::error::Result;
use crate::ops::{Inputs, Kernel, Operator, Placement, Site, TensorType};
use crate::sort;
use crate::tensor::{DType, Layout};

const FIRST_MASK: usize = 3;

/// Its inputs are the queries, the keys as columns, the values and then the masks.
///
/// Between its steps the heads may have been regrouped, so each step has a shape of its own.
#[derive(Debug)]
pub struct FusedAttention {
    pub scale: f32,
    /// That of the first product, and that of the second.
    pub scores_shape: Vec<usize>,
    pub output_shape: Vec<usize>,
    pub masks: Vec<Masking>,
    /// Whether probabilities that are not numbers become zeros.
    pub replaces_nan: bool,
}

#[derive(Debug)]
pub struct Masking {
    pub effect: Effect,
    /// That of the scores that it is broadcast to.
    pub shape: Vec<usize>,
}

/// An operand's matrices, repeated to fill the stack of a product of this shape.
fn stacked(operand: &Layout, product: &[usize]) -> Layout {
    let (stack, matrix) = (&product[..product.len() - 2], &operand.shape[operand.rank() - 2..]);
    operand.broadcast_to(&[stack, matrix].concat())
}

impl Operator for FusedAttention {
    fn infer(&self, _: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(DType::F32, &*self.output_shape)
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let row_of = match index {
            QUERY => inputs[QUERY].shape(),
            KEY | VALUE => return None,
            _ => &self.scores_shape,
        };
        required_for_rows(inputs[index].layout, *row_of.last()?)
    }

    /// Exporters go on to put the heads side by side, as they were in the queries. That is then free.
    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        let (queries, last) = (inputs[QUERY].layout, output.shape.len() - 1);
        let mut order = Vec::from_iter(0..=last);
        if queries.rank() == last + 1 && !queries.is_row_major() {
            order = queries.order().into_vec();
            sort::by_key(&mut order, |&axis| axis == last);
        } else if last == 3 {
            order.swap(1, 2);
        }
        Ok(Placement::Fresh(Layout::dense(&output.shape, &order)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let heads =
            |input: usize, product| Heads::new(&stacked(site.inputs[input].layout, product));
        let mut keys = heads(KEY, &self.scores_shape);
        std::mem::swap(&mut keys.rows, &mut keys.columns);
        let mask = |(Masking { effect, shape }, input): (&Masking, usize)| Mask {
            input,
            effect: *effect,
            heads: Heads::new(&site.inputs[input].layout.broadcast_to(shape)),
        };
        let problem = Problem {
            queries: heads(QUERY, &self.scores_shape),
            keys,
            values: heads(VALUE, &self.output_shape),
            outputs: Heads::new(site.output),
            scale: self.scale,
            cap: None,
            masks: self.masks.iter().zip(FIRST_MASK..).map(mask).collect(),
            window: Window::default(),
            zeroed: if self.replaces_nan { Zeroed::All } else { Zeroed::None },
            shown: None,
        };
        Ok(Box::new(AttentionKernel::new(site.context, problem)?))
    }
}
