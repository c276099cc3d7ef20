//! Joins the layers between which an image would not fit in the cache.

use std::sync::Arc;

use super::matcher::rewrite;
use crate::context::Context;
use crate::error::Result;
use crate::gemm::Activation;
use crate::graph::{Operation, Program};
use crate::ops::Chain;

pub fn join(context: &Context, program: &mut Program) -> Result<()> {
    // A chain's buffers are workspace, and it has no leaner way to run.
    if program.tuning.limits_workspace() {
        return Ok(());
    }
    rewrite(program, |matcher, later| {
        let as_chain = |operation| as_chain(context, matcher.program, operation);
        let (next, earlier) = (as_chain(later)?, matcher.sole_producer(later.input(0)?)?);
        let chain = as_chain(earlier)?.followed_by(&next, context)?;
        Some(Operation {
            op_type: format!("{}+{}", earlier.op_type, later.op_type).into(),
            operator: Arc::new(chain),
            inputs: [&earlier.inputs[..], &[None], &later.inputs[1..]].concat(),
            outputs: later.outputs.clone(),
            activation: Activation::Identity,
            ..earlier.clone()
        })
    });
    Ok(())
}

fn as_chain(context: &Context, program: &Program, operation: &Operation) -> Option<Chain> {
    let (&[output], layer) = (&operation.outputs[..], (&operation.operator, operation.activation))
    else {
        return None;
    };
    let alone = || Chain::of(context, layer, &program.operands(operation), program.operand(output));
    operation.operator_as().cloned().or_else(alone)
}
