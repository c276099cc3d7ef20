//! Shape inference, which also folds the arithmetic that exporters do on shapes.

use super::constants::fold_one;
use crate::context::Context;
use crate::error::Result;
use crate::graph::program::Content;
use crate::graph::{Operation, Program};
use crate::tensor::element_count;

pub fn infer(context: &Context, program: &mut Program) -> Result<()> {
    for operation in std::mem::take(&mut program.operations) {
        if !infer_one(context, program, &operation).map_err(|error| operation.blame(error))? {
            program.operations.push(operation);
        }
    }
    Ok(())
}

/// Records what is known of an operation's outputs, and says whether they are constants.
fn infer_one(context: &Context, program: &mut Program, operation: &Operation) -> Result<bool> {
    if fold_one(context, program, operation)? {
        return Ok(true);
    }
    let inputs = program.operands(operation);
    if let Some(tensor) = operation.operator.constant(&inputs)? {
        program.values[operation.outputs[0]].content = Content::Constant(tensor);
        return Ok(true);
    }
    for (&value, output) in operation.outputs.iter().zip(operation.operator.infer(&inputs)?) {
        element_count(&output.shape)?;
        program.values[value].content = Content::typed(&output);
    }
    Ok(false)
}
