//! Shape inference, which also folds the arithmetic that exporters do on shapes.

use super::constants::fold_one;
use crate::context::Context;
use crate::error::Result;
use crate::graph::{Content, Operation, Program};
use crate::ops;
use crate::tensor::element_count;

/// Records what is known of an operation's outputs, and adds any that its node left out.
pub fn infer_one(
    context: &Context,
    program: &mut Program,
    operation: &mut Operation,
) -> Result<()> {
    if fold_one(context, program, operation)? {
        return Ok(());
    }
    let inputs = program.operands(operation);
    if let Some(tensor) = operation.operator.constant(&inputs)? {
        program.values[operation.outputs[0]].content = Content::Constant(tensor);
        return Ok(());
    }
    for (index, output) in ops::infer(&*operation.operator, &inputs)?.iter().enumerate() {
        element_count(&output.shape)?;
        if index == operation.outputs.len() {
            operation.outputs.push(program.add_value(&operation.name, Content::Unknown));
        }
        program.values[operation.outputs[index]].content = Content::typed(output);
    }
    Ok(())
}
