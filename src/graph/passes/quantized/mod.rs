//! Has a quantised network run on bytes.
//!
//! Each `QLinear` node is first spelt out, so that there is one form to look for: float operators
//! between `DequantizeLinear` and `QuantizeLinear`. What matches no rule stays in that form.

mod layers;
mod rewriter;
mod rules;
mod spelling;

use std::sync::Arc;

use super::fusion::in_place_of;
use super::matcher::rewrite;
use crate::context::Context;
use crate::error::Result;
use crate::graph::{Operation, Program};
use crate::ops::quantized::{ByteMap, Layer, Role};

pub fn use_integers(context: &Context, program: &mut Program) -> Result<()> {
    if program.operations.iter().any(|operation| role(operation).is_some()) {
        spelling::spell_out(context, program)?;
        rules::apply(context, program)?;
    }
    Ok(())
}

/// Has a layer do the addition after it. Its own result is still rounded first, as the model says.
pub fn fuse_additions(_: &Context, program: &mut Program) -> Result<()> {
    rewrite(program, |matcher, sum| {
        let (map, operands) = (sum.operator_as::<ByteMap>()?, [sum.input(0)?, sum.input(1)?]);
        operands.iter().all(|&operand| matcher.keeps_shape(sum, operand)).then_some(())?;
        // The later operand is tried first: its producer then stays next to its own input's.
        let later = usize::from(matcher.time_of(operands[1]) > matcher.time_of(operands[0]));
        [later, 1 - later].into_iter().find_map(|own| {
            let (producer, (zero, addition)) =
                (matcher.sole_producer(operands[own])?, map.as_addition(own)?);
            let operator = Arc::new(producer.operator_as::<Layer>()?.added(zero, addition)?);
            let mut fused = Operation { operator, ..producer.clone() };
            fused.set_input(Layer::ADDEND, Some(operands[1 - own]));
            Some(in_place_of(sum, fused))
        })
    });
    Ok(())
}

fn role(operation: &Operation) -> Option<&Role> {
    operation.operator.as_composite()?.role()
}
